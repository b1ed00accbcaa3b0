"""The check: how far does shrinking beat the local means on this table, at the groups' real sizes?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fedshrink._base.arrays import Floats, group_sums, ratio
from fedshrink._base.text import Printed, Table, counted, listing
from fedshrink.population._estimates import Estimates
from fedshrink.summaries import Counts, Moments
from fedshrink.tables import Labels, Summaries

# Groups are reported by their number of records, from each of these up to the next.
_SIZES = np.array([1, 2, 3, 5, 10, 20, 50])
_SIZE_NAMES = ("1", "2", "3-4", "5-9", "10-19", "20-49", "50+")
_PRINTED_COLUMNS = 40
# A nudge is this share of a mean's standard error: too small to change the spread that the fit sees.
_NUDGE = 0.1
# The variance of the gap between the ratio that a fit claims and its true one, as seen on real tables.
_CLAIM_VAR = 0.12**2


class Errors(NamedTuple):
    """The expected squared errors of each estimate and of each local mean."""

    shrunk: Floats
    local: Floats


class Check(Printed):
    """The squared error to expect of the estimates, over that of the local means. Under 1, shrinking helps.

    A ratio is NaN where the local means have no error.

    Attributes:
        score: The mean of `by_column`.
        score_se: Its standard error, which is large where a few small groups hold most of the error.
        by_column: The ratio for each column.
        by_size: For each range of group sizes, the ratio for each column.
    """

    def __init__(self, labels: Labels, sizes: Counts, measured: Errors, claimed: Errors, splits: int) -> None:
        """Made by `check`, over `splits`, from each cell's errors as `measured` and as `claimed` by the fit.

        `labels` names the columns, and `sizes` holds each group's number of records.
        """
        self._labels, self._splits = labels, splits
        ranges = np.maximum(np.searchsorted(_SIZES, sizes, side="right") - 1, 0)

        def sums(cells: Floats) -> Floats:
            return np.vstack([cells.sum(0), group_sums(cells, ranges, len(_SIZES))])

        local = sums(measured.local)
        found, claim = (
            ratio(sums(measured.shrunk), local, np.nan),
            ratio(sums(claimed.shrunk), sums(claimed.local), 1.0),
        )
        misses = ratio(measured.shrunk - np.nan_to_num(found[0]) * measured.local, local[0])
        self.score_se = float(np.linalg.norm(misses.sum(1))) / max(int(np.count_nonzero(local[0])), 1)
        # The fit's own claim stands until the records are enough to correct it. Chance can make a
        # measured error negative, so it is never taken for under half the claim.
        error_var = sums(misses**2) * ratio(local[0], local) ** 2
        self._ratios = np.maximum(claim + (found - claim) * _CLAIM_VAR / (_CLAIM_VAR + error_var), claim / 2)
        local = local[1:]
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
            f"Score {self.score:.2f}, with a standard error of {self.score_se:.2f}, over "
            f"{counted(self._splits, 'refit')}; n is a group's records."
        )
        if no_gain := [column for column, value in self.by_column.items() if value >= 1]:
            notes.append(f"Shrinking does not help in {listing(no_gain)}.")
        return Table(
            "Held-out error to expect, over the local mean's (under 1, shrinking helps)",
            ["column", *sizes],
            rows,
            notes,
        )


def _nudges(moments: Moments, error_var: Floats, rng: np.random.Generator) -> Floats:
    """A draw of each mean's error. Where there are records, columns vary together as theirs do."""
    deviations, shape = moments.deviations, moments.counts.shape
    signs = rng.choice([-1.0, 1.0], (len(deviations), 1))
    squares = group_sums(deviations.rows**2, deviations.owners, len(moments))
    mixed = ratio(group_sums(signs * deviations.rows, deviations.owners, len(moments)), np.sqrt(squares))
    shared = np.sqrt(ratio(moments.counts, moments.counts.max(1, keepdims=True))) * (squares > 0)
    return np.asarray(
        np.sqrt(error_var) * (shared * mixed + np.sqrt(1 - shared**2) * rng.choice([-1.0, 1.0], shape))
    )


def held_out(
    summaries: Summaries, fit: Callable[[Summaries], Estimates], splits: int, rng: np.random.Generator
) -> Check:
    """Stein's unbiased estimate of the error of `fit`, with each mean's noise told by its own records.

    An estimate's squared error is its local mean's, plus the square of its move, plus twice the
    covariance of the move with the local mean. Refitting to nudged means measures that covariance.
    """
    first, moments = fit(summaries), summaries.moments
    model = first.population.model
    if model.adjustment:
        moments = model.adjustment.applied(moments, first.population.structure.design(moments).mix)
    present, counts = moments.counts > 0, moments.counts
    error_var = moments.evidence.of_means(counts, model.noise.of_means)
    if moments.evidence.estimated:
        error_var = np.where(moments.dof > 0, ratio(moments.sample_var, counts), error_var)
    move = np.where(present, first.estimate - first.local, 0.0)
    excess = move**2
    for _ in range(splits):
        nudge = _nudges(moments, error_var, rng)
        refit = fit(
            replace(summaries, moments=replace(summaries.moments, means=summaries.means + _NUDGE * nudge))
        )
        excess += np.where(present, refit.estimate - refit.local - move, 0.0) * nudge * (2 / _NUDGE / splits)
    variance = np.where(present, first.se**2, 0.0)
    measured, claimed = Errors(error_var + excess, error_var), Errors(variance, variance + move**2)
    return Check(summaries.labels, counts.max(1), measured, claimed, splits)
