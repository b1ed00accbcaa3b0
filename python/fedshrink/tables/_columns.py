"""Reads one column of any library as numbers or as ids."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Floats, Integers
from fedshrink.tables._labels import Column

# Python's own dictionary is quicker than loading Arrow for a column this short.
_SHORT = 1000


def is_pandas(value: Any, *kinds: str) -> bool:
    """Whether the value is of one of these pandas classes. It does not load pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, kind) for kind in kinds))


def _is_arrow(column: Any) -> bool:
    return type(column).__module__.startswith(("pyarrow", "polars"))


def _is_missing(cell: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA cannot say whether it does.
    return (
        cell is None
        or type(cell).__name__ == "NAType"
        or (cell != cell) is True
        or (cell != cell) is np.True_
    )


def _objects(column: Any) -> NDArray[np.object_]:
    cells = column.tolist() if _is_arrow(column) and hasattr(column, "tolist") else column
    return np.fromiter(cells, object, len(column))


def _is_number(kind: type) -> bool:
    return hasattr(kind, "__float__") and not issubclass(kind, str | bytes | np.datetime64 | np.timedelta64)


def _typed_numbers(column: Any) -> Floats | None:
    """The numbers of a column whose type says that it holds numbers."""
    if _is_arrow(column):
        from fedshrink.tables import _arrow

        return _arrow.numbers(column)
    if isinstance(column, list | tuple | range):
        return np.array(column, np.float64) if set(map(type, column)) <= {float, int, bool} else None
    if is_pandas(column, "Series", "Index"):
        if column.dtype.kind not in "fiub":
            return None
        if not isinstance(column.dtype, np.dtype):
            column = column.to_numpy(np.float64, na_value=np.nan)
    array = np.asanyarray(column)
    return as_floats("a column", array) if array.dtype.kind in "fiubV" else None


def as_floats(name: str, values: Any) -> Floats:
    """An array of real numbers as doubles, with NaN for a masked cell."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    with np.errstate(over="ignore"):  # The infinity is refused later, with its place.
        return checks.real_array(name, values).astype(np.float64, copy=False)


def holds_numbers(column: Any) -> bool:
    """Whether a column is meant as numbers. One of Python objects is, if any cell is a number."""
    dtype: Any = getattr(column, "dtype", None)
    if _is_arrow(column) and str(dtype) != "Object":
        from fedshrink.tables import _arrow

        return _arrow.holds_numbers(column)
    if (kind := getattr(dtype, "kind", "O")) != "O" or str(dtype) in ("category", "str", "string"):
        return kind in "fiubV"
    kinds = set(map(type, cells := _objects(column)))
    if not any(map(_is_number, kinds)):
        return False
    # In a column of text, NaN only marks a gap.
    return str not in kinds or any(_is_number(type(cell)) and not _is_missing(cell) for cell in cells)


def to_numbers(column: Any, name: str) -> Floats:
    """The column's numbers, with NaN for a missing cell."""
    if (typed := _typed_numbers(column)) is not None:
        return typed
    cells = _objects(column)
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if not _is_missing(cell):
            if not _is_number(type(cell)):
                raise TypeError(f"{name} holds {cell!r:.60} in row {row} (counting from 0), not a number")
            numbers[row] = cell
    return numbers


def _factorize_objects(column: Any) -> tuple[Column, Integers]:
    places: dict[Any, int] = {}
    cells = _objects(
        column.tolist() if isinstance(column, np.ndarray) and column.dtype.kind not in "mM" else column
    )
    codes = [-1 if _is_missing(cell) else places.setdefault(cell, len(places)) for cell in cells]
    return _objects(list(places)), np.array(codes, np.int64)


def factorize(column: Any) -> tuple[Column, Integers]:
    """The distinct ids in order of appearance, and each row's place among them, or -1 if it has none."""
    if is_pandas(column, "Series", "Index", "Categorical"):
        codes, ids = column.factorize()
        return ids, codes.astype(np.int64, copy=False)
    if (
        len(column) > _SHORT
        or _is_arrow(column)
        or getattr(getattr(column, "dtype", None), "kind", "") == "M"
    ):
        from fedshrink.tables import _arrow

        if (found := _arrow.factorize(column)) is not None:
            return found
    return _factorize_objects(column)


def to_ids(column: Any, name: str) -> tuple[Column, Integers]:
    """As `factorize`, for a column that must have an id in every row."""
    try:
        ids, codes = factorize(column)
    except TypeError as error:
        raise TypeError(f"{name} must be a vector of ids: {error}") from None
    if codes.min(initial=0) < 0:
        raise ValueError(
            f"{name} has no group id in row {np.argmin(codes)} (counting from 0); "
            "fill it in or remove the row"
        )
    return ids, codes
