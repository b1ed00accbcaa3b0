"""Reads columns of ids, and finds the rows that belong to no group."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedshrink._base.text import listing
from fedshrink.tables.files._cells import is_filled
from fedshrink.tables.files._grid import Grid


def _lookalikes(ids: pa.Array) -> list[str]:
    """Ids that differ only in case, spacing, quotes, a last full stop, or the way a letter is encoded."""
    plain = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(ids, "NFKD")), r'[\s\x00"]+|\.$', "")
    seen = plain.value_counts()
    alike = pc.is_in(plain, seen.field("values").filter(pc.greater(seen.field("counts"), 1)))
    return sorted(ids.filter(alike).to_pylist(), key=str.casefold)


def read_ids(grid: Grid, position: int, notes: list[str]) -> pa.ChunkedArray:
    """A column as typed but for surrounding spaces, with null where a cell is empty."""
    column = grid.column(position)
    if column.type != pa.string():
        return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column
    if pc.all(pc.ascii_is_decimal(column)).as_py():
        return column
    typed = column.unique()
    trimmed = pc.utf8_trim_whitespace(typed)
    trimmed = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    ids, name = trimmed.unique().drop_null(), grid.header[position]
    if alike := _lookalikes(ids):
        notes.append(
            f"In column {name!r} these ids look alike, and were kept apart as typed: {listing(alike)}."
        )
    return column if trimmed.equals(typed) else trimmed.take(pc.index_in(column, typed))


def rows_with_ids(grid: Grid, ids: dict[int, pa.ChunkedArray]) -> pa.ChunkedArray | None:
    """The rows to keep, or None for all. A row that lacks an id must be empty."""
    kept = None
    for position, column in ids.items():
        if column.null_count:
            kept, rows = column.is_valid(), np.flatnonzero(column.is_null())
            filled = np.any([is_filled(grid.column(at).take(rows)) for at in range(len(grid.header))], axis=0)
            if filled.any():
                row = int(rows[filled.argmax()])
                raise grid.fault(position, row, "the group id is missing; fill it in or remove the row")
    return kept
