"""Array types, and arithmetic over groups of rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def zeros_view(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Read-only zeros that take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = 0.0) -> Floats:
    """top / bottom, or `otherwise` where bottom is not positive."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        quotient = np.asarray(np.divide(top, bottom), dtype=np.float64)
    if not (defined := np.greater(bottom, 0)).all():
        np.copyto(quotient, otherwise, where=~defined)
    return quotient


def ranks(owners: Integers, order: Integers) -> Integers:
    """Each row's place within its group, given an order that sorts the rows by group."""
    sizes = np.bincount(owners)
    places = np.empty_like(owners)
    places[order] = np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places


def group_sums(values: Floats | Flags, owners: Integers, groups: int) -> Floats:
    """Each group's sum of each column."""
    rows, columns = values.shape
    sums = np.empty((groups, columns), order="F")
    # Short columns go several at a time, so that wide tables do not pay for a call each.
    step = min(columns, max(1, 65_536 // max(rows, groups, 1)))
    slots = owners if step == 1 else (owners + groups * np.arange(step)[:, None]).ravel()
    for first in range(0, columns, step):
        block = values[:, first : first + step]
        totals = np.bincount(slots[: block.size], block.ravel(order="F"), groups * block.shape[1])
        sums[:, first : first + step] = totals.reshape(block.shape[1], groups).T
    return sums
