"""What a client believes of its true means, and the intervals that follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.summaries import Support, Supports

_LEAST_SIZE = 0.5


@dataclass(frozen=True)
class Posterior:
    """Arrays with a row for each client and a column for each column.

    Attributes:
        variance: That of the true mean about `estimate`.
        pull: The share of its distance from `center` by which the `local` mean was moved.
        flagged: Where the client lies too far out, and keeps its local mean.
        support: The range of the true mean.
        off_edge: How far inside that range the mean could well lie, even if `estimate` is on its edge.
        dof: The degrees of freedom behind the noise.
    """

    estimate: Floats
    variance: Floats
    pull: Floats
    center: Floats
    flagged: Flags
    support: Supports
    off_edge: Floats
    local: Floats
    dof: Floats

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the parts."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def _laws(self, variance: Floats) -> Iterator[tuple[Flags, "_Law", "_Law"]]:
        """The cells of each bounded range, with their laws for the lower and for the upper end."""
        for support, law, top in ((Support.BINARY, _Beta, 1.0), (Support.NON_NEGATIVE, _Gamma, np.inf)):
            if (cells := (self.support == support) & (variance > 0)).any():
                mean, gap = self.estimate[cells], np.minimum(self.off_edge[cells], top / 2)
                yield (
                    cells,
                    law(np.minimum(mean, top - gap), variance[cells]),
                    law(np.maximum(mean, gap), variance[cells]),
                )

    def chance_above_center(self) -> Floats:
        """The probability that each true mean lies above `center`, under the law of its interval."""
        from scipy.special import stdtr

        gaps = self.estimate - self.center
        chance = np.where(
            self.variance > 0,
            stdtr(np.minimum(self.dof, 1e9), ratio(gaps, np.sqrt(self.variance))),
            (1 + np.sign(gaps)) / 2,
        )
        for cells, _, upper in self._laws(self.variance):
            chance[cells] = upper.above(np.clip(self.center[cells], 0, upper.top))
        return chance

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """The ends of an interval that holds the true mean with this probability."""
        from scipy.special import ndtri, stdtrit

        tail = (1 - level) / 2
        dof, column = np.unique(np.minimum(self.dof[:1], 1e9), return_inverse=True)
        # Student's t counts the error of the noise's variance.
        widths = -stdtrit(dof, tail)[column.ravel()] * np.sqrt(self.variance)
        low, high = self.estimate - widths, self.estimate + widths
        for cells, lower, upper in self._laws((widths / ndtri(tail)) ** 2):
            local = self.local[cells]
            low[cells] = np.where(local == 0, 0.0, lower.quantile(tail))
            high[cells] = np.where(local == upper.top, upper.top, upper.quantile(1 - tail))
        return np.minimum(low, self.estimate), np.maximum(high, self.estimate)


class _Gamma:
    top = np.inf

    def __init__(self, mean: Floats, variance: Floats) -> None:
        self._shape = np.clip((mean / np.sqrt(variance)) ** 2, recipe.LEAST_SHAPE, None)
        self._scale = np.sqrt(variance / self._shape)

    def quantile(self, share: float) -> Floats:
        from scipy.special import gammaincinv

        return np.asarray(gammaincinv(self._shape, share) * self._scale)

    def above(self, level: Floats) -> Floats:
        from scipy.special import gammaincc

        return np.asarray(gammaincc(self._shape, level / self._scale))


class _Beta:
    top = 1.0

    def __init__(self, mean: Floats, variance: Floats) -> None:
        size = np.maximum(mean * (1 - mean) / variance - 1, _LEAST_SIZE)
        self._shapes = np.maximum([mean * size, (1 - mean) * size], recipe.LEAST_SHAPE)

    def quantile(self, share: float) -> Floats:
        from scipy.special import betaincinv

        return np.asarray(betaincinv(self._shapes[0], self._shapes[1], share))

    def above(self, level: Floats) -> Floats:
        from scipy.special import betainc

        return np.asarray(betainc(self._shapes[1], self._shapes[0], 1 - level))


_Law = _Gamma | _Beta
