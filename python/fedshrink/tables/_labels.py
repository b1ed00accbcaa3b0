"""What the rows and columns of a result are called."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from fedshrink._base.arrays import Integers
from fedshrink._base.text import listing

Names = Sequence[str] | str | None


class Column(Protocol):
    """A NumPy or Arrow vector."""

    def __len__(self) -> int: ...
    def take(self, indices: Integers, /) -> Self: ...
    def tolist(self) -> Any: ...


@dataclass(frozen=True)
class Labels:
    """The ids of groups and the names of columns.

    Attributes:
        keys: Each group's id, under "group", or its ids in each of several columns.
        left_out: The table's columns that are not estimated.
        library: The package whose kind of table the caller gave, and gets back.
        numbered: Whether the caller gave no ids, so that these are made up.
        notes: What the user should know of how the data were read.
    """

    keys: Mapping[str, Column]
    columns: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    library: str = "pyarrow"
    numbered: bool = False
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.keys.values())))

    def take(self, rows: Integers) -> Self:
        """The labels of some groups."""
        return replace(self, keys={name: ids.take(rows) for name, ids in self.keys.items()})

    def ids(self) -> list[Any]:
        """Each group's id as a Python object, or a tuple of them if there are several keys."""
        listed = [ids.tolist() for ids in self.keys.values()]
        return list(zip(*listed, strict=True)) if len(listed) > 1 else list(listed[0])

    @cached_property
    def clients(self) -> list[str]:
        """Each group's id as text, which is its name in a round. Several keys are joined by slashes."""
        names = list(map(str if len(self.keys) == 1 else joined_id, self.ids()))
        if len(set(names)) < len(names):
            ((name, _),) = Counter(names).most_common(1)
            raise ValueError(f"two clients are both named {name!r}; ids must differ as text")
        return names

    def place(self, group: int | np.integer, column: int | np.integer) -> str:
        """Words for where a cell is."""
        (name,) = self.take(np.array([group])).ids()
        return ("" if name == "" else f"for group {name!r:.60} ") + f"in column {self.columns[column]!r:.60}"

    def frame(self, columns: Mapping[str, Any]) -> Any:
        """A table of the caller's own kind, in which NaN is missing."""
        from fedshrink.tables._arrow import make_frame

        return make_frame(columns, self.library)


def joined_id(parts: tuple[Any, ...]) -> str:
    """Several ids as one name, which no other ids give."""
    return "/".join(str(part).replace("\\", "\\\\").replace("/", "\\/") for part in parts)


def text_column(names: Sequence[str]) -> Column:
    return np.array(names, dtype=object)


def column_names(names: Names, count: int | None = None) -> tuple[str, ...]:
    """Distinct names, `count` of them if that is given. Columns without any are numbered from 0."""
    if names is None:
        return tuple(map(str, range(count or 0)))
    listed = tuple(map(str, [names] if isinstance(names, str | int) else names))
    if not listed:
        raise ValueError("at least one column must be named")
    if repeated := [name for name, times in Counter(listed).items() if times > 1]:
        raise ValueError(f"columns are named more than once: {listing(repeated)}")
    if count is not None and len(listed) != count:
        raise ValueError(f"the data has {count} columns, but {len(listed)} are expected: {listing(listed)}")
    return listed
