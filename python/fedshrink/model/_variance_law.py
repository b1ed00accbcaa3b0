"""Fits sample variances to a power of something, such as a group's size or its level."""

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._columnwise import column_mean
from fedshrink.summaries import Counts


def pooled_variance(dof: Floats | Integers, variance: Floats) -> Floats:
    """Each column's mean of sample variances, weighed by their degrees of freedom."""
    return np.maximum(ratio((dof * variance).sum(0), dof.sum(0)), 0.0)


def typical_variance(size: Floats | Flags, dof: Counts, variance: Floats) -> Floats:
    """As `pooled_variance` for strata of this `size`, but no one large client can set it."""
    return pooled_variance(np.multiply(size, np.minimum(dof, recipe.TYPICAL_DOF)), variance)


class VarianceLaw:
    """A gamma regression of strata of sample variances on `logs`, a stratum's logarithm of something.

    Where clients' true variances differ, a large client is no longer worth its degrees of freedom,
    so the weights level off.

    Args:
        size: The clients in each stratum.
        dof: The degrees of freedom of each one's variance.
        variance: The mean of their variances.
        scatter: The sum of squares about that mean.
    """

    def __init__(self, size: Floats, dof: Floats, variance: Floats, scatter: Floats, logs: Floats) -> None:
        self._size, self._pooled = size, typical_variance(size, dof, variance)
        self._variance, self._scatter = (
            ratio(variance, self._pooled),
            ratio(ratio(scatter, self._pooled), self._pooled),
        )
        chance = ratio(2, dof)
        excess = (dof * (self._scatter + size * ((self._variance - 1) ** 2 - chance))).sum(0)
        unevenness = np.maximum(ratio(excess, (size * (dof + 2)).sum(0)), 0.0) * (self._pooled > 0)
        self._each = ratio(1, (chance * (1 + unevenness) + unevenness) * (size > 0))
        self._weights = size * self._each
        self._middle = column_mean(logs, self._weights)
        self._logs = np.where(size > 0, logs - self._middle, 0.0)
        self._leverage = (self._weights * self._logs**2).sum(0)
        self._leverage[(self._leverage < 1e-9 * self._weights.sum(0)) | (self._pooled == 0)] = 0.0

    @property
    def dof(self) -> Floats:
        """The degrees of freedom that the variances are worth together."""
        return np.asarray(2 * self._weights.sum(0))

    def _relative(self, power: Floats) -> tuple[Floats, Floats]:
        """The inverse of each stratum's fitted variance, and the variance in the middle."""
        inverse = np.exp(-power * self._logs)
        middle = np.maximum(column_mean(self._variance * inverse, self._weights), 0.0)
        return inverse * ratio(1, middle), middle

    def power(self, least: float, most: float) -> Floats:
        """The best power from `least` to `most`, by damped Fisher scoring."""
        power, moving = np.zeros_like(self._pooled), self._leverage > 0
        for _ in range(12):
            if not moving.any():
                break
            score = (self._weights * self._logs * (self._variance * self._relative(power)[0] - 1)).sum(0)
            step = np.clip(power + 0.8 * moving * ratio(score, self._leverage), least, most) - power
            power, moving = power + step, np.abs(step) > 2e-3
        return power

    def power_error_var(self, power: Floats) -> Floats:
        """The larger of the sandwich's and the model's estimate, as each can fail with few clients."""
        inverse = self._relative(power)[0]
        misses = self._each * (self._size * (self._variance * inverse - 1) ** 2 + self._scatter * inverse**2)
        spread = np.maximum(
            (self._each * self._logs**2 * misses).sum(0),
            self._leverage * np.maximum(ratio(misses.sum(0), self._size.sum(0)), 1.0),
        )
        return ratio(spread, self._leverage**2, 1.0)

    def level(self, power: Floats) -> Floats:
        """The variance where `logs` is 0."""
        return np.asarray(self._pooled * self._relative(power)[1] * np.exp(-power * self._middle))
