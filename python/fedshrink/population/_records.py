"""Turns a user's table or array into numbers and group codes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink._base.text import listing

# Squares of values within these sizes, and sums of them, neither overflow nor vanish.
LARGEST, SMALLEST = 1e140, 1e-140

Names = Sequence[str] | str | None


@dataclass(frozen=True)
class Labels:
    """What the rows and columns of a result are called, and how the caller wants it back."""

    groups: pa.Array
    columns: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    backend: nw.Implementation = nw.Implementation.PYARROW

    def names(self) -> pa.Array:
        """The ids as text, as Python would spell them."""
        if pa.types.is_integer(self.groups.type) or self.groups.type in (pa.string(), pa.large_string()):
            return self.groups.cast(pa.large_string())
        return pa.array(map(str, self.groups.to_pylist()), pa.large_string())

    def clients(self) -> list[str]:
        names: list[str] = self.names().to_numpy(zero_copy_only=False).tolist()
        return names

    def frame(self, columns: Mapping[str, Any]) -> Any:
        """A table of the caller's own kind."""
        table = pa.table(columns)
        return table if self.backend.is_pyarrow() else nw.from_arrow(table, backend=self.backend).to_native()  # type: ignore[arg-type]


@dataclass(frozen=True)
class Records:
    """One row a record, NaN where a cell is missing. `owners` gives each row's group."""

    labels: Labels
    values: Floats
    owners: Integers

    def take(self, rows: Flags) -> Self:
        return replace(self, values=self.values[rows], owners=self.owners[rows])

    @cached_property
    def sizes(self) -> Integers:
        return np.bincount(self.owners, minlength=len(self.labels.groups))


def column_names(names: Names, count: int | None = None) -> tuple[str, ...]:
    """Distinct names. Columns without any are numbered from 0."""
    if names is None:
        return tuple(map(str, range(count or 0)))
    listed = tuple(map(str, [names] if isinstance(names, str | int) else names))
    if not listed:
        raise ValueError("at least one column must be named")
    if repeated := [name for name, times in Counter(listed).items() if times > 1]:
        raise ValueError(f"columns are named more than once: {listing(repeated)}")
    if count is not None and len(listed) != count:
        raise ValueError(f"the data has {count} columns, but {len(listed)} are expected: {listing(listed)}")
    return listed


def encode_groups(ids: Any, name: str) -> tuple[pa.Array, Integers]:
    """The distinct ids in order of appearance, and each row's position among them."""
    try:
        series = nw.from_native(ids, series_only=True, pass_through=True)
        array = series.to_arrow() if isinstance(series, nw.Series) else pa.array(ids, from_pandas=True)
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        encoded = array.dictionary_encode()
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be a vector of group ids of one type: {error}") from None
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    if array.null_count or (pa.types.is_floating(array.type) and encoded.dictionary.is_nan().true_count):
        row = np.argmax(np.asarray(array.is_null(nan_is_null=True)))
        raise ValueError(
            f"{name} has no group id in row {row} (counting from 0); fill it in or remove the row"
        )
    return encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)


def as_frame(table: Any) -> nw.DataFrame[Any] | None:
    """The table as a dataframe, or None if it is an array."""
    listed_rows = isinstance(table, list) and table and isinstance(table[0], Mapping)
    if isinstance(table, Mapping) or listed_rows:
        try:
            table = pa.Table.from_struct_array(pa.array(table)) if listed_rows else pa.table(dict(table))
        except (pa.ArrowException, TypeError) as error:
            raise ValueError(
                f"the table's columns must each have one type and the same length: {error}"
            ) from None
    if isinstance(table, pa.RecordBatch):
        table = pa.table(table)
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"the table's columns must have distinct names: {error}") from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def _find(known: Mapping[str, Any], name: object) -> Any:
    if str(name) not in known:
        raise ValueError(f"the table has no column {name!r}; its columns are {listing(known)}")
    return known[str(name)]


def _numbers(column: nw.Series[Any]) -> Floats:
    """A column whose type does not say that it holds numbers, such as Python objects."""
    cells = column.to_list()
    for row, cell in enumerate(cells):
        if isinstance(cell, str | bytes) or not (cell is None or hasattr(cell, "__float__")):
            raise TypeError(
                f"column {column.name!r} holds {cell!r:.60} in row {row} (counting from 0), not a number"
            )
    return np.array(cells, dtype=np.float64)


