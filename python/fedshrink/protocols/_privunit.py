"""PrivUnitG: a whole vector under local privacy, for large epsilon and many coordinates."""

import functools
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fedshrink._base import checks, quadrature, solve
from fedshrink._base.arrays import Floats, Integers
from fedshrink.protocols._coins import Coins
from fedshrink.protocols._protocol import Reports
from fedshrink.protocols._signs import OnGaussians

# Reports lie on this grid, so that the low bits of a float cannot betray the input.
_STEP = 1 / 512
# This share of exp(epsilon) - 1 is left unspent. It covers rounding, which moves a report's chance by about
# 1e-13 of itself for each of up to 2**24 coordinates.
_MARGIN = 2.0**-16


def _normal_above(cut: float, coins: Coins, *shape: int) -> Floats:
    """Standard normals, given that they pass `cut`. No value is too large to be drawn."""
    return np.asarray(-special.ndtri_exp(special.log_ndtr(-cut) + coins.log_uniform(*shape)))


@functools.lru_cache
def _lost_share(dim: int, length: float, clip: float) -> float:
    """A clipped row's mean is theta times E min(1, clip / |X|), for X in two more dimensions."""
    counts, weights = quadrature.poisson(length**2 / 2)
    dof = dim + 2 + 2 * counts
    inverse_length = 1 / (math.sqrt(2) * special.poch((dof - 1) / 2, 0.5))
    return float(
        weights @ (special.chdtrc(dof, clip**2) - clip * inverse_length * special.chdtrc(dof - 1, clip**2))
    )


@dataclass(frozen=True, eq=False, repr=False)
class PrivUnitG(OnGaussians):
    """A normal vector, exp(epsilon) times likelier where it leans far towards the user's own.

    It estimates a Gaussian mean. A report takes 16 bits a coordinate. As sent, it is (epsilon, delta)-private
    with delta under 1e-12, at every epsilon.

    Args:
        dim: The number of coordinates, from 1 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: It must be None.
        radius: The largest size of a coordinate of the mean, in the units of the data.
        noise_var: The variance of each coordinate of a user's row.
        clip: A longer row is first shortened to this Euclidean length. That trades bias for variance, and
            `risk` counts both. By default it is four standard deviations past any row's typical length.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: If `epsilon` is missing or `bits` is given.
    """

    _constraints, _needs_ids = ("epsilon",), False

    _: KW_ONLY
    clip: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        longest = math.sqrt(self.dim * (self.radius**2 + self.noise_var)) + 4 * self._std
        self._set("clip", longest if self.clip is None else checks.positive("clip", self.clip, 1e140))

    @property
    def report_bits(self) -> int:
        return 16 * self.dim

    @property
    def _threshold(self) -> float:
        """G: how far a report must lean along the user's direction to be favoured."""
        return math.sqrt(self.constraint.gaussian_fisher)

    @property
    def _odds(self) -> float:
        """The odds that a report is drawn past the threshold, against its being plain noise."""
        return math.expm1(self.epsilon or 0.0) * (1 - _MARGIN) * float(special.ndtr(-self._threshold))

    @functools.cached_property
    def _lean(self) -> float:
        """A report's mean length along the user's direction. Without the margin it would be G."""
        mean_past = math.sqrt(2 / math.pi) / float(special.erfcx(self._threshold / math.sqrt(2)))
        return self._odds / (1 + self._odds) * mean_past

    def _encode(self, values: NDArray[Any], ids: Integers, coins: Coins) -> Reports:
        count, largest = len(values), np.abs(values, dtype=np.float64).max(1, keepdims=True)
        # A row of zeros may take any direction, since it is then as likely to be reversed.
        scaled = np.where(largest > 0, values / np.where(largest > 0, largest, 1.0), 1.0)
        length = np.linalg.norm(scaled, axis=1, keepdims=True)
        kept = (
            coins.uniform(count, 1)
            < (1 + np.minimum(np.minimum(largest, self.clip or 0.0) * length / (self.clip or 0.0), 1)) / 2
        )
        direction = scaled * np.where(kept, 1.0, -1.0) / length

        vectors = _normal_above(0.0, coins, count, self.dim)
        vectors *= np.where(coins.chance(0.5, count, self.dim), 1.0, -1.0)
        # Plain noise owes nothing to the input, and can be any report. That is what hides the others.
        plain = coins.chance(1 / (1 + self._odds), count)
        move = _normal_above(self._threshold, coins, count) - np.einsum("ij,ij->i", vectors, direction)
        vectors += np.where(plain, 0.0, move)[:, None] * direction
        # The grid ends 32 standard deviations past the largest threshold.
        return np.asarray(np.clip(np.rint(vectors / _STEP), -32767, 32767).astype("<i2").view(np.uint8))

    def _tally(self, reports: Reports, ids: Integers) -> Integers:
        return np.asarray(np.ascontiguousarray(reports).view("<i2").sum(0, dtype=np.int64))

    def _estimate(self, tally: Floats, users: int) -> Floats:
        return tally * (_STEP * (self.clip or 0.0) / (users * self._lean))

    def _project(self, estimate: Floats) -> Floats:
        return np.clip(estimate, -self.radius, self.radius)

    def _risk_at(self, users: int, length: float) -> float:
        clip = self.clip or 0.0
        lost = _lost_share(self.dim, length / self._std, clip / self._std)
        mean_square = (
            clip**2 * (self.dim * (1 + _STEP**2 / 12) + self._threshold * self._lean) / self._lean**2
        )
        return (mean_square - ((1 - lost) * length) ** 2) / users + (lost * length) ** 2

    def _risk(self, users: int, truth: Floats) -> float:
        return self._risk_at(users, float(np.linalg.norm(truth)))

    def _worst_risk(self, users: int) -> float:
        return solve.maximum(
            lambda length: self._risk_at(users, length), 0, self.radius * math.sqrt(self.dim), points=9
        )

    def _planning_risk(self, users: int) -> float:
        return max(self._risk_at(users, length) for length in (0.0, self.radius * math.sqrt(self.dim)))
