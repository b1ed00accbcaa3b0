"""Monte Carlo risk of the lecture's protocols, beside the exact risk and the lower bound."""

import functools
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedshrink._base import checks
from fedshrink._base.arrays import Floats
from fedshrink._base.text import Cell, Printed, Table, counted
from fedshrink.bounds import Bound, ProtocolClass
from fedshrink.constraints import Constraint
from fedshrink.protocols import Distribution, Problem, Protocol, PublicCoins, Uniformity, best_protocol
from fedshrink.simulation._setting import MAX_CELLS
from fedshrink.simulation._trials import Experiment, mean_and_se, run_trials


@dataclass(frozen=True)
class RiskPoint:
    """One protocol's measured risk at one number of users. For a test, risk is the mean of its two errors.

    Attributes:
        users: The number of users.
        protocol: The protocol that was run.
        risk: The summed squared error, or a test's chance of error, averaged over the trials.
        risk_se: Its standard error.
        projected_risk: The risk of the estimate moved to the nearest possible value.
        predicted_risk: The exact risk at this truth, or None if there is no formula.
        lower_bound: The certified bound for the worst truth, which need not be this one.
    """

    users: int
    protocol: Protocol
    risk: float
    risk_se: float
    projected_risk: float
    predicted_risk: float | None
    lower_bound: Bound


@dataclass(frozen=True, repr=False)
class RiskCurve(Printed):
    """Measured risks at several numbers of users. It prints as a table.

    Attributes:
        problem: What was estimated or tested.
        constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
        within: The widest class of protocol that is allowed.
        trials: The number of trials at each point.
        seed: Their seed.
        points: A result for each number of users.
    """

    problem: Problem
    constraint: Constraint
    within: ProtocolClass
    trials: int
    seed: int
    points: list[RiskPoint]

    def to_dicts(self) -> list[dict[str, Any]]:
        """A flat dict for each point, which also holds the problem and the constraint, ready for JSON."""
        shared = {
            "problem": self.problem.name,
            **asdict(self.problem),
            **asdict(self.constraint),
            "trials": self.trials,
            "seed": self.seed,
        }
        return [
            shared
            | vars(point)
            | {"protocol": type(point.protocol).__name__, "report_bits": point.protocol.report_bits}
            for point in self.points
        ]

    def _table(self) -> Table:
        rows: list[list[Cell]] = [
            [
                type(each.protocol).__name__,
                each.users,
                each.protocol.report_bits,
                each.risk,
                each.risk_se,
                each.projected_risk,
                np.nan if each.predicted_risk is None else each.predicted_risk,
                each.lower_bound,
            ]
            for each in self.points
        ]
        bound = self.points[0].lower_bound
        return Table(
            f"{self.problem!r} under {self.constraint}, {counted(self.trials, 'trial')}",
            ["protocol", "users", "report bits", "risk", "se", "projected", "exact", "lower bound"],
            rows,
            [f"The lower bound is {bound.name}: certified up to {bound.covers[-1]}, over {bound.over}."],
        )


def _trial(
    problem: Problem, protocol: Protocol, users: int, truth: Floats, level: float, rng: np.random.Generator
) -> tuple[float, float]:
    if isinstance(protocol, PublicCoins):
        protocol = replace(protocol, seed=int.from_bytes(rng.bytes(8)))

    def estimate(law: Floats) -> Any:
        return protocol.estimate(
            protocol.encode(problem.draw(law, users, rng), np.arange(users) if users == 1 else None, rng=rng)
        )

    if isinstance(problem, Uniformity):
        errors = (estimate(np.full(problem.dim, 1 / problem.dim)).p_value <= level) + (
            estimate(truth).p_value > level
        )
        return errors / 2, errors / 2
    guess = estimate(truth)
    return float(np.square(guess - truth).sum()), float(np.square(protocol.project(guess) - truth).sum())


def simulate_risk(
    problem: Problem,
    constraint: Constraint,
    users: int | Iterable[int],
    *,
    protocol: Protocol | None = None,
    within: ProtocolClass = ProtocolClass.BLACKBOARD,
    truth: ArrayLike | None = None,
    trials: int = 100,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> RiskCurve:
    """Run a protocol through real reports, at one or several numbers of users.

    A test is run under the uniform law and under `truth`, at the level where its two errors should be
    equal.

    Args:
        problem: What is to be estimated or tested, such as `Distribution(dim=256)`.
        constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
        users: The number of users, or several such numbers.
        protocol: The protocol to run. By default it is the best one for each number of users.
        within: The widest class from which that default is chosen.
        truth: The true probabilities or means. By default they are the problem's hard case.
        trials: The number of trials, from 2 to 10**7.
        seed: The seed of all the trials, from 0 to 2**128 - 1.
        executor: Any `concurrent.futures.Executor` to run the trials on. The numbers do not depend on it.
        progress: Whether to show a progress bar.

    Returns:
        The measured risk at each number of users, with the exact risk and the lower bound.

    Raises:
        ValueError: If `protocol` or `truth` does not fit the problem and the constraint, the users are too
            few, `trials` or `seed` is outside its range, or a trial would hold over 10**8 values or 10**9
            bytes of reports.

    >>> from fedshrink import Bits
    >>> (point,) = simulate_risk(Distribution(dim=16), Bits(2), users=1000).points
    >>> abs(point.risk - point.predicted_risk) < 3 * point.risk_se
    True
    """
    most = MAX_CELLS // (1 if isinstance(problem, Distribution) else getattr(problem, "dim", 1))
    sizes = [
        checks.integer("users", each, most=most)
        for each in (users if isinstance(users, Iterable) else [users])
    ]
    if not sizes:
        raise ValueError("users must hold at least one number")
    chosen = [protocol or best_protocol(problem, constraint, size, within) for size in sizes]
    if protocol is not None and (protocol.constraint != constraint or not problem.accepts(protocol)):
        raise ValueError(f"{protocol!r} is not for {problem!r} under {constraint}")
    if (
        size := max(each.report_bytes * size for each, size in zip(chosen, sizes, strict=True))
    ) > 10 * MAX_CELLS:
        raise ValueError(f"a trial's reports may take at most {10 * MAX_CELLS:,} bytes, not {size:,}")
    law = chosen[0].checked_truth(problem.hard_case() if truth is None else truth)
    predicted = [each.risk(size, law) for each, size in zip(chosen, sizes, strict=True)]
    experiments = [
        Experiment(
            functools.partial(_trial, problem, each, size, law, problem.planned_risk(each, size)),
            3e-4 + size * (5e-8 + 1e-8 * problem.dim),
        )
        for each, size in zip(chosen, sizes, strict=True)
    ]
    points = [
        RiskPoint(
            size,
            each,
            *mean_and_se(losses[:, 0]),
            float(losses[:, 1].mean()),
            exact,
            problem.lower_bound(constraint, size),
        )
        for size, each, exact, losses in zip(
            sizes, chosen, predicted, run_trials(experiments, trials, seed, executor, progress), strict=True
        )
    ]
    return RiskCurve(problem, constraint, ProtocolClass(within), int(trials), int(seed), points)
