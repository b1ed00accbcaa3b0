"""Tables for terminals and notebooks. Users' text stays text in both."""

import html
import math
import unicodedata
from collections.abc import Iterable, Sequence

Cell = str | int | float


def printable(text: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def listing(names: Iterable[object], most: int = 12) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(value: float, error: float) -> str:
    """A value to the place of its error's second digit."""
    if not (math.isfinite(value) and 1e-6 <= error < 1e15 and abs(value) < 1e15):
        return _shown(value, digits=10)
    return f"{value:z.{max(0, 1 - math.floor(math.log10(error)))}f}"


def _shown(cell: Cell, digits: int = 4) -> str:
    if isinstance(cell, float):
        return "-" if math.isnan(cell) else f"{cell:.{digits}g}"
    return f"{cell:,}" if isinstance(cell, int) else printable(cell)


def _width(text: str) -> int:
    return sum((unicodedata.east_asian_width(c) in "WF") + (not unicodedata.combining(c)) for c in text)


class Table:
    """Rows under a title and above notes. The first `labels` columns are set to the left."""

    def __init__(
        self,
        title: str,
        header: Sequence[str],
        rows: Iterable[Sequence[Cell]],
        notes: Sequence[str] = (),
        labels: int = 1,
    ) -> None:
        self._title, self._labels = printable(title), labels
        self._rows = [[_shown(cell) for cell in row] for row in (header, *rows)]
        self._notes = [printable(note) for note in notes]

    def __str__(self) -> str:
        widths = [max(map(_width, column)) for column in zip(*self._rows, strict=True)]

        def padded(position: int, cell: str) -> str:
            space = " " * (widths[position] - _width(cell))
            return cell + space if position < self._labels else space + cell

        lines = ["  ".join(map(padded, range(len(row)), row)).rstrip() for row in self._rows]
        return "\n\n".join(filter(None, [self._title, "\n".join(lines), "\n".join(self._notes)]))

    def html(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = row(self._rows[0], "th") + "".join(row(cells, "td") for cells in self._rows[1:])
        notes = "<br>".join(map(html.escape, self._notes))
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self._title)}</p>'
            f"<table>{body}</table><p>{notes}</p></div>"
        )


class Printed:
    """Shows an object as its table."""

    def _table(self) -> Table:
        raise NotImplementedError

    def _tables(self) -> list[Table]:
        return [self._table()]

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())
