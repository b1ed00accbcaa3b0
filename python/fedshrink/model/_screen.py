"""Finds clients too far from the rest to belong to their population, such as those in the wrong unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._columnwise import column_quantile, join_columns, quantile
from fedshrink.summaries import Moments, Support

# The normal law's 90th and 99th percentiles of the distance from its centre.
_NORMAL_BODY, _NORMAL_TAIL = 1.645, 2.576


def _body_and_tail(sizes: Floats, among: Flags, floor: Floats) -> tuple[Floats, Floats]:
    """The 90th and 99th percentiles without gross values. A skewed column earns a wider screen.

    Sizes up to `floor` cannot be told from zero, so they say nothing of what is gross.
    """
    ordered = np.sort(np.where(among, sizes, np.nan), axis=0)
    sound = quantile(ordered, recipe.SOUND_SHARE, among)
    body = quantile(ordered, 0.9, ordered <= np.where(sound > floor, recipe.GROSS * sound, np.inf))
    return body, quantile(ordered, 0.99, ordered <= recipe.GROSS * body)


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
        """A screen that flags nothing."""
        return cls(np.zeros(columns), np.full(columns, np.inf), np.full(columns, np.inf))

    @classmethod
    def fit(cls, moments: Moments) -> Self:
        """The scales of most of these clients."""
        present, repeated = moments.counts > 0, moments.dof > 0
        center = column_quantile(moments.means, 0.5, present)
        # Where nearly all clients agree, to rounding or to the channel's noise, no scale is known.
        floor, noise_floor = 1e-14 * np.abs(center), np.zeros_like(center)
        if moments.coded:
            floor += 3 * np.sqrt(column_quantile(moments.channel_var, 0.5, present))
            noise_floor += 3 * np.sqrt(moments.spread_channel_var.max(0))
        body, tail = _body_and_tail(np.abs(moments.means - center), present, floor)
        noise_body, noise_tail = _body_and_tail(np.sqrt(np.abs(moments.sample_var)), repeated, noise_floor)
        scaled = (present.sum(0) >= recipe.SCREEN_FEWEST_CLIENTS) & (body > floor)
        # Yes/no records cannot be in a wrong unit.
        scaled &= moments.column_support != Support.BINARY
        noisy = scaled & (repeated.sum(0) >= recipe.SCREEN_FEWEST_CLIENTS) & (noise_body > noise_floor)
        return cls(
            center,
            np.where(scaled, np.maximum(body / _NORMAL_BODY, tail / _NORMAL_TAIL) ** 2, np.inf),
            np.where(noisy, np.maximum(noise_body, noise_tail) ** 2, np.inf),
        )

    def flags(self, moments: Moments) -> Flags:
        """The outlying cells. A client with a third of its columns outlying is flagged whole."""
        distance = (moments.means - self.center) ** 2
        far = distance / recipe.OUTLIER_DISTANCE**2 > self.spread_var
        noisy = moments.sample_var / recipe.OUTLIER_SPREAD**2 > self.noise_var
        if not (far.any() or noisy.any()):
            return far
        # A client with few records may be as far out as its own noise explains.
        record_var = np.nan_to_num(self.noise_var, posinf=0.0)
        own_var = moments.evidence.of_means(moments.counts, lambda counts: ratio(record_var, counts))
        far &= distance / recipe.OUTLIER_DISTANCE**2 > own_var
        # One wild record moves a mean by just one of its own standard errors. That is noise.
        outlying = noisy | (far & (distance * moments.counts > 2 * moments.sample_var))
        whole = outlying.mean(1) >= recipe.WHOLE_CLIENT_SHARE
        outlying[whole] = moments.counts[whole] > 0
        return outlying


def screen_clients(moments: Moments) -> tuple[Screen, Flags]:
    """The screen, and the cells that pass it. Only records are screened: the tail serves other means."""
    present, repeated = moments.counts > 0, moments.dof > 0
    if not moments.evidence.estimated:
        return Screen.open(moments.width), present
    screen = join_columns([Screen.fit(block) for _, block in moments.column_blocks()])
    used = present.copy(order="K")
    for rows, block in moments.row_blocks():
        used[rows] &= ~screen.flags(block)
    # Without the flagged clients, some column might not be fitted at all.
    return (screen, used) if (repeated & used).any(0).all() else (Screen.open(moments.width), present)
