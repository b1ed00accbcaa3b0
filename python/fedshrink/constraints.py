"""The two limits on what a user may send. Each has four constants, from which every bound is built."""

import math
from dataclasses import dataclass
from functools import cached_property

from fedshrink._base import checks, solve

__all__ = ["Bits", "Constraint", "LocalPrivacy"]

# Within these, exp(epsilon) and its square roots and inverses stay ordinary floats.
LEAST_EPSILON, MOST_EPSILON = 1e-50, 500.0
_LOG_ROOT_TAU = math.log(math.tau) / 2


@dataclass(frozen=True)
class Bits:
    """Each user sends a message of this fixed length in bits: k in the lecture. It promises no privacy.

    Args:
        bits: The whole number of bits, from 1 to 2**31.

    Raises:
        ValueError: If `bits` is outside that range.
        TypeError: If it is not an integer.

    >>> Bits(4).chi2_information
    15.0
    """

    bits: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", checks.integer("bits", self.bits, most=2**31))

    def __str__(self) -> str:
        return f"{self.bits:,} bit{'s' * (self.bits > 1)} a user"

    @property
    def information_nats(self) -> float:
        """The most mutual information between a user's data and its message, in nats."""
        return self.bits * math.log(2)

    @property
    def chi2_information(self) -> float:
        """tau: the most chi-square information between a user's data and its message."""
        return 2.0**self.bits - 1 if self.bits < 1024 else math.inf

    @property
    def contraction(self) -> float:
        """eta: the largest strong data processing coefficient, for KL, of a channel that is allowed."""
        return 1.0

    @cached_property
    def gaussian_fisher(self) -> float:
        """The largest trace of a message's Fisher information about the mean of N(theta, I)."""
        from scipy import special

        cut = -special.ndtri_exp(-self.information_nats)
        return float(2 / math.pi / special.erfcx(cut / math.sqrt(2)) ** 2)


@dataclass(frozen=True)
class LocalPrivacy:
    """No report is more than exp(epsilon) times likelier under one input than under another.

    Args:
        epsilon: The privacy level, in nats, from 1e-50 to 500. Less is more private.

    Raises:
        ValueError: If `epsilon` is outside that range.
        TypeError: If it is not a number.

    >>> round(LocalPrivacy(1.0).information_nats, 4)
    0.1233
    """

    epsilon: float

    def __post_init__(self) -> None:
        epsilon = checks.positive("epsilon", self.epsilon, MOST_EPSILON)
        object.__setattr__(self, "epsilon", checks.number("epsilon", epsilon, LEAST_EPSILON))

    def __str__(self) -> str:
        return f"local privacy of epsilon = {self.epsilon:g}"

    @property
    def information_nats(self) -> float:
        """The most mutual information between a user's data and its report, in nats."""
        if self.epsilon < 1e-3:  # The formula cancels, and its first term is just above it.
            return self.epsilon**2 / 8
        excess = self.epsilon / -math.expm1(-self.epsilon) - 1
        return excess - math.log1p(excess)

    @property
    def chi2_information(self) -> float:
        """tau: the most chi-square information between a user's data and its report."""
        return math.sinh(self.epsilon / 2) ** 2

    @property
    def contraction(self) -> float:
        """eta: the largest strong data processing coefficient, for KL, of a channel that is allowed."""
        return math.tanh(self.epsilon / 2) ** 2

    @property
    def row_kl_nats(self) -> float:
        """The most KL divergence between the reports' laws under two inputs, in nats."""
        return self.epsilon * math.tanh(self.epsilon / 2)

    @cached_property
    def gaussian_fisher(self) -> float:
        """The largest trace of a report's Fisher information about the mean of N(theta, I)."""
        gain = math.expm1(self.epsilon)

        def excess(cut: float) -> float:
            mass = 1 + gain * math.erfc(cut / math.sqrt(2)) / 2
            return cut * mass - gain * math.exp(-cut * cut / 2 - _LOG_ROOT_TAU)

        return solve.root(excess, 0.0, min(gain, 1 + math.sqrt(2 * self.epsilon))) ** 2


Constraint = Bits | LocalPrivacy


def checked(constraint: Constraint) -> Constraint:
    if not isinstance(constraint, Constraint):
        raise TypeError(f"constraint must be Bits(k) or LocalPrivacy(epsilon), not {constraint!r}")
    return constraint
