"""The variance of one record, which may follow the size of its group."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base.arrays import Floats, Integers, ratio
from fedshrink.model import _recipe as recipe

_MAX_EXPONENT = 2.0


@dataclass(frozen=True)
class Noise:
    """One record's variance in a group of n: variance * n**exponent, for n within `counts`."""

    variance: Floats
    exponent: Floats
    counts: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def constant(cls, variance: Floats) -> Self:
        return cls(variance, np.zeros_like(variance))

    def of_means(self, counts: Integers | Floats) -> Floats:
        """The variance of a mean of so many records, or 0 for none."""
        if counts.dtype.kind == "i" and counts.ndim == 2 and 0 < 2 * counts.max(initial=0) < len(counts):
            # Many clients share few counts, so a table saves the logarithms.
            table = self.of_means(np.arange(counts.max() + 1.0)[:, None])
            return np.stack([column[each] for column, each in zip(table.T, counts.T, strict=True)]).T
        variance = ratio(self.variance, counts)
        if self.exponent.any():
            variance *= np.exp(self.exponent * np.log(np.clip(counts, *self.counts)))
        return variance


@dataclass(frozen=True)
class UnknownNoise:
    """What a population knows of records' noise when it has seen only means with standard errors."""

    def of_means(self, counts: Integers | Floats) -> Floats:
        if counts.any():
            raise ValueError(
                "this population was fitted to means with standard errors, so it cannot tell the noise of "
                "records; pass Summaries.from_means(means, se=...)"
            )
        return np.zeros(counts.shape)


def pooled_variance(dof: Floats | Integers, variance: Floats) -> Floats:
    """Each column's mean of sample variances, weighed by their degrees of freedom."""
    return np.maximum(ratio((dof * variance).sum(0), dof.sum(0)), 0.0)


def fit_noise(
    size: Floats, counts: Floats, dof: Floats, variance: Floats, scatter: Floats, limits: tuple[float, float]
) -> Noise:
    """Fit strata of sample variances, given each stratum's mean and sum of squares about it.

    Where clients' true variances differ, a large client is no longer worth its degrees of freedom,
    so the weights level off. A trend with the count is kept as far as the evidence supports it.
    """
    pooled = pooled_variance(size * dof, variance)
    variance, scatter = ratio(variance, pooled), ratio(ratio(scatter, pooled), pooled)
    chance = ratio(2, dof)
    excess = (dof * (scatter + size * ((variance - 1) ** 2 - chance))).sum(0)
    unevenness = np.maximum(ratio(excess, (size * (dof + 2)).sum(0)), 0.0)
    each = ratio(1, (chance * (1 + unevenness) + unevenness) * (size > 0))
    weights = size * each
    total = weights.sum(0)
    logs = np.log(np.maximum(counts, 1))
    middle = ratio((weights * logs).sum(0), total)
    logs = np.where(size > 0, logs - middle, 0.0)
    leverage = (weights * logs**2).sum(0)
    leverage[leverage < 1e-9 * total] = 0.0

    def level(exponent: Floats) -> Floats:
        return np.maximum(ratio((weights * variance * np.exp(-exponent * logs)).sum(0), total), 0.0)

    def inverse_fit(exponent: Floats) -> Floats:
        return ratio(np.exp(-exponent * logs), level(exponent))

    exponent = np.zeros_like(pooled)
    if leverage.any():
        for _ in range(12):  # Damped Fisher scoring of a gamma regression.
            score = (weights * logs * (variance * inverse_fit(exponent) - 1)).sum(0)
            exponent = np.clip(exponent + 0.8 * ratio(score, leverage), -_MAX_EXPONENT, _MAX_EXPONENT)
        inverse = inverse_fit(exponent)
        residuals = each * (size * (variance * inverse - 1) ** 2 + scatter * inverse**2)
        # The larger of the sandwich's and the model's estimate, as each can fail with few clients.
        spread = np.maximum(
            (each * logs**2 * residuals).sum(0),
            leverage * np.maximum(ratio(residuals.sum(0), size.sum(0)), 1.0),
        )
        exponent = _posterior_mean(exponent, ratio(spread, leverage**2, 1.0))
    return Noise(pooled * level(exponent) * np.exp(-exponent * middle), exponent, limits)


def _posterior_mean(exponent: Floats, error_var: Floats) -> Floats:
    kept = recipe.TREND_PRIOR_STD**2 / (recipe.TREND_PRIOR_STD**2 + error_var)
    odds = recipe.ODDS_OF_NO_TREND * np.exp(-kept * exponent**2 / (2 * error_var)) / np.sqrt(1 - kept)
    return exponent * kept / (1 + odds)
