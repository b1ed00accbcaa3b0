"""Picks a protocol, and the number of users that a target needs."""

import math
from dataclasses import dataclass
from functools import partial

from fedshrink import constraints
from fedshrink._base import checks, solve
from fedshrink.bounds import Bound, ProtocolClass
from fedshrink.constraints import Constraint
from fedshrink.protocols._problems import Problem
from fedshrink.protocols._protocol import LAST_USER, Protocol


def _candidates(problem: Problem, constraint: Constraint, within: ProtocolClass) -> list[Protocol]:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, such as Distribution(dim=256), not {problem!r}")
    allowed = ProtocolClass(within)
    return [
        each for each in problem._protocols(constraints.checked(constraint)) if each.protocol_class <= allowed
    ]


def best_protocol(
    problem: Problem, constraint: Constraint, users: int, within: ProtocolClass = ProtocolClass.BLACKBOARD
) -> Protocol:
    """The protocol with the least worst-case risk, among those of the class `within` or a simpler one.

    >>> from fedshrink import LocalPrivacy, protocols
    >>> best_protocol(protocols.Distribution(dim=256), LocalPrivacy(1.0), users=100_000)
    SubsetSelection(dim=256, epsilon=1.0, size=69)
    """
    candidates, users = (
        _candidates(problem, constraint, within),
        checks.integer("users", users, most=LAST_USER),
    )
    risks = [problem.planned_risk(each, users) for each in candidates]
    if math.isinf(least := min(risks)):
        raise ValueError(f"{users:,} users are too few for any protocol here with {ProtocolClass(within)}")
    # Of equals, the first has the shortest reports or needs the least.
    return next(each for each, risk in zip(candidates, risks, strict=True) if risk <= least * (1 + 1e-9))


@dataclass(frozen=True)
class UsersNeeded:
    """No protocol reaches the target with fewer users than `at_least`; `protocol` does with `enough`.

    `enough` rests on an exact risk if `exact`, and otherwise on an approximation.
    """

    target: float
    at_least: Bound
    enough: int
    protocol: Protocol
    exact: bool

    def to_dict(self) -> dict[str, float]:
        return {"target": self.target, "users_at_least": int(self.at_least), "users_enough": self.enough}

    def __str__(self) -> str:
        floor = f"no protocol up to {self.at_least.covers[-1]} does with under {int(self.at_least):,} users; "
        enough = f"{'' if self.exact else 'about '}{self.enough:,}"
        reached = f"{type(self.protocol).__name__} does with {enough}."
        return f"For a risk of {self.target:g}: {floor if self.at_least > 1 else ''}{reached}"


def users_needed(
    problem: Problem, constraint: Constraint, risk: float, within: ProtocolClass = ProtocolClass.BLACKBOARD
) -> UsersNeeded:
    """How many users it takes to bring the worst-case risk, or both errors of a test, down to `risk`."""
    candidates, target = _candidates(problem, constraint, within), checks.positive("risk", risk)

    def reaches(protocol: Protocol, users: int) -> bool:
        return problem.planned_risk(protocol, users) <= target

    # A candidate that cannot beat the best so far costs one try.
    enough = None
    for each in candidates:
        enough = solve.first_integer(partial(reaches, each), enough or LAST_USER) or enough
    if enough is None:
        least = min(problem.planned_risk(each, LAST_USER) for each in candidates)
        raise ValueError(
            f"no protocol here reaches a risk of {target:g}; the least, with any users, is {least:.3g}"
        )
    fewest = (
        solve.first_integer(lambda users: problem.lower_bound(constraint, users) <= target, LAST_USER)
        or LAST_USER
    )
    bound, protocol = (
        problem.lower_bound(constraint, fewest),
        best_protocol(problem, constraint, enough, within),
    )
    at_least = Bound(fewest, bound.name, bound.covers[-1], bound.over)
    return UsersNeeded(target, at_least, enough, protocol, protocol.worst_risk(enough) is not None)
