"""Reads columns of ids, and finds the rows that belong to no group."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedshrink._base.text import listing
from fedshrink.tables.files._cells import Cells
from fedshrink.tables.files._grid import Grid

_SUMMARY = (
    r"(?i)^\W*((.* |sub-?)?totals?|totale|totaal|sum|summe|gesamt|insgesamt|(overall )?(average|mean)|avg"
    r"|median|mittelwert|durchschnitt|moyenne|overall|all groups|合計|合计|итого)\W*$"
)
# How many rows of totals, averages and the like may end a table.
_LAST_ROWS = 5


def _lookalikes(ids: pa.Array) -> list[str]:
    """Ids that differ only in case, spacing, a last full stop, or the way a letter is encoded."""
    plain = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(ids, "NFKD")), r"[\s\x00]+|\.$", "")
    seen = plain.value_counts()
    alike = pc.is_in(plain, seen.field("values").filter(pc.greater(seen.field("counts"), 1)))
    return sorted(ids.filter(alike).to_pylist(), key=str.casefold)


def read_ids(grid: Grid, position: int, notes: list[str]) -> pa.ChunkedArray:
    """A column as typed but for surrounding spaces, with null where a cell is empty."""
    column = grid.column(position)
    if column.type != pa.string():
        return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column
    typed = column.unique()
    trimmed = pc.utf8_trim_whitespace(typed)
    trimmed = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    ids, name = trimmed.unique().drop_null(), grid.header[position]
    if alike := _lookalikes(ids):
        notes.append(
            f"In column {name!r} these ids look alike, and were kept apart as typed: {listing(alike)}."
        )
    if sums := ids.filter(pc.match_substring_regex(ids, _SUMMARY)).to_pylist():
        notes.append(
            f"In column {name!r} these ids may name summaries, but count as groups: {listing(sums)}."
        )
    return column if trimmed.equals(typed) else trimmed.take(pc.index_in(column, typed))


def rows_with_ids(grid: Grid, ids: dict[int, pa.ChunkedArray]) -> pa.ChunkedArray | None:
    """The rows to keep, or None for all. A row that lacks an id must be empty."""
    kept = None
    for position, column in ids.items():
        if column.null_count:
            kept, rows = column.is_valid(), np.flatnonzero(column.is_null())
            for other in range(len(grid.header)):
                cells = grid.column(other).take(rows)
                filled = (
                    Cells(cells).filled()
                    if cells.type == pa.string()
                    else pc.invert(cells.is_null(nan_is_null=True))
                )
                if pc.any(filled).as_py():
                    row = int(rows[np.argmax(filled)])
                    raise grid.fault(position, row, "the group id is missing; fill it in or remove the row")
    return kept


def refuse_summary_rows(grid: Grid, position: int) -> None:
    """A row of totals or averages at either end of the table would pass for one more record."""
    column = grid.column(position)
    if column.type != pa.string() or not len(column):
        return
    ends = [0, *range(len(column))[-_LAST_ROWS:]]
    labels = pa.array([column[row].as_py() for row in ends], pa.string())
    for row, label, summary in zip(ends, labels, pc.match_substring_regex(labels, _SUMMARY), strict=True):
        if summary.as_py() and pc.sum(pc.equal(column, label)).as_py() == 1:
            problem = f"{label.as_py()!r:.60} seems to sum up the other rows; remove the row, or rename it"
            raise grid.fault(position, row, problem)
