"""Lower bounds, with constants, on the worst-case summed squared error of an estimate. They hold for any n.

Where a bound is a maximum over a free parameter, every value of it is valid, so an inexact search is safe.
"""

import math

import numpy as np
from scipy import special

from fedshrink import constraints
from fedshrink._base import checks, solve
from fedshrink.bounds._fisher import gaussian_trace_cap, van_trees
from fedshrink.bounds._results import Bound, ProtocolClass, Rate
from fedshrink.constraints import Bits, Constraint

_ANY_PROTOCOL = ProtocolClass.BLACKBOARD
_CUBE, _SIMPLEX = "all probabilities", "all laws on the symbols"


def _checked_sizes(
    users: int, dim: int, constraint: Constraint, least_dim: int = 1
) -> tuple[int, int, Constraint]:
    return (
        checks.integer("users", users),
        checks.integer("dim", dim, least_dim),
        constraints.checked(constraint),
    )


def sdpi_bernoulli_risk(*, users: int, dim: int = 1, constraint: Constraint) -> Bound:
    """B0: the probabilities of `dim` bits, by the lecture's own route through Assouad.

    `bernoulli_risk` and `product_bernoulli_risk` are several times larger.

    Args:
        users: The number of users.
        dim: The number of coordinates.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        A lower bound on the worst-case summed squared error.

    Raises:
        ValueError: If `users` or `dim` is under 1.
    """
    users, dim, limit = _checked_sizes(users, dim, constraint)
    information = users * limit.information_nats / dim
    step = min(1 / 4, 1 / (18 * information))
    return Bound(
        dim * step * (1 - math.sqrt(8 * information * step)), "B0", ProtocolClass.PUBLIC_COINS, _CUBE
    )


def bernoulli_risk(*, users: int, constraint: Constraint) -> Bound:
    """B1: one probability. Randomized response nears it as the users grow.

    Args:
        users: The number of users.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        A lower bound on the worst-case mean squared error.

    Raises:
        ValueError: If `users` is under 1.
    """
    users, _, limit = _checked_sizes(users, 1, constraint)
    return Bound(1 / (4 * (1 + math.sqrt(users * limit.contraction)) ** 2), "B1", _ANY_PROTOCOL, _CUBE)


def product_bernoulli_risk(*, users: int, dim: int, constraint: Constraint) -> Bound:
    """B2: the probabilities of `dim` independent bits.

    Args:
        users: The number of users.
        dim: The number of coordinates.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        A lower bound on the worst-case summed squared error.

    Raises:
        ValueError: If `users` or `dim` is under 1.
    """
    users, dim, limit = _checked_sizes(users, dim, constraint)
    heard = users * min(limit.chi2_information, 2 * limit.information_nats) / dim

    def under_prior(log_shape: float) -> float:
        shape = math.exp(log_shape)
        return dim / 4 / (heard * (1 + 1 / shape) ** 2 + shape + 1)

    apart = dim * bernoulli_risk(users=users, constraint=limit)
    return Bound(max(solve.maximum(under_prior, -40, 40), apart), "B2", _ANY_PROTOCOL, _CUBE)


def gaussian_risk(
    *, users: int, dim: int, constraint: Constraint, radius: float = 1.0, noise_var: float = 1.0
) -> Bound:
    """B3: the mean theta of N(theta, noise_var I), from one draw a user.

    Args:
        users: The number of users.
        dim: The number of coordinates.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.
        radius: The largest size of a coordinate of theta. It may be infinite.
        noise_var: The variance of each coordinate of a draw.

    Returns:
        A lower bound on the worst-case summed squared error, in the units of `noise_var`.

    Raises:
        ValueError: If `users` or `dim` is under 1, or `radius` or `noise_var` is not positive.
    """
    trace = gaussian_trace_cap(constraint, dim) / checks.positive("noise_var", noise_var)
    value = van_trees(
        trace=trace, width=2 * checks.positive("radius", radius, infinite=True), users=users, dim=dim
    )
    return Bound(value, "B3", _ANY_PROTOCOL, f"means within {radius:g} of zero in each coordinate")


def _mean_largest(dim: int, shape: float) -> float:
    """The mean of a Dirichlet draw's largest entry, from the quantiles of the largest of `dim` gammas."""
    scores = np.linspace(-8.5, 8.5, 137)
    weights = np.exp(-(scores**2) / 2)
    largest = special.gammainccinv(shape, -np.expm1(special.log_ndtr(scores) / dim))
    return float(weights @ largest / weights.sum()) / (dim * shape)


def distribution_risk(*, users: int, dim: int, constraint: Constraint) -> Bound:
    """B4: a law on `dim` symbols. It is van Trees's inequality under a Dirichlet prior.

    Args:
        users: The number of users.
        dim: The number of symbols.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        A lower bound on the worst-case summed squared error.

    Raises:
        ValueError: If `users` is under 1 or `dim` is under 2.

    >>> f"{distribution_risk(users=100_000, dim=256, constraint=Bits(4)):.3g}"
    '6.68e-05'
    """
    users, dim, limit = _checked_sizes(users, dim, constraint, least_dim=2)
    tau = limit.chi2_information

    def under_prior(log_total: float) -> float:
        total = math.exp(log_total)
        spread = (1 - 1 / dim) * total / (total + 1)
        heard = min(tau * _mean_largest(dim, total / dim), limit.contraction * spread)
        if not isinstance(limit, Bits):
            heard = min(heard, 4 * tau * (total / dim + 1) / (total + 1))
        return spread**2 / (users * heard + total * spread)

    # The prior's weight starts at 0.01, down to which the quadrature is accurate.
    return Bound(
        solve.maximum(under_prior, math.log(0.01), math.log(users * dim) / 2 + 3),
        "B4",
        _ANY_PROTOCOL,
        _SIMPLEX,
    )


def effective_symbols(dim: int, constraint: Constraint) -> float:
    """In the rates, how many symbols a message can tell apart."""
    limit = constraints.checked(constraint)
    if isinstance(limit, Bits):
        return min(limit.chi2_information + 1, dim)
    return limit.epsilon**2 if limit.epsilon <= 1 else min(math.exp(limit.epsilon), dim)


def mean_risk_rate(*, users: int, dim: int = 1, constraint: Constraint) -> Rate:
    """The order of the risk for Bernoulli, product Bernoulli and Gaussian means, given many users.

    Args:
        users: The number of users.
        dim: The number of coordinates.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        The order of the summed squared error, which is not a bound.

    Raises:
        ValueError: If `users` or `dim` is under 1.
    """
    users, dim, limit = _checked_sizes(users, dim, constraint)
    heard = limit.bits if isinstance(limit, Bits) else min(limit.epsilon, limit.epsilon**2)
    return Rate(dim**2 / (users * min(heard, dim)), "the rate for means", _ANY_PROTOCOL, "bounded means")


def distribution_risk_rate(*, users: int, dim: int, constraint: Constraint) -> Rate:
    """The order of the risk for a law on `dim` symbols, given many users.

    Args:
        users: The number of users.
        dim: The number of symbols.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        The order of the summed squared error, which is not a bound.

    Raises:
        ValueError: If `users` is under 1 or `dim` is under 2.
    """
    users, dim, limit = _checked_sizes(users, dim, constraint, least_dim=2)
    return Rate(dim / (users * effective_symbols(dim, limit)), "the rate for laws", _ANY_PROTOCOL, _SIMPLEX)
