"""How a message's integers give each value its scale and noise. Part of format 2.

A level is a scale in quarters of an octave. Only operations that IEEE 754 rounds exactly are used, so every
platform gets the same doubles.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedshrink._base.arrays import Floats
from fedshrink.channel._channel import Channel

TOP_LEVEL = 3400
# The level of a value that is exactly 0, and is not sent.
ABSENT = -TOP_LEVEL - 1
# In a factor, this symbol marks such values. The symbols below it stand for one more than they say.
ZERO_SYMBOL = -1
LARGEST_STEP = 8
LARGEST_CENTER = 2**30
NOISE_RANGE = (2.0**-900, 2.0**900)
# In units of its noise, no value or scale may be larger.
LARGEST_RATIO = 2.0**42
FINEST_SHARE = 2.0**-26

_QUARTERS = np.array([1.0, 1.189207115002721, 1.4142135623730951, 1.681792830507429])

Levels = NDArray[np.int16]
Symbols = NDArray[np.signedinteger[Any]]


class Layout(IntEnum):
    """How a tensor is sent. From PLAIN on it goes through the channel, and the name says what has a scale."""

    ZEROS = 0
    EXACT = 1
    PLAIN = 2
    ROWS = 3
    COLUMNS = 4
    ROWS_AND_COLUMNS = 5
    VALUES = 6

    def factor_shapes(self, shape: tuple[int, ...]) -> list[tuple[int, int]]:
        """The shape of each factor of the scales, for a tensor of this `shape` seen as a matrix."""
        rows, columns = matrix_shape(shape)
        return {
            Layout.ROWS: [(rows, 1)],
            Layout.COLUMNS: [(1, columns)],
            Layout.ROWS_AND_COLUMNS: [(rows, 1), (1, columns)],
            Layout.VALUES: [(rows, columns)],
        }.get(self, [])


def matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:1]), math.prod(shape[1:])


def scale_of(levels: ArrayLike) -> Floats:
    whole = np.asarray(levels, np.int32)
    return np.asarray(np.ldexp(_QUARTERS[whole & 3], whole >> 2))


@dataclass(frozen=True, slots=True)
class Scales:
    """One tensor's scales: a level, to which each factor adds its symbol times `step`."""

    layout: Layout
    level: int
    center_quarters: int = 0
    step: int = 1
    factors: tuple[Symbols, ...] = ()

    @property
    def center(self) -> float:
        """Where the values lie."""
        return self.center_quarters * float(scale_of(self.level - 8))

    def levels(self) -> Levels:
        """The values' levels, in a shape that broadcasts to the tensor's matrix."""
        total, absent = np.full((1, 1), self.level, np.int32), np.zeros((1, 1), bool)
        for symbols in self.factors:
            total = total + self.step * (symbols.astype(np.int32) + (symbols < 0))
            absent = absent | (symbols == ZERO_SYMBOL)
        return np.where(absent, ABSENT, total.clip(-TOP_LEVEL, TOP_LEVEL)).astype(np.int16)


@dataclass(frozen=True)
class EvenNoise:
    """Every value gets the noise `std`."""

    std: float

    def at(self, scales: Floats) -> Floats:
        """The noise's standard deviation for values of these `scales`."""
        return np.full_like(scales, self.std)


@dataclass(frozen=True)
class ShapedNoise:
    """Large values get the noise `std` and small ones less, for the least total error at the bits."""

    std: float

    def at(self, scales: Floats) -> Floats:
        """The noise's standard deviation for values of these `scales`."""
        ratio = self.std / np.maximum(scales, self.std / LARGEST_RATIO)
        best = self.std * np.sqrt(2 / (1 + np.sqrt(1 + 4 * (ratio * ratio))))
        return np.asarray(np.maximum(best, scales * FINEST_SHARE))


Noise = EvenNoise | ShapedNoise


def signal_over_noise(scales: Floats, noise_std: Floats) -> Floats:
    return np.clip(scales, noise_std / LARGEST_RATIO, noise_std * LARGEST_RATIO) / noise_std


def unit_channel(levels: Levels, noise: Noise, seed: int) -> tuple[Channel, Floats]:
    """The channel for values of these levels in units of their noise, and each one's noise."""
    lowest = int(levels.min())
    scales = scale_of(np.arange(lowest, int(levels.max()) + 1))
    noise_std, places = noise.at(scales), levels - lowest
    signal_std = signal_over_noise(scales, noise_std)[places]
    channel = Channel(len(levels), 1.0, signal_std, seed=seed, method="polar", framed=False)
    return channel, noise_std[places]
