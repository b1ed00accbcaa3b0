"""Measures a tensor, and offers the ways in which its scales could be sent."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedshrink._base.arrays import Floats, Integers, ratio
from fedshrink.channel.tensors._scales import (
    ABSENT,
    TOP_LEVEL,
    ZERO_SYMBOL,
    Layout,
    Scales,
    Symbols,
    scale_of,
)

# Under this many values, a second scale cannot pay for itself.
_FEWEST_FOR_FACTORS = 64
# From this many values a row, fine steps always pay, so coarse ones are not tried.
_LONG_ROW = 128
# A value this many standard deviations out gets a scale of its own.
_OUTLYING = 4.0
# Each trim of the outliers is an offer. Stopping early costs bits, and never accuracy.
_MOST_TRIMS = 12
# With the format's finest noise, this keeps every value within the channel's reach.
_LARGEST_ENERGY = 2.0**31


class Offer(NamedTuple):
    """Scales and their factors' bits. Each level has a count of values, and their squares in its unit."""

    scales: Scales
    side_bits: float
    levels: Integers
    counts: Floats
    energies: Floats


def _level(variance: float, octave: int) -> int:
    return min(max(round(2 * math.log2(variance)) + 4 * octave, -TOP_LEVEL), TOP_LEVEL)


def _plain(unit: Floats, octave: int) -> Offer:
    mean, square = float(unit.sum()) / unit.size, float(np.vdot(unit, unit)) / unit.size
    # A centre takes about a byte. The floor keeps that of a constant tensor within the format's range.
    variance = max(square - mean * mean, square * 2.0**-40)
    if unit.size * math.log2(square / variance) < 16 + 3 * math.log2(square / variance):
        mean, variance = 0.0, square
    level = _level(variance, octave)
    scale = 2.0 ** min(level / 4 - octave, 500)
    quarters = round(4 * mean / scale)
    energy = unit.size * (variance + (mean - quarters * scale / 4) ** 2) / scale**2
    return Offer(
        Scales(Layout.PLAIN, level, quarters),
        0.0,
        np.array([level]),
        np.array([unit.size]),
        np.array([energy]),
    )


def _entropy(symbols: Symbols) -> float:
    """About the bits that an adaptive code takes."""
    counts = np.bincount(symbols.ravel() - symbols.min())
    counts = counts[counts > 0]
    return float(counts @ np.log2(symbols.size / counts)) + 3 * len(counts)


def _offer(scales: Scales, squares: Floats, octave: int) -> Offer:
    levels = scales.levels()
    shared = tuple(axis for axis in (0, 1) if levels.shape[axis] < squares.shape[axis])
    places = (levels.ravel() - ABSENT).astype(np.intp)
    counts = np.bincount(places).astype(np.float64) * (squares.size / levels.size)
    sums = np.bincount(places, (squares.sum(shared) if shared else squares).ravel())
    used = np.flatnonzero(counts[1:]) + 1
    energies = sums[used] / scale_of(np.minimum(used + ABSENT - 4 * octave, 2000)) ** 2
    return Offer(scales, 6 + sum(map(_entropy, scales.factors)), used + ABSENT, counts[used], energies)


def _rounded(layout: Layout, variances: list[Floats], step: int, squares: Floats, octave: int) -> Offer:
    """The offer whose factors are nearest to `variances`, the product of which fits `squares`."""
    factors, middle = [], 0.0
    for variance in variances:
        present = variance > 0
        levels = 2 * np.log2(np.where(present, variance, 1.0))
        median = float(np.median(levels[present]))
        steps = np.rint((levels - median) / step).astype(np.int64)
        factors.append(np.where(present, steps - (steps < 0), ZERO_SYMBOL))
        # Rounding in the logarithm leaves the variances too small on average.
        middle += median + 2 * math.log2(np.exp2((levels - median - step * steps)[present] / 2).mean())
    return _offer(Scales(layout, _level(2 ** (middle / 2), octave), 0, step, tuple(factors)), squares, octave)


def _by_axis(squares: Floats, octave: int) -> Iterator[Offer]:
    rows, columns = squares.mean(1), squares.mean(0)
    # Two sweeps towards the likeliest product of a row's variance and a column's.
    row_part = rows
    for _ in range(2):
        column_part = ratio(1, row_part) @ squares / np.count_nonzero(rows)
        row_part = squares @ ratio(1, column_part) / np.count_nonzero(columns)
    for layout, variances in [
        (Layout.ROWS, [rows[:, None]]),
        (Layout.COLUMNS, [columns[None]]),
        (Layout.ROWS_AND_COLUMNS, [row_part[:, None], column_part[None]]),
    ]:
        run = squares.size / sum(variance.size for variance in variances)
        for step in (1,) if run >= 4 * _LONG_ROW else (2,) if run >= _LONG_ROW else (2, 4, 8):
            yield _rounded(layout, variances, step, squares, octave)


def _by_value(squares: Floats, octave: int) -> Iterator[Offer]:
    """Marks ever more outliers, and the zeros too if there are many."""
    present = squares > 0
    sparse = np.count_nonzero(present) < 0.75 * squares.size
    ordinary = squares[present] if sparse else squares.ravel()
    variances = [float(ordinary.mean())]
    while len(variances) < _MOST_TRIMS:
        ordinary = ordinary[ordinary <= _OUTLYING**2 * variances[-1]]
        if not 0 < (variance := float(ordinary.mean())) < 0.9 * variances[-1]:
            break
        variances.append(variance)
    for variance in variances[0 if sparse else 1 :]:
        symbols = np.where(present | (not sparse), 0, ZERO_SYMBOL).astype(np.int8)
        outlying = squares > _OUTLYING**2 * variance
        symbols[outlying] = np.rint(np.log2(squares[outlying] / variance) / 4)
        yield _offer(Scales(Layout.VALUES, _level(variance, octave), 0, 8, (symbols,)), squares, octave)


def offers(matrix: Floats, peak: float) -> list[Offer]:
    """The ways to send a tensor whose largest size is `peak`, which is positive. The first has one scale."""
    octave = math.frexp(peak)[1]
    unit = np.ldexp(matrix, -octave)
    found = [_plain(unit, octave)]
    if matrix.size >= _FEWEST_FOR_FACTORS:
        # Only a true zero may have the square 0, since it will not be sent.
        squares = np.maximum(np.square(unit, out=unit), 2.0**-200, out=unit, where=matrix != 0)
        others = [*_by_value(squares, octave), *(_by_axis(squares, octave) if min(matrix.shape) > 1 else ())]
        found += [offer for offer in others if offer.energies.max() <= _LARGEST_ENERGY]
    return found
