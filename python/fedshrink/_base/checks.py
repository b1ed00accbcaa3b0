"""Argument checks. Each error names the argument and, in an array, the position."""

import math
import numbers
import operator
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedshrink._base.arrays import Flags, Floats

_IN_RANGE = "within the range of doubles"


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


def _past_doubles(value: Any) -> bool:
    try:
        return math.isinf(float(value)) and bool(abs(value) != math.inf)
    except OverflowError:
        return True


def number(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf, *, infinite: bool = False
) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if _past_doubles(value):
        raise ValueError(f"{name} must be {_IN_RANGE}")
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


def level(value: Any) -> float:
    """The probability that an interval holds the truth."""
    if not 0 < (real := number("level", value)) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9, not {value}")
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
        raise ValueError(f"{name}{where} is {values[position]!s}; it must be {rule}")


def _missing_as_nan(objects: NDArray[np.object_]) -> NDArray[np.object_]:
    # Only a program that has loaded pandas can hold its NA. NumPy itself reads None as NaN.
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    missing = np.fromiter((item is absent for item in objects.flat), bool, objects.size)
    return np.where(missing.reshape(objects.shape), np.nan, objects)


def real_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """An array of one of NumPy's own real types, no wider than a double. Such an array is not copied.

    Other real types become doubles, and None and pandas' NA become NaN.
    """
    if type(values) is not np.ndarray and hasattr(values, "filled") and np.ma.is_masked(values):
        masked = np.asanyarray(values)
        require(name, masked, ~np.ma.getmaskarray(masked), "a number, not masked")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "iub" or array.dtype.type in (np.float16, np.float32, np.float64):
            return array
        if array.dtype.kind == "O":
            array = _missing_as_nan(array)
            real = not any(isinstance(item, str | bytes) for item in array.flat)
        else:
            real = np.can_cast(array.dtype, np.float64, "same_kind")
        with np.errstate(over="ignore"):
            doubles = array.astype(np.float64) if real else None
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if doubles is None:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype.name} values")
    if (infinite := np.isinf(doubles)).any():
        require(name, array, np.asarray(~infinite | (array == doubles)), _IN_RANGE)
    return doubles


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
