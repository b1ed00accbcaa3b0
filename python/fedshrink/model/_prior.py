"""The law of true means about their centres, and the pull that it gives a group's own mean.

A group's distance r from its centre is N(0, (T + d) / u), for a spread T and a noise d. For most
groups u is 1. For a share of them it is Beta(1/2, 1), which gives Cauchy tails (Strawderman, Berger).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fedshrink._base.arrays import Floats, ratio
from fedshrink.model import _recipe as recipe


class Tail(NamedTuple):
    """For a distance: its density, the chance that it is the tail's, and the mean of u."""

    density: Floats
    chance: Floats
    precision: Floats
    #: The mean of u within the tail, and two terms from which that of u**2 follows.
    within: Floats
    inverse: Floats
    odds: Floats

    @classmethod
    def at(cls, squares: Floats, share: Floats) -> Self:
        """At distances whose `squares` are in units of T + d."""
        # The formulas cancel at zero, where they are flat anyway.
        half = np.clip(0.5 * squares, 1e-4, 1e150)
        inverse, body = 1 / half, np.exp(-np.minimum(half, 700.0))
        rest = 1 - body
        odds, far = body / rest, (0.5 * share) * rest * inverse
        density = far + (1 - share) * body
        chance, within = far / density, inverse - odds
        return cls(density, chance, 1 - chance + chance * within, within, inverse, odds)

    def precision_square(self) -> Floats:
        """The mean of u**2."""
        return 1 + self.chance * (2 * self.within * self.inverse - self.odds - 1)


def tail_reach(typical_var: Floats, total_var: Floats) -> Floats:
    """The part of the tail that reaches past the noise of a group which is noisier than a typical one."""
    return np.sqrt(np.minimum(ratio(typical_var, total_var, 1.0), 1.0))


class Pull(NamedTuple):
    """The mean and variance of the share of its distance by which a mean should move."""

    mean: Floats
    variance: Floats


@dataclass(frozen=True)
class Prior:
    """The spread of true means, with the doubt about it.

    Attributes:
        between_var: The best value of T.
        tail_share: The share of groups in the tail.
        values: Values of T, a row for each, over which a client averages.
        weights: Their probabilities.
        growth: The variance of the fitted centre at each, over that at `between_var`.
    """

    between_var: Floats
    tail_share: Floats
    values: Floats
    weights: Floats
    growth: Floats

    @classmethod
    def around(
        cls,
        between_var: Floats,
        between_se: Floats,
        free: Floats,
        profile: Callable[[Floats], tuple[Floats, Floats]],
        tail_share: Floats,
    ) -> Self:
        """T's posterior under Stein's flat prior, on cells that are even in asinh of its root.

        Args:
            free: The groups, less the coefficients other than the intercept.
            profile: For a value of T, minus twice the restricted log-likelihood, and the centre's variance.
        """
        free, se = np.maximum(free, 2.0), np.maximum(between_se, 1e-30)
        knee, far = np.sqrt(se) / 2, between_var + 5 * se * np.exp(6 / np.sqrt(free) + 4 / free)
        ends = np.arcsinh(np.sqrt([np.maximum(between_var - 5 * se, 0.0), far]) / knee)
        edges = knee * np.sinh(np.linspace(ends[0], ends[1], recipe.SPREAD_VALUES + 1))
        values = ((edges[1:] + edges[:-1]) / 2) ** 2
        deviance, center_var = np.array([profile(value) for value in values]).transpose(1, 0, 2)
        weights = np.exp((deviance.min(0) - deviance) / 2) * np.maximum(np.diff(edges**2, axis=0), 1e-300)
        return cls(
            between_var,
            tail_share,
            values,
            weights / weights.sum(0),
            ratio(center_var, profile(between_var)[1], 1.0),
        )

    def in_units(self, unit: Floats) -> Self:
        """The law of unit * y, given that of y."""
        return replace(self, between_var=self.between_var * unit**2, values=self.values * unit**2)

    def thinned(self) -> Self:
        """With each three neighbouring values of T merged into one."""

        def merged(rows: Floats) -> Floats:
            return np.asarray(((self.weights + 1e-200) * rows).reshape(-1, 3, rows.shape[1]).sum(1))

        weights = merged(np.ones_like(self.weights))
        return replace(
            self, values=merged(self.values) / weights, weights=weights, growth=merged(self.growth) / weights
        )

    def pull(
        self, squares: Floats, noise_var: Floats, fit_var: Floats, extra_var: Floats, typical_var: Floats
    ) -> Pull:
        """For means at squared distances `squares` from centres that have the variance `fit_var`.

        `extra_var` adds to the spread, and `typical_var` is a typical group's spread plus noise.
        """
        tail_share = self.tail_share * tail_reach(typical_var, self.between_var + noise_var)
        total, first, second = np.zeros((3, *squares.shape[::-1])).transpose(0, 2, 1)
        for value, weight, growth in zip(self.values, self.weights, self.growth, strict=True):
            inverse = 1 / (np.maximum(value + growth * fit_var + extra_var, 1e-300) + noise_var)
            with np.errstate(over="ignore"):  # The tail takes any distance.
                tail = Tail.at(squares * inverse, tail_share)
            # Densities are relative to that at the widest spread, so that no unit can overflow them.
            likelihood = tail.density * np.sqrt(inverse * (self.values[-1] + 1e-300)) * weight
            share = noise_var * inverse
            total += likelihood
            first += (likelihood := likelihood * share) * tail.precision
            second += likelihood * share * tail.precision_square()
        mean = ratio(first, total)
        return Pull(mean, np.maximum(ratio(second, total) - mean**2, 0.0))

    def unseen_var(self, fit_var: Floats, typical_var: Floats) -> Floats:
        """The variance about its centre of a true mean of which nothing was seen.

        The tail has no variance, so it gets a width with which a normal interval still covers.
        """
        spread = (self.weights * self.values).sum(0) + (self.weights * self.growth).sum(0) * fit_var
        return np.asarray(spread + (10 * self.tail_share) ** 2 * typical_var)
