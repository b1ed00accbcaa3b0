"""Reads and makes dataframes, through Arrow and narwhals."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from fedshrink._base.arrays import Floats, Integers
from fedshrink._base.text import listing
from fedshrink.tables._labels import Labels, Names, column_names, text_column


def make_frame(columns: Mapping[str, Any], library: str) -> Any:
    table = pa.table({name: pa.array(column, from_pandas=True) for name, column in columns.items()})
    return table if library == "pyarrow" else nw.from_arrow(table, backend=library).to_native()  # type: ignore[arg-type]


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


def read_frame(
    frame: nw.DataFrame[Any], by: Any, values: Names, reserved: Sequence[str]
) -> tuple[Labels, Floats, Any, str]:
    """The columns' labels, their numbers, each row's group id, and what to call those ids."""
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
        raise ValueError(f"the table has no column of numbers to estimate; its columns are {listing(known)}")
    columns = tuple(map(str, kept))
    taken = others.union(columns)
    left_out = tuple(name for name in known if name not in taken) if values is None else ()
    return Labels(text_column([""]), columns, left_out, frame.implementation.value), numbers, ids, source
