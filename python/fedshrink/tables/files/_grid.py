"""What every format is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Grid:
    """A file's cells under its header, as text or as the types that the file gave them.

    Attributes:
        place: Says where a row is in the file.
        decimal: The decimal mark, if the format or the user fixes it. Empty if the cells cannot show it.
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

    def bad_cell(self, position: int, row: int, problem: str) -> ValueError:
        return self.fault(position, row, f"{self.column(position)[row].as_py().strip()!r:.60} {problem}")

    def column(self, position: int) -> pa.ChunkedArray:
        """A column, with text of any kind as plain strings."""
        column = self.table.column(position)
        coded = pa.types.is_dictionary(column.type)
        kind = column.type.value_type if coded else column.type
        kind = pa.string() if kind in (pa.large_string(), pa.string_view()) else kind
        return (column.cast(pa.dictionary(pa.int64(), kind)) if coded else column).cast(kind)
