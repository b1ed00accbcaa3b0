"""Parses the records of delimited text."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fedshrink.tables.files._bytes import Data
from fedshrink.tables.files._cells import MISSING, is_data, is_missing, shown_mark
from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._layout import Layout, Row, lines, rows
from fedshrink.tables.files._request import Request, plain

_LONGEST_ROW = 2**28


def _parse(data: Data, layout: Layout, as_text: list[int], numbers: list[int], decimal: str) -> pa.Table:
    """The columns `numbers` start with plain numbers, and most likely go on so."""
    names = list(map(str, range(len(layout.header))))
    if not (body := pa.py_buffer(data)[layout.body]).size:
        return pa.table({name: pa.array([], pa.string()) for name in names})
    parsing = csv.ParseOptions(
        delimiter=layout.delimiter,
        newlines_in_values=data.find(b'"', layout.body.start) >= 0,
        invalid_row_handler=lambda row: "error" if row.text.strip(f' \t"{layout.delimiter}') else "skip",
    )

    def attempt(types: dict[str, pa.DataType], block: int) -> pa.Table:
        types |= {names[position]: pa.string() for position in as_text}
        converting = csv.ConvertOptions(
            column_types=types, null_values=list(MISSING), decimal_point=decimal, check_utf8=False
        )
        return csv.read_csv(body, csv.ReadOptions(column_names=names, block_size=block), parsing, converting)

    try:
        return attempt({names[position]: pa.float64() for position in numbers}, 2**22)
    except pa.ArrowInvalid:
        # It is slower to let Arrow infer the types, in blocks that any row fits in.
        return attempt({}, _LONGEST_ROW)


def _may_hide_rows(column: pa.ChunkedArray, delimiter: str) -> bool:
    """Whether a cell has both a line break and a delimiter."""
    # Searching the raw bytes is many times quicker than searching each cell.
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    if column.type != pa.string() or not any(b"\n" in text or b"\r" in text for text in texts):
        return False
    broken = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
    return bool(pc.any(pc.match_substring(broken, delimiter)).as_py())


def _records(data: Data, layout: Layout) -> Iterator[Row]:
    return (
        row for row in rows(lines(data[: layout.body.stop]), layout.delimiter) if row.first > layout.above
    )


def _refuse_broken_rows(data: Data, layout: Layout, figures: int) -> None:
    """Name a row that has the wrong width, or has swallowed others. A record has `figures` numbers."""
    width, text, read = len(layout.header), lines(data), 0

    def is_record(line: str) -> bool:
        cells = [cell.strip('"\r\n') for cell in line.split(layout.delimiter)]
        return len(cells) >= width and sum(is_data(cell) or is_missing(cell) for cell in cells) >= figures

    for first, last, cells in _records(data, layout):
        if last > first:
            spanned, read = list(islice(text, first - 1 - read, last - read)), last
            if sum(map(is_record, spanned)) > 1:
                raise ValueError(
                    f"a quote on line {first} is never closed there, so that lines {first} to {last}, "
                    "which look like whole rows, would be read as one; remove the quote or close it"
                )
        if len(cells) != width and "".join(cells).strip():
            shown = layout.delimiter.join(cells)
            raise ValueError(
                f"line {first} has {len(cells)} cells where the header has {width}: {shown!r:.80}"
            )


def read_delimited(
    data: Data, layout: Layout, request: Request, notes: list[str], line: str = "line"
) -> Grid:
    """The records. `line` is what a line is called in the user's file."""
    width, labels = len(layout.header), request.mentioned("ids", "either")
    as_text = [position for position, name in enumerate(layout.header) if plain(name) in labels]
    columns = enumerate(zip(*(row for row in layout.sample if len(row) == width), strict=True))
    figures = {at: cells for at, cells in columns if all(is_missing(c) or is_data(c) for c in cells)}
    seen = [cell for at, cells in figures.items() if at not in as_text for cell in cells]
    shown = shown_mark(seen)
    # Semicolons go with decimal commas, and other delimiters with decimal points.
    usual = "," if layout.delimiter == ";" else "."
    notes += layout.notes
    doubts = [cell for cell in seen if re.fullmatch(rf"\W*\d+[{usual}]\d{{3}}\W*", cell)]
    if doubts and not (request.decimal or shown):
        notes.append(
            f"In {doubts[0]!r} the {usual!r} was taken to mark decimals. If it does not, use --decimal."
        )
    mark = request.decimal or shown or usual
    bare = re.compile(rf" *[-+]?\d*[{mark}]?\d*([eE][-+]?\d+)? *")
    numbers = [at for at, cells in figures.items() if all(c in MISSING or bare.fullmatch(c) for c in cells)]
    try:
        table = _parse(data, layout, as_text, numbers, mark)
    except pa.ArrowInvalid as error:
        _refuse_broken_rows(data, layout, len(figures))
        raise ValueError(f"a row may be over the limit of {_LONGEST_ROW:,} bytes ({error!s:.200})") from None
    if any(_may_hide_rows(column, layout.delimiter) for column in table.columns):
        _refuse_broken_rows(data, layout, len(figures))

    def place(row: int) -> str:
        starts = (first for first, _, cells in _records(data, layout) if len(cells) == width)
        return f"{line} {next(islice(starts, row, None))}"

    return Grid(layout.header, table, place, request.decimal, shown, usual)
