"""What needs Arrow or narwhals: their columns, and making a dataframe."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedshrink._base.arrays import Floats, Integers

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)


def _plain(column: Any) -> pa.Array | pa.ChunkedArray:
    """An Arrow column of a type that Arrow's own functions take."""
    if hasattr(column, "to_arrow"):
        if str(column.dtype) == "Object":
            raise TypeError("Arrow has no type for Python objects")
        column = column.to_arrow()
    array = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def holds_numbers(column: Any) -> bool:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return any(kind(column.type) for kind in _NUMERIC)
    return bool(column.dtype.is_numeric()) or str(column.dtype) == "Boolean"


def numbers(column: Any) -> Floats | None:
    if not holds_numbers(column):
        return None
    return np.asarray(_plain(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def factorize(column: Any) -> tuple[pa.Array, Integers] | None:
    """The distinct ids and each row's place among them, or None if Arrow cannot compare them."""
    try:
        array = _plain(column)
        if pa.types.is_floating(array.type):
            # Adding zero makes -0.0 equal to 0.0.
            array = pc.if_else(pc.is_nan(array), None, pc.add(array, pa.scalar(0, array.type)))
        encoded = array.dictionary_encode()
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return None
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy().astype(np.int64)


def split_frame(table: Any) -> tuple[list[str], list[Any], str] | None:
    """A dataframe's names, columns and library, or None if it is no dataframe."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        return table.column_names, table.columns, "pyarrow"
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    return frame.columns, [column.to_native() for column in frame.iter_columns()], frame.implementation.value


def _as_arrow(column: Any) -> pa.Array:
    try:
        return _plain(column)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        # Arrow has no type for these ids, or for this mix of them.
        return pa.array(map(str, column.tolist()))


def make_frame(columns: Mapping[str, Any], library: str) -> Any:
    if library == "pandas":
        import pandas  # type: ignore[import-untyped]

        cells = {
            name: each.to_pandas() if isinstance(each, pa.Array) else each for name, each in columns.items()
        }
        return pandas.DataFrame(cells).infer_objects()
    table = pa.table({name: _as_arrow(column) for name, column in columns.items()})
    return table if library == "pyarrow" else nw.from_arrow(table, backend=library).to_native()  # type: ignore[arg-type]
