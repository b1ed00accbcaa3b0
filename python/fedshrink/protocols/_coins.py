"""A user's private randomness. It comes from the operating system, unless a simulation passes its own."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedshrink._base.arrays import Flags, Floats, Integers

Rng = np.random.Generator | None


class Coins:
    """Every draw is made from raw bytes, since a seeded generator's reports would reveal its state."""

    def __init__(self, rng: Rng) -> None:
        if not isinstance(rng, Rng):
            raise TypeError(f"rng must be a NumPy Generator for a simulation, or None, not {rng!r}")
        self._bytes = os.urandom if rng is None else rng.bytes

    def words(self, kind: DTypeLike, *shape: int) -> NDArray[Any]:
        return np.frombuffer(self._bytes(math.prod(shape) * np.dtype(kind).itemsize), kind).reshape(shape)

    def uniform(self, *shape: int) -> Floats:
        """Strictly between 0 and 1."""
        return np.asarray(((self.words(np.uint64, *shape) >> 12) + 0.5) * 2.0**-52)

    def log_uniform(self, *shape: int) -> Floats:
        """The logarithm of a uniform draw, with no least value, and as precise in the tail as elsewhere."""
        words = self.words(np.uint64, *shape)
        logs = np.log((words + 0.5) * 2.0**-64)
        # A small word has few digits. Given that it is small, it is a new uniform draw scaled down.
        if (small := np.flatnonzero(words < 2**56)).size:
            logs.ravel()[small] = self.log_uniform(len(small)) - math.log(256)
        return np.asarray(logs)

    def chance(self, probability: float, *shape: int) -> Flags:
        """True with at least this probability, and under 2**-61 more: ask for the chance of a lie."""
        whole, fraction = divmod(256 * probability, 1)
        leading = self.words(np.uint8, *shape)
        # One byte settles all but one draw in 256.
        result, ties = leading < int(whole), np.flatnonzero(leading == int(whole))
        result.ravel()[ties] = (self.words(np.uint64, len(ties)) >> 11) * 2.0**-53 < fraction
        return np.asarray(result)

    def below(self, bound: int, count: int) -> Integers:
        """Exactly uniform integers under a bound of at most 2**31."""
        draws = self.words(np.uint32, count).astype(np.int64)
        if (uneven := np.flatnonzero(draws >= 2**32 // bound * bound)).size:
            draws[uneven] = self.below(bound, len(uneven))
        return draws % bound
