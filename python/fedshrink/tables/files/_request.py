"""What to read from a file."""

import csv
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Columns(NamedTuple):
    """The columns that one option names.

    Attributes:
        sort: "ids" are kept as typed, and "either" are numbers if they look like numbers, or else text.
        names: Each is a column's name, or several names parted by commas.
    """

    sort: Literal["ids", "numbers", "either"]
    names: Sequence[str]


@dataclass(frozen=True)
class Request:
    """What to read.

    Attributes:
        columns: By the name of their option. Without "values", those are all others that hold numbers.
        decimal, encoding, sheet: What the user says, where a file leaves it open.
    """

    columns: Mapping[str, Columns]
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def mentioned(self, *sorts: str) -> set[str]:
        """The plain form of every name that may be meant, of some sorts or else of all."""
        typed = [
            name for sort, names in self.columns.values() if sort in sorts or not sorts for name in names
        ]
        return {plain(part) for name in typed for part in (name, *split_names(name))}


def split_names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))]


def plain(name: str) -> str:
    """A column's name without regard to letter case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
