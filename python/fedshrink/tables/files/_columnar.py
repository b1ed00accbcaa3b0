"""Reads Parquet and Feather, whose columns have types."""

from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fedshrink.tables.files._bytes import MAX_BYTES
from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._request import Request


def _grid(
    table: pa.Table, request: Request, place: Callable[[int], str] = lambda row: f"row {row + 1}"
) -> Grid:
    # pandas stores an unnamed index as a column.
    header = ["" if name.startswith("__index_level_") else name.strip() for name in table.column_names]
    return Grid(header, table, place, request.decimal)


def _refuse_over_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")


def _gather(schema: pa.Schema, batches: Iterable[pa.RecordBatch], rows: int, size: int = 0) -> pa.Table:
    """Unpack, after `size` bytes of other files. A cell counts as 8 bytes until its size is known."""
    _refuse_over_limit(size + 8 * rows * len(schema))
    kept = []
    for batch in batches:
        _refuse_over_limit(size := size + batch.nbytes)
        kept.append(batch)
    return pa.Table.from_batches(kept, schema)


def _parquet(source: Path | pa.Buffer, size: int = 0) -> pa.Table:
    with parquet.ParquetFile(source) as file:
        return _gather(file.schema_arrow, file.iter_batches(2**14), file.metadata.num_rows, size)


def read_parquet(data: bytes, request: Request) -> Grid:
    return _grid(_parquet(pa.py_buffer(data)), request)


def read_feather(data: bytes, request: Request) -> Grid:
    if not data.startswith(b"ARROW1"):
        stream = pa.ipc.open_stream(data)
        return _grid(_gather(stream.schema, stream, 0), request)
    from pyarrow.dataset import IpcFileFormat

    file, rows = pa.ipc.open_file(data), IpcFileFormat().make_fragment(pa.py_buffer(data)).count_rows()
    return _grid(_gather(file.schema, map(file.get_batch, range(file.num_record_batches)), rows), request)


def read_folder(folder: Path, request: Request) -> Grid:
    """All the Parquet files under a folder. One named `key=value` gives its files a column, as typed.

    Arrow's own reader of folders would take the columns of the first file alone, and 007 for 7.
    """
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    files, tables = [path for path in found if not any(part[0] in "._" for part in path.parts)], []
    if not files:
        raise ValueError("the folder holds no Parquet file")
    size = 0
    for path in files:
        try:
            table = _parquet(folder / path, size)
        except pa.ArrowInvalid as error:
            raise ValueError(f"a folder must hold only Parquet files, and {path} is none: {error}") from None
        for key, equals, value in (map(unquote, part.partition("=")) for part in path.parent.parts):
            if equals and key not in table.column_names:
                cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
                table = table.append_column(key, pa.repeat(cell, len(table)))
        tables.append(table)
        size += table.nbytes
    starts = np.cumsum([0, *map(len, tables)])

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, side="right")) - 1
        return f"{files[part]}, row {row - starts[part] + 1}"

    return _grid(pa.concat_tables(tables, promote_options="permissive"), request, place)
