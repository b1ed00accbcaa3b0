"""Finds rows of totals and averages, which would pass for more records."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedshrink._base.text import listing
from fedshrink.tables.files._grid import SAMPLE_ROWS, Grid

_SUMMARY = (
    r"(?i)^\W*((.* |sub-?)?totals?|(sub-?)?total\W.*|totale|totaal|sum|(zwischen)?summe|(ins)?gesamt"
    r"|avg|median|(.* )?(average|mean)|mittelwert|durchschnitt|moyenne|overall|all( groups)?"
    r"|合計|合计|итого)\W*$"
)


def _sums_up(row: np.ndarray, others: np.ndarray, roughly: bool) -> bool:
    """Whether most of a row's numbers are the sum, mean or median of the others, as rounded for print."""
    agree = []
    for value, column in zip(row, others.T, strict=True):
        if not np.isnan(value) and len(column := column[~np.isnan(column)]):
            gap = np.abs(value - np.array([column.sum(), column.mean(), np.median(column)])).min()
            # An average may be weighted, and a total may cover rows that the file leaves out.
            near = roughly and (gap <= column.std() / 4 or value > column.sum() > column.max())
            agree.append(near or gap <= min(0.02 * abs(value), 0.05 * np.ptp(column)) + 1e-9 * abs(value))
    return 2 * sum(agree) >= len(agree) > 0


def _first_total(owners: np.ndarray, values: np.ndarray, repeats: bool) -> int | None:
    """The first row of a name whose every row sums up the table, or the rows next to it. Others own -1.

    If every other name `repeats`, a lone last row is taken for a total whatever its numbers.
    """
    rows, records = np.flatnonzero(owners >= 0), values[owners < 0]
    edges = np.r_[-1, rows, len(owners)]

    def sums_up(at: int, lone: bool) -> bool:
        above, below = values[edges[at] + 1 : rows[at]], values[rows[at] + 1 : edges[at + 2]]
        blocks = (block for block in (above, below, records) if len(block) > lone)
        last = lone and rows[at] >= len(records) + at
        return (last and repeats) or any(_sums_up(values[rows[at]], block, last) for block in blocks)

    for owner in range(owners.max() + 1):
        places = np.flatnonzero(owners[rows] == owner)
        if all(sums_up(at, len(places) == 1) for at in places.tolist()):
            return int(rows[places[0]])
    return None


def refuse_totals(grid: Grid, numbers: list[pa.ChunkedArray], ids: list[int], notes: list[str]) -> None:
    """A name such as Total is not enough to refuse a row, since a group may have it."""
    for position, name in enumerate(grid.header):
        if (column := grid.column(position)).type == pa.string() and len(column):
            # Subtotals recur and totals stand at an end, so the ends show their names.
            ends = pa.chunked_array(column[:SAMPLE_ROWS].chunks + column[-SAMPLE_ROWS:].chunks).unique()
            if labels := ends.filter(pc.match_substring_regex(ends, _SUMMARY)).to_pylist():
                owners = pc.index_in(column, pa.array(labels)).fill_null(-1).to_numpy()
                counts = column.filter(owners < 0).value_counts().field("counts")
                repeats = position in ids and (pc.min(counts).as_py() or 0) > 1
                if (row := _first_total(owners, np.column_stack(numbers), repeats)) is not None:
                    raise grid.bad_cell(position, row, "seems to sum up other rows; remove or rename it")
                if position in ids:
                    notes.append(f"In column {name!r} these count as groups, not totals: {listing(labels)}.")
