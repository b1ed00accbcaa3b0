"""The fitted numbers of a population."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink.model._adjustment import Adjustment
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
    adjustment: Adjustment
    clients: Floats
    typical_var: Floats
    joint: Joint | None = None

    @property
    def doubts_spread(self) -> bool:
        """Whether estimates and standard errors are averaged over the values of the spread."""
        return _RULES[self.estimator] is averaged

    def shrink(self, moments: Moments, design: Design) -> Posterior:
        """What each client should believe of its own true means."""
        return self._apply(_RULES[self.estimator], moments, design)

    def with_doubt(self, posterior: Posterior, moments: Moments, design: Design) -> Posterior:
        """The result of `shrink`, with a variance for intervals that counts the doubt about the spread."""
        if self.doubts_spread:
            return posterior
        doubting = self._apply(averaged, moments, design)
        error_var = doubting.variance + (posterior.estimate - doubting.estimate) ** 2
        return replace(posterior, variance=np.maximum(posterior.variance, error_var))

    def _apply(
        self, rule: Callable[["Model", Seen], Posterior], moments: Moments, design: Design
    ) -> Posterior:
        if self.adjustment:
            moments = self.adjustment.applied(moments, design.mix)
        seen = (Seen.of(self, block, design.take(rows)) for rows, block in moments.row_blocks())
        posterior = Posterior.stacked([rule(self, each) for each in seen])
        if not self.adjustment:
            return posterior
        variance = posterior.variance + (1 - posterior.pull) ** 2 * self.adjustment.error_var(design.mix)
        # An adjusted mean can leave the range of the records, where no true mean is.
        in_range = np.where(
            posterior.support == self.outcome.support,
            np.clip(posterior.estimate, *self.outcome.ends),
            posterior.estimate,
        )
        return replace(posterior, estimate=in_range, variance=variance)


# A coded fit equals no other package's anyway, and may know its spread far less well than a client its mean.
_RULES = {"auto": averaged, "reml": at_best_spread, "coded reml": averaged}
