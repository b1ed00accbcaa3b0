"""Clients' summaries under their own names, and the ways to make them."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fedshrink._base.arrays import Flags, Floats
from fedshrink._base.text import counted, listing
from fedshrink.summaries import (
    Counts,
    MeanVariances,
    Moments,
    RecordVariance,
)
from fedshrink.tables._columns import as_floats, is_pandas
from fedshrink.tables._labels import Labels, Names, column_names, text_column
from fedshrink.tables._matching import has_labels
from fedshrink.tables._reading import Rows, named_columns, per_cell, read_rows
from fedshrink.tables._row_summaries import (
    checked_counts,
    noise_evidence,
    with_counts,
    with_errors,
    with_exposure,
    with_spread,
    with_trials,
)
from fedshrink.tables._sources import open_table
from fedshrink.tables._traits import read_traits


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
    def counts(self) -> Counts:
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

    @property
    def dof(self) -> Counts:
        """The degrees of freedom of `sample_var`."""
        return self.moments.dof

    @property
    def mean_var(self) -> Floats | None:
        """The variance of each mean, in squared units, if the caller gave it or a standard error."""
        return evidence.variance if isinstance(evidence := self.moments.evidence, MeanVariances) else None

    @property
    def noise_var(self) -> Floats | None:
        """The variance of one record in each column, in squared units, if the caller gave it."""
        return evidence.variance if isinstance(evidence := self.moments.evidence, RecordVariance) else None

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
            means: One for each client, or a row of them. NaN is missing. A Series or DataFrame keeps
                its index and its columns' names, and the other arguments are matched to them.
            counts: The records behind each mean, 1 by default.
            noise_var: The known variance of one record: a number, or one for each column.
            sample_var: Each client's own sample variance. They are pooled, so `counts` is needed.
            mean_var: The variance of each mean.
            se: The standard error of each mean. With 0 it is kept, and with infinity ignored.
            groups: The clients' ids: by default the index of `means`, or 0, 1, ...
            columns: The columns' names: by default those of `means`, or "0", "1", ...

        Raises:
            ValueError: If the shapes differ, or a count or variance is negative.

        >>> Summaries.from_means([1, 5, 9, 4], counts=[2, 3, 5, 9], noise_var=4.0, columns="score")
        <Summaries of 4 clients: 'score'>
        """
        given = {"noise_var": noise_var, "sample_var": sample_var, "mean_var": mean_var, "se": se}
        if sum(value is not None for value in given.values()) != 1:
            raise ValueError("give exactly one of noise_var, sample_var, mean_var and se")
        rows = _rows_of_means(means, groups, columns, [counts, *given.values()])

        def cells(name: str, values: Any) -> Floats:
            return per_cell(name, values, rows.source.index, rows.labels.columns, rows.source.rows)

        sizes = cells("counts", 1 if counts is None else counts)
        if noise_var is not None:
            return cls(*with_counts(rows, sizes, noise_evidence(noise_var, rows.labels.columns)))
        if sample_var is not None:
            return cls(*with_spread(rows, sizes, "sample_var", cells("sample_var", sample_var)))
        rows, name = checked_counts(rows, "counts", sizes), "mean_var" if se is None else "se"
        labels, moments = with_errors(rows, name, np.where(sizes > 0, cells(name, given[name]), np.inf))
        return cls(labels, replace(moments, counts=np.where(moments.counts > 0, sizes, 0).astype(np.int64)))

    def named(self, client: str) -> Self:
        """One client's summary, under the id `client`."""
        return replace(
            self, labels=replace(self.labels, keys={"group": text_column([client])}, numbered=False)
        )

    def take(self, chosen: Flags) -> Self:
        """The summaries of the clients for which the boolean vector `chosen` is true."""
        return type(self)(self.labels.take(np.flatnonzero(chosen)), self.moments.take(chosen))


