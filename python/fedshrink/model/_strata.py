"""Pools cells that share a count, so that an iteration costs the same for any number of clients."""

import numpy as np
from numpy.typing import NDArray

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.summaries import Counts


class Strata:
    """Within each column, the cells that have the same level. Results have a row for each level.

    Without levels, or with too many to save anything, each cell is its own stratum.
    """

    def __init__(self, levels: Counts | None, used: Flags) -> None:
        clients, self._columns = used.shape
        self._used = used
        self._slots: Integers | None = None
        self.size: Floats = used.astype(np.float64)
        if levels is None or levels.dtype.kind != "i" or levels.max() >= 2**24:
            return
        levels = levels.astype(np.int64, copy=False)
        seen = np.bincount(levels.ravel(order="K")) > 0
        self._levels = int(seen.sum())
        if 2 * self._levels < clients:
            # Unused cells go to one extra row, which is dropped.
            rows = np.where(used, (np.cumsum(seen) - 1)[levels], self._levels)
            self._slots = (rows * self._columns + np.arange(self._columns)).ravel(order="F")
            self.size = self._sum(self._slots, None)

    def _sum(self, slots: Integers, weights: Floats | None) -> Floats:
        totals = np.bincount(slots, weights, (self._levels + 1) * self._columns)
        return totals.reshape(-1, self._columns)[:-1].astype(np.float64)

    def mean(self, values: NDArray[np.number]) -> Floats:
        """Each stratum's mean of the cells' values, or 0 if it is empty."""
        if self._slots is None:
            return np.where(self._used, values, 0.0)
        return ratio(
            self._sum(self._slots, values.astype(np.float64, copy=False).ravel(order="F")), self.size
        )

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """Each stratum's mean, and its sum of squares about that mean."""
        mean = self.mean(values)
        if self._slots is None:
            return mean, np.zeros_like(mean)
        deviations = values.ravel(order="F") - mean.ravel().take(self._slots, mode="clip")
        return mean, self._sum(self._slots, deviations * deviations)
