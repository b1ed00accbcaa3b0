"""Reads the columns that describe clients and records: covariates, case mix, parents and weights."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink._base.text import listing
from fedshrink.summaries import LARGEST, CaseMix, Records, Roles, Term, Trait, Traits, WeightedRecords
from fedshrink.tables._columns import factorize, holds_numbers, is_pandas, to_numbers
from fedshrink.tables._labels import column_names, joined_id
from fedshrink.tables._matching import aligned
from fedshrink.tables._reading import Rows
from fedshrink.tables._sources import Source, open_table

#: The most levels that a category may have. One with more is better given as a parent.
MOST_LEVELS = 200


def _named(role: str, given: Any, source: Source) -> dict[str, Any]:
    """An argument as names, each with the column that it names or the values that it gives."""
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    if hasattr(given, "columns") or getattr(given, "ndim", 1) == 2:
        table = open_table(aligned(role, given, source.index))
        prefix = "" if hasattr(given, "columns") else f"{role} "
        return {prefix + name: table.column(name) for name in table.names}
    if isinstance(given, str) or source.has(given):
        given = [given]
    if isinstance(given, list | tuple) or is_pandas(given, "Index"):
        names = list(given)
        # A list of texts as long as the table is a vector of parents, unless it names columns.
        vector = role == "parent" and len(names) == source.rows and not all(map(source.has, names))
        if not vector and all(isinstance(name, str) or source.has(name) for name in names):
            return {name: source.column(source.find(name)) for name in (column_names(names) if names else ())}
    name = getattr(given, "name", None)
    return {name if isinstance(name, str) and name else role: given}


class _Describer:
    """Reads descriptive columns of one table. A single value stands for every row."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._records = rows, rows.records

    def _vector(self, name: str, given: Any, length: int) -> Any:
        return (
            [given] * length
            if given is None or np.isscalar(given)
            else self._rows.source.vector(repr(name), given)
        )

    def _refuse(self, wrong: Flags, owners: Integers, problem: str) -> None:
        if wrong.any():
            (group,) = self._rows.labels.take(owners[np.argmax(wrong)][None]).ids()
            raise ValueError(
                problem.replace("GROUP", "this client" if group == "" else f"group {group!r:.60}")
            )

    def _codes(self, name: str, vector: Any, *, numbers: bool) -> tuple[Floats, Trait | None]:
        """Each row's number, or its place among the levels, with NaN where it has none. Then the levels."""
        if numbers and holds_numbers(vector):
            values = to_numbers(vector, f"column {name!r}")
            if (np.abs(values) > 1e30).any():
                raise ValueError(
                    f"column {name!r} holds {values[np.abs(values) > 1e30][0]}, which is over 1e30 in size"
                )
            return values, None
        ids, codes = factorize(vector)
        # A whole number is one id, whether or not a gap elsewhere has made it a float.
        texts = [
            str(int(each)) if isinstance(each, float) and each.is_integer() else str(each)
            for each in ids.tolist()
        ]
        levels = np.array([*texts, ""], object)
        return np.where(levels[codes] == "", np.nan, codes), levels

    def of_groups(self, role: str, name: str, given: Any, advice: str) -> Trait:
        """A value for each group, which all of its rows that have one must share."""
        clients = self._records.clients
        owners = np.arange(clients) if given is None or np.isscalar(given) else self._records.owners
        values, levels = self._codes(name, self._vector(name, given, clients), numbers=role != "parent")
        known, each = ~np.isnan(values), np.full(clients, np.nan)
        each[owners[known]] = values[known]
        self._refuse(
            np.isnan(each),
            np.arange(clients),
            f"GROUP has no value in {name!r}; fill it in or leave the group out",
        )
        differs = np.abs(values - each[owners]) > 1e-9 * np.abs(values) * (levels is None)
        self._refuse(differs, owners, f"GROUP has more than one value in {name!r}; {advice}")
        return each if levels is None else levels[each.astype(np.int64)]

    def _of_records(self, name: str, given: Any, *, numbers: bool) -> tuple[Floats, Trait | None]:
        """As `_codes`, for a column that every record with a value must have."""
        vector = self._vector(name, given, len(self._records.owners))
        values, levels = (
            self._codes(name, vector, numbers=True)
            if not numbers
            else (to_numbers(vector, f"column {name!r}"), None)
        )
        needed = ~self._records.missing.all(1)
        self._refuse(
            np.isnan(values) & needed,
            self._records.owners,
            f"a record of GROUP has no value in {name!r}; fill it in or remove the row",
        )
        return np.where(needed, values, np.nan), levels

    def terms(self, name: str, given: Any) -> Iterator[tuple[Term, Floats]]:
        """A record's covariate, as one term or as one for each level."""
        values, levels = self._of_records(name, given, numbers=False)
        if levels is None:
            yield (name, None), values
            return
        if len(seen := np.unique(values[~np.isnan(values)]).astype(np.int64)) > MOST_LEVELS:
            raise ValueError(
                f"column {name!r} has {len(seen):,} levels, and adjust takes at most {MOST_LEVELS}"
            )
        yield from (((name, levels[code]), 1.0 * (values == code)) for code in seen)

    def weighted(self, name: str, given: Any) -> WeightedRecords:
        """The records with these weights. One of weight 0 does not count."""
        records, (weights, _) = self._records, self._of_records(name, given, numbers=True)
        self._refuse(weights < 0, records.owners, f"a record of GROUP has a negative weight in {name!r}")
        self._refuse(
            weights > LARGEST, records.owners, f"a record of GROUP has an infinite weight in {name!r}"
        )
        counted = (weights > 0)[:, None] & ~records.missing
        return WeightedRecords(
            np.where(counted, records.values, np.nan),
            records.owners,
            records.clients,
            np.where(counted, weights[:, None], 0.0),
        )


def read_traits(rows: Rows, **given: Any) -> tuple[Records, Traits]:
    """The records, with any weights, and the traits that `given` names by role."""
    named = {role: {} if given[role] is None else _named(role, given[role], rows.source) for role in given}
    if len(named["weights"]) > 1:
        raise ValueError(f"weights must be one column, not {listing(named['weights'])}")
    if twice := named["covariates"].keys() & named["adjust"].keys():
        raise ValueError(f"column {listing(twice)} is given two roles; choose one")
    for name, weights in named["weights"].items():
        rows = replace(rows, records=_Describer(rows).weighted(name, weights))
    describer = _Describer(rows)
    advice = {
        "covariates": "a covariate describes a whole group, so use adjust for one that describes records",
        "parent": "a group has one parent, so if its id is used under several, put the parent in by as well",
    }
    covariates, parents = (
        tuple(describer.of_groups(role, name, each, advice[role]) for name, each in named[role].items())
        for role in advice
    )
    if len(parents) > 1:
        parents = (np.array([joined_id(ids) for ids in zip(*parents, strict=True)], object),)
    terms = dict(term for name, each in named["adjust"].items() for term in describer.terms(name, each))
    mix = CaseMix.none(rows.records.clients, len(rows.labels.columns))
    if terms:
        mix = rows.records.case_mix(tuple(terms), terms.values())
    return rows.records, Traits(
        Roles(**{role: tuple(names) for role, names in named.items()}), covariates, parents, mix
    )
