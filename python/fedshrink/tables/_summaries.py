"""Clients' summaries under their own names, and the ways to make them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers, zeros_view
from fedshrink._base.text import counted, listing
from fedshrink.summaries import (
    LARGEST,
    Deviations,
    Evidence,
    MeanVariances,
    Moments,
    RecordVariance,
    SampleVariances,
    concatenate,
)
from fedshrink.tables._inputs import read_groups, read_records, refuse_extremes
from fedshrink.tables._labels import Labels, Names, column_names, per_column, text_column


@dataclass(frozen=True, eq=False, repr=False)
class Summaries:
    """What a fit needs from each client. Make them with `summarize` or `Summaries.from_means`.

    Arrays have a row for each client and a column for each column. Summaries made from records of
    several columns hold those records, so keep them where the records are.

    Attributes:
        labels: The clients' ids and the columns' names.
        moments: The numbers, without labels.
    """

    labels: Labels
    moments: Moments

    def __len__(self) -> int:
        return len(self.moments)

    def __repr__(self) -> str:
        return f"<Summaries of {counted(len(self), 'client')}: {listing(self.labels.columns)}>"

    @property
    def counts(self) -> Integers:
        """The number of records behind each mean."""
        return self.moments.counts

    @property
    def means(self) -> Floats:
        """Each client's own means, in the columns' units. NaN where it has no records."""
        return self.moments.means

    @property
    def sample_var(self) -> Floats:
        """The sample variance of each client's records, in squared units. 0 where it is not known."""
        return self.moments.sample_var

    @classmethod
    def from_means(
        cls,
        means: ArrayLike,
        counts: ArrayLike | None = None,
        *,
        noise_var: ArrayLike | None = None,
        sample_var: ArrayLike | None = None,
        mean_var: ArrayLike | None = None,
        se: ArrayLike | None = None,
        groups: Any = None,
        columns: Names = None,
    ) -> Self:
        """Summaries without records. Give exactly one of the four ways to tell the noise.

        Args:
            means: One for each client, or a row of them. NaN is missing.
            counts: The records behind each mean, 1 by default.
            noise_var: The known variance of one record: a number, or one for each column.
            sample_var: Each client's own sample variance. They are pooled, so `counts` is needed.
            mean_var: The variance of each mean.
            se: The standard error of each mean. With 0 it is kept, and with infinity ignored.
            groups: The clients' ids, 0, 1, ... by default.
            columns: The columns' names, "0", "1", ... by default.

        Raises:
            ValueError: If the shapes differ, or a count or variance is negative or not a number.

        >>> Summaries.from_means([1, 5, 9, 4], counts=[2, 3, 5, 9], noise_var=4.0, columns="score")
        <Summaries of 4 clients: 'score'>
        """
        given = {"noise_var": noise_var, "sample_var": sample_var, "mean_var": mean_var, "se": se}
        if sum(value is not None for value in given.values()) != 1:
            raise ValueError("give exactly one of noise_var, sample_var, mean_var and se")
        table = checks.real_array("means", means).astype(np.float64)
        if table.ndim not in (1, 2) or not table.size:
            raise ValueError(f"means must have shape (clients,) or (clients, columns), not {table.shape}")
        table = table.reshape(len(table), -1)
        numbered = np.arange(len(table))
        ids, owners = (numbered, numbered) if groups is None else read_groups(groups, "groups")
        if not len(ids) == len(owners) == len(table):
            raise ValueError(f"groups must hold a distinct id for each of the {len(table)} means")
        labels = Labels(ids, column_names(columns, table.shape[1]))
        refuse_extremes(table, labels.columns)

        sizes = _per_cell("counts", 1 if counts is None else counts, table.shape, ~np.isnan(table))
        checks.require(
            "counts", sizes, (sizes < 2**53) & (sizes == np.floor(sizes)), "a whole number below 2**53"
        )
        present = (sizes > 0) & ~np.isnan(table)
        known = None
        if mean_var is not None:
            known = _per_cell("mean_var", mean_var, table.shape, present)
        elif se is not None:
            known = np.minimum(_per_cell("se", se, table.shape, present), 2 * LARGEST) ** 2
        if known is not None:
            present &= known <= LARGEST**2
        whole = np.where(present, sizes, 0).astype(np.int64)
        dof = np.zeros_like(whole) if sample_var is None else np.maximum(whole - 1, 0)
        spread = _per_cell("sample_var", 0 if sample_var is None else sample_var, table.shape, dof > 0)
        checks.require("sample_var", spread, spread <= LARGEST**2, "finite")
        evidence = (
            noise_evidence(noise_var, labels.columns)
            if known is None
            else MeanVariances(np.where(present, known, 0.0))
        )
        return cls(
            labels,
            Moments(
                whole,
                np.where(present, table, np.nan),
                spread,
                dof,
                zeros_view(whole.shape),
                evidence,
                Deviations.none(table.shape[1]),
            ),
        )

    def take(self, chosen: Flags) -> Self:
        """The summaries of the clients for which the boolean vector `chosen` is true."""
        return type(self)(self.labels.take(np.flatnonzero(chosen)), self.moments.take(chosen))


