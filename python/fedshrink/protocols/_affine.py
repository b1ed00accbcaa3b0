"""A shared partition of many symbols, which neither step has to list for each user."""

import math
from functools import cached_property

import numpy as np

from fedshrink._base.arrays import Integers
from fedshrink.protocols._cells import PublicCoins, cell_starts, shared_cell_chance
from fedshrink.protocols._frequencies import SupportsCell
from fedshrink.protocols._protocol import Reports

# Symbols listed at a time: few enough to stay in the cache.
_LISTED = 2**16


def _inverses(values: Integers, prime: int) -> Integers:
    """By Fermat's little theorem."""
    result = np.ones_like(values)
    for digit in f"{prime - 2:b}":
        result = result * result % prime
        if digit == "1":
            result = result * values % prime
    return result


class AffinePartition(SupportsCell, PublicCoins):
    """The cell of (a * symbol + b) modulo a prime, with a shared a and b for each user.

    Risk depends only on how often two symbols share a cell. So it has the risk of `RandomPartition` on a
    prime number of symbols, and is much faster when they are many.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        seed: The seed of the public coins, from 0 to 2**64 - 1. Users and server must share it.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    _work_per_user = 1

    @cached_property
    def _prime(self) -> int:
        return next(
            size
            for size in range(self.dim, 2 * self.dim)
            if all(size % factor for factor in range(2, math.isqrt(size) + 1))
        )

    @property
    def cells(self) -> int:
        return self._cell_budget(self._prime)

    @property
    def _collision(self) -> float:
        return shared_cell_chance(self._prime, self.cells)

    def _maps(self, ids: Integers) -> tuple[Integers, Integers]:
        slopes, shifts = self._shared_words(ids, np.arange(2)).T
        return 1 + (slopes % (self._prime - 1)).astype(np.int64), (shifts % self._prime).astype(np.int64)

    def _cell_of(self, symbols: Integers, ids: Integers) -> Integers:
        slopes, shifts = self._maps(ids)
        return np.asarray((slopes * symbols + shifts) % self._prime * self.cells // self._prime)

    def _tally(self, reports: Reports, ids: Integers) -> Integers:
        """A report supports the symbols whose multiple by its slope lies in one run of residues."""
        (slopes, shifts), cells = self._maps(ids), self._sent_cells(reports)
        starts = cell_starts(self._prime, self.cells)
        firsts, lengths = (starts[cells] - shifts) % self._prime, np.diff(starts)[cells]
        sharing_pays = len(ids) > self.cells * len(np.unique(slopes))
        return (self._by_slope if sharing_pays else self._by_user)(slopes, firsts, lengths)[: self.dim]

    def _by_user(self, slopes: Integers, firsts: Integers, lengths: Integers) -> Integers:
        counts, steps = np.zeros(self._prime, np.int64), _inverses(slopes, self._prime)
        for length in np.unique(lengths):
            users = np.flatnonzero(lengths == length)
            for some in np.array_split(users, min(1 + len(users) * length // _LISTED, len(users))):
                multiples = (firsts[some, None] + np.arange(length)) * steps[some, None]
                np.add.at(counts, self._reduced(multiples).ravel(), 1)
        return counts

    def _by_slope(self, slopes: Integers, firsts: Integers, lengths: Integers) -> Integers:
        counts, symbols, order = np.zeros(self._prime, np.int64), np.arange(self._prime), np.argsort(slopes)
        for users in np.split(order, np.flatnonzero(np.diff(slopes[order])) + 1):
            wraps, ends = np.divmod(firsts[users] + lengths[users], self._prime)
            edges = np.concatenate([[0], firsts[users], ends, [self._prime]])
            rises = np.concatenate([[wraps.sum()], np.repeat([1, -1], len(users))])
            ranks = np.argsort(edges, kind="stable")
            covering = np.repeat(np.cumsum(rises[ranks[:-1]]), np.diff(edges[ranks]))
            counts += covering[self._reduced(symbols * slopes[users[0]])]
        return counts

    def _reduced(self, values: Integers) -> Integers:
        """Modulo the prime. NumPy divides by one number several times faster than it takes remainders."""
        return values - values // self._prime * self._prime
