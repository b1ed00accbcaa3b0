"""The held-out check: does shrinking beat the local means on this table?"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fedshrink._base.arrays import Flags, Floats, group_sums, ranks, ratio
from fedshrink._base.text import Printed, Table, counted, listing
from fedshrink.model import pooled_variance
from fedshrink.summaries import Evidence, Moments, Records, RecordVariance, SampleVariances
from fedshrink.tables import Labels

# A group trains on one of these numbers of records, or on half of its own if that is fewer.
TRAINING_SIZES = np.array([1, 2, 3, 5, 10, 20])
_SIZE_NAMES = ("1", "2", "3-4", "5-9", "10-19", "20")
_PRINTED_COLUMNS = 40


class Check(Printed):
    """Held-out squared error of the estimates over that of the local means. Under 1, shrinking helps.

    A ratio is NaN where the local means' error could not be told from zero.

    Attributes:
        score: The mean of `by_column`.
        by_column: The ratio for each column.
        by_size: For each range of training records, the ratio for each column.
    """

    def __init__(self, labels: Labels, shrunk: Floats, local: Floats, splits: int) -> None:
        """Made by `check`, from the `shrunk` and `local` errors of the `labels`' columns over `splits`."""
        self._labels, self._splits = labels, splits
        self._ratios = ratio(np.vstack([shrunk.sum(0), shrunk]), np.vstack([local.sum(0), local]), np.nan)
        rows = [dict(zip(labels.columns, row, strict=True)) for row in self._ratios.tolist()]
        self.by_column: dict[str, float] = rows[0]
        self.by_size = {
            name: row
            for name, row, seen in zip(_SIZE_NAMES, rows[1:], np.count_nonzero(local, axis=1), strict=True)
            if seen
        }
        known = ~np.isnan(self._ratios[0])
        self.score = float(self._ratios[0][known].mean()) if known.any() else np.nan

    def table(self) -> Any:
        """One row for each column and size: column, records, ratio. The size "all" pools the others."""
        sizes = {"all": self.by_column} | self.by_size
        rows = [(column, size, ratios[column]) for column in self.by_column for size, ratios in sizes.items()]
        parts = map(list, zip(*rows, strict=True))
        return self._labels.frame(dict(zip(("column", "records", "ratio"), parts, strict=True)))

    def _table(self) -> Table:
        shown = self._labels.columns[:_PRINTED_COLUMNS]
        sizes = {"all": self.by_column} | {f"n={size}": ratios for size, ratios in self.by_size.items()}
        rows = [
            [
                column,
                *("-" if np.isnan(ratios[column]) else f"{ratios[column]:.2f}" for ratios in sizes.values()),
            ]
            for column in shown
        ]
        notes = (
            [f"... and {counted(hidden, 'more column')}."]
            if (hidden := len(self.by_column) - len(shown))
            else []
        )
        notes.append(
            f"Score {self.score:.2f} over {counted(self._splits, 'split')}; n is the records that a "
            "group trained on."
        )
        if no_gain := [column for column, value in self.by_column.items() if value >= 1]:
            notes.append(f"Shrinking does not help in {listing(no_gain)}.")
        return Table(
            "Held-out error over the local mean's (under 1, shrinking helps)", ["column", *sizes], rows, notes
        )


def _training_rows(records: Records, splits: int, rng: np.random.Generator) -> Iterator[Flags]:
    for _ in range(splits):
        sizes = np.minimum(rng.choice(TRAINING_SIZES, len(records.sizes)), records.sizes // 2)
        order = np.argsort(records.owners + rng.random(len(records.owners)) / 2)
        yield ranks(records.owners, order) < sizes[records.owners]


def held_out(
    labels: Labels,
    records: Records,
    estimate: Callable[[Moments], Floats],
    splits: int,
    rng: np.random.Generator,
    evidence: Evidence,
) -> Check:
    """Score estimates made from a few of each group's records against the mean of the others."""
    whole = records.moments(SampleVariances())
    if (lacking := np.flatnonzero(~whole.dof.any(0))).size:
        names = listing(labels.columns[column] for column in lacking)
        raise ValueError(f"no group has two values in column {names}, so there is nothing to hold out")
    pooled = pooled_variance(whole.dof, whole.sample_var)
    shrunk, local = np.zeros((2, len(TRAINING_SIZES), len(pooled)))
    for rows in _training_rows(records, splits, rng):
        training, rest = (
            records.take(rows).moments(evidence),
            records.take(~rows).moments(evidence),
        )
        if not training.counts.any(0).all():
            continue
        if evidence.estimated and not training.dof.any(0).all():
            # With groups this small, only the whole table can tell the noise.
            training = records.take(rows).moments(RecordVariance(pooled))
        scored = (training.counts > 0) & (rest.counts > 0)
        # The held-out mean has an error of its own, which is no fault of the estimates.
        own_error = ratio(whole.sample_var, rest.counts)
        size = np.maximum(np.searchsorted(TRAINING_SIZES, training.counts.max(1), side="right") - 1, 0)
        for total, guess in ((shrunk, estimate(training)), (local, training.means)):
            total += group_sums(
                np.where(scored, (guess - rest.means) ** 2 - own_error, 0.0), size, len(total)
            )
    return Check(labels, shrunk, local * whole.sample_var.any(0), splits)