def _value_columns(frame: nw.DataFrame[Any], chosen: list[Any], required: bool) -> tuple[list[Any], Floats]:
    """The chosen columns that hold numbers, and those numbers."""
    schema = frame.schema
    numeric = [name for name in chosen if schema[name].is_numeric() or schema[name] == nw.Boolean]
    if len(numeric) == len(chosen) > 64:
        # One call for a wide table, where the cost of a call for each column would dominate.
        block = frame[:, numeric].to_numpy()
        if block.dtype.kind in "fiub":
            return numeric, block.astype(np.float64, copy=False)
    kept: list[Any] = []
    typed = set(numeric)
    values = np.empty((len(frame), len(chosen)), order="F")
    for name in chosen:
        column = frame.get_column(name)
        if name in typed:
            plain = column if schema[name] == nw.Float64 else column.cast(nw.Float64)
            values[:, len(kept)] = plain.to_numpy()
        elif required or (
            schema[name] == nw.Object
            and any(hasattr(cell, "__float__") for cell in column.head(1000).to_list())
        ):
            values[:, len(kept)] = _numbers(column)
        else:
            continue
        kept.append(name)
    return kept, values[:, : len(kept)]


def read_columns(frame: nw.DataFrame[Any], names: Sequence[str]) -> Floats:
    known = {str(name): name for name in frame.columns}
    return _value_columns(frame, [_find(known, name) for name in names], required=True)[1]


def refuse_extremes(values: Floats, columns: Sequence[str]) -> None:
    top = np.fmax(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0))
    for column in np.flatnonzero((top > LARGEST) | ((top > 0) & (top < SMALLEST)))[:1]:
        row = np.argmax(np.abs(values[:, column]) == top[column])
        raise ValueError(
            f"column {columns[column]!r} holds {values[row, column]} in row {row} (counting from 0); "
            f"a column's largest value must be finite, and zero or from {SMALLEST} to {LARGEST} in size"
        )


def read_records(
    table: Any, by: Any = None, values: Names = None, *, reserved: Sequence[str] = ()
) -> Records:
    """Read a table. Without `by` it is one client's. `reserved` columns are not values."""
    frame = as_frame(table)
    left_out: tuple[str, ...]
    if frame is None:
        if isinstance(by, str):
            raise TypeError(
                f"by={by!r} names a column, but {type(table).__name__} is not a table; pass a "
                "dataframe, or an array with a vector of groups"
            )
        numbers = checks.real_array(
            "the records", np.ma.filled(table.astype(float), np.nan) if np.ma.isMaskedArray(table) else table
        ).astype(np.float64, copy=False)
        width = len(column_names(values)) or 1
        if numbers.ndim == 1 and (width == 1 or numbers.size in (0, width)):
            numbers = numbers.reshape(-1, width)
        if numbers.ndim != 2 or not numbers.shape[1]:
            raise ValueError(
                f"the records must have shape (rows, {width if values else 'columns'}), not {numbers.shape}"
            )
        columns, left_out, backend, ids, source = (
            column_names(values, numbers.shape[1]),
            (),
            nw.Implementation.PYARROW,
            by,
            "by",
        )
    else:
        known = {str(name): name for name in frame.columns}
        named = isinstance(by, str | int)
        ids, source = (frame.get_column(_find(known, by)), f"column {by!r}") if named else (by, "by")
        others = {*reserved, *([str(by)] if named else [])}
        if values is None:
            chosen = [name for text, name in known.items() if text not in others]
        elif both := others.intersection(column_names(values)):
            raise ValueError(f"column {listing(both)} cannot also be one of the values")
        else:
            chosen = [_find(known, name) for name in column_names(values)]
        kept, numbers = _value_columns(frame, chosen, required=values is not None)
        if not kept:
            raise ValueError(
                f"the table has no column of numbers to estimate; its columns are {listing(known)}"
            )
        columns, backend = tuple(map(str, kept)), frame.implementation
        taken = others.union(columns)
        left_out = tuple(name for name in known if name not in taken) if values is None else ()

    groups, owners = (
        (pa.array([""]), np.zeros(len(numbers), np.int64)) if ids is None else encode_groups(ids, source)
    )
    if len(owners) != len(numbers):
        raise ValueError(
            f"by must be one column's name or have an id for each of the {len(numbers)} rows, not "
            f"{len(owners)}"
        )
    refuse_extremes(numbers, columns)
    return Records(Labels(groups, columns, left_out, backend), numbers, owners)


def drop_empty_columns(records: Records) -> Records:
    """Leave out, by name, columns without a single value."""
    filled = ~np.isnan(np.fmax.reduce(records.values, initial=np.nan))
    if filled.all() or not filled.any():
        return records
    names = np.array(records.labels.columns, dtype=object)
    labels = replace(
        records.labels, columns=tuple(names[filled]), left_out=(*records.labels.left_out, *names[~filled])
    )
    return Records(labels, records.values[:, filled], records.owners)
