"""Bounds on the worst-case total regret of personalised estimation, after Zhou and Diggavi.

`noise_var` is that of a user's mean, `bits` are for a whole user, and `radius` is D in the ball
|mu|**2 <= dim * D**2. Each lower bound holds at the given `population_var`, known or not.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fedshrink import regret
from fedshrink._base import checks, solve
from fedshrink.bounds._results import Bound, ProtocolClass, Rate
from fedshrink.reference import zipf_exponent
from fedshrink.regret import Model

_ONE_ROUND, _ANY_PROTOCOL = ProtocolClass.PUBLIC_COINS, ProtocolClass.BLACKBOARD


def _describe_ball(radius: float) -> str:
    return "all means" if math.isinf(radius) else f"means in the ball of radius {radius:g} a coordinate"


def _checked_budget(bits: float, radius: float) -> tuple[float, float]:
    return checks.number("bits", bits, 0, infinite=True), checks.positive("radius", radius, infinite=True)


def minimax_regret(*, dim: int, noise_var: float, population_var: float) -> Bound:
    """Theorems III.1 and III.3: d R0. `estimators.pooled_mean` attains it. It is false on a ball.

    Args:
        dim: The length of the vector.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.

    Returns:
        A lower bound on the users' worst-case total regret, in the units of `noise_var`.

    Raises:
        ValueError: If `dim` is under 1, `noise_var` is not positive or `population_var` is negative.
    """
    return Bound(
        dim * Model(1, dim, noise_var, population_var).unit,
        "Theorems III.1 and III.3",
        _ANY_PROTOCOL,
        "all means",
    )


def le_cam_regret(*, noise_var: float, population_var: float, exact: bool = False) -> Bound:
    """Le Cam's two points, for one coordinate: R0 / 8, or 0.331 R0 with `exact`.

    Args:
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        exact: Whether to use the exact total variation, and not Pinsker's bound on it.

    Returns:
        A lower bound on the users' worst-case total regret, in the units of `noise_var`.

    Raises:
        ValueError: If `noise_var` is not positive or `population_var` is negative.
    """
    gap = 2.3812 if exact else 1.0
    overlap = 2 * special.ndtr(-gap / 2) if exact else 1 - gap / 2
    over = f"any means with two that are {gap:g} standard errors of the users' average apart"
    return Bound(
        gap**2 / 4 * overlap * Model(1, 1, noise_var, population_var).unit, "Le Cam", _ANY_PROTOCOL, over
    )


def regret_rate(*, dim: int, noise_var: float, population_var: float) -> Rate:
    """Theorem IV.1: the order of the minimax regret, given enough bits.

    Args:
        dim: The length of the vector.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.

    Returns:
        The order of the total regret, which is not a bound.

    Raises:
        ValueError: If `dim` is under 1, `noise_var` is not positive or `population_var` is negative.
    """
    return Rate(
        dim * Model(1, dim, noise_var, population_var).unit, "Theorem IV.1", _ONE_ROUND, _describe_ball(1)
    )


def constrained_regret_rate(
    *, users: int, dim: int, noise_var: float, population_var: float, bits: float
) -> Rate:
    """Theorem IV.4 as printed. Without its constant it can exceed a regret that is achieved.

    Args:
        users: The number of users, m.
        dim: The length of the vector.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        bits: The bits in a user's whole message. They may be infinite.

    Returns:
        The order of the total regret, which is not a bound.

    Raises:
        ValueError: If `users` is under 2, `dim` is under 1, `bits` is negative, `noise_var` is not positive
            or `population_var` is negative.
    """
    model = Model(checks.integer("users", users, 2), dim, noise_var, population_var)
    heard = min(_checked_budget(bits, 1)[0] * math.log(users), dim)
    factor = min(users / model.total_var, users / math.log(users), dim / heard if heard else math.inf)
    return Rate(dim * model.unit * factor, "Theorem IV.4", _ONE_ROUND, _describe_ball(1))


def fano_regret(
    *, users: int, dim: int, noise_var: float, population_var: float, bits: float, radius: float = 1.0
) -> Bound:
    """Theorem IV.4 with the constants of its proof, from 4 users and 5 coordinates. It is very loose.

    Args:
        users: The number of users, m.
        dim: The length of the vector.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        bits: The bits in a user's whole message. They may be infinite.
        radius: D, in the ball |mu|**2 <= dim * D**2. It may be infinite.

    Returns:
        A lower bound on the users' worst-case total regret, in the units of `noise_var`.

    Raises:
        ValueError: If `users` is under 4, `dim` is under 5, `bits` or `population_var` is negative, or
            `noise_var` or `radius` is not positive.
    """
    model = Model(checks.integer("users", users, 4), checks.integer("dim", dim, 5), noise_var, population_var)
    bits, radius = _checked_budget(bits, radius)
    heard = min(3200 * bits * math.log(2) * math.log(users), dim)
    gap = min(radius**2, model.total_var / max(400 * math.log(users), 100 * (users - 1) * heard / dim))
    value = users * model.weight**2 * gap * (dim // 6 + 1) * (0.835 - 6 * math.log(2) / dim)
    return Bound(value, "Theorem IV.4 by Fano", _ONE_ROUND, _describe_ball(radius))


def ball_prior_information(dim: int) -> float:
    """kappa: the least Fisher information a coordinate of any prior on the ball of radius 1 a coordinate."""
    order, low, zero = dim / 2 - 1, 1.0, 3.5
    if order >= 1:
        # The first zero of the Bessel function lies between these (Qu and Wong, 1999).
        low = order + 1.8557570 * order ** (1 / 3)
        zero = order + 1.8557571 * order ** (1 / 3) + 1.0331504 * order ** (-1 / 3)
    if order < 1e4:
        zero = solve.root(lambda x: -float(special.jv(order, x)), low, zero)
    return float(4 * zero**2 / dim**2)


def personalized_regret(
    *,
    users: int,
    dim: int,
    noise_var: float,
    population_var: float,
    bits: float = math.inf,
    radius: float = 1.0,
) -> Bound:
    """The van Trees bound: d R0 m / (1 + (m - 1)(1 - 4**(-bits / d)) + kappa v / D**2).

    It holds for one message a user, sent at once or in turn, whose fixed length, entropy, prefix-free
    mean length or mutual information is at most `bits` on average over the users, at every mean in the
    ball. Where lengths vary up to L bits, pass L + 1.

    Args:
        users: The number of users, m.
        dim: The length of the vector.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        bits: The bits in a user's whole message. They may be infinite.
        radius: D, in the ball |mu|**2 <= dim * D**2. It may be infinite.

    Returns:
        A lower bound on the users' worst-case total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, `bits` or `population_var` is negative, or `noise_var` or `radius`
            is not positive.

    >>> round(personalized_regret(users=100, dim=16, noise_var=0.1, population_var=1.0, bits=16), 3)
    0.188
    """
    model, (bits, radius) = Model(users, dim, noise_var, population_var), _checked_budget(bits, radius)
    information = (
        1
        - (users - 1) * math.expm1(-math.log(4) * bits / dim)
        + ball_prior_information(dim) * model.total_var / radius / radius
    )
    return Bound(
        dim * model.unit * users / information, "van Trees", ProtocolClass.SEQUENTIAL, _describe_ball(radius)
    )


@dataclass(frozen=True)
class PaperParameters:
    """The scheme of Theorem IV.3.

    Attributes:
        channel_var: sigma_s**2, the channel's noise.
        signal_var: The most that a coordinate of x can have as its mean square.
        proposal_var: sigma_q**2, their sum.
        information_bits: b, the most mutual information in a user's message.
        zipf_exponent: lambda, if all coordinates were one block.
        budget_bits: b + log2(b + 1) + 5, the most that such a message's mean length can be.
        regret: The exact regret of eq. 8 as printed, at the worst mean of the ball.
    """

    channel_var: float
    signal_var: float
    proposal_var: float
    information_bits: float
    zipf_exponent: float
    budget_bits: float
    regret: Bound


def paper_parameters(
    *,
    users: int,
    dim: int,
    noise_var: float,
    population_var: float,
    max_population_var: float | None = None,
    radius: float = 1.0,
) -> PaperParameters:
    """The parameters of the scheme of Theorem IV.3.

    The printed channel noise, noise_var**2 / (S**2 m), is kept at most `noise_var`, as the proof needs.

    Args:
        users: The number of users, m.
        dim: The length of the vector.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        max_population_var: S**2, the most that the scheme must allow for. By default it is
            `population_var`.
        radius: D, in the ball |mu|**2 <= dim * D**2.

    Returns:
        The scheme's variances, its bits for a whole user, and its regret.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0, `radius` is negative,
            or `max_population_var` is under `population_var`.
    """
    model, radius = Model(users, dim, noise_var, population_var), checks.number("radius", radius, 0, 1e140)
    most = (
        population_var
        if max_population_var is None
        else checks.number("max_population_var", max_population_var, population_var)
    )
    channel_var = noise_var * noise_var / max(most * users, noise_var)
    signal_var = noise_var + radius**2 + most
    bits = dim / 2 * math.log2(1 + signal_var / channel_var)
    # The regret grows with the spread of mu's entries, and two opposite ones can hold it all.
    worst = np.zeros(model.dim)
    worst[:2] = (radius * math.sqrt(dim / 2) * np.array([1, -1]))[:dim]
    exact = regret.hierarchical_james_stein(
        users, dim, noise_var, population_var, mean=worst, positive_part=False, channel_var=channel_var
    )
    achieved = Bound(exact, "Theorem IV.3", _ONE_ROUND, _describe_ball(radius), side="upper")
    return PaperParameters(
        channel_var,
        signal_var,
        channel_var + signal_var,
        bits,
        zipf_exponent(bits),
        bits + math.log2(bits + 1) + 5,
        achieved,
    )
