"""How far from its centre a group may lie before it counts as one of the tail's.

A group enters the tail only if neither its level nor its own records explain its distance.
Without that, a wild record would pass for a wild group.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model._outcome import Outcome
from fedshrink.summaries import Moments


@dataclass(frozen=True)
class Allowance:
    """What explains distances, in a column's own unit.

    Attributes:
        own_var: The variance of each mean by the group's own records.
        lone: The means of a single record, which cannot show that it is not a wild one.
    """

    outcome: Outcome
    own_var: Floats
    lone: Flags

    @classmethod
    def of(cls, moments: Moments, outcome: Outcome) -> Self:
        """The allowance of these clients."""
        # The variance of a Poisson count is its own rate.
        record_var = np.nan_to_num(moments.means) if moments.evidence.counts_events else moments.sample_var
        own_var = ratio(np.maximum(record_var, 0.0), moments.counts)
        return cls(outcome, own_var, (moments.counts == 1) & moments.evidence.estimated)

    def squares(self, distances: Floats, centers: Floats, between_var: Floats, noise_var: Floats) -> Floats:
        """The squared `distances` from `centers`, over the factor by which each group may vary more."""
        squares, inverse = distances * distances, 1 / (between_var + 1e-300 + noise_var)
        with np.errstate(over="ignore"):  # An infinite factor explains any distance.
            factor = np.maximum((between_var + np.where(self.lone, squares, self.own_var)) * inverse, 1.0)
            if self.outcome.power.any():
                linear = centers + distances * (between_var * inverse)
                np.maximum(
                    factor, ratio(self.outcome.variance(linear), self.outcome.variance(centers)), out=factor
                )
        return squares / factor
