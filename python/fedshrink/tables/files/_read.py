"""Reads a user's file into a table of group ids and numbers. No cell is dropped or guessed silently."""

import csv
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from fedshrink.tables.files._cells import MISSING, Cells
from fedshrink.tables.files._convert import Converter, refuse_total_row
from fedshrink.tables.files._layout import Layout, find_columns

MAX_BYTES = 2**33
_PIPE_BYTES = 2**24
# The start of the body, from which each column's kind is guessed before the whole is read.
_SAMPLE_BYTES = 2**16
_MISSING = frozenset(MISSING)


@dataclass(frozen=True)
class Request:
    """Which columns to read. Without `values`, they are all others that hold numbers."""

    by: str | None
    values: Sequence[str] | None
    se: Sequence[str]
    decimal: str | None

    def named(self) -> list[str]:
        return [*([] if self.by is None else [self.by]), *self.se, *(self.values or [])]


@dataclass(frozen=True)
class File:
    """The table's columns carry the names that were asked for, or else the file's own."""

    table: pa.Table
    values: list[str]
    left_out: list[str]


def read_bytes(path: str | Path, most: int = MAX_BYTES) -> bytes:
    if path != "-" and Path(path).is_file():
        data = None if Path(path).stat().st_size > most else Path(path).read_bytes()
    else:
        # A pipe has no size, and may have no end.
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as pipe:
            parts = list(islice(iter(lambda: pipe.read(_PIPE_BYTES), b""), most // _PIPE_BYTES + 1))
        data = None if sum(map(len, parts)) > most else b"".join(parts)
    if data is None:
        raise ValueError(f"{path} has more than the limit of {most:,} bytes")
    return data


def _utf8(data: bytes) -> bytes:
    """From UTF-8, UTF-16 or Windows text. Detectors that go by statistics misread short UTF-8."""
    from bs4 import UnicodeDammit

    return (UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or "").encode()


def _parse(layout: Layout, types: Sequence[pa.DataType], decimal: str) -> pa.Table:
    """The body, with a type for each column."""
    names = [str(position) for position in range(len(types))]
    if not (body := pa.py_buffer(layout.data)[layout.offset :]).size:
        return pa.schema(zip(names, types, strict=True)).empty_table()

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.strip(f' \t"{layout.delimiter}') else "skip"

    return pyarrow.csv.read_csv(
        body,
        pyarrow.csv.ReadOptions(column_names=names, block_size=min(max(2**22, 2**10 * len(names)), 2**30)),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=layout.data.find(b'"', layout.offset) >= 0,
            invalid_row_handler=skip_if_blank,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=MISSING, decimal_point=decimal
        ),
    )


def _quick_types(
    layout: Layout, width: int, ids: int | None, decimal: str | None
) -> tuple[list[pa.DataType], str]:
    """The types under which a regular file parses in one pass, and its likely decimal mark."""
    end = layout.data.find(b"\n", layout.offset + _SAMPLE_BYTES) + 1 or len(layout.data)
    rows = layout.data[layout.offset : end].decode().splitlines()
    columns = list(
        zip(*(row for row in csv.reader(rows, delimiter=layout.delimiter) if len(row) == width), strict=True)
    )
    numeric = [
        position != ids and all(cell in _MISSING or cell[-1].isdigit() for cell in column)
        for position, column in enumerate(columns)
    ]
    if decimal is None and layout.delimiter != ",":
        cells = [cell for column, wanted in zip(columns, numeric, strict=True) if wanted for cell in column]
        decimal = Cells.clean(pa.chunked_array([cells], pa.string())).evidence()
        if (
            decimal is None
            and layout.delimiter == ";"
            and any(layout.data.find(mark, layout.offset) >= 0 for mark in (b".", b","))
        ):
            numeric = []
    return [pa.float64() if wanted else pa.string() for wanted in numeric] or [
        pa.string()
    ] * width, decimal or "."


def _read_delimited(layout: Layout, ids: int | None, decimal: str | None) -> tuple[pa.Table, str | None]:
    """The body, and the decimal mark if columns were read as numbers under it."""
    width = layout.width()
    try:
        types, mark = _quick_types(layout, width, ids, decimal)
        table = _parse(layout, types, mark)
    except (pa.ArrowInvalid, csv.Error):
        types, mark = [pa.string()] * width, "."
        try:
            table = _parse(layout, types, mark)
        except pa.ArrowInvalid as error:
            for line, row in layout.body():
                if len(row) != width and "".join(row).strip():
                    raise ValueError(
                        f"line {line} has {len(row)} cells where the header has {len(layout.header)}: "
                        f"{layout.delimiter.join(row)!r:.80}"
                    ) from None
            raise ValueError(
                f"this cannot be read as a table; look for a quote that is never closed ({error!s:.200})"
            ) from None
    # The parser lets a quote that is never closed swallow the rest of the file.
    last = table.column(width - 1)[-1].as_py() if len(table) else None
    if (
        isinstance(last, str)
        and len(last.strip().splitlines()) > 1
        and not layout.data[-64:].rstrip().endswith(b'"')
    ):
        raise ValueError(f"the quote before {last.splitlines()[0]!r:.60} is never closed")
    return table, mark


def _open(data: bytes, request: Request) -> tuple[Converter, list[str], str | None]:
    if data.startswith(b"PAR1"):
        from pyarrow import parquet

        table = parquet.ParquetFile(pa.py_buffer(data)).read()
        # pandas stores an unnamed index as a column.
        header = ["" if name.startswith("__index_level_") else name.strip() for name in table.column_names]
        return Converter(table, header, lambda row: f"row {row + 1}", ",", request.decimal), header, None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ValueError("this is a workbook or an archive; save or unpack it as CSV")
    layout = Layout.find(data if data.isascii() else _utf8(data), request.named())
    named = find_columns(layout.header, request.named())
    table, mark = _read_delimited(layout, None if request.by is None else named[0], request.decimal)
    header = [*layout.header, *[""] * table.num_columns][: table.num_columns]
    return (
        Converter(
            table, header, lambda row: f"line {layout.line_of(row)}", layout.delimiter, request.decimal
        ),
        header,
        mark,
    )


def _read(data: bytes, request: Request) -> File:
    converter, header, mark = _open(data, request)
    names, left_out = request.named(), []
    positions = find_columns(header, names)
    if len(set(positions)) < len(positions):
        raise ValueError("a column is named twice among --by, --values and --se")
    if request.values is None:
        for position in sorted(set(range(len(header))) - set(positions)):
            numeric = converter.holds_numbers(position)
            if numeric and header[position]:
                names.append(header[position])
            elif numeric or header[position]:
                left_out.append(header[position] or f"unnamed column {position + 1}")
        positions += find_columns(header, names[len(positions) :])
    first = int(request.by is not None)
    values = names[first + len(request.se) :]
    if not values and not converter.rows:
        raise ValueError("there are no rows under the header")
    if not values:
        raise ValueError(
            "there is no column of numbers to estimate; name one with --values to see what is wrong with it"
        )
    if request.by is None:
        return File(pa.table(converter.numbers(positions, mark), names), values, left_out)
    ids = converter.ids(positions[0])
    kept = converter.rows_to_keep(positions[0], ids)
    table = pa.table([ids, *converter.numbers(positions[1:], mark)], names)
    if kept is not None:
        table = table.filter(kept)
    if len(table):
        refuse_total_row(table)
    return File(table, values, left_out)


def read_table(path: str, request: Request) -> File:
    data = read_bytes(path)
    try:
        return _read(data, request)
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None
