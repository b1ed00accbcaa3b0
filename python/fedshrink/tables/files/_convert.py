"""Turns a file's columns into group ids and numbers, and says where a cell is at fault."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedshrink.tables.files._cells import Cells

_TEXT = (pa.string(), pa.large_string())


class Converter:
    """`place` names a row's place in the file, and `decimal` is the mark that the user gave."""

    def __init__(
        self,
        table: pa.Table,
        header: Sequence[str],
        place: Callable[[int], str],
        delimiter: str,
        decimal: str | None,
    ) -> None:
        self._table, self._header, self._place = table, header, place
        self._delimiter, self._decimal, self.rows = delimiter, decimal, len(table)
        self._cells: dict[int, Cells] = {}

    def _fault(self, position: int, row: int, problem: str) -> ValueError:
        return ValueError(f"{self._place(row)}, column {self._header[position]!r}: {problem}")

    def _text(self, position: int) -> Cells | None:
        column = self._table.column(position)
        if position not in self._cells and column.type in _TEXT:
            self._cells[position] = Cells.clean(column)
        return self._cells.get(position)

    def holds_numbers(self, position: int) -> bool:
        if (cells := self._text(position)) is not None:
            return cells.holds_numbers()
        column = self._table.column(position)
        kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
        return any(kind(column.type) for kind in kinds) and column.null_count < len(column)

    def _has_fractions(self, position: int) -> bool:
        column = self._table.column(position)
        return pa.types.is_floating(column.type) and bool(
            pc.any(pc.not_equal(pc.floor(column), column)).as_py()
        )

    def numbers(self, positions: Sequence[int], parsed_with: str | None) -> list[pa.ChunkedArray]:
        texts = {position: cells for position in positions if (cells := self._text(position)) is not None}
        marks = {cells.evidence() for cells in texts.values()} - {None}
        if texts and not marks and any(map(self._has_fractions, positions)):
            marks = {parsed_with}
        file_mark = marks.pop() if len(marks) == 1 else None
        columns = [
            self._convert(position, texts[position], file_mark) if position in texts else self._cast(position)
            for position in positions
        ]
        for position, column in zip(positions, columns, strict=True):
            if (row := pc.index(pc.is_inf(column), True).as_py()) >= 0:
                raise self._fault(position, row, "the number is infinite")
        return columns

    def _cast(self, position: int) -> pa.ChunkedArray:
        column = self._table.column(position)
        if column.type == pa.float64():
            return column
        if column.null_count < len(column) and not self.holds_numbers(position):
            raise ValueError(f"column {self._header[position]!r} holds {column.type} values, not numbers")
        return column.cast(pa.float64(), safe=False)

    def _convert(self, position: int, cells: Cells, file_mark: str | None) -> pa.ChunkedArray:
        mark = self._decimal or cells.evidence() or file_mark
        # Semicolons go with decimal commas, and other delimiters with decimal points.
        usual, unusual = ",." if self._delimiter == ";" else ".,"
        if (row := cells.first_misfit(mark or usual)) is not None:
            problem = f"{cells.text[row].as_py()!r:.60} is not a number" + (
                f" with {mark!r} as the decimal mark" if mark else ""
            )
            raise self._fault(
                position, row, f"{problem}; correct it, empty it, or choose other columns with --values"
            )
        if mark is None and (row := cells.first_with(unusual)) is not None:
            raise self._fault(
                position,
                row,
                f"in {cells.text[row].as_py()!r} the {unusual!r} may mark decimals or thousands; say "
                "which with --decimal",
            )
        return cells.numbers(mark or usual)

    def ids(self, position: int) -> pa.ChunkedArray:
        column = self._table.column(position)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        return pc.utf8_trim_whitespace(column) if column.type in _TEXT else column

    def rows_to_keep(self, position: int, ids: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """The rows with a group id, or None if all have one. A row without one must be empty."""
        lacking = ids.is_null(nan_is_null=True)
        if ids.type in _TEXT:
            lacking = pc.or_kleene(lacking, pc.equal(pc.binary_length(ids), 0))
        if not pc.any(lacking).as_py():
            return None
        rows = np.flatnonzero(lacking)
        for column in self._table.take(rows).columns:
            filled = Cells.clean(column).text if column.type == pa.string() else column
            if filled.null_count < len(filled):
                row = int(rows[np.argmax(filled.is_valid())])
                raise self._fault(position, row, "the group id is missing; fill it in or remove the row")
        return pc.invert(lacking)


def refuse_total_row(table: pa.Table) -> None:
    """A spreadsheet's last row of totals would pass for one more group."""
    name = str(table.column(0)[-1].as_py())
    if name.strip(" :").casefold() in ("total", "totals", "grand total", "sum"):
        sums = [(pc.sum(column[:-1]).as_py(), column[-1].as_py()) for column in table.columns[1:]]
        if any(total and last and math.isclose(total, last, rel_tol=1e-3) for total, last in sums):
            raise ValueError(f"the last row, {name!r}, adds up the others and is no group; remove it")
