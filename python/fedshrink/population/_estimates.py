"""Personalised estimates, as arrays, as a table and in print."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink._base.text import Cell, Printed, Table, counted, listing, rounded
from fedshrink.population._traffic import Traffic
from fedshrink.tables import Summaries, write_table

if TYPE_CHECKING:
    from fedshrink.population._population import Population

_PRINTED_ROWS = 20
_HEADER = ("column", "n", "local", "estimate", "se", "low", "high", "flagged")


class Estimates(Printed):
    """Each client's estimate of its own means.

    Arrays have a row for each group and a column for each column. For one client's records they
    have one entry a column.

    Attributes:
        n: The records behind each local mean.
        local: The client's own mean, NaN where it has no records.
        estimate: That mean, shrunk towards the population.
        se: The estimate's standard error, which counts the error of the population's fit.
        flagged: True where the client lies too far out. It then keeps its local mean.
        population: The fit. It can personalise new clients.
    """

    def __init__(self, population: "Population", summaries: Summaries, *, single: bool = False) -> None:
        """Made by `fit` and `personalize`, from `summaries`. A `single` client's arrays have one axis."""
        rows = 0 if single else slice(None)
        estimate, se, flagged = population.model.shrink(summaries.moments)
        self.population, self._labels = population, summaries.labels
        self.n: Integers = summaries.counts[rows]
        self.local: Floats = summaries.means[rows]
        self.estimate: Floats = estimate[rows]
        self.se: Floats = se[rows]
        self.flagged: Flags = flagged[rows]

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
        """Sentences on how the table was read, such as which values had no standard error."""
        return self._labels.notes

    @property
    def traffic(self) -> Traffic | None:
        """The bytes sent, if the population came from messages."""
        return self.population.traffic

    @cached_property
    def _half_width(self) -> Floats:
        from scipy.special import stdtrit

        dof, column = np.unique(np.minimum(self.population.model.noise_dof, 1e9), return_inverse=True)
        return np.asarray(self.se * stdtrit(dof, 0.975)[column])

    @property
    def low(self) -> Floats:
        """The lower end of the 95% interval for the client's true mean."""
        return self.estimate - self._half_width

    @property
    def high(self) -> Floats:
        """The upper end of that interval."""
        return self.estimate + self._half_width

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.estimate, dtype=dtype, copy=copy)

    def _long(self, rows: int) -> dict[str, Any]:
        group, column = np.divmod(np.arange(rows), len(self.columns))
        # An id column that shares its name with one of the result's is renamed, so that neither is lost.
        ids = {
            f"group_{name}" if name in _HEADER else name: each
            for name, each in self._labels.take(group).keys.items()
        }
        numbers = {name: getattr(self, name).ravel()[:rows] for name in _HEADER[1:]}
        return ids | {"column": np.array(self.columns, object).take(column)} | numbers

    def table(self) -> Any:
        """One row for each group and column: group, column, n, local, estimate, se, low, high, flagged.

        With several `by` columns, each stands under its own name in place of group.
        It is a dataframe of the caller's own kind, or an Arrow table if the caller gave none.
        """
        return self._labels.frame(self._long(self.estimate.size))

    def write(self, path: str | Path) -> None:
        """Save `table()` at `path`, whole or not at all, in the format that its name ends in.

        Raises:
            OSError: If the file cannot be written.
        """
        write_table(self._long(self.estimate.size), path)

    def _table(self, most: int = _PRINTED_ROWS) -> Table:
        shown = min(self.estimate.size, most)
        rows: list[list[Cell]] = []
        long = self._long(shown)
        for *ids, n, local, estimate, se, low, high, flagged in zip(
            *(part.tolist() for part in long.values()), strict=True
        ):
            numbers = [rounded(value, se) for value in (local, estimate, se, low, high)]
            rows.append([*map(str, ids), n, *numbers, "yes" if flagged else ""])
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
        notes += self._labels.notes
        if self.traffic is not None:
            notes += ["", *str(self.traffic).splitlines()]
        title = (
            f"Estimates with 95% intervals for {counted(len(self._labels), 'group')} and "
            f"{counted(len(self.columns), 'column')}"
        )
        first = int(self.estimate.ndim == 1)
        return Table(
            title,
            list(long)[first:],
            [row[first:] for row in rows],
            notes,
            labels=len(self._labels.keys) + 1 - first,
        )
