"""The main job in one call: a table in, personalised estimates out."""

from typing import Any

import numpy as np

from fedshrink._base import checks
from fedshrink.federated import InProcess, fresh_or_checked, run_round
from fedshrink.population import Check, Estimates, EstimatorName, Population, fit_model, held_out
from fedshrink.tables import Names, Summaries, noise_evidence, read_rows, summarize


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
    noise_var: Any = None,
    se: Any = None,
    mean_var: Any = None,
    counts: Any = None,
    std: Any = None,
) -> Estimates:
    """Estimate each group's true means, better than its own records can.

    Args:
        table: A pandas, polars or Arrow table or a dict of columns, with a row for each record;
            an array; or `Summaries`. Missing cells are skipped.
        by: The name of the column of group ids, or a vector of them. With a list of several, a group
            is a combination of their ids. A Series is matched to the table by its index.
        values: The columns to estimate, by default all that hold numbers. For an array, its
            columns' names.
        bits: None pools exact summaries. A number runs the real protocol, bytes and all, at that
            many bits for each mean.
        seed: Fixes the protocol's randomness.
        estimator: "auto" lets columns inform each other and screens outliers. "reml" is lme4's
            fit of each column alone.
        noise_var: The variance of one record, if it is known: a number, or one for each column.
        se: For a table whose rows are means, the columns that hold the values' standard errors.
            Several rows of one group are pooled by their precisions.
        mean_var: In place of `se`, the columns that hold the squares of the standard errors.
        counts: For a table whose rows are means, the column that holds the number of records
            behind each, or one for each value. It goes with `std` or `noise_var`.
        std: The columns that hold those records' standard deviations.

    Returns:
        Each group's estimates and intervals, in the columns' own units, and the fitted population.

    Raises:
        ValueError: If a column is lacking or empty, a value is infinite, or nothing tells the noise.
        TypeError: If a column that was asked for does not hold numbers.

    >>> table = {"school": list("aabbccddee"), "score": [1, 5, 3, 7, 4, 8, 6, 10, 9, 13]}
    >>> fit(table, by="school").estimate.round(1).ravel()
    array([ 3.8,  5.3,  6.1,  7.7, 10.1])
    """
    roles = {"noise_var": noise_var, "se": se, "mean_var": mean_var, "counts": counts, "std": std}
    if not isinstance(table, Summaries):
        _need_groups(by)
        table = summarize(table, by, values, **roles)
    elif needless := [
        name for name, given in ({"by": by, "values": values} | roles).items() if given is not None
    ]:
        raise TypeError(f"Summaries already say what {needless[0]} would")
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
    noise_var: Any = None,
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
    rows = read_rows(table, by, values)
    labels, records = rows.labels, rows.records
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
