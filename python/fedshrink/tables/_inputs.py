"""Turns a user's table or array into labelled records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fedshrink._base import checks
from fedshrink._base.arrays import Floats, Integers
from fedshrink.summaries import LARGEST, SMALLEST, Records
from fedshrink.tables._labels import Column, Labels, Names, column_names, text_column


class LabelledRecords(NamedTuple):
    """Records, and what their groups and columns are called."""

    labels: Labels
    records: Records


def is_array(data: Any) -> bool:
    """Whether the data are plain numbers, which can be read without a dataframe library."""
    return isinstance(data, np.ndarray) or (
        isinstance(data, list | tuple) and not (data and isinstance(data[0], Mapping))
    )


def read_groups(ids: Any, name: str) -> tuple[Column, Integers]:
    """The distinct ids in order of appearance, and each row's position among them."""
    from fedshrink.tables._frames import encode_groups

    return encode_groups(ids, name)


def refuse_extremes(values: Floats, columns: Sequence[str]) -> None:
    top = np.fmax(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0))
    for column in np.flatnonzero((top > LARGEST) | ((top > 0) & (top < SMALLEST)))[:1]:
        row = np.argmax(np.abs(values[:, column]) == top[column])
        raise ValueError(
            f"column {columns[column]!r} holds {values[row, column]} in row {row} (counting from 0); "
            f"a column's largest value must be finite, and zero or from {SMALLEST} to {LARGEST} in size"
        )


def _read_array(data: Any, by: Any, values: Names) -> tuple[Labels, Floats]:
    if isinstance(by, str):
        raise TypeError(
            f"by={by!r} names a column, but {type(data).__name__} is not a table; pass a "
            "dataframe, or an array with a vector of groups"
        )
    numbers = checks.real_array(
        "the records", np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data
    ).astype(np.float64, copy=False)
    width = len(column_names(values)) or 1
    if numbers.ndim == 1 and (width == 1 or numbers.size in (0, width)):
        numbers = numbers.reshape(-1, width)
    if numbers.ndim != 2 or not numbers.shape[1]:
        raise ValueError(
            f"the records must have shape (rows, {width if values else 'columns'}), not {numbers.shape}"
        )
    return Labels(text_column([""]), column_names(values, numbers.shape[1])), numbers


def _drop_empty_columns(labels: Labels, numbers: Floats) -> tuple[Labels, Floats]:
    filled = ~np.isnan(np.fmax.reduce(numbers, initial=np.nan))
    if filled.all() or not filled.any():
        return labels, numbers
    names = np.array(labels.columns, dtype=object)
    left_out = (*labels.left_out, *names[~filled])
    return replace(labels, columns=tuple(names[filled]), left_out=left_out), numbers[:, filled]


def read_records(
    table: Any, by: Any = None, values: Names = None, *, reserved: Sequence[str] = ()
) -> LabelledRecords:
    """Read a table. Without `by` it is one client's. `reserved` columns are not values."""
    frame, source = None, "by"
    if not is_array(table):
        from fedshrink.tables import _frames

        frame = _frames.as_frame(table)
    if frame is None:
        labels, numbers = _read_array(table, by, values)
    else:
        labels, numbers, by, source = _frames.read_frame(frame, by, values, reserved)
    refuse_extremes(numbers, labels.columns)
    owners = np.zeros(len(numbers), np.int64)
    if by is not None:
        groups, owners = read_groups(by, source)
        labels = replace(labels, groups=groups)
        if len(owners) != len(numbers):
            raise ValueError(
                f"by must be one column's name or have an id for each of the {len(numbers)} rows, not "
                f"{len(owners)}"
            )
        if values is None:
            labels, numbers = _drop_empty_columns(labels, numbers)
    return LabelledRecords(labels, Records(numbers, owners, len(labels.groups)))
