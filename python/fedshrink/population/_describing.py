"""A population's tables for print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fedshrink._base.text import Table, counted, rounded

if TYPE_CHECKING:
    from fedshrink.population._population import Population

_PRINTED_COLUMNS, _PRINTED_TERMS, _PRINTED_CORRELATIONS = 20, 20, 6


def columns_table(population: "Population", notes: Sequence[str] = ()) -> Table:
    """Each column's mean and spreads."""
    spreads = {
        "between std": population.between_var,
        "parent std": population.parent_var if population.structure.parents else None,
        "noise std": population.noise_var,
    }
    shown = {name: np.sqrt(variance).tolist() for name, variance in spreads.items() if variance is not None}
    rows = [
        [name, rounded(mean, se), rounded(se, se), *others]
        for name, mean, se, *others in zip(
            population.columns[:_PRINTED_COLUMNS],
            population.mean,
            population.mean_se,
            *shown.values(),
            strict=False,
        )
    ]
    if hidden := len(population.columns) - len(rows):
        notes = [f"... and {counted(hidden, 'more column')}.", *notes]
    parents = (
        f" under {counted(len(population.structure.parents), 'parent')}"
        if population.structure.parents
        else ""
    )
    return Table(
        f"A population of {counted(population.clients, 'client')}{parents}",
        ["column", "mean", "se", *shown],
        rows,
        notes,
    )


def detail_tables(population: "Population") -> list[Table]:
    """The coefficients and, for a few columns, the correlations."""
    tables, (names, values, errors) = [], population._regression()
    if len(names) > 1:
        cells = [
            (column, term)
            for column in range(min(len(population.columns), _PRINTED_TERMS))
            for term in range(len(names))
        ]
        rows = [
            [
                population.columns[column],
                names[term],
                *(rounded(each[term, column], errors[term, column]) for each in (values, errors)),
            ]
            for column, term in cells[:_PRINTED_TERMS]
        ]
        more = [f"... and {counted(values.size - len(rows), 'more coefficient')}."] * (
            len(rows) < values.size
        )
        tables.append(Table("Coefficients", ["column", "term", "coefficient", "se"], rows, more, labels=2))
    if population.model.joint is not None and len(population.columns) <= _PRINTED_CORRELATIONS:
        matrix = population.model.joint.between_correlation()
        rows = [
            [name, *(f"{each:z.2f}" for each in row)]
            for name, row in zip(population.columns, matrix, strict=True)
        ]
        tables.append(Table("Correlations of true means", ["", *population.columns], rows))
    return tables
