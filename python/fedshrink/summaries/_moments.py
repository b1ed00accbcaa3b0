"""Many clients' counts, means and spreads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, zeros_view
from fedshrink.summaries._evidence import Counts, Evidence
from fedshrink.summaries._support import Support, Supports
from fedshrink.summaries._traits import Traits

# Working arrays of this many cells stay in the processor's cache.
_BLOCK_CELLS = 2**17
_PER_CELL = ("counts", "means", "sample_var", "dof", "support", "channel_var", "spread_channel_var")


@dataclass(frozen=True)
class Deviations:
    """Rows whose outer products add up to each owner's cross-products about its means.

    They tell how the noise of one column goes with that of another. A client may have none.

    Attributes:
        missing: The cells that are 0 because a record lacks them.
    """

    rows: Floats
    owners: Integers
    missing: Flags

    @classmethod
    def complete(cls, rows: Floats, owners: Integers) -> Self:
        """Rows in which no cell is missing."""
        return cls(rows, owners, zeros_view(rows.shape, bool))

    @classmethod
    def none(cls, columns: int) -> Self:
        """No rows at all."""
        return cls.complete(np.empty((0, columns)), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, clients: Flags) -> Self:
        """The rows of some clients, who are numbered anew."""
        kept = clients[self.owners]
        return type(self)(self.rows[kept], (np.cumsum(clients) - 1)[self.owners[kept]], self.missing[kept])


@dataclass(frozen=True, eq=False)
class Moments:
    """What a fit needs from clients. Arrays have a row for each client and a column for each column.

    Attributes:
        counts: The records behind each mean.
        means: NaN where the count is 0.
        sample_var: An unbiased estimate of one record's variance, or 0 where there is none.
        dof: The degrees of freedom of `sample_var`.
        support: The narrowest range that is known to hold each client's records.
        channel_var: The variance that coding added to each mean, 0 for an exact one.
        spread_channel_var: The variance that it added to a deviation, or to the root of `sample_var`.
        evidence: How the noise of the means is told.
    """

    counts: Counts
    means: Floats
    sample_var: Floats
    dof: Counts
    support: Supports
    channel_var: Floats
    spread_channel_var: Floats
    evidence: Evidence
    deviations: Deviations
    traits: Traits

    @classmethod
    def without_records(cls, counts: Counts, means: Floats, evidence: Evidence) -> Self:
        """Exact means that come with no spread of their own."""
        zeros = zeros_view(counts.shape)
        real = np.where(counts > 0, Support.REAL, Support.BINARY).astype(np.int8)
        return cls(
            counts,
            means,
            zeros,
            zeros_view(counts.shape, np.int64),
            real,
            zeros,
            zeros,
            evidence,
            Deviations.none(counts.shape[1]),
            Traits.none(*counts.shape),
        )

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.counts.shape[1])

    @cached_property
    def column_support(self) -> Supports:
        """The range of each column. One of which no client has said anything may be any."""
        widest = np.max(self.support, axis=0, where=self.counts > 0, initial=Support.UNKNOWN)
        return np.where(widest == Support.UNKNOWN, Support.REAL, widest).astype(np.int8)

    @cached_property
    def coded(self) -> bool:
        """Whether any of the means went through a channel."""
        return bool(self.channel_var.any())

    def _select(self, rows: slice | Flags, columns: slice) -> Self:
        arrays = {name: getattr(self, name)[rows, columns] for name in _PER_CELL}
        shape = arrays["counts"].shape
        return type(self)(
            evidence=self.evidence.select(rows, columns),
            deviations=Deviations.none(shape[1]),
            traits=Traits.none(*shape),
            **arrays,
        )

    def take(self, clients: Flags) -> Self:
        """The moments of some clients."""
        return replace(
            self._select(clients, slice(None)),
            deviations=self.deviations.take(clients),
            traits=self.traits.take(clients),
        )

    def column(self, place: int) -> Self:
        """A view of one column, without deviations or traits."""
        return self._select(slice(None), slice(place, place + 1))

    def rearranged(self, places: Integers) -> Self:
        """The columns at these places, and an empty column for each -1."""
        kept, old = places >= 0, self.deviations
        arrays = {name: getattr(self, name)[:, places] * kept for name in _PER_CELL}
        arrays["means"][:, ~kept] = np.nan
        deviations = Deviations(old.rows[:, places] * kept, old.owners, old.missing[:, places] | ~kept)
        return replace(
            self,
            evidence=self.evidence.select(slice(None), places),
            deviations=deviations,
            traits=self.traits.rearranged(places),
            **arrays,
        )

    def row_blocks(self) -> Iterator[tuple[slice, Self]]:
        """Views of a few clients at a time, without deviations or traits."""
        for span in _spans(len(self), self.width):
            yield span, self._select(span, slice(None))

    def column_blocks(self) -> Iterator[tuple[slice, Self]]:
        """Views of a few columns at a time, without deviations or traits."""
        for span in _spans(self.width, len(self)):
            yield span, self._select(slice(None), span)


def _spans(length: int, breadth: int) -> Iterator[slice]:
    step = max(_BLOCK_CELLS // max(breadth, 1), 1)
    return (slice(start, start + step) for start in range(0, max(length, 1), step))


def concatenate(parts: Iterable[Moments], most: int) -> Moments:
    """Stack the moments of `most` clients or fewer, holding one part at a time.

    Raises:
        ValueError: If the parts tell their noise in different ways.
    """
    first = next(rest := iter(parts))
    arrays: dict[str, Any] = {
        name: np.zeros((most, first.width), getattr(first, name).dtype, order="F") for name in _PER_CELL
    }
    evidence, deviations, traits, size = [], [], [], 0
    for part in chain([first], rest):
        if not first.evidence.matches(part.evidence):
            raise ValueError(
                "summaries must tell their noise in the same way: all by records, by se, or by one noise_var"
            )
        for name, array in arrays.items():
            arrays[name] = array = array.astype(np.result_type(array, getattr(part, name)), copy=False)
            array[size : size + len(part)] = getattr(part, name)
        evidence.append(part.evidence)
        traits.append(part.traits)
        deviations.append((part.deviations.rows, part.deviations.owners + size, part.deviations.missing))
        size += len(part)
    return Moments(
        evidence=first.evidence.stacked(evidence),
        traits=Traits.stacked(traits),
        deviations=Deviations(*map(np.concatenate, zip(*deviations, strict=True))),
        **{name: array[:size] for name, array in arrays.items()},
    )
