"""Estimates of a law on symbols, from reports that each support some of the symbols."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink._base.mixing import Words
from fedshrink.protocols._cells import OnSymbols, PublicCoins, SendsCell, cell_starts, shared_cell_chance
from fedshrink.protocols._coins import Coins
from fedshrink.protocols._protocol import Reports, pack_bits, unpack_bits


def _column_sums(marks: Flags | Reports) -> Integers:
    """Narrow sums are several times faster, and a batch has at most 2**16 rows of two or more."""
    return np.asarray(marks.view(np.uint8).sum(0, dtype=np.uint16 if len(marks) < 2**16 else np.int64))


def _scaled_risk(dim: int, other: float, gap: float) -> float:
    """The users times the risk that the reports' own randomness adds."""
    own = other + gap
    return max(own * (1 - own) + (dim - 1) * other * (1 - other), 0.0) / gap**2


class Supporting(OnSymbols):
    """A report supports the true symbol with chance `other + gap`, and any other with chance `other`."""

    @property
    @abstractmethod
    def _support(self) -> tuple[float, float]:
        """`other` and `gap`."""

    def _estimate(self, tally: Floats, users: int) -> Floats:
        other, gap = self._support
        return (tally / users - other) / gap

    def _risk(self, users: int, truth: Floats) -> float:
        return (_scaled_risk(self.dim, *self._support) + 1 - float(truth @ truth)) / users

    def _worst_risk(self, users: int) -> float:
        return (_scaled_risk(self.dim, *self._support) + 1 - 1 / self.dim) / users


class _SendsMask(Supporting):
    """A bit for each symbol. A list of symbols could betray the true one by its order."""

    _constraints, _needs_ids = ("epsilon",), False

    @property
    def report_bits(self) -> int:
        return self.dim

    @property
    def _gain(self) -> float:
        return math.expm1(self.epsilon or 0.0)

    def _tally(self, reports: Reports, ids: Integers) -> Integers:
        return _column_sums(unpack_bits(reports, self.dim))


@dataclass(frozen=True, eq=False, repr=False)
class SubsetSelection(_SendsMask):
    """A random subset of `size` symbols, exp(epsilon) times likelier if it holds the true one.

    It has the least risk of these protocols under local privacy. A report takes `dim` bits.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: It must be None.
        size: The number of symbols in a subset, from 1 to `dim` - 1. By default it is the best one.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: If `epsilon` is missing or `bits` is given.

    >>> protocol = SubsetSelection(dim=4, epsilon=2.0)
    >>> reports = protocol.encode(np.repeat([0, 1], 200_000))
    >>> protocol.estimate(reports, project=True).round(1)
    array([0.5, 0.5, 0. , 0. ])
    """

    _: KW_ONLY
    size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is None:
            near = self.dim / (self._gain + 2)
            sizes = (max(math.floor(near), 1), max(math.ceil(near), 1))
            self._set("size", min(sizes, key=lambda size: _scaled_risk(self.dim, *self._support_at(size))))
        self._set("size", checks.integer("size", self.size, most=self.dim - 1))

    def _left_out(self, size: int) -> float:
        return (self.dim - size) / (size * self._gain + self.dim)

    def _support_at(self, size: int) -> tuple[float, float]:
        left_out = self._left_out(size)
        return (size - 1 + left_out) / (self.dim - 1), left_out * size * self._gain / (self.dim - 1)

    @property
    def _support(self) -> tuple[float, float]:
        return self._support_at(self.size or 0)

    def _encode(self, values: Integers, ids: Integers, coins: Coins) -> Reports:
        return self._subsets(values, coins.chance(self._left_out(self.size or 0), len(values)), coins)

    def _subsets(self, symbols: Integers, left_out: Flags, coins: Coins) -> Reports:
        """The symbols with the least random keys. The true one's key is set to an end."""
        size, kind = self.size or 0, np.uint16 if self.dim <= 2048 else np.uint32
        keys = coins.words(kind, len(symbols), self.dim).copy()
        keys[np.arange(len(keys)), symbols] = left_out * kind(np.iinfo(kind).max)
        reports = pack_bits(keys <= np.partition(keys, size - 1, axis=1)[:, size - 1, None])
        if (tied := np.flatnonzero(~self._possible(reports, symbols))).size:
            reports[tied] = self._subsets(symbols[tied], left_out[tied], coins)
        return reports

    def _possible(self, reports: Reports, ids: Integers) -> Flags:
        return np.asarray(np.bitwise_count(reports).sum(1, dtype=np.int32) == self.size)


