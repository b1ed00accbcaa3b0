"""Reads a user's file into a table of ids and numbers. No cell is dropped or guessed silently."""

import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fedshrink.tables.files._bytes import Data, as_utf8, map_bytes
from fedshrink.tables.files._choice import choose_columns
from fedshrink.tables.files._delimited import read_delimited
from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._ids import read_ids, rows_with_ids
from fedshrink.tables.files._json import read_json
from fedshrink.tables.files._layout import find_layout
from fedshrink.tables.files._numbers import holds_numbers, read_numbers
from fedshrink.tables.files._packed import unpack
from fedshrink.tables.files._request import Request
from fedshrink.tables.files._totals import refuse_totals


@dataclass(frozen=True)
class File:
    """What was read.

    Attributes:
        table: Its columns carry the names that were asked for, or else the file's own.
        columns: The names in `table`, for "values" and for each option of the request.
        notes: Sentences that tell the user what was assumed, skipped or left out.
    """

    table: pa.Table
    columns: dict[str, list[str]]
    notes: list[str]


def _open(source: Data | Path, request: Request, notes: list[str]) -> Grid:
    """The format is told from the content, since names mislead and a pipe has none."""
    data = b"" if isinstance(source, Path) else unpack(source)
    if data[:8].startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from fedshrink.tables.files._workbook import read_workbook

        return read_workbook(data[:], request, notes)
    if request.sheet is not None:
        raise ValueError("--sheet is for workbooks, and this is none")
    if isinstance(source, Path) or data[:8].startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        from fedshrink.tables.files import _columnar

        if isinstance(source, Path):
            return _columnar.read_folder(source, request)
        read = _columnar.read_parquet if data[:4] == b"PAR1" else _columnar.read_feather
        return read(data[:], request)
    text = as_utf8(data, request.encoding, notes)
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{\]])', text):
        return read_json(text[:], request)
    return read_delimited(text, find_layout(text, request), request, notes)


def _select(grid: Grid, request: Request, notes: list[str]) -> File:
    columns, chosen = choose_columns(grid, request, notes)
    read, ids = {}, {}
    for position, (option, name) in chosen.items():
        sort = request.columns[option].sort if option in request.columns else "numbers"
        numeric = sort == "numbers" or (sort == "either" and holds_numbers(grid.column(position)))
        read[name] = (read_numbers if numeric else read_ids)(grid, position, notes)
        if sort == "ids":
            ids[position] = read[name]
    refuse_totals(grid, [read[name] for name in columns["values"]], list(ids), notes)
    table, kept = pa.table(read), rows_with_ids(grid, ids)
    return File(table if kept is None else table.filter(kept), columns, notes)


def read_table(path: str, request: Request) -> File:
    """Read a file, a folder of Parquet files, or standard input for `-`, as `request` asks.

    Raises:
        ValueError: If it is no such table. The message names the place at fault.
        OSError: If it cannot be opened.
    """
    source, notes = Path(path) if path != "-" and Path(path).is_dir() else map_bytes(path), list[str]()
    try:
        return _select(_open(source, request, notes), request, notes)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None
