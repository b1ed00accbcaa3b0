"""Personalised estimates, as arrays, as a table and in print."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats
from fedshrink._base.text import Cell, Printed, Table, counted, listing, rounded
from fedshrink.model import Posterior
from fedshrink.population._describing import columns_table, detail_tables
from fedshrink.population._traffic import Traffic
from fedshrink.summaries import Counts, Deviations
from fedshrink.tables import Summaries, write_table

if TYPE_CHECKING:
    from fedshrink.population._population import Population

_PRINTED_ROWS = 20


class Estimates(Printed):
    """Each client's estimate of its own means.

    Arrays have a row for each group and a column for each column. For one client's records they
    have one entry a column.

    Attributes:
        n: The records behind each local mean, or its exposure.
        local: The client's own mean, NaN where it has no records. With `adjust`, it is adjusted.
        estimate: That mean, shrunk towards the population.
        se: The estimate's standard error, which counts the error of the population's fit. For "reml"
            it is metafor's, which takes the spread as known; the intervals never do.
        flagged: True where the client lies too far out. It then keeps its local mean.
        population: The fit. It can personalise new clients.
    """

    def __init__(self, population: "Population", summaries: Summaries, *, single: bool = False) -> None:
        """Made by `fit` and `personalize`, from `summaries`. A `single` client's arrays have one axis."""
        self._rows = rows = 0 if single else slice(None)
        # Intervals are made on demand, and need no record.
        self._moments = replace(summaries.moments, deviations=Deviations.none(summaries.moments.width))
        self._design = population.structure.design(summaries.moments)
        self._posterior = posterior = population.model.shrink(self._moments, self._design)
        self.population, self._labels = population, summaries.labels
        self.n: Counts = summaries.counts[rows]
        self.local: Floats = posterior.local[rows]
        self.estimate: Floats = posterior.estimate[rows]
        self.se: Floats = np.sqrt(posterior.variance[rows])
        self.flagged: Flags = posterior.flagged[rows]

    @property
    def groups(self) -> list[Any]:
        """The groups' ids, in order of first appearance. With several `by` columns, each is a tuple."""
        return self._labels.ids()

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the estimated columns."""
        return self._labels.columns

    @property
    def left_out(self) -> tuple[str, ...]:
        """The table's columns that hold no numbers."""
        return self._labels.left_out

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what to beware of, such as values that had no standard error."""
        return (*self._labels.notes, *self.population.notes)

    @property
    def traffic(self) -> Traffic | None:
        """The bytes sent, if the population came from messages."""
        return self.population.traffic

    @property
    def center(self) -> Floats:
        """What each mean is shrunk towards: the population's, or what its covariates and parent predict."""
        return self._posterior.center[self._rows]

    @property
    def shrinkage(self) -> Floats:
        """The share of its distance from `center` by which each local mean was moved, from 0 to 1.

        What other columns add to the move is not counted.
        """
        return self._posterior.pull[self._rows]

    @property
    def local_se(self) -> Floats:
        """The standard error of each local mean by the population's noise, or NaN where there is none."""
        moments = self._moments
        variance = moments.evidence.of_means(moments.counts, self.population.model.noise.of_means)
        return np.where(moments.counts > 0, np.sqrt(variance), np.nan)[self._rows]

    @cached_property
    def _doubting(self) -> Posterior:
        return self.population.model.with_doubt(self._posterior, self._moments, self._design)

    @cached_property
    def prob_above(self) -> Floats:
        """The probability that each true mean lies above its `center`."""
        return self._doubting.chance_above_center()[self._rows]

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of an interval that holds the true mean with probability `level`.

        It stays within the range of a proportion or of an outcome that cannot be negative.

        Raises:
            ValueError: If `level` is not between 0 and 1.
        """
        low, high = self._doubting.interval(checks.level(level))
        return low[self._rows], high[self._rows]

    @cached_property
    def _usual_interval(self) -> tuple[Floats, Floats]:
        return self.interval()

    @property
    def low(self) -> Floats:
        """The lower end of the 95% interval for the client's true mean."""
        return self._usual_interval[0]

    @property
    def high(self) -> Floats:
        """The upper end of that interval."""
        return self._usual_interval[1]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.estimate, dtype=dtype, copy=copy)

    def _long(self, rows: int, level: float = 0.95, details: bool = False) -> dict[str, Any]:
        low, high = self._usual_interval if level == 0.95 else self.interval(level)
        numbers = {
            "n": self.n,
            "local": self.local,
            "estimate": self.estimate,
            "se": self.se,
            "low": low,
            "high": high,
            "flagged": self.flagged,
        }
        if details:
            numbers |= {"center": self.center, "shrinkage": self.shrinkage, "prob_above": self.prob_above}
        group, column = np.divmod(np.arange(rows), len(self.columns))
        # An id column that shares its name with one of the result's is renamed, so that neither is lost.
        ids = {
            f"group_{name}" if name in ("column", *numbers) else name: each
            for name, each in self._labels.take(group).keys.items()
        }
        numbers = {name: each.ravel()[:rows] for name, each in numbers.items()}
        return ids | {"column": np.array(self.columns, object).take(column)} | numbers

    def table(self, level: float = 0.95, *, details: bool = False) -> Any:
        """One row for each group and column: group, column, n, local, estimate, se, low, high, flagged.

        low and high end the interval at this `level`. With `details`, center, shrinkage and
        prob_above follow. With several `by` columns, each stands under its own name in place of
        group. It is a dataframe of the caller's own kind, or an Arrow table if the caller gave none.
        """
        return self._labels.frame(self._long(self.estimate.size, level, details))

    def write(self, path: str | Path, level: float = 0.95, *, details: bool = False) -> None:
        """Save `table` with this `level` and `details` at `path`, whole or not at all.

        The format is the one that the name ends in.

        Raises:
            OSError: If the file cannot be written.
            ValueError: If no table can be written in that format.
        """
        write_table(self._long(self.estimate.size, level, details), path)

    def _tables(self, most: int = _PRINTED_ROWS, level: float = 0.95, details: bool = False) -> list[Table]:
        """The population stands above the groups."""
        return [
            columns_table(self.population),
            *detail_tables(self.population),
            self._table(most, level, details),
        ]

    def _table(self, most: int = _PRINTED_ROWS, level: float = 0.95, details: bool = False) -> Table:
        shown = min(self.estimate.size, most)
        rows: list[list[Cell]] = []
        long, ids = self._long(shown, level, details), len(self._labels.keys) + 1
        for row in zip(*(part.tolist() for part in long.values()), strict=True):
            n, local, estimate, se, low, high, flagged, *more = row[ids:]
            numbers = [rounded(value, se) for value in (local, estimate, se, low, high)]
            more = [rounded(value, se) for value in more[:1]] + [f"{share:.2f}" for share in more[1:]]
            rows.append([*map(str, row[:ids]), n, *numbers, "yes" if flagged else "", *more])
        notes = (
            [f"... and {counted(self.estimate.size - shown, 'more row')}."]
            if shown < self.estimate.size
            else []
        )
        if outliers := np.flatnonzero(np.atleast_2d(self.flagged).any(1)).tolist():
            names = (
                listing(self._labels.take(np.array(outliers)).ids())
                if self.estimate.ndim == 2
                else "this client"
            )
            notes.append(f"Flagged as outliers, so not shrunk: {names}.")
        if self.left_out:
            notes.append(f"Left out, as they hold no numbers: {listing(self.left_out, most=50)}.")
        notes += self.notes
        if self.traffic is not None:
            notes += ["", *str(self.traffic).splitlines()]
        title = (
            f"Estimates with {100 * level:g}% intervals for {counted(len(self._labels), 'group')} and "
            f"{counted(len(self.columns), 'column')}"
        )
        first = int(self.estimate.ndim == 1)
        return Table(
            title,
            list(long)[first:],
            [row[first:] for row in rows],
            notes,
            labels=ids - first,
        )