class UnaryEncoding(_SendsMask):
    """Optimised unary encoding: the true symbol's bit is a fair coin, and each other is rarely set.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: It must be None.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: If `epsilon` is missing or `bits` is given.
    """

    @property
    def _support(self) -> tuple[float, float]:
        return 1 / (self._gain + 2), self._gain / (self._gain + 2) / 2

    def _encode(self, values: Integers, ids: Integers, coins: Coins) -> Reports:
        mask = coins.chance(self._support[0], len(values), self.dim)
        mask[np.arange(len(mask)), values] = coins.chance(0.5, len(mask))
        return pack_bits(mask)


class SupportsCell(SendsCell, Supporting):
    @property
    @abstractmethod
    def _collision(self) -> float:
        """The chance that two symbols share a cell."""

    @property
    def _support(self) -> tuple[float, float]:
        truthful = self._keep_chance(self.cells)
        return truthful * self._collision + (1 - truthful) / self.cells, truthful * (1 - self._collision)


class _OwnCell(SupportsCell):
    _needs_ids, _collision, _work_per_user = False, 0.0, 1

    @property
    def cells(self) -> int:
        return self.dim

    def _cell_of(self, symbols: Integers, ids: Integers) -> Integers:
        return symbols

    def _tally(self, reports: Reports, ids: Integers) -> Integers:
        return np.bincount(self._sent_cells(reports), minlength=self.dim)


class RandomizedResponse(_OwnCell):
    """The true symbol, or else a random one. It is the best protocol once exp(epsilon) nears `dim`.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: It must be None.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: If `epsilon` is missing or `bits` is given.
    """

    _constraints = ("epsilon",)


class PlainSymbol(_OwnCell):
    """The symbol itself. This gives no privacy.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: It must be None.
        bits: The most bits in a report, which must be at least log2(dim).

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: If `bits` is missing or `epsilon` is given.
    """

    _constraints = ("bits",)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("bits", self.bits, self.report_bits)


class HashedResponse(SupportsCell, PublicCoins):
    """The symbol's cell under a shared hash, then randomized response. Its reports take a few bits.

    The server's time is in proportion to users times symbols: for many symbols, use `AffinePartition`.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        seed: The seed of the public coins, from 0 to 2**64 - 1. Users and server must share it.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    @property
    def cells(self) -> int:
        return self._cell_budget()

    @property
    def _collision(self) -> float:
        return 1 / self.cells

    def _hashes(self, ids: Integers, symbols: Integers) -> Words:
        words = self._shared_words(ids, symbols)
        words >>= np.uint64(25)
        words *= np.uint64(self.cells)
        words >>= np.uint64(39)
        return words

    def _cell_of(self, symbols: Integers, ids: Integers) -> Words:
        return self._hashes(ids, symbols[:, None])[:, 0]

    def _tally(self, reports: Reports, ids: Integers) -> Integers:
        return _column_sums(
            self._hashes(ids, np.arange(self.dim)) == self._sent_cells(reports).astype(np.uint64)[:, None]
        )


class RandomPartition(SupportsCell, PublicCoins):
    """The symbol's cell in a shared partition into near-equal cells, a new one for each user.

    It has the least risk of these under a limit on bits. Both steps take a time in proportion to users times
    symbols: for many symbols, use `AffinePartition`.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        seed: The seed of the public coins, from 0 to 2**64 - 1. Users and server must share it.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    @property
    def cells(self) -> int:
        return self._cell_budget(self.dim)

    @cached_property
    def _starts(self) -> Integers:
        return cell_starts(self.dim, self.cells)

    @property
    def _collision(self) -> float:
        return shared_cell_chance(self.dim, self.cells)

    def _cell_of(self, symbols: Integers, ids: Integers) -> NDArray[np.integer]:
        ranks = np.count_nonzero(
            self._shared_words(ids, np.arange(self.dim)) < self._shared_words(ids, symbols[:, None]), axis=1
        )
        return np.asarray(ranks * self.cells // self.dim)

    def _tally(self, reports: Reports, ids: Integers) -> Integers:
        keys, cells = self._shared_words(ids, np.arange(self.dim)), self._sent_cells(reports)[:, None]
        ends = np.take_along_axis(
            np.sort(keys, axis=1), self._starts[cells + np.array([0, 1])] - [0, 1], axis=1
        )
        return _column_sums((keys >= ends[:, :1]) & (keys <= ends[:, 1:]))
