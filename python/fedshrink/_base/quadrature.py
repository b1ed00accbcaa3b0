"""Nodes and weights for means over chi-square, Poisson and binomial laws of any size."""

import functools

import numpy as np
from scipy import special

from fedshrink._base.arrays import Floats

_REACH = 8.5


@functools.cache
def _legendre(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)


def chi_square(dof: float, count: int = 96, above: float = 0.0) -> tuple[Floats, Floats]:
    """For the part of a chi-square law above a point. Nodes are placed by normal score."""
    start = float(np.clip(special.ndtri(special.chdtr(dof, above)), -_REACH, _REACH))
    nodes, weights = _legendre(count)
    scores = start + (nodes + 1) * (_REACH - start) / 2
    tails = special.ndtr(-np.abs(scores))
    values = 2 * np.where(
        scores < 0, special.gammaincinv(dof / 2, tails), special.gammainccinv(dof / 2, tails)
    )
    weights = weights * np.exp(-(scores**2) / 2)
    return values, weights / weights.sum() * special.chdtrc(dof, above)


def poisson(mean: float) -> tuple[Floats, Floats]:
    """For a smooth function of a Poisson count. A few counts to each standard deviation are enough."""
    std = np.sqrt(mean)
    if mean > 1e8:  # The normal law with its skew, since the log mass below would cancel.
        scores = np.linspace(-_REACH, _REACH, 69)
        counts, weights = (
            mean + std * scores,
            np.exp(-(scores**2) / 2) * (1 + (scores**3 - 3 * scores) / (6 * std)),
        )
    else:
        counts = np.arange(
            max(int(mean - 10 * std), 0), mean + 10 * std + 25, max(int(std / 8), 1), dtype=np.float64
        )
        logs = special.xlogy(counts, mean) - special.gammaln(counts + 1)
        weights = np.exp(logs - logs.max())
    return counts, weights / weights.sum()


def binomial(trials: int, chance: float) -> tuple[Floats, Floats]:
    """For a function of a binomial count. Past a standard deviation of 500, counts are taken at a stride."""
    from scipy import stats

    mean, std = trials * chance, np.sqrt(trials * chance * (1 - chance))
    counts = np.arange(
        max(int(mean - 12 * std - 40), 0),
        min(mean + 12 * std + 40, trials) + 0.5,
        max(int(std / 250), 1),
        dtype=np.float64,
    )
    weights = stats.binom.pmf(counts, trials, chance if chance > 1e-200 else 0.0)
    return counts, weights / weights.sum()
