"""The main job in one call: a table in, personalised estimates out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedshrink._base import checks
from fedshrink.federated import InProcess, fresh_or_checked, run_round
from fedshrink.population import Check, Estimates, EstimatorName, Population, fit_model, held_out
from fedshrink.tables import Names, Summaries, noise_evidence, read_records, summarize


def _fit(summaries: Summaries, bits: float | None, seed: int | None, estimator: EstimatorName) -> Estimates:
    seed, columns = fresh_or_checked(seed), summaries.labels.columns
    if bits is None:
        population = Population(columns, fit_model(summaries.moments, columns, estimator))
    else:
        population = run_round(InProcess(summaries), bits=bits, seed=seed, estimator=estimator, min_clients=1)
    return Estimates(population, summaries)


def _need_groups(by: Any) -> None:
    if by is None:
        raise TypeError("by must name the column of group ids, or be a vector of them")


def fit(
    table: Any,
    by: Any = None,
    values: Names = None,
    bits: float | None = None,
    seed: int | None = None,
    estimator: EstimatorName = "auto",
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

    Returns:
        Each group's estimates and intervals, in the columns' own units, and the fitted population.

    Raises:
        ValueError: If a column is lacking or empty, a value is infinite, or nothing tells the noise.
        TypeError: If a column that was asked for does not hold numbers.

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
    return _fit(table, bits, seed, estimator)


def check(
    table: Any,
    by: Any = None,
    values: Names = None,
    bits: float | None = None,
    seed: int | None = 0,
    estimator: EstimatorName = "auto",
    *,
    noise_var: ArrayLike | None = None,
    splits: int | None = None,
) -> Check:
    """Measure on held-out records how much `fit` gains over the local means, and where it does not.

    In each split a group trains on 1, 2, 3, 5, 10 or 20 of its records, at most half of them.
    There are 20 `splits` by default, and down to 2 for a large table. `table`, `by`, `values`,
    `bits`, `seed`, `estimator` and `noise_var` are as in `fit`, and so are the errors.
    """
    if isinstance(table, Summaries):
        raise TypeError("check needs records to hold out, not Summaries")
    _need_groups(by)
    labels, records = read_records(table, by, values)
    count = (
        int(np.clip(10**7 // max(records.values.size, 1), 2, 20))
        if splits is None
        else checks.integer("splits", splits)
    )
    splitting, coding = np.random.default_rng(fresh_or_checked(seed)).spawn(2)
    return held_out(
        labels,
        records,
        lambda training: (
            _fit(Summaries(labels, training), bits, int.from_bytes(coding.bytes(16)), estimator).estimate
        ),
        count,
        splitting,
        noise_evidence(noise_var, labels.columns),
    )
