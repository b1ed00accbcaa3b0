"""Tests of uniformity: Pearson's statistic summed over groups of users, against its simulated null law."""

import functools
import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fedshrink._base import quadrature, solve
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.protocols._cells import PublicCoins, cell_starts
from fedshrink.protocols._hadamard import InGroups, SendsHadamardSign
from fedshrink.protocols._protocol import Reports

NULL_DRAWS = 1999
# Each draw of the null takes a time in proportion to the cells of all groups.
MAX_TESTED_DIM = 2**18


@dataclass(frozen=True)
class Verdict:
    """The result of a test of uniformity.

    Attributes:
        statistic: Pearson's statistic, summed over the groups of users.
        p_value: The chance of a statistic this large under the uniform law. It is simulated, and is at
            least 1 / 2000.
    """

    statistic: float
    p_value: float


def _pearson(counts: Floats | Integers, null: Floats) -> Floats:
    expected = counts.sum(-1, keepdims=True) * null
    return np.asarray(((counts - expected) ** 2 / np.where(expected > 0, expected, 1.0)).sum((-2, -1)))


@functools.lru_cache(maxsize=8)
def _null_statistics(null_bytes: bytes, size_bytes: bytes) -> Floats:
    sizes, rng = np.frombuffer(size_bytes, np.int64), np.random.default_rng(0)
    null = np.frombuffer(null_bytes).reshape(len(sizes), -1)
    batches = np.array_split(np.arange(NULL_DRAWS), min(1 + NULL_DRAWS * null.size // 2**20, NULL_DRAWS))
    return np.concatenate(
        [_pearson(rng.multinomial(sizes, null, (len(batch), len(sizes))), null) for batch in batches]
    )


class Tester(InGroups):
    """`estimate` gives a `Verdict`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim > MAX_TESTED_DIM:
            raise ValueError(f"dim must be at most {MAX_TESTED_DIM} for a test, not {self.dim}")

    @property
    @abstractmethod
    def _null(self) -> Floats:
        """Each group's law of the report, when symbols are uniform."""

    @abstractmethod
    def _signal(self) -> tuple[Floats, Floats]:
        """The law of a user's share of the noncentrality, over |p - uniform|**2: values and weights."""

    def _possible(self, reports: Reports, ids: Integers) -> Flags:
        cells = np.minimum(self._sent_cells(reports), self.cells - 1)
        return np.asarray(super()._possible(reports, ids) & (self._null[ids % self.groups, cells] > 0))

    def _estimate(self, tally: Floats, users: int) -> Verdict:
        statistic = float(_pearson(tally, self._null))
        null = _null_statistics(self._null.tobytes(), tally.sum(1).astype(np.int64).tobytes())
        return Verdict(statistic, (1 + int((null >= statistic * (1 - 1e-9)).sum())) / (1 + NULL_DRAWS))

    def _project(self, estimate: Verdict) -> Verdict:
        return estimate

    def _planning_error(self, users: int, distance: float) -> float:
        """The level at which the two errors are equal, by the chi-square approximation."""
        dof, (signal, weights) = max(int((self._null > 0).sum()) - self.groups, 1), self._signal()
        shift = np.minimum(
            users * 4 * distance**2 / self.dim * self._keep_chance(self.cells) ** 2 * signal, 1e8
        )

        def excess_misses(level: float) -> float:
            return float(weights @ special.chndtr(special.chdtri(dof, level), dof, shift)) - level

        least = 1 / (1 + NULL_DRAWS)
        return least if excess_misses(least) <= 0 else solve.root(excess_misses, least, 0.51, 1e-9)


class PublicCoinTester(Tester, PublicCoins):
    """A test of uniformity by domain compression, whose `estimate` gives a `Verdict`.

    Each of a few groups of users has its own shared partition into near-equal cells.

    Args:
        dim: The number of symbols, from 2 to 2**18.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        seed: The seed of the public coins, from 0 to 2**64 - 1. Users and server must share it.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    @cached_property
    def cells(self) -> int:
        if self.epsilon is None:
            return self._cell_budget(self.dim)
        # Nearly the number that maximises truthful**2 * sqrt(cells - 1).
        return max(round(min(math.expm1(self.epsilon) / 3 + 4 / 3, self.dim)), 2)

    @property
    def groups(self) -> int:
        return math.ceil(8 / (self.cells - 1))

    @cached_property
    def _partitions(self) -> Integers:
        ranks = self._shared_words(np.arange(self.groups), np.arange(self.dim)).argsort(1).argsort(1)
        return np.asarray(ranks * self.cells // self.dim)

    def _cell_of(self, symbols: Integers, ids: Integers) -> Integers:
        return np.asarray(self._partitions[ids % self.groups, symbols])

    @cached_property
    def _null(self) -> Floats:
        truthful, sizes = self._keep_chance(self.cells), np.diff(cell_starts(self.dim, self.cells))
        return np.tile(truthful * sizes / self.dim + (1 - truthful) / self.cells, (self.groups, 1))

    def _signal(self) -> tuple[Floats, Floats]:
        squares, weights = quadrature.chi_square(self.groups * (self.cells - 1), count=32)
        return squares / self.groups * self.dim / (self.dim - 1), weights


class PrivateCoinTester(Tester, SendsHadamardSign):
    """A test of uniformity from block Hadamard reports, whose `estimate` gives a `Verdict`.

    It needs about sqrt(dim / cells) times more users than `PublicCoinTester`.

    Args:
        dim: The number of symbols, from 2 to 2**18.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    @cached_property
    def _null(self) -> Floats:
        laws = self._cell_laws(np.full(self.dim, 1 / self.dim))
        return np.where(laws > 1e-15 if self.epsilon is None else True, laws, 0.0)

    def _signal(self) -> tuple[Floats, Floats]:
        # The last block may be short, so a full one's cells can hold more than their share.
        truthful, block = self._keep_chance(self.cells), min(self.groups / self.dim, 1.0)
        return np.array([1 / (truthful * block + (1 - truthful) * 2 / self.cells)]), np.ones(1)
