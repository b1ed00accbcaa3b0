"""Parses the records of delimited text."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedshrink._base.text import listing
from fedshrink.tables.files._cells import MISSING, Cells
from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._layout import Layout, is_figure, is_missing, lines
from fedshrink.tables.files._request import Request, plain

_LONGEST_ROW = 2**28


def _parse(layout: Layout, numeric: Sequence[bool], decimal: str, block: int) -> pa.Table:
    schema = pa.schema(
        (str(at), pa.float64() if number else pa.string()) for at, number in enumerate(numeric)
    )
    if not (body := pa.py_buffer(layout.data)[layout.body]).size:
        return schema.empty_table()

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.strip(f' \t"{layout.delimiter}') else "skip"

    return pyarrow.csv.read_csv(
        body,
        pyarrow.csv.ReadOptions(column_names=schema.names, block_size=block),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=layout.data.find(b'"', layout.body.start) >= 0,
            invalid_row_handler=skip_if_blank,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=schema, null_values=list(MISSING), decimal_point=decimal, check_utf8=False
        ),
    )


def _may_hide_rows(column: pa.ChunkedArray, delimiter: str) -> bool:
    """Whether a cell has both a line break and a delimiter."""
    # Searching the raw bytes is many times quicker than searching each cell.
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    if column.type != pa.string() or not any(b"\n" in text or b"\r" in text for text in texts):
        return False
    broken = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
    return bool(pc.any(pc.match_substring(broken, delimiter)).as_py())


def _refuse_broken_rows(layout: Layout, figures: int, line: str) -> None:
    """Name a row that has the wrong width, or has swallowed others. A record has `figures` numbers."""
    width, text, read = len(layout.header), lines(layout.data), 0

    def is_record(cells: list[str]) -> bool:
        bare = (cell.strip('"\r\n') for cell in cells)
        return len(cells) >= width and sum(is_figure(cell) or is_missing(cell) for cell in bare) >= figures

    for first, last, cells in layout.records():
        if last > first:
            spanned, read = list(islice(text, first - 1 - read, last - read)), last
            if sum(is_record(part.split(layout.delimiter)) for part in spanned) > 1:
                raise ValueError(
                    f"a quote on {line} {first} is never closed there, so that lines {first} to {last}, "
                    "which look like whole rows, would be read as one; remove the quote or close it"
                )
        if len(cells) != width and "".join(cells).strip():
            raise ValueError(
                f"{line} {first} has {len(cells)} cells where the header has {width}: "
                f"{layout.delimiter.join(cells)!r:.80}"
            )


def read_delimited(layout: Layout, request: Request, notes: list[str], line: str = "line") -> Grid:
    """The records. `line` is what a line is called in the user's file."""
    width, as_typed = len(layout.header), request.mentioned("ids", "either")
    columns = list(zip(*(row for row in layout.sample if len(row) == width), strict=True)) or [()] * width
    figures = [all(is_missing(cell) or is_figure(cell) for cell in cells) for cells in columns]
    measured = [
        figure and plain(name) not in as_typed for figure, name in zip(figures, layout.header, strict=True)
    ]
    seen = [cell for cells, wanted in zip(columns, measured, strict=True) if wanted for cell in cells]
    shown = Cells(pa.chunked_array([seen], pa.string())).evidence()
    # Semicolons go with decimal commas, and other delimiters with decimal points.
    usual = "," if layout.delimiter == ";" else "."
    mark = request.decimal or shown or usual
    # Columns that start with plain numbers most likely go on so, and then one pass reads them.
    bare = re.compile(rf" *[-+]?\d*[{mark}]?\d*([eE][-+]?\d+)? *")
    numeric = [
        wanted and all(cell in MISSING or bare.fullmatch(cell) for cell in cells)
        for cells, wanted in zip(columns, measured, strict=True)
    ]
    try:
        table = _parse(layout, numeric, mark, min(max(2**22, 2**10 * width), _LONGEST_ROW))
    except pa.ArrowInvalid:
        try:
            table = _parse(layout, [False] * width, mark, _LONGEST_ROW)
        except pa.ArrowInvalid as error:
            _refuse_broken_rows(layout, sum(figures), line)
            raise ValueError(
                f"a row may be over the limit of {_LONGEST_ROW:,} bytes ({error!s:.200})"
            ) from None
    if any(_may_hide_rows(column, layout.delimiter) for column in table.columns):
        _refuse_broken_rows(layout, sum(figures), line)
    for row in layout.skipped:
        notes.append(
            f"Skipped {line} {row.first}, which holds no numbers: {listing(row.cells, most=4):.200}."
        )
    if layout.footnotes:
        notes.append(f"Skipped the text below the table: {listing(layout.footnotes, most=4):.200}.")

    def place(row: int) -> str:
        starts = (first for first, _, cells in layout.records() if len(cells) == width)
        return f"{line} {next(islice(starts, row, None))}"

    return Grid(layout.header, table, place, request.decimal, shown, usual)
