"""Monte Carlo regret, beside its prediction and the lower bound."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fedshrink import estimators
from fedshrink._base.text import Printed, Table
from fedshrink.bounds import Bound
from fedshrink.simulation._schemes import Scheme, SchemeName, plan_scheme
from fedshrink.simulation._setting import Setting
from fedshrink.simulation._trials import Experiment, mean_and_se, run_trials


@dataclass(frozen=True, repr=False)
class Simulation(Printed):
    """A scheme's measured regret and payload. It prints as a table.

    Attributes:
        scheme: The scheme that was run.
        trials: The number of trials.
        seed: Their seed.
        regret: The users' total regret, averaged over the trials.
        regret_se: Its standard error.
        predicted_regret: The regret that the scheme's formula gives.
        lower_bound: The certified bound for the worst mean of the ball, at the measured payload.
        payload_bits_per_coordinate: The mean bits in a user's message, divided by `dim`.
    """

    scheme: Scheme
    trials: int
    seed: int
    regret: float
    regret_se: float
    predicted_regret: float
    lower_bound: Bound
    payload_bits_per_coordinate: float

    def to_dict(self) -> dict[str, Any]:
        """The fields of the result, its scheme and its setting in one flat dict, ready for JSON."""
        scheme = asdict(self.scheme)
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        fields.update(
            scheme=self.scheme.name,
            one_round=self.scheme.one_round,
            lower_bound=float(self.lower_bound),
            **scheme.pop("setting"),
        )
        return fields | scheme

    def _table(self) -> Table:
        return _tabulated([self])


def sweep_table(results: Sequence[Simulation]) -> str:
    """Lay out the results of a sweep as text.

    Args:
        results: Simulations of one setting and one number of trials.

    Returns:
        A table with a row for each.

    Raises:
        ValueError: If there is no result, or they differ in setting or trials.
    """
    if len({(each.scheme.setting, each.trials) for each in results}) != 1:
        raise ValueError("the simulations must be one or more, and share a setting and a number of trials")
    return str(_tabulated(results))


def _tabulated(results: Sequence[Simulation]) -> Table:
    setting = results[0].scheme.setting
    header = ["scheme", "payload bits", "regret", "se", "predicted", "lower bound"]
    rows: list[list[str | float]] = [
        [
            each.scheme.name,
            each.payload_bits_per_coordinate,
            each.regret,
            each.regret_se,
            each.predicted_regret,
            each.lower_bound,
        ]
        for each in results
    ]
    title = f"{setting}, {results[0].trials:,} trials"
    return Table(
        title,
        header,
        rows,
        ["Bits are for each coordinate. The lower bound is certified, for the ball's worst mean."]
        + ["The own-sample scheme sends in stages; --one-round has all users send at once."]
        * any(not each.scheme.one_round for each in results),
    )


def _trial(scheme: Scheme, rng: np.random.Generator) -> tuple[float, float]:
    setting = scheme.setting
    x = setting.draw(rng)
    # One thread, since trials are shared out by the executor.
    estimates, messages = scheme.run(x, seed=int.from_bytes(rng.bytes(16)), threads=1)
    oracle = estimators.bayes(x, setting.noise_var, setting.population_var, setting.mean)
    return float(np.square(estimates - oracle).sum()), 8 * sum(map(len, messages)) / x.size


def sweep(
    schemes: Iterable[Scheme],
    *,
    trials: int = 100,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> list[Simulation]:
    """Simulate several planned schemes, on the same data where their settings agree.

    Args:
        schemes: The schemes, from `plan_scheme` or `plan_bits`.
        trials: The number of trials, from 2 to 10**7.
        seed: The seed of all the trials, from 0 to 2**128 - 1.
        executor: Any `concurrent.futures.Executor` to run the trials on. The numbers do not depend on it.
        progress: Whether to show a progress bar.

    Returns:
        A result for each scheme, in their order.

    Raises:
        ValueError: If `trials` or `seed` is outside its range, or users times coordinates is over 10**8.
    """
    schemes = list(schemes)
    seconds = (
        2e-4 + each.setting.users * each.coordinates * (1e-4 if each.name == "paper" else 1.5e-6)
        for each in schemes
    )
    experiments = [
        Experiment(functools.partial(_trial, each), guess)
        for each, guess in zip(schemes, seconds, strict=True)
    ]
    results = []
    for scheme, numbers in zip(
        schemes, run_trials(experiments, trials, seed, executor, progress), strict=True
    ):
        bits = float(numbers[:, 1].mean())
        results.append(
            Simulation(
                scheme,
                len(numbers),
                int(seed),
                *mean_and_se(numbers[:, 0]),
                float(scheme.regret),
                scheme.setting.lower_bound(bits),
                bits,
            )
        )
    return results


def simulate(
    scheme: SchemeName = "own-sample",
    *,
    users: int,
    samples: int,
    dim: int,
    bits: float | None = None,
    trials: int = 100,
    seed: int = 0,
    known_variance: bool = False,
    block: int | None = None,
    one_round: bool = False,
    executor: Executor | None = None,
    progress: bool = False,
    **setting: float,
) -> Simulation:
    """Run a scheme through real bytes, and measure its regret.

    Args:
        scheme: "own-sample" or "paper".
        users: The number of users.
        samples: The number of samples that each user has.
        dim: The number of coordinates.
        bits: The payload bits a coordinate. `simulation.plan_scheme` says what None means.
        trials: The number of trials, from 2 to 10**7.
        seed: The seed of all the trials, from 0 to 2**128 - 1.
        known_variance: Whether the estimator is given the population's variance.
        block: The coordinates that the channel searches at once. By default it is as in `plan_scheme`.
        one_round: Whether all users must send at once, and not in stages.
        executor: Any `concurrent.futures.Executor` to run the trials on. The numbers do not depend on it.
        progress: Whether to show a progress bar.
        setting: The other fields of `simulation.Setting`. By default sigma_o = sigma = S = D = 1.

    Returns:
        The measured regret and payload, with the prediction and the lower bound.

    Raises:
        ValueError: If `simulation.Setting`, `plan_scheme` or `sweep` refuses an argument.

    >>> result = simulate(users=50, samples=10, dim=8, bits=3, trials=200)
    >>> abs(result.regret - result.predicted_regret) < 3 * result.regret_se
    True
    """
    planned = plan_scheme(
        Setting(users, samples, dim, **setting),
        scheme,
        bits,
        known_variance=known_variance,
        block=block,
        one_round=one_round,
    )
    return sweep([planned], trials=trials, seed=seed, executor=executor, progress=progress)[0]
