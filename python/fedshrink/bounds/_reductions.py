"""Tool I: from a cap on information to a lower bound on summed squared error.

Each result holds for every protocol that meets the cap it is given.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from fedshrink import constraints
from fedshrink._base import checks
from fedshrink.bounds._results import Bound, ProtocolClass, Rate
from fedshrink.constraints import Constraint


def _bound(value: float, name: str, points: str) -> Bound:
    return Bound(
        max(value, 0.0), name, ProtocolClass.BLACKBOARD, f"{points}, for protocols that meet the cap"
    )


def _checked_nats(information_nats: float) -> float:
    return checks.number("information_nats", information_nats, 0, infinite=True)


def _mean_tv(tv: ArrayLike | None, information_nats: float | None, dim: int) -> float:
    if information_nats is not None and tv is None:
        return math.sqrt(2 * _checked_nats(information_nats) / dim)
    if tv is None or information_nats is not None:
        raise TypeError("give exactly one of tv and information_nats")
    distances = checks.one_or_each("tv", tv, dim)
    checks.require("tv", distances, (distances >= 0) & (distances <= 1), "from 0 to 1")
    return float(np.mean(distances))


def le_cam(distance: float, *, tv: float | None = None, information_nats: float | None = None) -> Bound:
    """Le Cam's method, from two parameters.

    Args:
        distance: The Euclidean distance between them.
        tv: The total variation between their transcripts, from 0 to 1.
        information_nats: In place of `tv`, I(U; Y) in nats, for a fair choice U between them and the
            transcript Y.

    Returns:
        A lower bound on the worst-case summed squared error, in the units of `distance` squared.

    Raises:
        ValueError: If `distance` is not positive, `tv` is outside its range or the information is negative.
        TypeError: Unless exactly one of `tv` and `information_nats` is given.
    """
    overlap = 1 - _mean_tv(tv, information_nats, 1)
    return _bound(checks.positive("distance", distance, 1e150) ** 2 / 4 * overlap, "Le Cam", "two points")


def fano(distance: float, *, points: int, information_nats: float) -> Bound:
    """Fano's method, from many parameters that lie apart.

    Args:
        distance: The least Euclidean distance between two of them.
        points: How many there are.
        information_nats: I(U; Y) in nats, for a uniform choice U among them and the transcript Y.

    Returns:
        A lower bound on the worst-case summed squared error, in the units of `distance` squared. It is 0 if
        the information is large.

    Raises:
        ValueError: If `distance` is not positive, `points` is under 2 or the information is negative.
    """
    nats = math.log(checks.integer("points", points, 2, math.inf))
    error = 1 - (_checked_nats(information_nats) + math.log(2)) / nats
    return _bound(checks.positive("distance", distance, 1e150) ** 2 / 4 * error, "Fano", "the points")


def assouad(
    step: float, *, dim: int, tv: ArrayLike | None = None, information_nats: float | None = None
) -> Bound:
    """Assouad's method, from the corners centre + step * v of a cube, where v holds signs.

    Args:
        step: Half of the cube's side.
        dim: The number of coordinates.
        tv: The total variation between the transcripts under the two values of a sign, from 0 to 1. Give
            one number, or one for each coordinate.
        information_nats: In place of `tv`, I(V; Y) in nats, for fair signs V and the transcript Y.

    Returns:
        A lower bound on the worst-case summed squared error, in the units of `step` squared.

    Raises:
        ValueError: If `step` is not positive, `dim` is under 1, `tv` is outside its range or does not fit
            `dim`, or the information is negative.
        TypeError: Unless exactly one of `tv` and `information_nats` is given.

    >>> round(assouad(0.1, dim=8, information_nats=1.0), 4)
    0.04
    """
    overlap = 1 - _mean_tv(tv, information_nats, checks.integer("dim", dim))
    return _bound(dim * checks.positive("step", step, 1e140) ** 2 * overlap, "Assouad", "the cube's corners")


def hellinger_rate(*, users: int, contraction: float, constraint: Constraint) -> Rate:
    """The order of the squared Hellinger distance between two hypotheses' transcripts, at any interaction.

    This is Braverman, Garg, Ma, Nguyen and Woodruff's inequality. The constant depends on a bound on the
    likelihood ratio.

    Args:
        users: The number of users.
        contraction: The KL coefficient from a user's data back to the hypothesis, from 0 to 1.
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.

    Returns:
        The order, which is not a bound.

    Raises:
        ValueError: If `users` is under 1 or `contraction` is outside its range.
    """
    information = checks.integer("users", users) * constraints.checked(constraint).information_nats
    value = checks.number("contraction", contraction, 0, 1) * information
    return Rate(value, "distributed data processing", ProtocolClass.BLACKBOARD, "two hypotheses")
