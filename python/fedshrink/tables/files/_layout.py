"""Finds the table in delimited text: its delimiter, its header, and where its records start and end."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, compress, islice
from statistics import mode
from typing import NamedTuple

import pyarrow as pa

from fedshrink._base.text import listing
from fedshrink.tables.files._bytes import Data
from fedshrink.tables.files._cells import is_data, is_missing
from fedshrink.tables.files._request import Request, plain

# On a tie the earlier wins. A file of one column may have decimal commas, so the comma is late.
_DELIMITERS = "\t;|, "
# The head, in which the table is looked for, has this many lines. Wide lines make it shorter.
_HEAD_LINES, _HEAD_BYTES = 300, 2**16
_PROSE = re.compile(r"[#*].*|.*: .*|(\S+ ){4,}\S+\.")


class Row(NamedTuple):
    """Cells, and the first and last of the lines that hold them."""

    first: int
    last: int
    cells: list[str]


class Layout(NamedTuple):
    """The records are the bytes `body`, after the line `above`. `sample` has the first of them."""

    delimiter: str
    header: list[str]
    sample: list[list[str]]
    above: int
    body: slice
    notes: list[str]


def lines(data: Data) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(data), encoding="utf-8", newline="")


def rows(text: Iterable[str], delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    reader, last = csv.reader(text, delimiter=delimiter), 0
    for cells in reader:
        yield Row(last + 1, last := reader.line_num, cells)


def _filled(cells: Sequence[str]) -> int:
    return len(cells) - sum(map(is_missing, cells))


def _find_header(table: list[list[str]], names: set[str]) -> tuple[int, int, int]:
    """The row above the records that has most of `names` and is the fullest: those counts, and its index."""
    figured = [any(map(is_data, cells)) for cells in table]
    data = list(compress(range(len(table)), figured)) or [len(table) - 1]
    width, usual = (mode(count(table[at]) for at in data[::-1]) for count in (len, _filled))
    records = [at for at in data if _filled(table[at]) >= usual]
    words = {
        at for at, cells in enumerate(table) if len(cells) == width and _filled(cells) >= max(2, usual - 1)
    }
    # If no record stands under a row of words, what looks like the first may be a header of years.
    end = next((at for at in records if at - 1 in words and not figured[at - 1]), records[0] + 1)

    def merit(at: int) -> tuple[int, int]:
        filled = _filled(table[at]) - figured[at]
        return len(names.intersection(map(plain, table[at]))), filled if filled <= width else 0

    best = max(range(end), key=merit)
    return *merit(best), best


def _align(header: list[str], sample: list[list[str]], delimiter: str) -> list[str]:
    """The header at the records' width. Either may end in a delimiter, and R gives row names no heading."""
    width = mode(map(len, sample or [header]))
    records = [cells for cells in sample if len(cells) == width]
    if not "".join(header[width:] + [cell for cells in records for cell in cells[len(header) :]]).strip():
        return [*header, *[""] * width][:width]
    row_names = [cells[0] for cells in records]
    counted = row_names == [str(number + 1) for number in range(len(records))]
    # Decimal commas without quotes also give one cell too many, and end in bare digits.
    split = delimiter == "," and (not counted or all(cells[1].isdigit() for cells in records))
    named_rows = width == len(header) + 1 and len(set(row_names)) == len(sample) > 1 and not split
    return ["", *header] if named_rows else header


def _describes_columns(cells: list[str], below: list[list[str]], ids: list[int]) -> bool:
    """Whether a row holds units or longer names: it has no figure, and no id or else words over numbers."""
    below = [other for other in below if len(other) == len(cells)] or [other[1:] for other in below]
    columns = dict(enumerate(zip(cells, *below, strict=False)))
    labels = [columns.pop(at) for at in ids if at in columns]
    if any(map(is_data, cells)) or any(_filled(label[:1]) and label[0] in label[1:] for label in labels):
        return False
    tops = [top for top, *rest in columns.values() if 2 * sum(map(is_data, rest)) > _filled(rest)]
    unnamed = not re.search(r"\w", "".join([label[0] for label in labels] or cells))
    return bool(tops) and (unnamed or 2 * _filled(tops) >= len(tops))


def _footnotes(text: bytes, delimiter: str) -> tuple[int, list[str]]:
    """The size and text of the last lines that fill one cell, and are set apart or read like prose."""
    size, found, seen, notes = 0, list[str](), 0, list[str]()
    for line in text.splitlines(keepends=True)[:0:-1]:
        first, *others = next(csv.reader([line.decode()], delimiter=delimiter)) or [""]
        if (
            "".join(others).strip()
            or line.count(b'"') % 2
            or (others and first and text.count(line[:-2]) > 1)
        ):
            break
        seen, notes = seen + len(line), [*filter(str.strip, [first]), *notes]
        if not first.strip() or _PROSE.fullmatch(first) or (" " in first and not others):
            size, found = seen, notes
    return size, found


def find_layout(data: Data, request: Request, delimiters: str = _DELIMITERS, line: str = "line") -> Layout:
    """Where the table is in a text in UTF-8. `line` is what a line is called in the user's file."""
    head = list(islice(lines(data), _HEAD_LINES))
    head = head[: 9 + sum(size < _HEAD_BYTES for size in accumulate(map(len, head)))]
    choices, notes = [], list[str]()
    for delimiter in delimiters:
        if table := [row for row in rows(head, delimiter) if "".join(row.cells).strip()]:
            named, filled, index = _find_header([row.cells for row in table], request.mentioned())
            # Any title has spaces, so they part cells only where nothing else finds the names.
            choices.append(((named, delimiter != " ", filled), delimiter, table[index:]))
    if not choices:
        raise ValueError(f"the file is empty, or its first {_HEAD_LINES} lines are")
    _, delimiter, (top, *below) = max(choices, key=lambda choice: choice[0])
    header, sample = [name.strip() for name in top.cells], [row.cells for row in below]
    id_names = request.mentioned("ids")
    ids = [position for position, name in enumerate(header) if plain(name) in id_names]
    while sample and len(notes) < 3 and _describes_columns(sample[0], sample[1:], ids):
        top, sample = below.pop(0), sample[1:]
        notes.append(f"Skipped {line} {top.first}, which holds no numbers: {listing(top.cells, 4):.200}.")
    start = len("".join(head[: top.last]).encode())
    size, prose = _footnotes(data[max(start, len(data) - _HEAD_BYTES) :] if header[1:] else b"", delimiter)
    if prose:
        notes.append(f"Skipped the text below the table: {listing(prose, 4):.200}.")
    body = slice(start, len(data) - size)
    return Layout(delimiter, _align(header, sample, delimiter), sample, top.last, body, notes)
