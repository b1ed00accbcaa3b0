"""What the fit needs from each client: counts, means and evidence of the noise."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers, group_sums, ratio
from fedshrink._base.text import counted, listing
from fedshrink.population._records import (
    LARGEST,
    Labels,
    Names,
    Records,
    as_frame,
    column_names,
    drop_empty_columns,
    encode_groups,
    read_columns,
    read_records,
    refuse_extremes,
)

# Past this many columns they are treated apart, in time and memory linear in their number.
MAX_JOINT_COLUMNS = 32
_BLOCK_CELLS = 2**17


@dataclass(frozen=True)
class Deviations:
    """Rows whose outer products add up to each owner's within cross-products."""

    rows: Floats
    owners: Integers
    #: The cells that are 0 because a record lacks them, if there are any.
    missing: Flags | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Summaries:
    """Clients' summaries. Make them with `summarize` or `Summaries.from_means`.

    Arrays have a row for each client and a column for each column.

    Attributes:
        counts: The records behind each mean.
        means: NaN where the count is 0.
        sample_var: An unbiased estimate of one record's variance, with `dof` degrees of freedom.
        mean_var: The variance of each mean, if the caller gave it.
        noise_var: The variance of one record in each column, if the caller gave it.
        channel_var: The variance that the channel added to each mean.
    """

    labels: Labels
    counts: Integers
    means: Floats
    sample_var: Floats
    dof: Integers
    deviations: Deviations | None = None
    mean_var: Floats | None = None
    noise_var: Floats | None = None
    channel_var: Floats | None = None

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return f"<Summaries of {counted(len(self), 'client')}: {listing(self.labels.columns)}>"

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
        ids, owners = encode_groups(np.arange(len(table)) if groups is None else groups, "groups")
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
        return cls(
            labels,
            whole,
            np.where(present, table, np.nan),
            spread,
            dof,
            mean_var=None if known is None else np.where(present, known, 0.0),
            noise_var=known_noise(noise_var, table.shape[1]),
        )

    def _arrays(self) -> dict[str, Any]:
        """The fields that have a row for each client."""
        shared = ("labels", "deviations", "noise_var")
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name not in shared}

    def _window(self, rows: slice, columns: slice) -> Self:
        arrays: dict[str, Any] = {
            name: None if array is None else array[rows, columns] for name, array in self._arrays().items()
        }
        labels = replace(self.labels, groups=self.labels.groups[rows], columns=self.labels.columns[columns])
        noise_var = None if self.noise_var is None else self.noise_var[columns]
        return replace(self, labels=labels, deviations=None, noise_var=noise_var, **arrays)

    def _blocks(self, axis: int) -> Iterator[tuple[slice, Self]]:
        """Views of a few clients (axis 0) or columns at a time, so that working arrays stay small."""
        step = max(_BLOCK_CELLS // max(self.counts.shape[1 - axis], 1), 1)
        for start in range(0, max(self.counts.shape[axis], 1), step):
            span = slice(start, start + step)
            yield span, self._window(slice(None), span) if axis else self._window(span, slice(None))

    def take(self, chosen: Flags) -> Self:
        """The summaries of some clients."""
        deviations = self.deviations
        if deviations is not None:
            rows = chosen[deviations.owners]
            missing = None if deviations.missing is None else deviations.missing[rows]
            deviations = Deviations(
                deviations.rows[rows], (np.cumsum(chosen) - 1)[deviations.owners[rows]], missing
            )
        arrays: dict[str, Any] = {
            name: None if array is None else array[chosen] for name, array in self._arrays().items()
        }
        labels = replace(self.labels, groups=self.labels.groups.filter(chosen))
        return replace(self, labels=labels, deviations=deviations, **arrays)


def _per_cell(name: str, values: ArrayLike, shape: tuple[int, ...], needed: Flags) -> Floats:
    """Values that are not negative, for every cell. Those not `needed` are ignored and read as 0."""
    array = checks.real_array(name, values).astype(np.float64)
    if array.shape not in ((), shape[:1], shape):
        raise ValueError(f"{name} must be a number or have shape {shape[:1]} or {shape}, not {array.shape}")
    cells = np.where(needed, array[:, None] if array.ndim == 1 else array, 0.0)
    checks.require(name, cells, cells >= 0, "at least 0")
    return cells


def per_column(name: str, values: ArrayLike, columns: int, least: float = 0.0) -> Floats:
    array = checks.one_or_each(name, values, columns)
    checks.require(name, array, (least <= array) & (array <= LARGEST**2), f"from {least:g} to {LARGEST**2:g}")
    return np.broadcast_to(array, (columns,)).copy()


def known_noise(noise_var: ArrayLike | None, columns: int) -> Floats | None:
    return None if noise_var is None else per_column("noise_var", noise_var, columns)


def summarize_records(records: Records, noise_var: ArrayLike | None = None) -> Summaries:
    values, owners, groups = records.values, records.owners, len(records.labels.groups)
    missing = np.isnan(values)
    counts = np.empty((groups, values.shape[1]), np.int64, order="F")
    counts[:] = records.sizes[:, None]
    if gaps := missing.any():
        counts -= group_sums(missing, owners, groups).astype(np.int64)
        values = np.where(missing, 0.0, values)
    means = ratio(group_sums(values, owners, groups), counts, np.nan)
    # Squares are summed about each group's own mean, so that a large offset costs no precision.
    deviations = np.take(means.T, owners, axis=1, mode="clip").T
    np.subtract(values, deviations, out=deviations)
    if gaps:
        np.copyto(deviations, 0.0, where=missing)
    dof = np.maximum(counts - 1, 0)
    sample_var = ratio(group_sums(deviations * deviations, owners, groups), dof)
    # Equal values can differ from their computed mean by rounding, which is not noise.
    sample_var[sample_var < (2e-16 * np.sqrt(counts) * means) ** 2] = 0.0
    joint = 1 < values.shape[1] <= MAX_JOINT_COLUMNS and noise_var is None
    return Summaries(
        records.labels,
        counts,
        means,
        sample_var,
        dof,
        Deviations(deviations, owners, missing if gaps else None) if joint else None,
        noise_var=known_noise(noise_var, values.shape[1]),
    )


def summarize(
    table: Any, by: Any = None, values: Names = None, *, noise_var: ArrayLike | None = None, se: Names = None
) -> Summaries:
    """Summarise each group's records, or one client's if there is no `by`.

    The arguments are those of `fit`.

    >>> summarize({"school": ["a", "a", "b"], "score": [1.0, 3.0, 7.0]}, by="school").means
    array([[2.],
           [7.]])
    """
    reserved = column_names(se)
    records = read_records(table, by, values, reserved=reserved)
    if values is None and by is not None:
        records = drop_empty_columns(records)
    if se is None:
        return summarize_records(records, noise_var)
    if (frame := as_frame(table)) is None:
        raise TypeError("se names columns of a table; for arrays use Summaries.from_means")
    if len(reserved) != len(records.labels.columns):
        raise ValueError(f"se must name one column for each of the values: {listing(records.labels.columns)}")
    if (records.sizes != 1).any():
        crowded = records.labels.groups[int(np.argmax(records.sizes != 1))].as_py()
        raise ValueError(f"with se, each group must have exactly one row, and {crowded!r} does not")
    errors = read_columns(frame, reserved)
    summaries = Summaries.from_means(records.values, se=errors, noise_var=noise_var)
    return replace(summaries, labels=records.labels)


def _refuse_unlike(first: Summaries, other: Summaries) -> None:
    if other.labels.columns != first.labels.columns:
        raise ValueError(
            f"summaries must share their columns, not {listing(first.labels.columns)} beside "
            f"{listing(other.labels.columns)}"
        )
    if (other.mean_var is None) != (first.mean_var is None) or not np.array_equal(
        np.asarray(other.noise_var), np.asarray(first.noise_var)
    ):
        raise ValueError(
            "summaries must tell their noise in the same way: all by records, by se, or by one noise_var"
        )


def concatenate(parts: Iterable[Summaries], most: int) -> Summaries:
    """Stack summaries of `most` clients or fewer, holding one part at a time. Their ids become text."""
    first = next(rest := iter(parts))
    arrays: dict[str, Any] = {}
    names, found, size = [], [], 0
    for part in chain([first], rest):
        _refuse_unlike(first, part)
        for name, array in part._arrays().items():
            if array is not None:
                if name not in arrays:
                    arrays[name] = np.zeros((most, array.shape[1]), array.dtype, order="F")
                arrays[name][size : size + len(part)] = array
        names.append(part.labels.names())
        if part.deviations is not None:
            found.append(replace(part.deviations, owners=part.deviations.owners + size))
        size += len(part)
    deviations = None
    if len(found) == len(names):
        gaps = [np.zeros(each.rows.shape, bool) if each.missing is None else each.missing for each in found]
        rows, owners = (
            np.concatenate([getattr(each, name) for each in found]) for name in ("rows", "owners")
        )
        deviations = Deviations(rows, owners, np.concatenate(gaps))
    labels = replace(first.labels, groups=pa.concat_arrays(names))
    return replace(
        first, labels=labels, deviations=deviations, **{name: array[:size] for name, array in arrays.items()}
    )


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
    named = (
        clients if isinstance(clients, Mapping) else {f"pilot {i}": each for i, each in enumerate(clients)}
    )
    parts = []
    for client, data in named.items():
        part = as_summaries(data, columns=columns)
        columns = part.labels.columns
        if len(part) == 1:
            part = replace(part, labels=replace(part.labels, groups=pa.array([str(client)])))
        parts.append(part)
    return concatenate(parts, sum(map(len, parts)))
