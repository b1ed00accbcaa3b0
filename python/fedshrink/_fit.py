"""The main job in one call: a table in, personalised estimates out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedshrink import _checks
from fedshrink.federated._plan import LAST_SEED, Plan
from fedshrink.population._check import Check, held_out
from fedshrink.population._estimates import Estimates
from fedshrink.population._fitting import Estimator, fit_model
from fedshrink.population._population import Population
from fedshrink.population._records import Names, drop_empty_columns, read_records
from fedshrink.population._summaries import Summaries, summarize

PILOT_CLIENTS = 16


def _choose_pilot(summaries: Summaries, rng: np.random.Generator) -> _checks.Flags:
    """Random clients: 16, or all but one, and more only until every column has been seen."""
    order = rng.permutation(len(summaries))
    present = summaries.counts[order] > 0
    needed = np.argmax(present.cumsum(0) >= np.minimum(present.sum(0), 2), axis=0).max() + 1
    chosen = np.zeros(len(summaries), bool)
    chosen[order[: max(min(PILOT_CLIENTS, len(summaries) - 1), needed)]] = True
    return chosen


def _fit(
    summaries: Summaries, bits: float | None, rng: np.random.Generator, estimator: Estimator
) -> Estimates:
    if bits is None or not summaries.counts.any(0).all():
        return Estimates(Population(summaries.labels.columns, fit_model(summaries, estimator)), summaries)
    piloted = _choose_pilot(summaries, rng)
    pilot = summaries.take(piloted)
    plan = Plan.from_pilot(pilot, bits, seed=int.from_bytes(rng.bytes(16)), clients=len(summaries))
    return Estimates(
        plan.combine(plan.encode_all(summaries.take(~piloted)), pilot, estimator=estimator), summaries
    )


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else _checks.integer("seed", seed, 0, LAST_SEED))


def _need_groups(by: Any) -> None:
    if by is None:
        raise TypeError("by must name the column of group ids, or be a vector of them")


def fit(
    table: Any,
    by: Any = None,
    values: Names = None,
    bits: float | None = None,
    seed: int | None = None,
    estimator: Estimator = "auto",
    *,
    noise_var: ArrayLike | None = None,
    se: Names = None,
) -> Estimates:
    """Estimate each group's true means, better than its own records can.

    Args:
        table: A pandas, polars or Arrow table or a dict of columns, with a row for each record;
            an array; or `Summaries`. Missing cells are skipped.
        by: The name of the column of group ids, or a vector of them.
        values: The columns to estimate, by default all that hold numbers. For an array, its
            columns' names.
        bits: None pools exact summaries. A number runs the real protocol, bytes and all, at that
            many bits for each mean.
        seed: Fixes the protocol's randomness.
        estimator: "auto" lets columns inform each other and screens outliers. "reml" is lme4's
            fit of each column alone.
        noise_var: The variance of one record, a number or one a column, if it is known.
        se: For a table with one row a group, the columns that hold the values' standard errors.

    >>> table = {"school": list("aabbccddee"), "score": [1, 5, 3, 7, 4, 8, 6, 10, 9, 13]}
    >>> fit(table, by="school").estimate.round(1).ravel()
    array([ 3.8,  5.3,  6.1,  7.7, 10.1])
    """
    if not isinstance(table, Summaries):
        _need_groups(by)
        table = summarize(table, by, values, noise_var=noise_var, se=se)
    elif any(given is not None for given in (by, values, noise_var, se)):
        raise TypeError("Summaries already say what by, values, noise_var and se would")
    if not len(table):
        raise ValueError("the table has no rows")
    return _fit(table, bits, _generator(seed), estimator)


def check(
    table: Any,
    by: Any = None,
    values: Names = None,
    bits: float | None = None,
    seed: int | None = 0,
    estimator: Estimator = "auto",
    *,
    noise_var: ArrayLike | None = None,
    splits: int | None = None,
) -> Check:
    """Measure on held-out records how much `fit` gains over the local means, and where it does not.

    In each split a group trains on 1, 2, 3, 5, 10 or 20 of its records, at most half of them.
    There are 20 `splits` by default, and down to 2 for a large table. The other arguments are
    those of `fit`.
    """
    if isinstance(table, Summaries):
        raise TypeError("check needs records to hold out, not Summaries")
    _need_groups(by)
    records = read_records(table, by, values)
    if values is None:
        records = drop_empty_columns(records)
    count = (
        int(np.clip(10**7 // max(records.values.size, 1), 2, 20))
        if splits is None
        else _checks.integer("splits", splits)
    )
    splitting, coding = _generator(seed).spawn(2)
    return held_out(
        records,
        lambda training: _fit(training, bits, coding, estimator).estimate,
        count,
        splitting,
        noise_var,
    )
