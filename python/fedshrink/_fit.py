"""The main job in one call: a table in, personalised estimates out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedshrink._base import checks
from fedshrink.federated._pilot import choose_pilot
from fedshrink.federated._plan import Plan, fresh_or_checked
from fedshrink.population._check import Check, held_out
from fedshrink.population._estimates import Estimates
from fedshrink.population._fitting import Estimator, fit_model
from fedshrink.population._population import Population
from fedshrink.population._records import Names, drop_empty_columns, read_records
from fedshrink.population._summaries import Summaries, summarize


def _fit(summaries: Summaries, bits: float | None, seed: int | None, estimator: Estimator) -> Estimates:
    seed = fresh_or_checked(seed)
    if bits is not None and summaries.counts.any(0).all():
        clients = summaries.labels.clients()
        piloted = choose_pilot(clients, summaries.counts, seed)
        pilot = summaries.take(piloted)
        plan = Plan.from_pilot(pilot, bits, seed=seed, clients=len(summaries))
        if not piloted.all():
            messages = plan.encode_all(summaries.take(~piloted))
            return Estimates(plan.combine(messages, pilot, estimator=estimator), summaries)
    return Estimates(Population(summaries.labels.columns, fit_model(summaries, estimator)), summaries)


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
    return _fit(table, bits, seed, estimator)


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
        else checks.integer("splits", splits)
    )
    splitting, coding = np.random.default_rng(fresh_or_checked(seed)).spawn(2)
    return held_out(
        records,
        lambda training: _fit(training, bits, int.from_bytes(coding.bytes(16)), estimator).estimate,
        count,
        splitting,
        noise_var,
    )
