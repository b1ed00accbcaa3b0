"""Finds where a delimited file's table starts, and how its cells are parted."""

import csv
import io
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fedshrink._base.text import listing

# On a tie the earlier wins. A file of one column may have decimal commas, so the comma is last.
_DELIMITERS = "\t;|,"
# How far down the header may be.
_SEARCH_LINES = 100


def plain(name: str) -> str:
    """A column's name without regard to letter case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_columns(header: Sequence[str], names: Sequence[str]) -> list[int]:
    """The positions of named columns. An exact match wins over one in another case."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        exact.setdefault(name, []).append(position)
        loose.setdefault(plain(name), []).append(position)
    positions = []
    for name in names:
        found = exact.get(name) or loose.get(plain(name))
        if not found:
            raise ValueError(
                f"there is no column {name!r}; the columns are {listing(filter(None, header), most=30)}"
            )
        if len(found) > 1:
            raise ValueError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}; rename one")
        positions.append(found[0])
    return positions


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _rows(lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not an empty line, with the line on which it ends."""
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        yield from ((reader.line_num, row) for row in reader if row)
    except csv.Error:  # A cell of over 128 kB, as when the delimiter is another.
        return


@dataclass(frozen=True)
class Layout:
    """A delimited file in UTF-8. The body starts at byte `offset`, after line `header_line`."""

    data: bytes
    delimiter: str
    header: list[str]
    header_line: int
    offset: int

    @classmethod
    def find(cls, data: bytes, wanted: Sequence[str]) -> "Layout":
        """The header is the first of the fullest rows, among those that name most `wanted` columns."""
        head, names = list(itertools.islice(_lines(data), _SEARCH_LINES)), set(map(plain, wanted))
        best: tuple[tuple[int, int], str, list[str], int] = ((0, 0), "", [], 0)
        for delimiter in _DELIMITERS:
            for line, row in _rows(iter(head), delimiter):
                filled = [cell for cell in row if cell.strip()]
                merit = (len(names.intersection(map(plain, filled))), len(filled))
                if merit > best[0]:
                    best = merit, delimiter, row, line
                if merit[0] == len(names) and merit[1] > 64:
                    break  # No title is that wide, and wide rows are slow to look at.
        _, delimiter, header, line = best
        if not header:
            raise ValueError("the file is empty")
        return cls(
            data, delimiter, [name.strip() for name in header], line, len("".join(head[:line]).encode())
        )

    def body(self) -> Iterator[tuple[int, list[str]]]:
        return (
            (line, row) for line, row in _rows(_lines(self.data), self.delimiter) if line > self.header_line
        )

    def width(self) -> int:
        """The cells in a row. Rows may all end in a delimiter that the header lacks, or the reverse."""
        first = next((row for _, row in self.body() if "".join(row).strip()), self.header)
        shared = min(len(first), len(self.header))
        return len(self.header) if "".join(first[shared:] + self.header[shared:]).strip() else len(first)

    def line_of(self, row: int) -> int:
        """The line of a row of the table, which has no row for a blank line of another width."""
        width = self.width()
        return next(
            itertools.islice((line for line, cells in self.body() if len(cells) == width), row, None), 0
        )
