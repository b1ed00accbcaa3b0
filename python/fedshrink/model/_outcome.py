"""Outcomes with a range, whose variance follows their level.

That variance shapes the intervals, and never the weights: for binomial, Poisson and gamma records
under their conjugate priors, the linear rule with pooled noise is already the posterior mean.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio, zeros_view
from fedshrink.model import _recipe as recipe
from fedshrink.model._columnwise import column_mean
from fedshrink.model._noise import Noise
from fedshrink.model._variance_law import VarianceLaw
from fedshrink.summaries import Counts, Moments, Support, Supports


@dataclass(frozen=True)
class Outcome:
    """A record's variance goes as (t (1 - t))**power at a level t if it is binary, else as t**power.

    Attributes:
        level: The groups' mean level.
        mean_variance: The groups' mean of that function of their levels.
        least: Half an event over all the records, below which a level cannot be told from zero.
    """

    support: Supports
    power: Floats
    level: Floats
    mean_variance: Floats
    least: Floats

    @classmethod
    def unbounded(cls, columns: int) -> Self:
        """Outcomes that may be any number, with a variance that does not follow them."""
        zeros = np.zeros(columns)
        return cls(np.full(columns, Support.REAL, np.int8), zeros, zeros, zeros + 1, zeros)

    @property
    def bounded(self) -> bool:
        """Whether any column has a range."""
        return bool((self.support < Support.REAL).any())

    @property
    def ends(self) -> tuple[Floats, Floats]:
        """The ends of each column's range."""
        return np.where(self.support < Support.REAL, 0.0, -np.inf), np.where(
            self.support == Support.BINARY, 1.0, np.inf
        )

    def _clip(self, levels: Floats, below: Floats, above: Floats) -> Floats:
        low, high = self.ends
        return np.minimum(np.maximum(levels, low + below), high - above)

    def off_edges(self, levels: Floats, gap: Floats) -> Floats:
        """The levels, kept at least `gap` inside the range."""
        return self._clip(levels, gap, gap)

    def plausible(self, centers: Floats) -> Floats:
        """Predicted levels, kept well inside the range."""
        if not self.bounded:
            return centers
        return self._clip(
            centers, recipe.EDGE_MARGIN * self.level, recipe.EDGE_MARGIN * np.clip(1 - self.level, 0, 1)
        )

    def moved_within(self, levels: Floats, move: Floats) -> Floats:
        """The levels after a move, which takes one that is in the range at most halfway to its edge."""
        if not self.bounded:
            return levels + move
        low, high = self.ends
        inside = (low <= levels) & (levels <= high)
        return levels + np.where(inside, np.clip(move, (low - levels) / 2, (high - levels) / 2), move)

    def unseen_level(self, pull: Floats, noise_var: Floats, counts: Counts) -> Floats:
        """The level that a mean of no events may well have: half an event, of all records or of its own."""
        if not self.bounded:
            return zeros_view(pull.shape)
        own = np.where(
            self.support == Support.BINARY,
            1 / (counts + 1),
            ratio(noise_var, np.maximum(self.level, self.least)),
        )
        return np.asarray(pull * self.least + (1 - pull) ** 2 * own / 2)

    def variance(self, levels: Floats) -> Floats:
        """The variance function, relative to the mean level so that it cannot overflow."""
        inside = self.off_edges(levels, self.least / 100)
        binary = self.support == Support.BINARY
        base = (
            inside
            * (1 - binary * inside)
            * ratio(1, np.where(binary, 1.0, np.maximum(self.level, self.least)))
        )
        return np.asarray(np.minimum(np.abs(base), 1e100) ** self.power)

    def among(self, levels: Floats, used: Flags) -> Self:
        """With the mean variance of the `used` groups at these levels."""
        if not self.bounded:
            return self
        return replace(
            self, mean_variance=column_mean(self.variance(self.off_edges(levels, self.least)), used)
        )

    def relative_variance(self, levels: Floats) -> Floats:
        """The variance of a record at these levels, over that of a typical one."""
        flat = recipe.FLAT_SHARE * (self.support != Support.BINARY)
        return np.asarray(
            flat + (1 - flat) * np.minimum(ratio(self.variance(levels), self.mean_variance, 1.0), 1e12)
        )


def fit_outcome(moments: Moments, used: Flags, noise: Noise, rough: Floats, level: Floats) -> Outcome:
    """The range and variance function, given the mean `level` and `rough` estimates of the groups'."""
    support = moments.column_support
    outcome = replace(Outcome.unbounded(moments.width), support=support)
    if not outcome.bounded:
        return outcome
    counted = (support == Support.BINARY) | moments.evidence.counts_events
    bounded, power = support < Support.REAL, counted * 1.0
    level = np.maximum(level, 0.0) * bounded
    fitted = bounded & ~counted & (level > 0) & moments.evidence.estimated
    if fitted.any():
        repeated = used & (moments.dof > 0) & fitted
        logs = np.log(np.clip(ratio(rough, level), 0.01, 1e6))
        relative = np.where(
            repeated, ratio(moments.sample_var + moments.spread_channel_var, noise.variance), 0.0
        )
        law = VarianceLaw(
            repeated * 1.0, moments.dof * repeated * 1.0, relative, np.zeros_like(relative), logs
        )
        power = np.where(fitted, law.power(0.0, 2.0), power)
    least = np.where(counted, half_event(moments), 1e-6 * level)
    return replace(outcome, power=power * noise.trust, level=level, least=least)


def half_event(moments: Moments) -> Floats:
    """The level at which all the records together would hold half an event."""
    return ratio(0.5, moments.counts.sum(0) + (not moments.evidence.counts_events))
