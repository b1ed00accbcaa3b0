"""Reads Parquet and Feather, whose columns have types."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._request import Request


def _grid(
    table: pa.Table, request: Request, place: Callable[[int], str] = lambda row: f"row {row + 1}"
) -> Grid:
    # pandas stores an unnamed index as a column.
    header = ["" if name.startswith("__index_level_") else name.strip() for name in table.column_names]
    return Grid(header, table, place, request.decimal)


def read_parquet(data: bytes, request: Request) -> Grid:
    return _grid(parquet.ParquetFile(pa.py_buffer(data)).read(), request)


def read_feather(data: bytes, request: Request) -> Grid:
    opener = pa.ipc.open_file if data.startswith(b"ARROW1") else pa.ipc.open_stream
    return _grid(opener(data).read_all(), request)


def read_folder(folder: Path, request: Request) -> Grid:
    """All the Parquet files under a folder. One named `key=value` gives its files a column, as typed.

    Arrow's own reader of folders would take the columns of the first file alone, and 007 for 7.
    """
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    files, tables = [path for path in found if not any(part[0] in "._" for part in path.parts)], []
    if not files:
        raise ValueError("the folder holds no Parquet file")
    for path in files:
        try:
            table = parquet.ParquetFile(folder / path).read()
        except pa.ArrowInvalid as error:
            raise ValueError(f"a folder must hold only Parquet files, and {path} is none: {error}") from None
        for key, equals, value in (map(unquote, part.partition("=")) for part in path.parent.parts):
            if equals and key not in table.column_names:
                cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
                table = table.append_column(key, pa.repeat(cell, len(table)))
        tables.append(table)
    starts = np.cumsum([0, *map(len, tables)])

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, side="right")) - 1
        return f"{files[part]}, row {row - starts[part] + 1}"

    return _grid(pa.concat_tables(tables, promote_options="permissive"), request, place)
