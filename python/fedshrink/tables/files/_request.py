"""What to read from a file, and how the names asked for are found among its columns."""

import csv
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fedshrink._base.text import listing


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


class Header:
    """Finds columns by name. An exact match wins over one in another case."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._exact.setdefault(name, []).append(position)
            self._loose.setdefault(plain(name), []).append(position)

    def resolve(self, typed: Sequence[str]) -> list[str]:
        """One name for each column. A comma parts names, unless a column has the whole name."""
        return [
            part
            for name in typed
            for part in ([name] if plain(name) in self._loose else split_names(name) or [name])
        ]

    def position(self, name: str) -> int:
        found = self._exact.get(name) or self._loose.get(plain(name))
        if not found:
            raise ValueError(
                f"there is no column {name!r}; the columns are {listing(filter(None, self._names), most=30)}"
            )
        if len(found) > 1:
            raise ValueError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}; rename one")
        return found[0]
