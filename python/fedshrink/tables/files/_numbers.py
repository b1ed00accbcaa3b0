"""Turns a column into numbers, or names the cell that prevents it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedshrink.tables.files._cells import Cells
from fedshrink.tables.files._grid import SAMPLE_ROWS, Grid

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)


def holds_numbers(column: pa.ChunkedArray) -> bool:
    """Whether at least half of the filled cells are numbers, so that the others are mistakes."""
    if column.type != pa.string():
        return any(kind(column.type) for kind in _NUMERIC) and column.null_count < len(column)
    if len(column) > SAMPLE_ROWS:
        sample = column.take(np.random.default_rng(0).integers(len(column), size=SAMPLE_ROWS))
        if Cells(sample).share_of_numbers() == 0:
            return False
    return (Cells(column).share_of_numbers() or 0) >= 0.5


def _from_text(grid: Grid, position: int, notes: list[str]) -> pa.ChunkedArray:
    cells = Cells(grid.column(position))
    mark = (cells.evidence() or grid.shown) if grid.decimal is None else grid.decimal
    if (row := cells.first_misfit(mark or grid.usual)) is not None:
        under = f" with {mark!r} as the decimal mark" if mark else ""
        advice = "correct it, empty it, or choose other columns with --values"
        raise grid.bad_cell(position, row, f"is not a number{under}; {advice}")
    if not mark and (row := cells.first_grouped(grid.usual)) is not None:
        problem = "has a sign that may mark decimals or thousands; say which with --decimal"
        raise grid.bad_cell(position, row, problem)
    unit, row = cells.unit()
    if row is not None:
        raise grid.bad_cell(position, row, f"is not in {unit}, as other cells are; give the column one unit")
    if unit == "%":
        notes.append(f"Column {grid.header[position]!r} is in percent: 5% was read as 5.")
    return cells.numbers(mark or grid.usual)


def read_numbers(grid: Grid, position: int, notes: list[str]) -> pa.ChunkedArray:
    """A column as doubles."""
    if (column := grid.column(position)).type == pa.string():
        column = _from_text(grid, position, notes)
    elif column.null_count == len(column):
        column = pa.chunked_array([pa.nulls(len(column))])
    elif not holds_numbers(column):
        raise ValueError(f"column {grid.header[position]!r} holds {column.type} values, not numbers")
    column = column.cast(pa.float64(), safe=False)
    if pc.any(infinite := pc.is_inf(column)).as_py():
        raise grid.fault(position, pc.index(infinite, True).as_py(), "the number is infinite")
    return column
