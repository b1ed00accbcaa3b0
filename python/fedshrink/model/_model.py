"""The fitted numbers of a population."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink.model._center import Center, Design
from fedshrink.model._joint import Joint
from fedshrink.model._noise import Noise
from fedshrink.model._outcome import Outcome
from fedshrink.model._posterior import Posterior
from fedshrink.model._prior import Prior
from fedshrink.model._screen import Screen
from fedshrink.model._shrinking import Seen, at_best_spread, averaged
from fedshrink.summaries import Moments


@dataclass(frozen=True)
class Model:
    """A population. Every array has a column's entries on its last axis.

    Attributes:
        estimator: The name of the method that fitted it.
        clients: How many the fit used.
        typical_var: The variance of a typical client's mean about its centre, as the server saw it.
        joint: The covariances, or None if columns are treated apart.
    """

    estimator: str
    center: Center
    prior: Prior
    noise: Noise
    outcome: Outcome
    screen: Screen
    clients: Floats
    typical_var: Floats
    joint: Joint | None = None

    def shrink(self, moments: Moments, design: Design) -> Posterior:
        """What each client should believe of its own true means."""
        return self._apply(_RULES[self.estimator], moments, design)

    def with_doubt(self, posterior: Posterior, moments: Moments, design: Design) -> Posterior:
        """The result of `shrink`, with a variance for intervals that counts the doubt about the spread."""
        if _RULES[self.estimator] is averaged:
            return posterior
        doubting = self._apply(averaged, moments, design)
        error_var = doubting.variance + (posterior.estimate - doubting.estimate) ** 2
        return replace(posterior, variance=np.maximum(posterior.variance, error_var))

    def _apply(
        self, rule: Callable[["Model", Seen], Posterior], moments: Moments, design: Design
    ) -> Posterior:
        seen = (Seen.of(self, block, design.take(rows)) for rows, block in moments.row_blocks())
        return Posterior.stacked([rule(self, each) for each in seen])


_RULES = {"auto": averaged, "reml": at_best_spread}
