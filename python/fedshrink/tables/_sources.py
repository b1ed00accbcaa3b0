"""One view of every kind of table that users pass."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink._base.text import listing
from fedshrink.tables._columns import as_floats, holds_numbers, is_pandas, to_numbers
from fedshrink.tables._labels import Names, column_names
from fedshrink.tables._matching import aligned, has_labels


class Source(ABC):
    """Named columns of one length.

    Attributes:
        index: The rows' labels, if the table is pandas'.
        library: The package whose kind of table the results come back in.
    """

    names: tuple[str, ...]
    rows: int
    index: Any = None
    library = "pyarrow"

    @abstractmethod
    def column(self, name: str) -> Any:
        """One column, in its own library's type."""

    def has(self, name: object) -> bool:
        """Whether `name` is that of a column, or of a level of the index."""
        return not hasattr(name, "shape") and not isinstance(name, list) and str(name) in self._known

    @cached_property
    def _known(self) -> dict[str, int]:
        levels = [] if self.index is None else [str(name) for name in self.index.names if name is not None]
        return dict.fromkeys(levels, -1) | {name: place for place, name in enumerate(self.names)}

    def find(self, name: object) -> str:
        """The name as text, which must be known."""
        if not self.has(name):
            raise ValueError(f"the table has no column {name!r:.80}; its columns are {listing(self.names)}")
        return str(name)

    def numeric(self, names: Sequence[str]) -> list[str]:
        """Those of `names` that hold numbers."""
        return [name for name in names if holds_numbers(self.column(name))]

    def numbers(self, names: Sequence[str]) -> Floats:
        """A matrix of the named columns."""
        values = np.empty((self.rows, len(names)), order="F")
        for place, name in enumerate(names):
            values[:, place] = to_numbers(self.column(self.find(name)), f"column {name!r}")
        return values

    def vector(self, role: str, given: Any) -> Any:
        """The column that an argument names, or the vector that it is, with an entry for each row."""
        if self.has(given) or not hasattr(given, "__len__") or isinstance(given, str):
            return self.column(self.find(given))
        given = aligned(role, given, self.index)
        if len(given) != self.rows:
            entry = "an id" if role == "by" else "an entry"
            raise ValueError(
                f"{role} must name columns, or have {entry} for each of the {self.rows} rows, "
                f"not {len(given)}"
            )
        return given


class _Array(Source):
    """Numbers, whose columns take the names that are expected of them."""

    def __init__(self, data: Any, expected: Names) -> None:
        values, width = as_floats("the records", data), len(column_names(expected)) or 1
        if values.ndim == 1 and (width == 1 or values.size in (0, width)):
            values = values.reshape(-1, width)
        if values.ndim != 2 or not values.shape[1]:
            shape = f"(rows, {'columns' if expected is None else width})"
            raise ValueError(f"the records must have shape {shape}, not {values.shape}")
        self._values, self.rows, self.names = values, len(values), column_names(expected, values.shape[1])

    def has(self, name: object) -> bool:
        return False

    def find(self, name: object) -> str:
        raise TypeError(
            f"{name!r} names a column, but an array is not a table; pass a dataframe, or give a vector in "
            "place of the name"
        )

    def column(self, name: str) -> Any:
        return self._values[:, self.names.index(name)]

    def numeric(self, names: Sequence[str]) -> list[str]:
        return list(names)

    def numbers(self, names: Sequence[str]) -> Floats:
        return self._values if tuple(names) == self.names else super().numbers(names)


class _Columns(Source):
    """Columns of any library. Series among them are aligned by their indexes."""

    def __init__(self, names: Iterable[object], columns: Iterable[Any], library: str = "pyarrow") -> None:
        self.names, self.library, listed = _distinct(names), library, list(columns)
        self.index = next((column.index for column in listed if is_pandas(column, "Series")), None)
        lengths = {len(column) for column in listed}
        if len(lengths) > 1:
            raise ValueError(f"the table's columns must have the same length, not {listing(sorted(lengths))}")
        self.rows = max(lengths, default=0)
        self._columns = [
            aligned(f"column {name!r}", column, self.index)
            for name, column in zip(self.names, listed, strict=True)
        ]

    def column(self, name: str) -> Any:
        return _level(self.index, name) if self._known[name] < 0 else self._columns[self._known[name]]


class _Pandas(Source):
    """A DataFrame. Its plain numbers are read in one call, as a call a column is slow for a wide one."""

    library = "pandas"

    def __init__(self, frame: Any) -> None:
        self._frame, self.index, self.rows, self.names = (
            frame,
            frame.index,
            len(frame),
            _distinct(frame.columns),
        )
        kinds = zip(self.names, frame.dtypes.tolist(), strict=True)
        self._plain = {name for name, dtype in kinds if isinstance(dtype, np.dtype) and dtype.kind in "fiub"}

    def column(self, name: str) -> Any:
        place = self._known[name]
        return _level(self.index, name) if place < 0 else self._frame.iloc[:, place]

    def numeric(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in self._plain or holds_numbers(self.column(name))]

    def numbers(self, names: Sequence[str]) -> Floats:
        if len(names) < 64 or not self._plain.issuperset(names):
            return super().numbers(names)
        return as_floats("the table", self._frame.iloc[:, [self._known[name] for name in names]].to_numpy())


def _level(index: Any, name: str) -> Any:
    return index.get_level_values(list(map(str, index.names)).index(name))


def _distinct(names: Iterable[object]) -> tuple[str, ...]:
    listed = list(names)
    return column_names(list(map(str, listed))) if listed else ()


def _series(series: Any, expected: tuple[str, ...], grouped: bool) -> Source:
    """A Series is one record if its labels are columns' names, and else a column of records."""
    unnamed = not isinstance(series.name, str) or expected == ("0",)
    if not grouped and expected and expected != (series.name,):
        if has_labels(series) and (len(expected) > 1 or expected[0] in series.index):
            return _Columns(series.index, ([cell] for cell in series), "pandas")
        if len(expected) > 1:
            return _Array(series, expected)
    name = expected[0] if expected and (unnamed or grouped) else series.name
    return _Columns(["0" if name is None else name], [series], "pandas")


def open_table(table: Any, expected: Names = None, *, grouped: bool = False) -> Source:
    """A view of any table. An array's columns take the `expected` names."""
    if is_pandas(table, "DataFrame"):
        return _Pandas(table)
    if is_pandas(table, "Series"):
        return _series(table, column_names(expected), grouped)
    if isinstance(table, list | tuple) and table and (isinstance(table[0], Mapping) or has_labels(table[0])):
        rows = [dict(row) for row in table]
        names = dict.fromkeys(chain.from_iterable(rows))
        return _Columns(names, ([row.get(name) for row in rows] for name in names))
    if isinstance(table, np.ndarray) and table.dtype.names:
        return _Columns(table.dtype.names, (table[name] for name in table.dtype.names))
    if isinstance(table, Mapping):
        # A single value, such as a client's one covariate, stands for every row.
        single = [isinstance(each, str) or np.isscalar(each) or each is None for each in table.values()]
        length = max(
            (len(each) for each, one in zip(table.values(), single, strict=True) if not one), default=1
        )
        return _Columns(
            table,
            ([each] * length if one else each for each, one in zip(table.values(), single, strict=True)),
        )
    if isinstance(table, str | Path):
        raise TypeError(f"{table!r:.60} is not a table; read the file first, or use the fedshrink command")
    if not isinstance(table, np.ndarray | list | tuple):
        from fedshrink.tables._arrow import split_frame

        if (parts := split_frame(table)) is not None:
            return _Columns(*parts)
    return _Array(table, expected)
