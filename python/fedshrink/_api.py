"""The main job in one call: a table in, personalised estimates out."""

from typing import Any

import numpy as np

from fedshrink._base import checks
from fedshrink.federated import InProcess, Plan, fresh_or_checked, run_round
from fedshrink.population import Check, Estimates, Population, held_out
from fedshrink.structure import EstimatorName, fit_population
from fedshrink.tables import Names, Summaries, as_summaries, summarize


def _summaries(table: Any, by: Any, values: Names, roles: dict[str, Any], plan: Plan | None) -> Summaries:
    if plan is not None and not isinstance(plan, Plan):
        raise TypeError(f"plan must be a Plan, not {type(plan).__name__}")
    if not isinstance(table, Summaries):
        if by is None:
            raise TypeError("by must name the column of group ids, or be a vector of them")
        given = {role: each for role, each in roles.items() if each is not None}
        if plan is not None:
            values, given = plan.columns if values is None else values, plan.roles.used() | given
        table = summarize(table, by, values, **given)
    elif needless := [
        name for name, given in ({"by": by, "values": values} | roles).items() if given is not None
    ]:
        raise TypeError(f"Summaries already say what {needless[0]} would")
    if not len(table):
        raise ValueError("the table has no rows")
    return as_summaries(table, columns=plan.columns if plan else None)


def _fit(
    summaries: Summaries, bits: float | None, seed: int | None, estimator: EstimatorName, plan: Plan | None
) -> Estimates:
    seed, labels = fresh_or_checked(seed), summaries.labels
    if plan is not None and bits not in (None, plan.bits):
        raise ValueError(f"the plan is for {plan.bits:g} bits, not {bits}; leave bits out")
    if bits is None and plan is None:
        return Estimates(
            Population(
                labels.columns, *fit_population(summaries.moments, labels.columns, estimator, labels.ids)
            ),
            summaries,
        )
    population = run_round(
        InProcess(summaries),
        bits=bits or 0.0,
        seed=seed,
        plan=plan,
        estimator=estimator,
        min_clients=1,
        evidence=summaries.moments.evidence,
    )
    return Estimates(population, summaries)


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
    trials: Any = None,
    exposure: Any = None,
    covariates: Any = None,
    adjust: Any = None,
    parent: Any = None,
    weights: Any = None,
    plan: Plan | None = None,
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
        estimator: "auto" allows for skew, heavy tails and outliers, and lets columns inform each other.
            "reml" is lme4's
            fit of each column alone.
        noise_var: The variance of one record, if it is known: a number, or one for each column.
        se: For a table whose rows are means, the columns that hold the values' standard errors.
            Several rows of one group are pooled by their precisions.
        mean_var: In place of `se`, the columns that hold the squares of the standard errors.
        counts: For a table whose rows are means, the column that holds the number of records
            behind each, or one for each value. It goes with `std` or `noise_var`.
        std: The columns that hold those records' standard deviations.
        trials: For values that count events, the column that holds the number of trials. The
            estimates are proportions, and equal those from a 0 or 1 for each trial.
        exposure: For values that count events, the column that holds the time or population at
            risk, or the number expected. The estimates are rates for one unit of it.
        covariates: Columns that describe a whole group, and help to predict its mean, which is
            still what is estimated. A column of text is a category.
        adjust: Columns that describe a record. Each group's mean is estimated at the overall mix
            of records.
        parent: The column of larger units in which the groups are nested, such as districts.
        weights: The column of survey weights. Only their ratios within a group matter.
        plan: Runs the protocol under this plan, without a pilot, in place of `bits` and `seed`.

    Returns:
        Each group's estimates and intervals, in the columns' own units, and the fitted population.

    Raises:
        ValueError: If a column is lacking or empty, a value is infinite, or nothing tells the noise.
        TypeError: If a column that was asked for does not hold numbers.

    >>> table = {"school": list("aabbccddee"), "score": [1, 5, 3, 7, 4, 8, 6, 10, 9, 13]}
    >>> fit(table, by="school").estimate.round(1).ravel()
    array([ 3.7,  5.4,  6.1,  7.7, 10.2])
    """
    roles = {
        "noise_var": noise_var,
        "se": se,
        "mean_var": mean_var,
        "counts": counts,
        "std": std,
        "trials": trials,
        "exposure": exposure,
        "covariates": covariates,
        "adjust": adjust,
        "parent": parent,
        "weights": weights,
    }
    return _fit(_summaries(table, by, values, roles, plan), bits, seed, estimator, plan)


def check(
    table: Any,
    by: Any = None,
    values: Names = None,
    bits: float | None = None,
    seed: int | None = 0,
    estimator: EstimatorName = "auto",
    *,
    splits: int | None = None,
    plan: Plan | None = None,
    **roles: Any,
) -> Check:
    """Predict how much `fit` gains over the local means on this table, and say where it does not.

    It refits `splits` times, each time with every mean nudged as its own records could have fallen:
    20 times by default, and down to 2 for a large table. Every group counts at its real size.
    `table`, `by`, `values`, `bits`, `seed`, `estimator`, `plan` and the `roles`, such as `noise_var`
    or `trials`, are as in `fit`, and so are the errors.
    """
    summaries = _summaries(table, by, values, roles, plan)
    cells = max(summaries.counts.size, summaries.moments.deviations.rows.size // 4)
    count = int(np.clip(10**6 // cells, 2, 20)) if splits is None else checks.integer("splits", splits)
    nudging, coding = np.random.default_rng(fresh_or_checked(seed)).spawn(2)
    return held_out(
        summaries,
        lambda each: _fit(each, bits, int.from_bytes(coding.bytes(16)), estimator, plan),
        count,
        nudging,
    )
