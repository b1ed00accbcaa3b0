"""What every format is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class Grid:
    """A file's cells under its header, as text or as the types that the file gave them.

    Attributes:
        place: Says where a row is in the file.
        decimal: The decimal mark, if the format or the user fixes it.
        shown: The mark that the first rows show, if they show one.
        usual: The mark to expect where nothing shows it.
    """

    header: Sequence[str]
    table: pa.Table
    place: Callable[[int], str]
    decimal: str | None
    shown: str | None = None
    usual: str = "."

    def fault(self, position: int, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.place(row)}, column {self.header[position]!r}: {problem}")

    def column(self, position: int) -> pa.ChunkedArray:
        """A column, with text of any kind as plain strings."""
        column = self.table.column(position)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column
