"""The variance of one record, which may follow the size of its group."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._columnwise import column_quantile
from fedshrink.model._strata import Strata
from fedshrink.model._variance_law import VarianceLaw, pooled_variance, typical_variance
from fedshrink.summaries import Moments, SampleVariances

_MOST_EXPONENT = 2.0


@dataclass(frozen=True)
class Noise:
    """One record's variance in a group of n: variance * n**exponent, for n from `fewest` to `most`.

    Attributes:
        source: How the fit was told the noise: the name of a kind of evidence.
        variance: NaN if the fit saw only means with standard errors.
        dof: The degrees of freedom behind `variance`, infinite if it was given.
        trust: The share of `variance` that cannot be an artefact of coding. A mean is shrunk only so far.
        hidden_var: How much more one record may vary, hidden by the coding. It widens the intervals.
    """

    variance: Floats
    exponent: Floats
    fewest: Floats
    most: Floats
    dof: Floats
    trust: Floats
    hidden_var: Floats
    source: str = SampleVariances.name

    @classmethod
    def constant(cls, variance: Floats, dof: Floats | float = np.inf) -> Self:
        """A noise that is the same at any size."""
        ones = np.ones_like(variance)
        return cls(variance, 0 * ones, ones, ones, dof * ones, ones, 0 * ones)

    def doubted(self, found: Floats, margin: Floats) -> Self:
        """The noise, trusted as far as the variance `found` stands above a `margin` of coding error."""
        trust = np.where(margin > 0, 1 - np.minimum(ratio(margin, found, 1.0), 1.0) ** 2, 1.0)
        return replace(
            self, trust=trust, hidden_var=(1 - trust) * margin / 2, exponent=self.exponent * (trust > 0)
        )

    @property
    def known(self) -> bool:
        """Whether it can tell the noise of records at all."""
        return not np.isnan(self.variance).any()

    def of_means(self, counts: Integers | Floats) -> Floats:
        """The variance of a mean of so many records, or 0 for none."""
        if not self.known and counts.any():
            raise ValueError(
                "this population was fitted to means with standard errors, so it cannot tell the noise of "
                "records; pass Summaries.from_means(means, se=...)"
            )
        if counts.dtype.kind == "i" and counts.ndim == 2 and 0 < 2 * counts.max(initial=0) < len(counts):
            # Many clients share few counts, so a table saves the logarithms.
            table = self.of_means(np.arange(counts.max() + 1.0)[:, None])
            return np.stack([column[each] for column, each in zip(table.T, counts.T, strict=True)]).T
        variance = ratio(self.variance, counts)
        if self.exponent.any():
            variance *= np.exp(self.exponent * np.log(np.clip(counts, self.fewest, self.most)))
        return variance


def given_noise(moments: Moments, used: Flags) -> Noise:
    """The noise of clients whose evidence needs no sample variances."""
    variance = moments.evidence.record_variance(moments.counts * used, moments.means)
    noise = replace(Noise.constant(variance), source=moments.evidence.name)
    if not (moments.evidence.counts_events and moments.coded):
        return noise
    # The variance of a count is its rate, which is known only through the channel.
    shares = ratio(moments.counts * used, (moments.counts * used).sum(0))
    return noise.doubted(variance, recipe.CHANNEL_MARGIN * np.sqrt((shares**2 * moments.channel_var).sum(0)))


def count_strata(moments: Moments, used: Flags) -> Strata:
    """Cells of a column are pooled where their counts, and so their variances, are equal."""
    if not moments.evidence.follows_counts:
        return Strata(None, used)
    if not moments.coded:
        return Strata(moments.counts, used)
    return Strata(
        8 * moments.counts + 4 * (moments.spread_channel_var > 0) + np.minimum(moments.dof, 2), used
    )


class SpreadEvidence:
    """Clients' sample variances, each worth the degrees of freedom that coding has left it.

    A channel adds noise of variance c to a standard deviation, and so adds 4 W c + 2 c**2 to the
    variance of its square, where W is the true variance.
    """

    def __init__(self, moments: Moments, used: Flags, unit: Floats) -> None:
        self._unit, self._counts, self.used = unit, moments.counts, used & (moments.dof > 0)
        self._strata = strata = count_strata(moments, self.used)
        self._variance, self._scatter = strata.moments(moments.sample_var / unit**2)
        self._dof, self._channel_var = strata.mean(moments.dof), np.zeros_like(self._variance)
        if moments.coded:
            self._channel_var = strata.mean(moments.spread_channel_var / unit**2)
            self._allow_for(self._channel_var)

    def _allow_for(self, channel_var: Floats) -> None:
        size, dof = self._strata.size, self._dof
        # The first guess gives every client one vote, since their worth depends on the answer.
        self._dof = np.ones_like(dof)
        least = ratio(np.sqrt(2 * (size * channel_var**2).sum(0)), size.sum(0))
        for _ in range(3):
            guess = np.maximum(typical_variance(size, self._dof, self._variance), least)
            relative = ratio(channel_var, guess)
            added = 2 * relative + relative**2
            self._dof = ratio(dof, 1 + dof * added)

    def _noise(self, noise: Noise) -> Noise:
        """In the column's own unit, with how far it can be trusted."""
        size, square, errors = self._strata.size, self._unit**2, recipe.CHANNEL_MARGIN
        each = np.minimum(self._dof, recipe.TYPICAL_DOF) * (size > 0)
        faked = ratio(each, (size * each).sum(0)) * self._channel_var
        # Laurent and Massart's bound on what the channel could fake if the records did not vary at all.
        margin = errors * np.sqrt(2 * (size * faked**2).sum(0)) + errors**2 * faked.max(0)
        found = typical_variance(size, self._dof, self._variance)
        noise = replace(noise, variance=noise.variance * square).doubted(found * square, margin * square)
        # An upper limit needs no widening of its own.
        return replace(
            noise,
            dof=np.maximum(noise.dof, np.maximum(np.minimum(size.sum(0), 30.0) * (1 - noise.trust), 1.0)),
        )

    def pooled(self) -> Noise:
        """One variance for all sizes, as lme4 has it."""
        worth = self._strata.size * self._dof
        return self._noise(Noise.constant(pooled_variance(worth, self._variance), worth.sum(0)))

    def following_size(self, may_follow: Flags) -> Noise:
        """A trend with the count is kept as far as the evidence supports it."""
        size, counts = self._strata.size, self._counts.astype(np.float64)
        fewest = np.maximum(np.min(counts, axis=0, where=counts > 0, initial=2**53), 1.0)
        most = np.maximum(column_quantile(counts, recipe.TREND_SIZES, self.used), fewest)
        logs = np.log(np.clip(self._strata.mean(counts), fewest, most)) * may_follow
        # The trend is sought with the channel's noise left in, so that no variance is negative.
        raw = VarianceLaw(size, self._dof, self._variance + self._channel_var, self._scatter, logs)
        exponent = raw.power(-_MOST_EXPONENT, _MOST_EXPONENT)
        exponent = _posterior_mean(
            exponent, raw.power_error_var(exponent), (size * np.minimum(self._dof, 1) ** 2).sum(0)
        )
        law = (
            VarianceLaw(size, self._dof, self._variance, self._scatter, logs)
            if self._channel_var.any()
            else raw
        )
        return self._noise(
            replace(Noise.constant(law.level(exponent), law.dof), exponent=exponent, fewest=fewest, most=most)
        )


def _posterior_mean(exponent: Floats, error_var: Floats, groups: Floats) -> Floats:
    kept = recipe.TREND_PRIOR_STD**2 / (recipe.TREND_PRIOR_STD**2 + error_var)
    odds = np.maximum(ratio(recipe.TREND_GROUPS, groups), recipe.LEAST_TREND_ODDS) * np.where(
        exponent > 0, 1.0, recipe.ODDS_AGAINST_FALL
    )
    odds *= np.exp(-kept * exponent**2 / (2 * error_var)) / np.sqrt(1 - kept)
    return np.asarray(exponent * kept / (1 + odds))
