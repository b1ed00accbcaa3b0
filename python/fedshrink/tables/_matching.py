"""Matches labelled arguments by their labels, and never by position."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink._base.text import listing
from fedshrink.summaries import LARGEST
from fedshrink.tables._columns import as_floats, is_pandas
from fedshrink.tables._labels import column_names


def has_labels(value: Any) -> bool:
    """Whether a pandas Series or DataFrame has an index other than the default 0, 1, 2, ..."""
    if not is_pandas(value, "Series", "DataFrame"):
        return False
    index = value.index
    return not (
        is_pandas(index, "RangeIndex") and index.name is None and index.equals(type(index)(len(index)))
    )


def aligned(name: str, value: Any, index: Any) -> Any:
    """A Series or DataFrame with its rows in the order of `index`. Anything else stays as it is."""
    if index is None or not is_pandas(value, "Series", "DataFrame") or value.index.equals(index):
        return value
    if not value.index.is_unique or not index.is_unique:
        raise ValueError(
            f"the index of {name} differs from that of the data, and has repeats, so their rows cannot "
            "be matched; give both the same index"
        )
    if (lacking := (places := value.index.get_indexer(index)) < 0).any():
        raise ValueError(
            f"the index of {name} lacks {listing(index[lacking][:20].tolist(), 3)}, which the data has; "
            "give both the same index"
        )
    return value.iloc[places]


def by_name(name: str, value: Any, columns: Sequence[str]) -> Any:
    """The entries for `columns` of a mapping or a labelled Series. Anything else stays as it is."""
    if not (isinstance(value, Mapping) or (has_labels(value) and value.ndim == 1)):
        return value
    entries = dict(zip(column_names(list(value.keys())), (entry for _, entry in value.items()), strict=True))
    if lacking := [column for column in columns if column not in entries]:
        raise ValueError(f"{name} has no entry for column {listing(lacking)}; it has {listing(entries)}")
    return [entries[column] for column in columns]


def per_column(
    name: str, values: Any, columns: Sequence[str], least: float = 0.0, most: float = LARGEST**2
) -> Floats:
    """The argument `name` as a number for each of `columns`, from `least` to `most`."""
    array = as_floats(name, by_name(name, values, columns))
    if array.shape not in ((), (len(columns),)):
        raise ValueError(
            f"{name} must be a number, or one for each of {listing(columns)}, not of shape {array.shape}"
        )
    each = np.broadcast_to(array, (len(columns),)).copy()
    for column in np.flatnonzero(~((least <= each) & (each <= most)))[:1].tolist():
        where = f" for column {columns[column]!r}" if array.ndim else ""
        raise ValueError(f"{name} is {each[column]}{where}; it must be from {least:g} to {most:g}")
    return each
