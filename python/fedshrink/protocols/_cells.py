"""Protocols for one symbol a user, and among them those that send the cell which holds it."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink._base.mixing import Words, mixed
from fedshrink.bounds import ProtocolClass
from fedshrink.protocols._coins import Coins
from fedshrink.protocols._protocol import MAX_DIM, Protocol, Reports


class OnSymbols(Protocol):
    """Each user holds a symbol from 0 to `dim` - 1, and the truth is their law."""

    _least_dim = 2

    def _checked_values(self, values: ArrayLike) -> Integers:
        symbols = np.atleast_1d(checks.real_array("symbols", values))
        if symbols.ndim != 1:
            raise ValueError(
                f"symbols must be a vector, with one for each user, not of shape {symbols.shape}"
            )
        inside = (symbols >= 0) & (symbols < self.dim)
        if symbols.dtype.kind == "f":
            inside &= symbols == np.floor(symbols)
        checks.require("symbols", symbols, inside, f"a whole number from 0 to {self.dim - 1}")
        return symbols.astype(np.int64, copy=False)

    def _checked_truth(self, truth: ArrayLike) -> Floats:
        return checks.one_or_each("truth", checks.probabilities("truth", truth), self.dim)

    def _project(self, estimate: Any) -> Any:
        """Onto the simplex: lower every entry by one amount, and stop each at zero."""
        shifted = estimate - estimate.max()
        return np.maximum(
            shifted - np.max((np.cumsum(np.sort(shifted)[::-1]) - 1) / np.arange(1, self.dim + 1)), 0.0
        )


@dataclass(frozen=True, eq=False, repr=False)
class PublicCoins(Protocol):
    """The base of the protocols whose users and server share a seed.

    The seed may be published, since privacy holds for every value of it.

    Args:
        dim: The number of symbols or coordinates, at most 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        seed: The seed of the public coins, from 0 to 2**64 - 1. Users and server must share it.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    protocol_class = ProtocolClass.PUBLIC_COINS

    _: KW_ONLY
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("seed", checks.integer("seed", self.seed, 0, 2**64 - 1))

    def _shared_words(self, owners: Integers, symbols: Integers) -> Words:
        """A word for each owner's row and each symbol. No row repeats one."""
        key = mixed(np.array([self.seed], np.uint64), np.ones(1, np.int64))
        return mixed(mixed(key, owners)[:, None], symbols)


class SendsCell(OnSymbols):
    """The report is the symbol's cell. Under local privacy it is sometimes a uniform cell instead."""

    @property
    @abstractmethod
    def cells(self) -> int:
        """The number of values that a report can take."""

    @abstractmethod
    def _cell_of(self, symbols: Integers, ids: Integers) -> NDArray[np.integer]: ...

    @property
    def report_bits(self) -> int:
        return (self.cells - 1).bit_length()

    def _cell_budget(self, most: int = MAX_DIM) -> int:
        """The cells that `bits` allow, or the number that suits `epsilon`."""
        if self.epsilon is None:
            return min(1 << min(self.bits or 0, 31), most)
        return min(round(math.exp(self.epsilon)) + 1, most)

    def _keep_chance(self, cells: int) -> float:
        """The chance that the true cell is kept, and not drawn afresh."""
        return 1.0 if self.epsilon is None else 1 / (1 + cells / math.expm1(self.epsilon))

    def _encode(self, values: Integers, ids: Integers, coins: Coins) -> Reports:
        cells = self._cell_of(values, ids).astype("<u4")
        if self.epsilon is not None:
            redrawn = np.flatnonzero(
                coins.chance(1 / (1 + math.expm1(self.epsilon) / self.cells), len(cells))
            )
            cells[redrawn] = coins.below(self.cells, len(redrawn))
        return cells.view(np.uint8).reshape(-1, 4)[:, : self.report_bytes]

    def _sent_cells(self, reports: Reports) -> Integers:
        cells = reports[:, 0].astype(np.int64)
        for place in range(1, self.report_bytes):
            cells |= reports[:, place].astype(np.int64) << 8 * place
        return cells

    def _possible(self, reports: Reports, ids: Integers) -> Flags:
        return self._sent_cells(reports) < self.cells


def cell_starts(dim: int, cells: int) -> Integers:
    """The first rank of each near-equal cell, and then `dim`. Rank r is in cell r * cells // dim."""
    return -(-np.arange(cells + 1) * dim // cells)


def shared_cell_chance(dim: int, cells: int) -> float:
    """The chance that two distinct random ranks lie in one of those cells."""
    size, larger = divmod(dim, cells)
    return size * (cells * (size - 1) + 2 * larger) / (dim * (dim - 1))
