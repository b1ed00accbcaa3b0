"""Brings clients' data, in whatever form, to the columns that a plan or a population expects."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fedshrink._base.text import listing
from fedshrink.summaries import NO_ROLES, Roles, concatenate
from fedshrink.tables._labels import Labels, Names, column_names, text_column
from fedshrink.tables._matching import by_name
from fedshrink.tables._reading import named_columns
from fedshrink.tables._sources import open_table
from fedshrink.tables._summaries import Summaries, summarize


def _with_columns(summaries: Summaries, columns: tuple[str, ...], *, complete: bool) -> Summaries:
    """Columns are matched by name. Unless they must be `complete`, one that is lacking is empty."""
    own = summaries.labels.columns
    if own == columns:
        return summaries
    labels = replace(summaries.labels, columns=columns)
    if own == column_names(None, len(columns)) and set(own) != set(columns):
        return replace(summaries, labels=labels)
    known = {name: place for place, name in enumerate(own)}
    places = np.array([known.get(name, -1) for name in columns])
    if places.max() < 0 or (places.min() < 0 and (complete or own == column_names(None, len(own)))):
        raise ValueError(f"the summaries have columns {listing(own)}, not {listing(columns)}")
    return Summaries(labels, summaries.moments.rearranged(places))


def _under_expected_names(roles: dict[str, Any], expected: Roles) -> dict[str, Any]:
    """A client may give a trait's value, or a mapping in any order, in place of a column's name."""
    completed: dict[str, Any] = expected.used() | roles
    for role, names in replace(expected, trials=()).used().items():
        if (
            role in roles
            and roles[role] is not None
            and (isinstance(roles[role], Mapping) or named_columns(roles[role]) != names)
        ):
            given = by_name(role, roles[role], names) if isinstance(roles[role], Mapping) else roles[role]
            single = len(names) == 1 and not isinstance(roles[role], Mapping)
            completed[role] = dict(zip(names, [given] if single else given, strict=True))
    return completed


def as_summaries(
    data: Any, by: Any = None, columns: Names = None, expected: Roles = NO_ROLES, **roles: Any
) -> Summaries:
    """Summaries as they are, or those of a table by `summarize`, with the expected `columns`.

    The table's columns take the `expected` roles, unless `roles` says otherwise.
    """
    if not isinstance(data, Summaries):
        roles = _under_expected_names(roles, expected)
        return summarize([] if data is None else data, by, columns, **roles)
    if roles:
        raise TypeError(f"Summaries already say what {next(iter(roles))} would")
    return data if columns is None else _with_columns(data, column_names(columns), complete=True)


def _own_summary(data: Any, columns: tuple[str, ...], expected: Roles) -> Summaries:
    """A client's summary of those `columns` that it has, or of all its columns if none are expected."""
    if isinstance(data, Summaries):
        return data
    if not columns or data is None:
        return as_summaries(data, columns=columns or None, expected=expected)
    source = open_table(data, columns)
    return summarize(data, None, list(filter(source.has, columns)) or columns, **expected.used())


def gather(clients: Any, columns: Names = None, roles: Roles = NO_ROLES) -> Summaries:
    """Many clients' summaries: as they are, or from a mapping or list of each one's records or summary.

    Without `columns`, they have every column that any of them has. Tables' columns take these `roles`.
    """
    if isinstance(clients, Summaries):
        return as_summaries(clients, columns=columns)
    if not isinstance(clients, Mapping | list | tuple) or not clients:
        raise TypeError("expected Summaries, or a mapping or list with the records of one or more clients")
    named = list(clients.items()) if isinstance(clients, Mapping) else [(None, each) for each in clients]
    parts: list[Summaries] = []
    names: list[str] = []
    for client, data in named:
        # An array has no names of its own, so it takes those of the first client.
        unnamed = parts and isinstance(data, np.ndarray | list | None) and columns is None
        parts.append(
            part := _own_summary(data, parts[0].labels.columns if unnamed else column_names(columns), roles)
        )
        if client is not None and len(part) == 1:
            names.append(str(client))
        else:
            names += (
                [f"pilot {len(names) + row}" for row in range(len(part))]
                if part.labels.numbered
                else part.labels.clients
            )
    own = [part.labels.columns for part in parts]
    with_names = [each for each in own if each != column_names(None, len(each))] or own[:1]
    expected = column_names(columns) or tuple(dict.fromkeys(chain.from_iterable(with_names)))
    moments = (_with_columns(part, expected, complete=False).moments for part in parts)
    notes = tuple(note for part in parts for note in part.labels.notes)
    return Summaries(
        Labels({"group": text_column(names)}, expected, notes=notes), concatenate(moments, len(names))
    )