def _rows_of_means(means: Any, groups: Any, columns: Names, others: Sequence[Any]) -> Rows:
    """A row for each client. Without an index of their own, the means take one from the other arguments."""
    if is_pandas(means, "DataFrame") and means.shape[1] == 1 and len(column_names(columns)) == 1:
        means = means.iloc[:, 0]
    if not is_pandas(means, "Series") and not hasattr(means, "columns") and not isinstance(means, Mapping):
        means = as_floats("means", means)
        if means.ndim not in (1, 2) or not means.size:
            raise ValueError(f"means must have shape (clients,) or (clients, columns), not {means.shape}")
        means = means.reshape(len(means), -1)
    ids = means.index if groups is None and has_labels(means) else groups
    rows = read_rows(
        means,
        np.arange(open_table(means, grouped=True).rows) if ids is None else ids,
        columns or open_table(means, grouped=True).names,
    )
    if len(rows.labels) != rows.source.rows:
        raise ValueError(f"groups must hold a distinct id for each of the {rows.source.rows} means")
    if rows.source.index is None:
        indexes = [
            each.index
            for each in (groups, *others)
            if is_pandas(each, "Series", "DataFrame") and len(each) == len(rows.labels)
        ]
        by_ids = (
            ids is not None
            and not is_pandas(ids, "Series")
            and any(set(each) == set(rows.labels.ids()) for each in indexes)
        )
        rows.source.index = (
            sys.modules["pandas"].Index(rows.labels.ids()) if by_ids else next(iter(indexes), None)
        )
    return replace(rows, labels=replace(rows.labels, numbered=ids is None))


def _moments(rows: Rows, given: dict[str, Any]) -> tuple[Labels, Moments]:
    """The moments of rows that are records, or of rows whose noise is told by the `given` columns."""
    evidence = noise_evidence(given.get("noise_var"), rows.labels.columns)

    def cells(role: str) -> Floats:
        return rows.beside(role, given[role])

    match list(given):
        case [] | ["noise_var"]:
            return rows.labels, rows.records.moments(evidence)
        case ["se" | "mean_var" as role]:
            return with_errors(rows, role, cells(role))
        case ["trials"]:
            return with_trials(rows, cells("trials"))
        case ["exposure"]:
            return with_exposure(rows, cells("exposure"))
        case ["counts", "std"]:
            return with_spread(rows, cells("counts"), "std", cells("std"))
        case ["counts", "noise_var"]:
            return with_counts(rows, cells("counts"), evidence)
    raise ValueError(
        f"{' with '.join(given)} does not tell the noise in one way; for rows that are means, give se, or "
        "mean_var, or counts with std, or counts with noise_var; for counts of events, give trials or "
        "exposure"
    )


def summarize(
    table: Any,
    by: Any = None,
    values: Names = None,
    *,
    noise_var: Any = None,
    se: Any = None,
    mean_var: Any = None,
    counts: Any = None,
    std: Any = None,
    trials: Any = None,
    exposure: Any = None,
    covariates: Any = None,
    adjust: Any = None,
    parent: Any = None,
    weights: Any = None,
) -> Summaries:
    """Summarise each group's records, or one client's if there is no `by`.

    `table`, `by`, `values`, `noise_var`, `se`, `mean_var`, `counts`, `std`, `trials`, `exposure`,
    `covariates`, `adjust`, `parent` and `weights` are as in `fit`, and so are the errors.

    >>> summarize({"school": ["a", "a", "b"], "score": [1.0, 3.0, 7.0]}, by="school").means
    array([[2.],
           [7.]])
    """
    telling = {
        "se": se,
        "mean_var": mean_var,
        "counts": counts,
        "std": std,
        "trials": trials,
        "exposure": exposure,
    }
    describing = {"covariates": covariates, "adjust": adjust, "parent": parent, "weights": weights}
    told = {role: each for role, each in telling.items() if each is not None}
    if told and (adjust is not None or weights is not None):
        raise ValueError(
            f"adjust and weights need a row for each record, so they do not go with {next(iter(told))}"
        )
    # A mapping of traits is keyed by their names, and one of errors by the values' names.
    naming = [
        *told.values(),
        *(list(each) if isinstance(each, Mapping) else each for each in describing.values()),
    ]
    reserved = [name for each in naming for name in named_columns(each)]
    rows = read_rows(table, by, values, reserved)
    records, traits = read_traits(rows, **describing)
    labels, moments = _moments(
        replace(rows, records=records), told | ({} if noise_var is None else {"noise_var": noise_var})
    )
    if trials is not None:
        traits = replace(
            traits, roles=replace(traits.roles, trials=tuple(named_columns(trials)) or ("trials",))
        )
    return Summaries(labels, replace(moments, traits=traits))
