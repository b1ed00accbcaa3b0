"""Records of many clients, and their reduction to moments."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, group_sums, ratio, zeros_view
from fedshrink.summaries._evidence import Counts, Evidence
from fedshrink.summaries._moments import Deviations, Moments
from fedshrink.summaries._support import support_of_records
from fedshrink.summaries._traits import CaseMix, Term, Traits

# Squares of values within these sizes, and sums of them, neither overflow nor vanish.
LARGEST, SMALLEST = 1e140, 1e-140


@dataclass(frozen=True)
class Records:
    """A row of `values` for each record, NaN where a cell is missing.

    Attributes:
        owners: Each row's client, from 0 to `clients` - 1.
    """

    values: Floats
    owners: Integers
    clients: int

    def sums(self, cells: Floats | Flags) -> Floats:
        """Each client's sum of each column of `cells`."""
        return group_sums(cells, self.owners, self.clients)

    def _spread_out(self, cells: Floats) -> Floats:
        """Each client's row, once for each of its records."""
        return np.take(cells.T, self.owners, axis=1, mode="clip").T

    @cached_property
    def missing(self) -> Flags:
        """The cells that have no value."""
        return np.isnan(self.values)

    def counts(self) -> Counts:
        """The number of records behind each mean."""
        counts = np.empty((self.clients, self.values.shape[1]), np.int64, order="F")
        counts[:] = np.bincount(self.owners, minlength=self.clients)[:, None]
        if self.missing.any():
            counts -= self.sums(self.missing).astype(np.int64)
        return counts

    def _weighted(self, cells: Floats, power: float) -> Floats:
        return cells

    def _centered(self, cells: Floats, counts: Counts) -> tuple[Floats, Floats]:
        """The means of `cells` that are 0 where values are missing, and the deviations from them.

        Squares are then summed about each client's own mean, so that a large offset costs no precision.
        """
        means = ratio(self.sums(self._weighted(cells, 1)), counts)
        deviations = self._spread_out(means)
        np.subtract(cells, deviations, out=deviations)
        if self.missing.any():
            np.copyto(deviations, 0.0, where=self.missing)
        return means, self._weighted(deviations, 0.5)

    def _filled(self) -> Floats:
        return np.where(self.missing, 0.0, self.values) if self.missing.any() else self.values

    def moments(self, evidence: Evidence) -> Moments:
        """Each client's counts, means and spreads."""
        values, counts, width = self._filled(), self.counts(), self.values.shape[1]
        means, deviations = self._centered(values, counts)
        dof = np.maximum(counts - 1, 0)
        sample_var = ratio(self.sums(deviations * deviations), dof)
        # Equal values can differ from their computed mean by rounding, which is not noise.
        sample_var[sample_var < (2e-16 * np.sqrt(counts) * means) ** 2] = 0.0
        means[counts == 0] = np.nan
        return Moments(
            counts,
            means,
            sample_var,
            dof,
            support_of_records(values, self.owners, self.clients),
            zeros_view(counts.shape),
            zeros_view(counts.shape),
            evidence,
            Deviations(deviations, self.owners, self.missing) if width > 1 else Deviations.none(width),
            Traits.none(self.clients, width),
        )

    def case_mix(self, terms: tuple[Term, ...], covariates: Iterable[Floats]) -> CaseMix:
        """The mix of each client's records, given a vector of `covariates` for each term."""
        counts, width = self.counts(), self.values.shape[1]
        means, rows = (
            np.empty((self.clients, len(terms), width)),
            np.empty((len(self.values), len(terms) + 1, width), order="F"),
        )
        for place, vector in enumerate(covariates):
            means[:, place], rows[:, place] = self._centered(
                np.where(self.missing, 0.0, vector[:, None]), counts
            )
        rows[:, -1] = self._centered(self._filled(), counts)[1]
        return CaseMix(terms, means, rows, self.owners)


@dataclass(frozen=True)
class WeightedRecords(Records):
    """Records with survey weights. A count is that of the equal records that would be as precise.

    Attributes:
        weights: A positive number for each cell that has a value, and else 0.
    """

    weights: Floats

    @cached_property
    def _scaled(self) -> Floats:
        """The weights, rescaled so that each client's add up to its effective count."""
        shares = ratio(self.weights, self._spread_out(self.sums(self.weights)))
        return ratio(shares, self._spread_out(self.sums(shares * shares)))

    def counts(self) -> Counts:
        counts = self.sums(self._scaled)
        # A single record is exactly one, whatever rounding made of it.
        return np.where(np.abs(counts - 1) < 1e-9, 1.0, counts)

    def _weighted(self, cells: Floats, power: float) -> Floats:
        return np.asarray(cells * self._scaled**power)
