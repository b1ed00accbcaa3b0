"""Reads the argument `by` as a group-by does."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fedshrink._base.arrays import Integers
from fedshrink.tables._columns import factorize, is_pandas, to_ids
from fedshrink.tables._labels import Column, text_column
from fedshrink.tables._matching import aligned
from fedshrink.tables._sources import Source, open_table


class Grouping(NamedTuple):
    """The groups' ids in each key, each row's group, and the table's columns that were used up."""

    keys: dict[str, Column]
    owners: Integers
    used: set[str]


def _is_vector(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str | bytes | tuple)


def _keys(source: Source, by: Any) -> list[Any]:
    """Each key, as a column's name or a vector."""
    if is_pandas(by, "MultiIndex"):
        return [by.get_level_values(level) for level in range(by.nlevels)]
    if isinstance(by, np.ndarray) and by.ndim == 2:
        return list(by.T)
    if hasattr(by, "columns") or isinstance(by, Mapping):
        keys = open_table(aligned("by", by, source.index))
        return [_Named(name, keys.column(name)) for name in keys.names]
    if isinstance(by, list | tuple) and not source.has(by):
        if not by:
            raise ValueError("by must name at least one column")
        # A list as long as the table is a vector of ids, unless it names distinct columns.
        named = all(source.has(key) or _is_vector(key) for key in by) and len(set(map(id, by))) == len(by)
        if named or (len(by) != source.rows and len(by) <= len(source.names) and source.has(source.names[0])):
            return list(by)
    return [by]


class _Named(NamedTuple):
    name: str
    vector: Any


def read_groups(source: Source, by: Any) -> Grouping:
    """Groups in order of appearance. With several keys, a group is a combination of their ids."""
    if by is None:
        return Grouping({"group": text_column([""])}, np.zeros(source.rows, np.int64), set())
    keys: dict[str, Column] = {}
    owners, used = np.zeros(0, np.int64), set()
    for place, key in enumerate(_keys(source, by)):
        name, key = (
            key if isinstance(key, _Named) else (key if source.has(key) else getattr(key, "name", None), key)
        )
        ids, codes = to_ids(source.vector("by", key), f"column {key!r}" if source.has(key) else "by")
        # A vector that is one of the table's own columns is no value, as in a group-by.
        if source.has(key) or (
            source.has(name) and np.array_equal(factorize(source.column(str(name)))[1], codes)
        ):
            used.add(str(name))
        if keys:
            pairs, codes = factorize(owners * len(ids) + codes)
            earlier, own = np.divmod(np.asarray(pairs, np.int64), max(len(ids), 1))
            keys, ids = {each: column.take(earlier) for each, column in keys.items()}, ids.take(own)
        title = f"group_{place}" if name is None or name == "" else str(name)
        if title in keys:
            raise ValueError(f"by names column {title!r} twice")
        keys[title], owners = ids, codes
    return Grouping(keys if len(keys) > 1 else {"group": ids}, owners, used)
