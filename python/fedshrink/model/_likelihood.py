"""Restricted maximum likelihood for the spread between clients, in all columns at once.

A client's mean is N(mu, T + variance). The criterion can have two minima, so a grid finds the
best one and regula falsi then finds the zero of its derivative, which cannot diverge.
"""

from dataclasses import dataclass

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio

_GRID_POINTS = 24
_TOLERANCE = 1e-11
# Keeps a mean that is known exactly from having infinite weight, in units of the column's spread.
LEAST_VARIANCE = 1e-30


class TiedExactValues(ValueError):
    """The likelihood has no maximum, as it can be raised without end by putting every mean on the tie."""


@dataclass(frozen=True)
class Profile:
    """The fit at one value of T."""

    mean: Floats
    weight: Floats
    squared_weight: Floats
    #: The factor on T and on every variance: the noise variance if it is fitted too, else 1.
    scale: Floats
    criterion: Floats
    slope: Floats


@dataclass(frozen=True)
class Likelihood:
    """Strata of clients: their number, mean, sum of squares about it, and each one's variance.

    With `within`, a sum of squares and its degrees of freedom, T and the variances are multiples
    of an unknown noise variance. That is the model which lme4 fits to the records.
    """

    size: Floats
    mean: Floats
    scatter: Floats
    variance: Floats
    within: tuple[Floats, Floats] | None = None

    def at(self, between: Floats, *, criterion: bool = False) -> Profile:
        inverse = 1 / (between + self.variance + LEAST_VARIANCE)
        weights = self.size * inverse
        weight, squared_weight = weights.sum(0), (weights * inverse).sum(0)
        mean = (weights * self.mean).sum(0) / weight
        misfit = (self.scatter + self.size * (self.mean - mean) ** 2) * inverse
        fit, scale = misfit.sum(0), np.ones_like(mean)
        if self.within is not None:
            dof = self.within[1] + self.size.sum(0) - 1
            scale = np.maximum((self.within[0] + fit) / dof, LEAST_VARIANCE)
            fit = dof * np.log(scale)
        if criterion:
            fit = fit + np.log(weight) - (self.size * np.log(inverse)).sum(0)
        # Over the total weight, the derivative is nearly linear in log T.
        slope = 1 - (squared_weight / weight + (misfit * inverse).sum(0) / scale) / weight
        return Profile(mean, weight, squared_weight, scale, fit, slope)

    def _tied(self) -> Flags:
        """The columns in which several means are exact and equal, beside others that are not exact."""
        exact, noisy = (self.size > 0) & (self.variance == 0), (self.size > 0) & (self.variance > 0)
        if not exact.any():
            return np.zeros(exact.shape[1], bool)
        equal = np.max(self.mean, 0, where=exact, initial=-np.inf) == np.min(
            self.mean, 0, where=exact, initial=np.inf
        )
        return np.asarray(equal & ((self.size * exact).sum(0) > 1) & noisy.any(0))

    def best_between(self) -> Floats:
        """The T that minimises the criterion."""
        clients = self.size.sum(0)
        center = (self.size * self.mean).sum(0) / clients
        squares = (self.scatter + self.size * (self.mean - center) ** 2).sum(0)
        if self.within is not None:
            squares = squares / np.maximum(self.within[0] / (self.within[1] + clients), LEAST_VARIANCE)
        least = np.where(self.size > 0, self.variance, np.inf).min(0)
        # Beside exact means, the grid is spent where the others can tell values of T apart.
        noisy = np.min(self.variance, 0, where=(self.size > 0) & (self.variance > 0), initial=np.inf)
        least = np.where((least == 0) & np.isfinite(noisy), 1e-3 * noisy, least) + LEAST_VARIANCE
        most = 4 * (squares + self.variance.max(0)) + 2 * least
        # Points are even in log(T + least), so the first is T = 0.
        grid = np.linspace(0, 1, _GRID_POINTS)[:, None] * np.log1p(most / least)
        profiles = [self.at(least * np.expm1(point), criterion=True) for point in grid]
        slopes = np.array([profile.slope for profile in profiles])
        criteria = np.array([profile.criterion for profile in profiles])
        if (tied := self._tied()).any():
            # The criterion falls without end towards T = 0. That is not a fit, so the slope is left out.
            criteria[np.logical_and.accumulate(slopes > 0, axis=0) & tied] = np.inf
            if np.isinf(criteria).all(0).any():
                raise TiedExactValues
        columns, best = np.arange(len(least)), np.argmin(criteria, axis=0)
        left = np.clip(best - (slopes[best, columns] > 0), 0, _GRID_POINTS - 2)
        (a, b), (fa, fb) = (
            np.array([values[left, columns], values[left + 1, columns]]) for values in (grid, slopes)
        )
        active = (fa < 0) & (fb > 0) & (clients > 1)
        b = np.where(active, b, np.where(clients > 1, grid[best, columns], 0.0))
        while active.any():
            step = ratio(np.abs(fb), np.abs(fb - fa)) * (a - b) * active
            value = self.at(least * np.expm1(b + step)).slope
            crossed = value * fb < 0
            # The Illinois rule halves the value at an end that does not move.
            a, fa, b, fb = np.where(crossed, b, a), np.where(crossed, fb, fa / 2), b + step, value
            active &= np.abs(step) > _TOLERANCE
        between: Floats = least * np.expm1(b)
        return between
