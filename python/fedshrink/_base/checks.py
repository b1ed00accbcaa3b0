"""Argument checks. Each error names the argument and, in an array, the position."""

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedshrink._base.arrays import Flags, Floats


def integer(name: str, value: Any, least: int = 1, most: float = 2**63 - 1) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        whole = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if whole < least:
        raise ValueError(f"{name} must be at least {least}, not {whole}")
    if whole > most:
        raise ValueError(f"{name} must be at most {most}, not {whole}")
    return whole


def number(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf, *, infinite: bool = False
) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    real = float(value)
    if math.isnan(real) or (math.isinf(real) and not infinite):
        raise ValueError(f"{name} must be finite, not {real}")
    if real < least:
        raise ValueError(f"{name} must be at least {least:g}, not {real}")
    if real > most:
        raise ValueError(f"{name} must be at most {most:g}, not {real}")
    return real


def positive(name: str, value: Any, most: float = math.inf, *, infinite: bool = False) -> float:
    real = number(name, value, most=most, infinite=infinite)
    if real <= 0:
        raise ValueError(f"{name} must be positive, not {real}")
    return real


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def require(name: str, values: NDArray[Any], holds: Flags, rule: str) -> None:
    """Refuse the first entry of `values` for which `holds` is false."""
    if not holds.all():
        position = tuple(int(axis) for axis in np.argwhere(~holds)[0]) if values.ndim else ()
        where = f"[{', '.join(map(str, position))}]" if position else ""
        raise ValueError(f"{name}{where} is {values[position]}; it must be {rule}")


def real_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """An array of real numbers. One that already is such an array is not copied."""
    if type(values) is not np.ndarray and hasattr(values, "filled") and np.ma.is_masked(values):
        masked = np.asanyarray(values)
        require(name, masked, ~np.ma.getmaskarray(masked), "a number, not masked")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and not any(isinstance(item, str | bytes) for item in array.flat):
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype.name} values")
    return array


def finite_array(name: str, values: ArrayLike) -> Floats:
    array = real_array(name, values).astype(np.float64, copy=False)
    require(name, array, np.isfinite(array), "finite")
    return array


def probabilities(name: str, values: ArrayLike, axes: int = 1) -> Floats:
    """A law, or with two axes a matrix whose rows are laws. Rounding in the sums is removed."""
    array = finite_array(name, values)
    if array.ndim != axes or not array.size:
        raise ValueError(
            f"{name} must be a {'vector' if axes == 1 else 'matrix'}, not of shape {array.shape}"
        )
    require(name, array, array >= 0, "at least 0")
    totals = array.sum(-1)
    require(f"the sum of {name}", np.asarray(totals), np.asarray(np.abs(totals - 1) < 1e-6), "1")
    return np.asarray(array / totals[..., None])


def one_or_each(name: str, values: ArrayLike, count: int) -> Floats:
    """A finite number, or `count` of them."""
    array = finite_array(name, values)
    if array.shape not in ((), (count,)):
        raise ValueError(f"{name} must be a number or have shape ({count},), not {array.shape}")
    return array
