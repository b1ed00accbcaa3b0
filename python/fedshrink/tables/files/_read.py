"""Reads a user's file into a table of ids and numbers. No cell is dropped or guessed silently."""

import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fedshrink._base.text import listing
from fedshrink.tables.files._bytes import as_utf8, read_bytes, unpack
from fedshrink.tables.files._delimited import read_delimited
from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._ids import read_ids, refuse_summary_rows, rows_with_ids
from fedshrink.tables.files._json import read_json
from fedshrink.tables.files._layout import Layout
from fedshrink.tables.files._numbers import holds_numbers, labels_rows, read_numbers
from fedshrink.tables.files._request import Header, Request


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


def _open(source: bytes | Path, request: Request, notes: list[str]) -> Grid:
    """The format is told from the content, since names mislead and a pipe has none."""
    data = b"" if isinstance(source, Path) else unpack(source)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from fedshrink.tables.files._workbook import read_workbook

        return read_workbook(data, request, notes)
    if request.sheet is not None:
        raise ValueError("--sheet is for workbooks, and this is none")
    if isinstance(source, Path) or data.startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        from fedshrink.tables.files import _columnar

        if isinstance(source, Path):
            return _columnar.read_folder(source, request)
        return (_columnar.read_parquet if data.startswith(b"PAR1") else _columnar.read_feather)(data, request)
    text = as_utf8(data, request.encoding, notes)
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{\]])', text):
        return read_json(text, request)
    return read_delimited(Layout.find(text, request), request, notes)


def _other_values(grid: Grid, taken: set[int], notes: list[str]) -> list[str]:
    """The columns to estimate when the user names none."""
    values, labels, others = [], [], []
    for position, name in enumerate(grid.header):
        if position in taken:
            continue
        if not holds_numbers(column := grid.column(position)):
            others += [name] if name else []
        elif labels_rows(name, column):
            labels.append(name or f"unnamed column {position + 1}")
        else:
            values.append(name)
    if others:
        notes.append(f"Left out, as they are not columns of numbers: {listing(others, most=50)}.")
    if labels:
        notes.append(f"Left out, as they seem to label the rows: {listing(labels)}. --values can name them.")
    if not values:
        advice = "name one with --values to see what is wrong with it"
        raise ValueError(" ".join([f"there is no column of numbers to estimate; {advice}.", *notes]))
    return values


def _select(grid: Grid, request: Request, notes: list[str]) -> File:
    header = Header(grid.header)
    columns = {option: header.resolve(asked.names) for option, asked in request.columns.items()}
    names: dict[int, str] = {}
    options: dict[int, str] = {}
    for option, listed in columns.items():
        for name in listed:
            position = header.position(name)
            if options.setdefault(position, option) != option or names.setdefault(position, name) != name:
                flags = " and ".join(f"--{flag.replace('_', '-')}" for flag in (options[position], option))
                raise ValueError(f"column {name!r} is named twice, by {flags}")
    if "values" not in columns:
        if not len(grid.table):
            raise ValueError("there are no rows under the header")
        columns["values"] = _other_values(grid, set(names), notes)
        names |= {header.position(name): name for name in columns["values"]}
    sorts = {position: request.columns[option].sort for position, option in options.items()}
    ids = {position: read_ids(grid, position, notes) for position in names if sorts.get(position) == "ids"}
    categories = {
        position: read_ids(grid, position, notes)
        for position in names
        if sorts.get(position) == "either" and not holds_numbers(grid.column(position))
    }
    for position in {0, *ids}:
        refuse_summary_rows(grid, position)
    kept = rows_with_ids(grid, ids)
    read = ids | categories
    read |= read_numbers(grid, [position for position in names if position not in read], notes)
    table = pa.table({name: read[position] for position, name in names.items()})
    return File(table if kept is None else table.filter(kept), columns, notes)


def read_table(path: str, request: Request) -> File:
    """Read a file, a folder of Parquet files, or standard input for `-`, as `request` asks.

    Raises:
        ValueError: If it is no such table. The message names the place at fault.
        OSError: If it cannot be opened.
    """
    source, notes = Path(path) if path != "-" and Path(path).is_dir() else read_bytes(path), list[str]()
    try:
        return _select(_open(source, request, notes), request, notes)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None
