"""Finds clients too far from the rest to belong to their population, such as one in the wrong unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.summaries import Moments

# The normal law's 90th and 99th percentiles of the distance from its centre.
_NORMAL_BODY, _NORMAL_TAIL = 1.645, 2.576


def _quantile(ordered: Floats, share: float, among: Flags) -> Floats:
    """Each sorted column's lower quantile among its first entries, or 0 if there are none."""
    last = np.maximum(among.sum(0) - 1, 0)
    return np.asarray(np.nan_to_num(ordered[(share * last).astype(int), np.arange(ordered.shape[1])]))


def _median(values: Floats) -> Floats:
    return _quantile(np.sort(values, axis=0), 0.5, ~np.isnan(values))


def _body_and_tail(sizes: Floats) -> tuple[Floats, Floats]:
    """The 90th percentile, and the 99th without gross values. A skewed column earns a wider screen."""
    ordered = np.sort(sizes, axis=0)
    body = _quantile(ordered, 0.9, ~np.isnan(ordered))
    return body, _quantile(ordered, 0.99, ordered <= recipe.GROSS * body)


@dataclass(frozen=True)
class Screen:
    """Robust scales for each column. One that is infinite flags nothing.

    Attributes:
        center: The median of the clients' means.
        spread_var: The variance of those means.
        noise_var: A high percentile of the clients' sample variances.
    """

    center: Floats
    spread_var: Floats
    noise_var: Floats

    @classmethod
    def open(cls, columns: int) -> Self:
        return cls(np.zeros(columns), np.full(columns, np.inf), np.full(columns, np.inf))

    @classmethod
    def fit(cls, moments: Moments) -> Self:
        present, repeated = moments.counts > 0, moments.dof > 0
        center = _median(moments.means)
        body, tail = _body_and_tail(np.abs(moments.means - center))
        spread_var = np.maximum(body / _NORMAL_BODY, tail / _NORMAL_TAIL) ** 2
        sample_std = np.where(repeated, np.sqrt(np.abs(moments.sample_var)), np.nan)
        noise_var = np.maximum(*_body_and_tail(sample_std)) ** 2
        # Where nearly all clients agree, to rounding or to the channel's noise, no scale is known.
        floor = (1e-14 * center) ** 2 + 2 * _median(np.where(present, moments.channel_var, np.nan))
        scaled = (present.sum(0) >= recipe.SCREEN_FEWEST_CLIENTS) & (spread_var > floor)
        noisy = scaled & (repeated.sum(0) >= recipe.SCREEN_FEWEST_CLIENTS) & (noise_var > 0)
        return cls(center, np.where(scaled, spread_var, np.inf), np.where(noisy, noise_var, np.inf))

    def flags(self, moments: Moments) -> Flags:
        """The outlying cells. A client with a third of its columns outlying is flagged whole."""
        record_var = np.nan_to_num(self.noise_var, posinf=0.0)
        own_var = moments.evidence.of_means(moments.counts, lambda counts: ratio(record_var, counts))
        # A client with few records may be as far out as its own noise explains.
        distance = (moments.means - self.center) ** 2
        outlying = distance / recipe.OUTLIER_DISTANCE**2 > np.maximum(self.spread_var, own_var)
        noisy = moments.sample_var / recipe.OUTLIER_SPREAD**2 > self.noise_var
        if outlying.any() or noisy.any():
            # One wild record moves a mean by just one of its own standard errors. That is noise.
            outlying = noisy | (outlying & (distance * moments.counts > 2 * moments.sample_var))
            whole = outlying.mean(1) >= recipe.WHOLE_CLIENT_SHARE
            outlying[whole] = moments.counts[whole] > 0
        return outlying
