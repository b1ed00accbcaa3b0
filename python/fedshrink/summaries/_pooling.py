"""Pools rows that are themselves summaries, such as two studies of one treatment."""

from dataclasses import replace

import numpy as np

from fedshrink._base.arrays import Floats, group_sums, ratio
from fedshrink.summaries._evidence import Evidence, MeanVariances, PoissonCounts, SampleVariances
from fedshrink.summaries._moments import Moments
from fedshrink.summaries._records import Records
from fedshrink.summaries._support import Support, support_of_moments


def pool_by_precision(rows: Records, variance: Floats) -> Moments:
    """Each row is a mean with this `variance`. Rows that are known exactly outweigh all others."""
    owners, clients, present = rows.owners, rows.clients, ~np.isnan(rows.values)
    least = np.full((clients, variance.shape[1]), np.inf)
    np.minimum.at(least, owners, np.where(present, variance, np.inf))
    # Weights relative to the group's best row can neither overflow nor all vanish.
    weights = np.where(present, ratio(least[owners], variance, 1.0), 0.0)
    total = group_sums(weights, owners, clients)
    counts = group_sums(present, owners, clients).astype(np.int64)
    means = ratio(group_sums(weights * np.where(present, rows.values, 0.0), owners, clients), total, np.nan)
    return Moments.without_records(counts, means, MeanVariances(ratio(least, total)))


def pool_by_counts(rows: Records, counts: Floats, evidence: Evidence) -> Moments:
    """Each row is the mean of so many records."""
    counts = np.where(np.isnan(rows.values), 0.0, counts)
    total = group_sums(counts, rows.owners, rows.clients)
    shares = ratio(counts, total[rows.owners])
    means = group_sums(shares * np.where(counts > 0, rows.values, 0.0), rows.owners, rows.clients)
    return Moments.without_records(total.astype(np.int64), np.where(total > 0, means, np.nan), evidence)


def pool_with_spread(rows: Records, counts: Floats, sample_var: Floats, evidence: Evidence) -> Moments:
    """As `pool_by_counts`, with each row's sample variance. The result is that of all the records."""
    pooled = pool_by_counts(rows, counts, evidence)
    present = ~np.isnan(rows.values) & (counts > 0)
    squares = (
        np.where(counts > 1, (counts - 1) * sample_var, 0.0)
        + counts * (rows.values - pooled.means[rows.owners]) ** 2
    )
    dof = np.maximum(pooled.counts - 1, 0)
    variance = ratio(group_sums(np.where(present, squares, 0.0), rows.owners, rows.clients), dof)
    return replace(
        pooled,
        dof=dof,
        sample_var=variance,
        support=support_of_moments(pooled.counts, pooled.means, variance),
    )


def pool_events(rows: Records, exposure: Floats) -> Moments:
    """Each row is a count of events over this `exposure`."""
    present = ~np.isnan(rows.values)
    events, total = (
        group_sums(np.where(present, each, 0.0), rows.owners, rows.clients)
        for each in (rows.values, exposure)
    )
    rates = Moments.without_records(total, ratio(events, total, np.nan), PoissonCounts())
    return replace(rates, support=np.minimum(rates.support, np.int8(Support.NON_NEGATIVE)))


def pool_trials(rows: Records, trials: Floats) -> Moments:
    """Each row is a count of events out of these `trials`. The result is that of the 0/1 records."""
    shares = pool_events(rows, trials)
    counts, means = shares.counts.astype(np.int64), np.nan_to_num(shares.means)
    dof = np.maximum(counts - 1, 0)
    variance, binary = ratio(counts * means * (1 - means), dof), np.zeros_like(shares.support)
    return replace(
        shares, counts=counts, sample_var=variance, dof=dof, support=binary, evidence=SampleVariances()
    )
