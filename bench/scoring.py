"""Held-out error and coverage of any fit. Every fit sees the same splits, and none of it uses `check`."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import fedshrink as fs
import numpy as np
import pandas as pd
from data_sets import DataSet

#: From records and a seed, to arrays `estimate`, `local`, `low` and `high` with a row for each group.
#: Only `coverage` reads the last two.
Fit = Callable[[DataSet, int], Any]
#: From the groups' sizes, to how many records each trains on.
Rule = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def fitting(**options: Any) -> Fit:
    """`fedshrink.fit` with these options."""
    return lambda data, seed: fs.fit(data.records, by=data.groups, seed=seed, **options)


def fitting_table(**options: Any) -> Fit:
    """As `fitting`, for options that name columns. The baseline stays the plain local mean."""

    def fit(data: DataSet, seed: int) -> Any:
        result = fs.fit(data.table, "group", data.values, seed=seed, **options)
        local = data.table.groupby("group")[data.values].mean().to_numpy()
        return SimpleNamespace(estimate=result.estimate, local=local)

    return fit


def at_overall_mix(data: DataSet, adjust: list[str]) -> DataSet:
    """The records less what `adjust` explains, by least squares within groups on all of them."""
    columns = data.table[adjust + data.values].astype(float)
    within = columns - columns.groupby(data.groups).transform("mean")
    slopes = np.linalg.lstsq(within[adjust], within[data.values])[0]
    adjusted = columns[data.values] - (columns[adjust] - columns[adjust].mean()).to_numpy() @ slopes
    return replace(data, table=data.table.assign(**adjusted))


def few_records(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """1, 2, 3, 5, 10 or 20 records at random, and at most half."""
    return np.clip(sizes // 2, 1, rng.choice([1, 2, 3, 5, 10, 20], len(sizes)))


def half_the_records(sizes: np.ndarray, _: np.random.Generator) -> np.ndarray:
    """Half of the records, rounded up, and at most 40."""
    return np.minimum((sizes + 1) // 2, 40)


def split_errors(
    data: DataSet, fit: Fit, rule: Rule, splits: int, target: DataSet | None = None
) -> np.ndarray:
    """Squared errors by split, then for the estimates and the local means, then by column.

    An error is the distance to the held-out mean, less that mean's own variance. Held-out records come
    from `target`, if it is given.
    """
    rng, groups = np.random.default_rng(0), data.groups
    sizes, table = np.bincount(groups), (target or data).table[data.values].reset_index(drop=True)
    variance = table.groupby(groups).var().fillna(0).to_numpy()
    place, errors = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups], []
    for seed in range(splits):
        training = np.empty(len(groups), bool)
        training[np.argsort(groups + rng.random(len(groups)) / 2)] = place < rule(sizes, rng)[groups]
        result = fit(data.rows(training), seed)
        held = table.where(np.broadcast_to(~training[:, None], table.shape)).groupby(groups)
        mean, noise = held.mean().to_numpy(), variance / np.maximum(held.count().to_numpy(), 1)
        scored = ~np.isnan(mean + result.local)
        errors.append(
            [np.sum((each - mean) ** 2 - noise, 0, where=scored) for each in (result.estimate, result.local)]
        )
    return np.array(errors)


def score(errors: np.ndarray) -> float:
    """From `split_errors`, the estimates' error over the local means', averaged over columns."""
    shrunk, local = errors.sum(0)
    return float(np.mean(shrunk[local > 0] / local[local > 0]))


def thinned_score(counties: pd.DataFrame, share: float, splits: int, **options: Any) -> float:
    """The score of rates, when the fit sees this `share` of the exposure, and each death with that chance."""
    rng, errors = np.random.default_rng(0), []
    deaths, expected = counties.deaths.to_numpy(), counties.expected.to_numpy()
    for seed in range(splits):
        seen, rest = rng.binomial(deaths, share), (1 - share) * expected
        table = counties.assign(deaths=seen, expected=share * expected)
        result = fs.fit(table, "county", "deaths", seed=seed, exposure="expected", **options)
        held = (deaths - seen) / rest
        errors.append(
            [[np.sum((each[:, 0] - held) ** 2 - held / rest)] for each in (result.estimate, result.local)]
        )
    return score(np.array(errors))


class Coverage(NamedTuple):
    """The share of 95% intervals that hold the truth: of all, and of the top tenth by estimate."""

    overall: float
    top: float


def coverage(data: DataSet, fit: Fit, intervals: int = 6000) -> Coverage:
    """Of the first column. Up to 380 large groups are populations, and give 3, 10, 30 or 100 records each."""
    rng, sizes = np.random.default_rng(0), np.bincount(data.groups)
    large = np.flatnonzero(sizes >= data.population_size)[:380]
    starts, truth = (np.cumsum(sizes) - sizes)[large], data.table.groupby("group")[data.values[0]].mean()
    truth, shares = truth.to_numpy()[large], []
    for seed in range(max(20, intervals // len(large))):
        owners = np.repeat(np.arange(len(large)), rng.choice([3, 10, 30, 100], len(large)))
        result = fit(data.rows(starts[owners] + rng.integers(sizes[large][owners])), seed)
        covered = (result.low[:, 0] <= truth) & (truth <= result.high[:, 0])
        top = np.argsort(-result.estimate[:, 0], kind="stable")[: max(len(large) // 10, 1)]
        shares.append([covered.mean(), covered[top].mean()])
    return Coverage(*np.mean(shares, 0))
