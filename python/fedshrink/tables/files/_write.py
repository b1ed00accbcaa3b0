"""Writes a table in the format that a file's name asks for."""

import bz2
import csv
import gzip
import io
import json
import lzma
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedshrink._base.files import writing

_SHEET_ROWS, _CELL_LETTERS = 2**20 - 1, 2**15 - 1


def _defused(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers are safe."""
    distinct = text.unique()
    risky = pc.and_not(
        pc.match_substring_regex(distinct, r"^(\s*[-=+@]|[\t\r])"),
        pc.match_substring_regex(distinct, r"^[-+]\d+(\.\d+)?$"),
    )
    if not risky.true_count:
        return text
    return pc.if_else(
        pc.is_in(text, distinct.filter(risky)), pc.binary_join_element_wise("'", text, ""), text
    )


def _labels_as_text(table: pa.Table, change: Callable[[Any], Any] = lambda text: text) -> pa.Table:
    """The labels are `column` and the ids before it."""
    for position, name in enumerate(table.column_names[: table.column_names.index("column") + 1]):
        table = table.set_column(position, name, change(table.column(position).cast(pa.string())))
    return table


def _rows(table: pa.Table) -> Iterator[list[Any]]:
    """Rows of Python objects. Neither JSON nor a workbook has an infinite number, so that is text."""
    for batch in _labels_as_text(table).to_batches(2**14):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield [str(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in row]


def _delimited(delimiter: str, table: pa.Table, file: Any) -> None:
    header, names = io.StringIO(), _defused(pa.chunked_array([table.column_names])).to_pylist()
    csv.writer(header, delimiter=delimiter).writerow(names)
    file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    pyarrow.csv.write_csv(_labels_as_text(table, _defused), file, options)


def _json(start: bytes, between: bytes, end: bytes, table: pa.Table, file: Any) -> None:
    file.write(start)
    names = table.column_names
    for index, row in enumerate(_rows(table)):
        record = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False)
        file.write(between * bool(index) + record.encode())
    file.write(end)


def _parquet(table: pa.Table, file: Any) -> None:
    from pyarrow import parquet

    parquet.write_table(table, file)


def _feather(table: pa.Table, file: Any) -> None:
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _xlsx(table: pa.Table, file: Any) -> None:
    from xlsxwriter import Workbook

    if len(table) > _SHEET_ROWS:
        raise ValueError(f"a sheet holds {_SHEET_ROWS:,} rows, not {len(table):,}; write CSV or Parquet")
    packed = io.BytesIO()
    with Workbook(packed, {"in_memory": True}) as book:
        sheet = book.add_worksheet("estimates")
        # Otherwise text could become a formula or a link.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        for index, row in enumerate([table.column_names, *_rows(table)]):
            if sheet.write_row(index, 0, row):
                raise ValueError(f"a sheet's cell holds {_CELL_LETTERS:,} letters, and an id has more")
    file.write(packed.getbuffer())


_WRITERS: dict[str, Callable[[pa.Table, Any], None]] = {
    **dict.fromkeys([".csv", ".txt", ""], partial(_delimited, ",")),
    ".tsv": partial(_delimited, "\t"),
    ".json": partial(_json, b"[\n", b",\n", b"\n]\n"),
    **dict.fromkeys([".jsonl", ".ndjson"], partial(_json, b"", b"\n", b"\n")),
    ".xlsx": _xlsx,
    ".parquet": _parquet,
    **dict.fromkeys([".feather", ".arrow"], _feather),
}
_PACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}


def output_format(path: str | Path) -> tuple[str, str]:
    """The endings of `path` that name its format and its compression. Either may be empty.

    Raises:
        ValueError: If no table can be written in that format.
    """
    name = Path(Path(path).name.lower())
    kind, packing = (Path(name.stem).suffix, name.suffix) if name.suffix in _PACKERS else (name.suffix, "")
    if kind not in _WRITERS:
        raise ValueError(
            f"cannot write {path}: the name must end in one of {', '.join(filter(None, _WRITERS))}, "
            f"and then perhaps in one of {', '.join(_PACKERS)}"
        )
    return kind, packing


def write(table: pa.Table, path: str | Path) -> None:
    kind, packing = output_format(path)
    with writing(path) as file, _PACKERS.get(packing, nullcontext)(file) as packed:
        _WRITERS[kind](table, packed)
