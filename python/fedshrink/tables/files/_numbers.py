"""Tells which columns hold measurements, and turns them into numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedshrink.tables.files._cells import Cells
from fedshrink.tables.files._grid import Grid

_SAMPLE_ROWS = 10_000
_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
_LABEL_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row[\W_]?(names?|num(ber)?|id)?|nr\.?|no\.|#|unnamed: \d+"
    r"|\.\.\.\d+|(zip|post(al)?)[\W_]?code|zip)|.*[a-z]I[Dd]"
)


def holds_numbers(column: pa.ChunkedArray) -> bool:
    """Whether at least half of the filled cells are numbers, so that the others are mistakes."""
    if column.type != pa.string():
        return any(kind(column.type) for kind in _NUMERIC) and column.null_count < len(column)
    if len(column) > _SAMPLE_ROWS:
        sample = column.take(np.random.default_rng(0).integers(len(column), size=_SAMPLE_ROWS))
        if Cells(sample).share_of_numbers() == 0:
            return False
    return (Cells(column).share_of_numbers() or 0) >= 0.5


def labels_rows(name: str, column: pa.ChunkedArray) -> bool:
    """Whether a column of numbers is no measurement: whole numbers under an id's name, or 1, 2, 3, ..."""
    if not name or column.type == pa.string():
        return not name or bool(_LABEL_NAME.fullmatch(name))
    start = column[:_SAMPLE_ROWS].drop_null().cast(pa.float64(), safe=False).to_numpy()
    if _LABEL_NAME.fullmatch(name):
        return bool((start == np.floor(start)).all())
    return len(start) >= 6 and start[0] in (0, 1) and np.array_equal(start, start[0] + np.arange(len(start)))


def _from_text(
    grid: Grid, position: int, cells: Cells, mark: str | None, notes: list[str]
) -> pa.ChunkedArray:
    def fault(row: int, problem: str) -> ValueError:
        return grid.fault(position, row, f"{grid.column(position)[row].as_py().strip()!r:.60} {problem}")

    if (row := cells.first_misfit(mark or grid.usual)) is not None:
        under = f" with {mark!r} as the decimal mark" if mark else ""
        raise fault(
            row, f"is not a number{under}; correct it, empty it, or choose other columns with --values"
        )
    if mark is None and (row := cells.first_grouped(grid.usual)) is not None:
        raise fault(row, "has a sign that may mark decimals or thousands; say which with --decimal")
    unit, row = cells.unit()
    if row is not None:
        raise fault(row, f"is not in {unit}, as other cells are; give the column one unit")
    if unit == "%":
        notes.append(f"Column {grid.header[position]!r} is in percent: 5% was read as 5.")
    return cells.numbers(mark or grid.usual)


def read_numbers(grid: Grid, positions: Sequence[int], notes: list[str]) -> dict[int, pa.ChunkedArray]:
    """Columns as doubles. One that does not show its decimal mark takes that of the others."""
    columns = {position: grid.column(position) for position in positions}
    texts = {position: Cells(column) for position, column in columns.items() if column.type == pa.string()}
    marks = {grid.shown, *(cells.evidence() for cells in texts.values())} - {None}
    shared = marks.pop() if len(marks) == 1 else None
    for position, column in columns.items():
        if (cells := texts.get(position)) is not None:
            column = _from_text(grid, position, cells, grid.decimal or cells.evidence() or shared, notes)
        elif column.null_count == len(column):
            column = pa.chunked_array([pa.nulls(len(column), pa.float64())])
        elif not holds_numbers(column):
            raise ValueError(f"column {grid.header[position]!r} holds {column.type} values, not numbers")
        columns[position] = column = column.cast(pa.float64(), safe=False)
        if pc.any(infinite := pc.is_inf(column)).as_py():
            raise grid.fault(position, pc.index(infinite, True).as_py(), "the number is infinite")
    return columns
