"""The kinds of summary that a round can carry, and how each sends the size of a mean."""

from typing import ClassVar, NamedTuple

import numpy as np

from fedshrink._base.arrays import Floats, Integers, ratio
from fedshrink.summaries import (
    Counts,
    Evidence,
    MeanVariances,
    Moments,
    PoissonCounts,
    RecordVariance,
    Roles,
    SampleVariances,
)

# A size that is not a whole number is sent to the nearest of this many steps an octave.
_STEPS = 8


def _log_codes(ratios: Counts) -> Integers:
    """0 for a ratio of 0, and then the others by their distance from 1."""
    steps = np.rint(_STEPS * np.log2(np.where(ratios > 0, np.minimum(ratios, 1e300), 1.0))).astype(np.int64)
    return np.asarray((1 + 2 * np.abs(steps) - (steps < 0)) * (ratios > 0))


def _log_ratios(codes: Integers) -> Floats:
    steps = np.where(codes % 2, 1, -1) * np.minimum(codes // 2, 1000 * _STEPS)
    return np.asarray(np.exp2(steps / _STEPS) * (codes > 0))


class Sizes(NamedTuple):
    """What a message's codes stand for.

    Attributes:
        noise_share: How much of the plan's noise variance is expected in each mean.
    """

    counts: Counts
    noise_share: Floats
    evidence: Evidence


class Kind:
    """Means of whole numbers of records, whose noise is told by their spread."""

    name: ClassVar[str] = "records"
    words: ClassVar[str] = "records, or means with their sample variances"
    sends_spread: ClassVar[bool] = True

    def takes(self, moments: Moments) -> bool:
        """Whether a round of this kind can carry these clients."""
        return (
            moments.evidence.follows_counts
            and not moments.evidence.counts_events
            and moments.counts.dtype.kind == "i"
        )

    def codes(self, moments: Moments, typical: Floats) -> Integers:
        """A whole number for the size of each mean, and 0 for none. It is cheapest near `typical`."""
        return moments.counts.astype(np.int64, copy=False)

    def _counts(self, codes: Integers, typical: Floats) -> Counts:
        return codes

    def evidence(self, noise_var: Floats) -> Evidence:
        """How the noise is told, in a round whose plan has this variance of one record."""
        return SampleVariances()

    def sizes(self, codes: Integers, typical: Floats, noise_var: Floats) -> Sizes:
        """The inverse of `codes`."""
        counts = self._counts(codes, typical)
        return Sizes(counts, ratio(1, counts, 1.0), self.evidence(noise_var))


class _Known(Kind):
    name, words, sends_spread = "known", "records, or means with their counts", False

    def evidence(self, noise_var: Floats) -> Evidence:
        return RecordVariance(noise_var)


class _Fractional(Kind):
    """Means whose counts are not whole numbers."""

    def codes(self, moments: Moments, typical: Floats) -> Integers:
        return _log_codes(moments.counts)

    def _counts(self, codes: Integers, typical: Floats) -> Counts:
        return np.clip(_log_ratios(codes), codes > 0, 2.0**53)

    def takes(self, moments: Moments) -> bool:
        return bool(moments.traits.roles.weights)


class _Weighted(_Fractional):
    name, words = "weighted records", "records with weights"


class _WeightedKnown(_Fractional, _Known):
    name, words = "weighted known", "records with weights"


class _Exposure(Kind):
    name, words, sends_spread = "exposure", "counts of events with their exposure", False

    def takes(self, moments: Moments) -> bool:
        return moments.evidence.counts_events

    def codes(self, moments: Moments, typical: Floats) -> Integers:
        return _log_codes(moments.counts / typical)

    def _counts(self, codes: Integers, typical: Floats) -> Counts:
        return np.minimum(typical * _log_ratios(codes), 1e140)

    def evidence(self, noise_var: Floats) -> Evidence:
        return PoissonCounts()


class _Errors(Kind):
    """The code is 1 for an exact mean, and one more than that of the standard error for any other."""

    name, words, sends_spread = "se", "means with standard errors", False

    def takes(self, moments: Moments) -> bool:
        return isinstance(moments.evidence, MeanVariances)

    def codes(self, moments: Moments, typical: Floats) -> Integers:
        errors = np.sqrt(moments.evidence.of_means(moments.counts, np.zeros_like))
        return np.asarray((1 + _log_codes(errors / typical)) * (moments.counts > 0))

    def sizes(self, codes: Integers, typical: Floats, noise_var: Floats) -> Sizes:
        relative = np.minimum(_log_ratios(np.maximum(codes - 1, 0)), 1e140 / np.maximum(typical, 1.0))
        # A mean that is noisier than planned costs bits, and keeps the precision of the others.
        return Sizes(
            np.minimum(codes, 1), np.minimum(relative, 1.0) ** 2, MeanVariances((typical * relative) ** 2)
        )


KINDS = {
    kind.name: kind for kind in (Kind(), _Known(), _Exposure(), _Errors(), _Weighted(), _WeightedKnown())
}


def kind_for(source: str, roles: Roles) -> Kind:
    """The kind of round in which the noise is told by the evidence of this name."""
    return KINDS[f"weighted {source}" if roles.weights else source]


def kind_of(moments: Moments) -> Kind:
    """The kind of round that these clients call for."""
    return kind_for(moments.evidence.name, moments.traits.roles)
