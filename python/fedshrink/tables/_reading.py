"""Turns a user's table into labelled rows of numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from fedshrink._base.arrays import Flags, Floats
from fedshrink._base.text import listing
from fedshrink.summaries import LARGEST, SMALLEST, Records
from fedshrink.tables._columns import as_floats, is_pandas, to_numbers
from fedshrink.tables._groups import read_groups
from fedshrink.tables._labels import Labels, Names, column_names
from fedshrink.tables._matching import aligned, by_name
from fedshrink.tables._sources import Source, open_table


@dataclass(frozen=True)
class Rows:
    """A table's values, with a group for each row."""

    source: Source
    labels: Labels
    records: Records

    def refuse(self, name: str, cells: Floats, wrong: Flags, rule: str) -> None:
        """Refuse the first of `cells` that is `wrong`, by its group and column."""
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            place = self.labels.place(self.records.owners[row], column)
            raise ValueError(f"{name} is {cells[row, column]:g} {place}; it must be {rule}")

    def beside(self, role: str, given: Any) -> Floats:
        """The numbers that go with each value: a column or vector for each, or one for all."""
        source, width = self.source, len(self.labels.columns)
        if isinstance(given, Mapping):
            given = by_name(role, given, self.labels.columns)
        if getattr(given, "ndim", 1) == 2:
            cells = per_cell(role, given, source.index, self.labels.columns, source.rows)
        else:
            each = (
                given if isinstance(given, list | tuple) and given and isinstance(given[0], str) else [given]
            )
            if len(each) not in (1, width) or (len(each) < width and role in _ONE_EACH):
                raise ValueError(
                    f"{role} must name one column for each of the values: {listing(self.labels.columns)}"
                )
            cells = np.column_stack(
                [
                    to_numbers(source.vector(role, one), f"column {one!r}" if source.has(one) else role)
                    for one in each
                ]
            )
        return np.broadcast_to(cells, self.records.values.shape)


# These are in a value's own unit, so two values cannot share one.
_ONE_EACH = ("se", "mean_var", "std")


def per_cell(name: str, given: Any, index: Any, columns: Sequence[str], rows: int) -> Floats:
    """A number, a vector with one for each row, or a matrix, matched to `index` and `columns`."""
    if (
        is_pandas(given, "Series")
        and len(columns) > 1
        and given.index.dtype.kind == "O"
        and set(columns) <= set(given.index)
    ):
        return np.broadcast_to(as_floats(name, by_name(name, given, columns)), (rows, len(columns)))
    given = aligned(name, given, index)
    if hasattr(given, "columns"):
        source = open_table(given)
        unnamed = len(source.names) == 1 or tuple(columns) == column_names(None, len(source.names))
        try:
            given = source.numbers(source.names if unnamed and not all(map(source.has, columns)) else columns)
        except ValueError as error:
            raise ValueError(f"in {name}, {error}") from None
    array = to_numbers(given, name) if is_pandas(given, "Series") else as_floats(name, given)
    if array.shape not in ((), (rows,), (rows, 1), (rows, len(columns))):
        raise ValueError(
            f"{name} must be a number or have shape ({rows},) or {(rows, len(columns))}, not {array.shape}"
        )
    return np.broadcast_to(array[:, None] if array.ndim == 1 else array, (rows, len(columns)))


def _refuse_extremes(rows: Rows) -> None:
    values = rows.records.values
    top = np.fmax(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0))
    for column in np.flatnonzero((top > LARGEST) | ((top > 0) & (top < SMALLEST)))[:1]:
        row = np.argmax(np.abs(values[:, column]) == top[column])
        raise ValueError(
            f"found the value {values[row, column]} {rows.labels.place(rows.records.owners[row], column)}; "
            f"a column's largest value must be finite, and zero or from {SMALLEST} to {LARGEST} in size"
        )


def named_columns(given: Any) -> list[str]:
    """The columns that an argument names, or none if it holds the numbers itself."""
    if is_pandas(given, "Series"):
        given = given.name
    elif isinstance(given, Mapping):
        given = list(given.values())
    listed = (
        list(given)
        if isinstance(given, list | tuple) or is_pandas(given, "Index")
        else getattr(given, "columns", [given])
    )
    return [name for name in listed if isinstance(name, str)]


def read_rows(table: Any, by: Any = None, values: Names = None, reserved: Iterable[str] = ()) -> Rows:
    """Read a table. Without `by` it is one client's. `reserved` columns are not values."""
    source = open_table(table, values, grouped=by is not None)
    keys, owners, used = read_groups(source, by)
    taken, left_out = used.union(reserved), []
    if values is None:
        columns = source.numeric([name for name in source.names if name not in taken])
        if not columns:
            raise ValueError(
                f"the table has no column of numbers to estimate; its columns are {listing(source.names)}"
            )
    elif both := taken.intersection(columns := list(column_names(values))):
        raise ValueError(f"column {listing(both)} cannot also be one of the values")
    numbers = source.numbers(columns)
    if values is None:
        filled = ~np.isnan(np.fmax.reduce(numbers, initial=np.nan))
        if by is not None and filled.any() and not filled.all():
            columns, numbers = list(compress(columns, filled)), numbers[:, filled]
        taken.update(columns)
        left_out = [name for name in source.names if name not in taken]
    labels = Labels(keys, tuple(columns), tuple(left_out), source.library, numbered=by is None)
    rows = Rows(source, labels, Records(numbers, owners, len(labels)))
    _refuse_extremes(rows)
    return rows
