"""Monte Carlo regret, beside its prediction and the lower bound."""

import functools
from collections.abc import Iterable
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
    """A scheme's measured regret and payload.

    `lower_bound` is certified for the worst mean of the ball, at the measured payload.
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
        """Plain values, ready for JSON."""
        scheme = asdict(self.scheme)
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        fields.update(scheme=self.scheme.name, lower_bound=float(self.lower_bound), **scheme.pop("setting"))
        return fields | scheme

    def _table(self) -> Table:
        return table([self])


def table(results: list[Simulation]) -> Table:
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
        ["Bits are for each coordinate. The lower bound is certified, for the ball's worst mean."],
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
    """Simulate several planned schemes, on the same data where their settings agree."""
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
    executor: Executor | None = None,
    progress: bool = False,
    **setting: float,
) -> Simulation:
    """Run a scheme through real bytes, and measure its regret.

    Args:
        scheme: "own-sample" or "paper". With `bits`, `known_variance` and `block`, it is sized by
            `simulation.plan_scheme`.
        bits: Payload bits a coordinate.
        executor: Any `concurrent.futures.Executor`. The numbers do not depend on it.
        progress: Whether to show a progress bar.
        setting: The other fields of `simulation.Setting`. By default sigma_o = sigma = S = D = 1.

    >>> result = simulate(users=50, samples=10, dim=8, bits=3, trials=200)
    >>> abs(result.regret - result.predicted_regret) < 3 * result.regret_se
    True
    """
    planned = plan_scheme(
        Setting(users, samples, dim, **setting), scheme, bits, known_variance=known_variance, block=block
    )
    return sweep([planned], trials=trials, seed=seed, executor=executor, progress=progress)[0]
