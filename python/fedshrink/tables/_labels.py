"""What the rows and columns of a result are called."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from fedshrink._base import checks
from fedshrink._base.arrays import Floats, Integers
from fedshrink._base.text import listing
from fedshrink.summaries import LARGEST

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
        groups: A distinct id for each group.
        left_out: The table's columns that are not estimated.
        library: The package whose kind of table the caller gave, and gets back.
    """

    groups: Column
    columns: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    library: str = "pyarrow"

    def take(self, rows: Integers) -> Self:
        """The labels of some groups."""
        return replace(self, groups=self.groups.take(rows))

    def ids(self) -> list[Any]:
        """Each group's id, as a Python object."""
        return list(self.groups.tolist())

    @cached_property
    def clients(self) -> list[str]:
        """Each group's id as text, which is its name in a round."""
        return list(map(str, self.ids()))

    def frame(self, columns: Mapping[str, Any]) -> Any:
        """A table of the caller's own kind, in which NaN is missing."""
        from fedshrink.tables._frames import make_frame

        return make_frame(columns, self.library)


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


def per_column(
    name: str, values: ArrayLike, columns: Sequence[str], least: float = 0.0, most: float = LARGEST**2
) -> Floats:
    """The argument `name` as a number for each of `columns`, from `least` to `most`."""
    array = checks.one_or_each(name, values, len(columns))
    checks.require(name, array, (least <= array) & (array <= most), f"from {least:g} to {most:g}")
    return np.broadcast_to(array, (len(columns),)).copy()
