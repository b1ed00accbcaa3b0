"""The ways in which clients can tell how noisy their means are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio

#: Numbers of records. They are fractions if records have weights, or stand for an exposure.
Counts = Integers | Floats
#: Gives the variance of a mean of so many records, as far as the population can tell it.
Fitted = Callable[[Counts], Floats]


class Evidence(ABC):
    """One way to tell the noise, shared by a set of clients."""

    name: ClassVar[str]
    #: Whether the fit must estimate the noise.
    estimated: ClassVar[bool] = False
    #: Whether the noise comes from the fit at all, and so shares its errors.
    fitted: ClassVar[bool] = False
    #: Whether two means of a column with the same count have the same variance.
    follows_counts: ClassVar[bool] = True
    #: Whether a mean is a Poisson count over an exposure, which stands as its count of records.
    counts_events: ClassVar[bool] = False

    @abstractmethod
    def of_means(self, counts: Counts, fitted: Fitted) -> Floats:
        """The variance of each mean, or 0 where there is none."""

    def record_variance(self, counts: Counts, means: Floats) -> Floats:
        """Each column's variance of one record as far as this evidence gives it, and else NaN."""
        return np.full(counts.shape[1], np.nan)

    def select(self, rows: slice | Flags, columns: slice | Integers) -> Self:
        """The evidence for some clients and columns."""
        return self

    def matches(self, other: "Evidence") -> bool:
        """Whether clients with the `other` evidence can join these in one fit."""
        return type(other) is type(self)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The evidence of several sets of clients that match, one set after another."""
        return parts[0]


@dataclass(frozen=True)
class SampleVariances(Evidence):
    """The noise is estimated from the spread of each client's records."""

    name, estimated, fitted = "records", True, True

    def of_means(self, counts: Counts, fitted: Fitted) -> Floats:
        return fitted(counts)


@dataclass(frozen=True)
class PoissonCounts(Evidence):
    """Each mean is a rate of events, and one unit of exposure has a variance equal to the rate."""

    name, counts_events, fitted = "exposure", True, True

    def of_means(self, counts: Counts, fitted: Fitted) -> Floats:
        return fitted(counts)

    def record_variance(self, counts: Counts, means: Floats) -> Floats:
        # Where no event was seen, half of one may well have been.
        return ratio(np.maximum((counts * np.nan_to_num(means)).sum(0), 0.5), counts.sum(0))


@dataclass(frozen=True, eq=False)
class RecordVariance(Evidence):
    """The variance of one record is known, for each column."""

    variance: Floats
    name = "known"

    def of_means(self, counts: Counts, fitted: Fitted) -> Floats:
        return ratio(self.variance, counts)

    def record_variance(self, counts: Counts, means: Floats) -> Floats:
        return self.variance

    def select(self, rows: slice | Flags, columns: slice | Integers) -> Self:
        return type(self)(self.variance[columns])

    def matches(self, other: Evidence) -> bool:
        return isinstance(other, RecordVariance) and np.array_equal(other.variance, self.variance)


@dataclass(frozen=True, eq=False)
class MeanVariances(Evidence):
    """Each mean comes with its own variance, the square of its standard error."""

    variance: Floats
    name, follows_counts = "se", False

    def of_means(self, counts: Counts, fitted: Fitted) -> Floats:
        return self.variance

    def select(self, rows: slice | Flags, columns: slice | Integers) -> Self:
        return type(self)(self.variance[rows, columns])

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.variance for part in parts]))
