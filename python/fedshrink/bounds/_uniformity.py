"""Tool III: testing whether a law on `dim` symbols is uniform, or at least `distance` from it.

Distances are in total variation.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from fedshrink import constraints
from fedshrink._base import checks
from fedshrink._base.arrays import Floats
from fedshrink.bounds._contraction import channel_and_input
from fedshrink.bounds._results import Bound, ProtocolClass, Rate
from fedshrink.bounds._risks import effective_symbols
from fedshrink.constraints import Constraint

_LEAST_DISTANCE = 1e-50


def _tilt(dim: int, distance: float) -> float:
    """How far each paired symbol's probability moves, over 1 / dim. An odd symbol out stays."""
    paired = checks.integer("dim", dim, 2) // 2 * 2
    return 2 * checks.number("distance", distance, _LEAST_DISTANCE, paired / dim / 2) * dim / paired


def _describe_laws(distance: float) -> str:
    return f"the uniform law and those {distance:g} from it"


def paninski(signs: ArrayLike, distance: float, dim: int | None = None) -> Floats:
    """The law that moves each pair of symbols apart from uniform, by that pair's sign.

    Args:
        signs: 1 or -1 for each pair.
        distance: The total variation from the uniform law. It is positive and at most 1/2, or (1 - 1 / dim)
            / 2 for an odd number of symbols.
        dim: The number of symbols: twice the signs, which is the default, or one more that stays.

    Returns:
        The probability of each symbol.

    Raises:
        ValueError: If a sign, `distance` or `dim` is outside its range.

    >>> paninski([1, -1], distance=0.1)
    array([0.3, 0.2, 0.2, 0.3])
    """
    v = checks.finite_array("signs", signs).ravel()
    checks.require("signs", v, np.abs(v) == 1, "1 or -1")
    dim = 2 * len(v) if dim is None else checks.integer("dim", dim, 2 * len(v), 2 * len(v) + 1)
    return (1 + _tilt(dim, distance) * np.append(np.column_stack([v, -v]), np.zeros(dim % 2))) / dim


def message_law(law: ArrayLike, matrix: ArrayLike) -> Floats:
    """The law of a user's message, when its symbol goes through a channel.

    Args:
        law: The probability of each symbol.
        matrix: The channel. It has a row for each input, which is the law of the output.

    Returns:
        The probability of each message.

    Raises:
        ValueError: If `law` or a row of `matrix` is not a law, or their sizes differ.
    """
    rows, law = channel_and_input(matrix, law, "law")
    return law @ rows


def _mixture_chi2(users: int, dim: int, distance: float, norm: float) -> float:
    x = 2 * checks.integer("users", users) * _tilt(dim, distance) ** 2 * norm / dim
    return math.expm1(-math.log1p(-x * x) / 2) if x < 1 else math.inf


def paninski_chi2(matrix: ArrayLike, *, users: int, distance: float) -> Bound:
    """A cap on the chi-square between all users' messages under a random Paninski law and under uniform.

    Args:
        matrix: The channel. It has a row for each input, which is the law of the output.
        users: The number of users.
        distance: The total variation from the uniform law. It is positive and at most 1/2, or (1 - 1 / dim)
            / 2 for an odd number of symbols.

    Returns:
        An upper bound on the divergence, which is infinite once the users are many.

    Raises:
        ValueError: If `matrix` has one row or a row that is not a law, `users` is under 1 or `distance` is
            outside its range.
    """
    rows = checks.probabilities("matrix", matrix, 2)
    output, paired = rows.mean(0), len(rows) // 2 * 2
    gaps = (rows[0:paired:2] - rows[1:paired:2])[:, output > 0] / np.sqrt(output[output > 0])
    gram = gaps @ gaps.T if len(gaps) < gaps.shape[1] else gaps.T @ gaps
    value = _mixture_chi2(users, len(rows), distance, float(np.linalg.norm(gram)) / (2 * len(rows)))
    return Bound(value, "Paninski's mixture", ProtocolClass.PRIVATE_COINS, "this channel", side="upper")


def _largest_norm(dim: int, constraint: Constraint) -> float:
    limit = constraints.checked(constraint)
    pairs = checks.integer("dim", dim, 2) // 2
    return math.sqrt(limit.contraction * min(limit.chi2_information, pairs * limit.contraction))


def uniformity_users(*, dim: int, distance: float, constraint: Constraint, error: float = 1 / 3) -> Bound:
    """B5: with fewer users than this, no test keeps both of its errors at most `error`.

    Args:
        dim: The number of symbols.
        distance: The total variation from the uniform law. It is positive and at most 1/2, or (1 - 1 / dim)
            / 2 for an odd number of symbols.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.
        error: The largest chance of each kind of error, from 0 to 1/2.

    Returns:
        A lower bound on the number of users. It is not rounded.

    Raises:
        ValueError: If `dim` is under 2, or `distance` or `error` is outside its range.

    >>> from fedshrink import Bits
    >>> math.ceil(uniformity_users(dim=256, distance=0.1, constraint=Bits(1)))
    2310
    """
    chi2 = 4 * (1 - 2 * checks.number("error", error, 0, 0.5)) ** 2
    value = (
        math.sqrt(1 - (1 + chi2) ** -2)
        * dim
        / (2 * _tilt(dim, distance) ** 2 * _largest_norm(dim, constraint))
    )
    return Bound(value, "B5", ProtocolClass.PUBLIC_COINS, _describe_laws(distance))


def uniformity_error(*, users: int, dim: int, distance: float, constraint: Constraint) -> Bound:
    """B5 the other way: the least mean of a test's two errors.

    Args:
        users: The number of users.
        dim: The number of symbols.
        distance: The total variation from the uniform law. It is positive and at most 1/2, or (1 - 1 / dim)
            / 2 for an odd number of symbols.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        A lower bound on the mean of the two chances of error, from 0 to 1/2.

    Raises:
        ValueError: If `users` is under 1, `dim` is under 2 or `distance` is outside its range.
    """
    chi2 = _mixture_chi2(users, dim, distance, _largest_norm(dim, constraint))
    return Bound(
        max(0.5 - math.sqrt(chi2) / 4, 0.0), "B5", ProtocolClass.PUBLIC_COINS, _describe_laws(distance)
    )


def uniformity_users_rate(
    *, dim: int, distance: float, constraint: Constraint, within: ProtocolClass = ProtocolClass.PUBLIC_COINS
) -> Rate:
    """The lecture's table: the order of the users that a test needs, with private or public coins.

    Args:
        dim: The number of symbols.
        distance: The total variation from the uniform law. It is positive and at most 1.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.
        within: `ProtocolClass.PRIVATE_COINS` or `ProtocolClass.PUBLIC_COINS`.

    Returns:
        The order of the number of users, which is not a bound.

    Raises:
        ValueError: If `dim` is under 2, `distance` is outside its range or `within` is another class.
    """
    if within not in (ProtocolClass.PRIVATE_COINS, ProtocolClass.PUBLIC_COINS):
        raise ValueError("the table covers only private coins and public coins")
    heard = effective_symbols(checks.integer("dim", dim, 2), constraint)
    cost = (
        dim / heard
        if within == ProtocolClass.PRIVATE_COINS
        else math.sqrt(dim) / min(heard, math.sqrt(heard))
    )
    value = math.sqrt(dim) / checks.number("distance", distance, _LEAST_DISTANCE, 1) ** 2 * cost
    return Rate(value, "the rate of users needed", ProtocolClass(within), _describe_laws(distance))
