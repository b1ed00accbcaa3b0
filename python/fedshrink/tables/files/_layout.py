"""Finds the table in delimited text: its delimiter, its header, and where its records start and end."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import mode
from typing import NamedTuple

from fedshrink.tables.files._cells import ANSWERS, MISSING
from fedshrink.tables.files._request import Request, plain

# On a tie the earlier wins. A file of one column may have decimal commas, so the comma is late.
DELIMITERS = "\t;|, "
# The head, in which the table is looked for, has this many lines. Wide lines make it shorter.
_HEAD_LINES, _HEAD_BYTES = 300, 2**16
_FIGURE = re.compile(r"\W*\d[\W\deE]*")
_PROSE = re.compile(r"[#*].*|.*: .*|\S+ \S+ .+")


class Row(NamedTuple):
    """Cells, and the first and last of the lines that hold them."""

    first: int
    last: int
    cells: list[str]


def is_missing(cell: str) -> bool:
    return cell.strip() in MISSING


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date, at a glance."""
    return bool(_FIGURE.fullmatch(cell))


def _is_data(cell: str) -> bool:
    return is_figure(cell) or (len(cell) > 1 and cell.lower() in ANSWERS)


def _filled(cells: Sequence[str]) -> int:
    return len(cells) - sum(map(is_missing, cells))


def lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def rows(text: Iterator[str], delimiter: str) -> Iterator[Row]:
    """Each row that is not an empty line."""
    csv.field_size_limit(2**31 - 1)
    reader, last = csv.reader(text, delimiter=delimiter), 0
    for cells in reader:
        first, last = last + 1, reader.line_num
        if cells:
            yield Row(first, last, cells)


def _head(data: bytes) -> list[str]:
    head, size = [], 0
    for line in islice(lines(data), _HEAD_LINES):
        head.append(line)
        if (size := size + len(line)) > _HEAD_BYTES and len(head) > 8:
            break
    return head


def _find_header(table: list[Row], names: set[str]) -> tuple[tuple[int, int], int]:
    """The merit and index of the row, above the records, that has most of `names` and is the fullest."""
    data = [row.cells for row in table if any(map(_is_data, row.cells))] or [table[-1].cells]
    width, usual = mode(map(len, data[::-1])), mode(map(_filled, data[::-1]))
    full = (index for index, row in enumerate(table) if _filled(row.cells) >= usual and row.cells in data)
    record = next(full)
    # What looks like the first record is a header of years, unless the row above could be its header.
    above = table[record - 1].cells if record else []
    headed = len(above) == width and _filled(above) >= max(2, usual - 1)

    def merit(index: int) -> tuple[int, int]:
        cells = table[index].cells
        filled = _filled(cells) - (index == record)
        return len(names.intersection(map(plain, cells))), filled if filled <= width else 0

    best = max(range(record + (not headed)), key=merit)
    return merit(best), best


def _describes_columns(row: Row, below: list[Row], ids: list[int]) -> bool:
    """Whether a row under the header holds units or longer names, and no record."""
    if any(map(_is_data, row.cells)) or not below:
        return False
    label = [row.cells[position : position + 1] for position in ids]
    if ids and any(label == [other.cells[position : position + 1] for position in ids] for other in below):
        return False
    # With row names, a record has one more cell on the left.
    pairs = (pair for other in below[:5] for pair in zip(row.cells[::-1], other.cells[::-1], strict=False))
    return not _filled(row.cells) or any(not is_missing(cell) and _is_data(under) for cell, under in pairs)


def _footnotes(data: bytes, start: int, delimiter: str) -> tuple[int, list[str]]:
    """Where the records end, and the lines of prose below them."""
    end, found = len(data), list[str]()
    tail = data[max(start, end - _HEAD_BYTES) :].splitlines(keepends=True)
    for line in tail[:0:-1]:
        first, *others = next(csv.reader([line.decode()], delimiter=delimiter)) or [""]
        if "".join(others).strip() or line.count(b'"') % 2 or (first.strip() and not _PROSE.fullmatch(first)):
            break
        end -= len(line)
        found[:0] = filter(str.strip, [first])
    return end, found


@dataclass(frozen=True)
class Layout:
    """Where the table is in a text in UTF-8.

    Attributes:
        header: A name for each cell of a record, which may be empty.
        named: How many of the names asked for are in the header.
        sample: The first records.
        skipped: The rows under the header that describe the columns.
        body: The bytes of the records, which start after the line `above`.
    """

    data: bytes
    delimiter: str
    header: list[str]
    named: int
    sample: list[list[str]]
    skipped: list[Row]
    footnotes: list[str]
    above: int
    body: slice

    @classmethod
    def find(cls, data: bytes, request: Request, delimiters: str = DELIMITERS) -> "Layout":
        head, names, choices = _head(data), request.mentioned(), []
        for delimiter in delimiters:
            if table := [row for row in rows(iter(head), delimiter) if "".join(row.cells).strip()]:
                (named, filled), index = _find_header(table, names)
                # Any title has spaces, so they part cells only where nothing else finds the names.
                choices.append(((named, delimiter != " ", filled), delimiter, table[index:]))
        if not choices:
            raise ValueError(f"the file is empty, or its first {_HEAD_LINES} lines are")
        (named, *_), delimiter, (top, *below) = max(choices, key=lambda choice: choice[0])
        header, id_names, skipped = (
            [name.strip() for name in top.cells],
            request.mentioned("ids"),
            list[Row](),
        )
        ids = [position for position, name in enumerate(header) if plain(name) in id_names]
        while below and len(skipped) < 3 and _describes_columns(below[0], below[1:], ids):
            skipped.append(below.pop(0))
        above, sample = (skipped or [top])[-1].last, [row.cells for row in below]
        start = len("".join(head[:above]).encode())
        end, footnotes = _footnotes(data, start, delimiter) if len(header) > 1 else (len(data), [])
        header = _align(header, sample, delimiter)
        return cls(data, delimiter, header, named, sample, skipped, footnotes, above, slice(start, end))

    def records(self) -> Iterator[Row]:
        return (
            row for row in rows(lines(self.data[: self.body.stop]), self.delimiter) if row.first > self.above
        )


def _align(header: list[str], sample: list[list[str]], delimiter: str) -> list[str]:
    """The header at the records' width. Either may end in a delimiter, and R gives row names no heading."""
    width = mode(map(len, sample or [header]))
    records = [cells for cells in sample if len(cells) == width]
    if not "".join(header[width:] + [cell for cells in records for cell in cells[len(header) :]]).strip():
        return [*header, *[""] * width][:width]
    # Decimal commas without quotes also give one cell too many, and end in bare digits.
    row_names = [cells[0] for cells in records]
    counted = row_names == [str(number + 1) for number in range(len(records))]
    split = delimiter == "," and not (
        counted and len(header) > 1 and not all(c[1].isdigit() for c in records)
    )
    if width == len(header) + 1 and len(set(row_names)) == len(sample) > 1 and not split:
        return ["", *header]
    return header
