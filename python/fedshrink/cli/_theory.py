"""Reads the model that `simulate` and `bounds` are asked about."""

import json
import math
from argparse import Namespace
from typing import Any

from fedshrink import protocols, simulation
from fedshrink.bounds import ProtocolClass
from fedshrink.constraints import Bits, Constraint, LocalPrivacy

_SETTING = ("sample_var", "population_var", "max_population_var", "radius")
_LECTURE = ("epsilon", "within")
# The options that only some problems have.
_OWN_OPTIONS = {
    "personalized": (*_SETTING, "samples", "scheme", "known_variance", "block", "one_round"),
    "bernoulli": _LECTURE,
    "gaussian": (*_LECTURE, "radius", "sample_var"),
    "distribution": _LECTURE,
    "uniformity": (*_LECTURE, "distance"),
}


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _check_options(options: Namespace, *needed: str) -> None:
    for name in _given(options, *sorted(set().union(*_OWN_OPTIONS.values()))):
        if name not in _OWN_OPTIONS[options.problem]:
            raise ValueError(f"--{name.replace('_', '-')} does not apply to --problem {options.problem}")
    if missing := [f"--{name}" for name in needed if getattr(options, name) is None]:
        raise ValueError(f"the {options.problem} problem needs {' and '.join(missing)}")


def setting_of(options: Namespace) -> simulation.Setting:
    _check_options(options, "users", "samples", "dim")
    if len(options.users) > 1:
        raise ValueError("the personalized problem takes one number of --users; sweep over --bits")
    return simulation.Setting(options.users[0], options.samples, options.dim, **_given(options, *_SETTING))


def scheme_options(options: Namespace) -> dict[str, Any]:
    return _given(options, "known_variance", "block", "one_round")


def problem_of(options: Namespace) -> tuple[protocols.Problem, Constraint, ProtocolClass]:
    _check_options(options, *([] if options.problem == "bernoulli" else ["dim"]))
    fields = _given(options, "dim", "radius", "distance")
    if options.sample_var is not None:
        fields["noise_var"] = options.sample_var
    problem = getattr(protocols, options.problem.capitalize())(**fields)
    within = ProtocolClass[(options.within or "blackboard").upper().replace("-", "_")]
    if (options.bits is None) == (options.epsilon is None):
        raise ValueError(f"the {options.problem} problem needs exactly one of --bits and --epsilon")
    if options.bits is None:
        return problem, LocalPrivacy(options.epsilon), within
    if len(options.bits) > 1 or not options.bits[0].is_integer():
        raise ValueError(f"for the {options.problem} problem, --bits is one whole number of bits a user")
    return problem, Bits(int(options.bits[0])), within


def users_of(
    options: Namespace, problem: protocols.Problem, constraint: Constraint, within: ProtocolClass
) -> tuple[list[int], protocols.UsersNeeded | None]:
    """The users to report on, and those that the target needs."""
    if options.target is None:
        _check_options(options, "users")
        return options.users, None
    needed = protocols.users_needed(problem, constraint, options.target, within)
    return options.users or [needed.enough], needed


def as_json(rows: list[dict[str, Any]]) -> str:
    """One object, or a list of several. A number that is not finite becomes null."""
    plain = [
        {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in row.items()
        }
        for row in rows
    ]
    return json.dumps(plain if len(plain) > 1 else plain[0], indent=2)
