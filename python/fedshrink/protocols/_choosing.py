"""Picks a protocol, and the number of users that a target needs."""

import math
from dataclasses import dataclass
from functools import partial

from fedshrink import constraints
from fedshrink._base import checks, solve
from fedshrink.bounds import Bound, ProtocolClass
from fedshrink.constraints import Constraint
from fedshrink.protocols._problems import Problem
from fedshrink.protocols._protocol import MAX_USERS, Protocol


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
    """Pick the protocol with the least worst-case risk.

    Args:
        problem: What is to be estimated or tested, such as `Distribution(dim=256)`.
        constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
        users: The number of users.
        within: The widest class of protocol that is allowed.

    Returns:
        The protocol, ready to encode and estimate.

    Raises:
        ValueError: If the users are too few for any protocol, or over 2**53.
        TypeError: If `problem` or `constraint` is of another type.

    >>> from fedshrink import LocalPrivacy, protocols
    >>> best_protocol(protocols.Distribution(dim=256), LocalPrivacy(1.0), users=100_000)
    SubsetSelection(dim=256, epsilon=1.0, size=69)
    """
    candidates, users = (
        _candidates(problem, constraint, within),
        checks.integer("users", users, most=MAX_USERS),
    )
    risks = [problem.planned_risk(each, users) for each in candidates]
    if math.isinf(least := min(risks)):
        raise ValueError(f"{users:,} users are too few for any protocol here with {ProtocolClass(within)}")
    # Of equals, the first has the shortest reports or needs the least.
    return next(each for each, risk in zip(candidates, risks, strict=True) if risk <= least * (1 + 1e-9))


@dataclass(frozen=True)
class UsersNeeded:
    """How many users it takes to reach a target.

    Attributes:
        target: The risk to reach.
        at_least: No protocol of the classes that this bound covers reaches it with fewer users.
        enough: The users with which `protocol` reaches it.
        protocol: The best protocol for that many users.
        exact: Whether `enough` rests on an exact risk, and not on an approximation.
    """

    target: float
    at_least: Bound
    enough: int
    protocol: Protocol
    exact: bool

    def to_dict(self) -> dict[str, float]:
        """The values "target", "users_at_least" and "users_enough", ready for JSON."""
        return {"target": self.target, "users_at_least": int(self.at_least), "users_enough": self.enough}

    def __str__(self) -> str:
        floor = f"no protocol up to {self.at_least.covers[-1]} does with under {int(self.at_least):,} users; "
        enough = f"{'' if self.exact else 'about '}{self.enough:,}"
        reached = f"{type(self.protocol).__name__} does with {enough}."
        return f"For a risk of {self.target:g}: {floor if self.at_least > 1 else ''}{reached}"


def users_needed(
    problem: Problem, constraint: Constraint, risk: float, within: ProtocolClass = ProtocolClass.BLACKBOARD
) -> UsersNeeded:
    """Find how many users it takes to bring the worst-case risk down to a target.

    Args:
        problem: What is to be estimated or tested, such as `Distribution(dim=256)`.
        constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
        risk: The target: a summed squared error, or for a test the chance of each kind of error.
        within: The widest class of protocol that is allowed.

    Returns:
        A number of users that is necessary, and one that is enough.

    Raises:
        ValueError: If `risk` is not positive, or no protocol reaches it with 2**53 users.
        TypeError: If `problem` or `constraint` is of another type.
    """
    candidates, target = _candidates(problem, constraint, within), checks.positive("risk", risk)

    def reaches(protocol: Protocol, users: int) -> bool:
        return problem.planned_risk(protocol, users) <= target

    # A candidate that cannot beat the best so far costs one try.
    enough = None
    for each in candidates:
        enough = solve.first_integer(partial(reaches, each), enough or MAX_USERS) or enough
    if enough is None:
        least = min(problem.planned_risk(each, MAX_USERS) for each in candidates)
        raise ValueError(
            f"no protocol here reaches a risk of {target:g}; the least, with any users, is {least:.3g}"
        )
    fewest = (
        solve.first_integer(lambda users: problem.lower_bound(constraint, users) <= target, MAX_USERS)
        or MAX_USERS
    )
    bound, protocol = (
        problem.lower_bound(constraint, fewest),
        best_protocol(problem, constraint, enough, within),
    )
    at_least = Bound(fewest, bound.name, bound.covers[-1], bound.over)
    return UsersNeeded(target, at_least, enough, protocol, protocol.worst_risk(enough) is not None)
