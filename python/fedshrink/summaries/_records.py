"""Records of many clients, and their reduction to moments."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, group_sums, ratio, zeros_view
from fedshrink.summaries._evidence import Evidence
from fedshrink.summaries._moments import Deviations, Moments
from fedshrink.summaries._support import support_of_records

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

    def take(self, rows: Flags) -> Self:
        """Some of the records, of the same clients."""
        return replace(self, values=self.values[rows], owners=self.owners[rows])

    @cached_property
    def sizes(self) -> Integers:
        """How many rows each client has."""
        return np.bincount(self.owners, minlength=self.clients)

    def moments(self, evidence: Evidence) -> Moments:
        """Each client's counts, means and spreads."""
        values, owners, width = self.values, self.owners, self.values.shape[1]
        missing = np.isnan(values)
        counts = np.empty((self.clients, width), np.int64, order="F")
        counts[:] = self.sizes[:, None]
        if gaps := missing.any():
            counts -= group_sums(missing, owners, self.clients).astype(np.int64)
            values = np.where(missing, 0.0, values)
        means = ratio(group_sums(values, owners, self.clients), counts, np.nan)
        # Squares are summed about each client's own mean, so that a large offset costs no precision.
        deviations = np.take(means.T, owners, axis=1, mode="clip").T
        np.subtract(values, deviations, out=deviations)
        if gaps:
            np.copyto(deviations, 0.0, where=missing)
        dof = np.maximum(counts - 1, 0)
        sample_var = ratio(group_sums(deviations * deviations, owners, self.clients), dof)
        # Equal values can differ from their computed mean by rounding, which is not noise.
        sample_var[sample_var < (2e-16 * np.sqrt(counts) * means) ** 2] = 0.0
        return Moments(
            counts,
            means,
            sample_var,
            dof,
            support_of_records(values, owners, self.clients),
            zeros_view(counts.shape),
            zeros_view(counts.shape),
            evidence,
            Deviations(deviations, owners, missing) if width > 1 else Deviations.none(width),
        )