def _per_cell(name: str, values: ArrayLike, shape: tuple[int, ...], needed: Flags) -> Floats:
    """Values that are not negative, for every cell. Those not `needed` are ignored and read as 0."""
    array = checks.real_array(name, values).astype(np.float64)
    if array.shape not in ((), shape[:1], shape):
        raise ValueError(f"{name} must be a number or have shape {shape[:1]} or {shape}, not {array.shape}")
    cells = np.where(needed, array[:, None] if array.ndim == 1 else array, 0.0)
    checks.require(name, cells, cells >= 0, "at least 0")
    return cells


def noise_evidence(noise_var: ArrayLike | None, columns: Sequence[str]) -> Evidence:
    """How records of these `columns` tell their noise, given the argument `noise_var`."""
    if noise_var is None:
        return SampleVariances()
    return RecordVariance(per_column("noise_var", noise_var, columns))


def summarize(
    table: Any, by: Any = None, values: Names = None, *, noise_var: ArrayLike | None = None, se: Names = None
) -> Summaries:
    """Summarise each group's records, or one client's if there is no `by`.

    `table`, `by`, `values`, `noise_var` and `se` are as in `fit`, and so are the errors.

    >>> summarize({"school": ["a", "a", "b"], "score": [1.0, 3.0, 7.0]}, by="school").means
    array([[2.],
           [7.]])
    """
    reserved = column_names(se)
    labels, records = read_records(table, by, values, reserved=reserved)
    if se is None:
        return Summaries(labels, records.moments(noise_evidence(noise_var, labels.columns)))
    from fedshrink.tables._frames import as_frame, read_columns

    if (frame := as_frame(table)) is None:
        raise TypeError("se names columns of a table; for arrays use Summaries.from_means")
    if len(reserved) != len(labels.columns):
        raise ValueError(f"se must name one column for each of the values: {listing(labels.columns)}")
    if (records.sizes != 1).any():
        crowded = labels.ids()[int(np.argmax(records.sizes != 1))]
        raise ValueError(f"with se, each group must have exactly one row, and {crowded!r} does not")
    errors = read_columns(frame, reserved)
    return replace(Summaries.from_means(records.values, se=errors, noise_var=noise_var), labels=labels)


def as_summaries(data: Any, by: Any = None, columns: Names = None) -> Summaries:
    """Summaries as they are, or those of a table, with the expected columns."""
    if not isinstance(data, Summaries):
        return summarize([] if data is None else data, by, columns)
    if columns is not None and data.labels.columns != (expected := column_names(columns)):
        if data.labels.columns != column_names(None, len(expected)):
            raise ValueError(
                f"the summaries have columns {listing(data.labels.columns)}, not {listing(expected)}"
            )
        return replace(data, labels=replace(data.labels, columns=expected))
    return data


def gather(clients: Any, columns: Names = None) -> Summaries:
    """Many clients' summaries: as they are, or from a mapping or list of each one's records or summary."""
    if isinstance(clients, Summaries):
        return as_summaries(clients, columns=columns)
    if not isinstance(clients, Mapping | list | tuple) or not clients:
        raise TypeError("expected Summaries, or a mapping or list with the records of one or more clients")
    named = clients.items() if isinstance(clients, Mapping) else [(None, each) for each in clients]
    parts, names = [], []
    for client, data in named:
        part = as_summaries(data, columns=columns)
        columns = part.labels.columns
        parts.append(part.moments)
        own = part.labels.clients
        if len(part) == 1 and (client is not None or not own[0]):
            own = [f"pilot {len(parts) - 1}" if client is None else str(client)]
        names += own
    return Summaries(Labels(text_column(names), column_names(columns)), concatenate(parts, len(names)))
