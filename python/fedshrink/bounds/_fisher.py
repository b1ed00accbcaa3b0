"""Tool II: the Fisher information left in a message, caps on its trace, and van Trees's inequality."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fedshrink import constraints
from fedshrink._base import checks
from fedshrink._base.arrays import Floats
from fedshrink.bounds._contraction import channel_and_input
from fedshrink.bounds._results import Bound, ProtocolClass
from fedshrink.constraints import Bits, Constraint


def quantized_fisher(law: ArrayLike, jacobian: ArrayLike, matrix: ArrayLike) -> Floats:
    """The Fisher matrix of a finite model, seen through a channel.

    Args:
        law: The probability of each symbol.
        jacobian: The derivatives of `law`, with a row for each symbol and a column for each parameter.
        matrix: The channel. It has a row for each input, which is the law of the output.

    Returns:
        The Fisher information in one output, of shape (parameters, parameters).

    Raises:
        ValueError: If `law` or a row of `matrix` is not a law, or the three do not have the same symbols.

    >>> quantized_fisher([0.5, 0.5], [-1, 1], [[0.75, 0.25], [0.25, 0.75]])
    array([[1.]])
    """
    rows, law = channel_and_input(matrix, law, "law")
    slopes = checks.finite_array("jacobian", jacobian)
    if slopes.ndim not in (1, 2) or len(slopes) != len(law):
        raise ValueError(
            f"jacobian must have a row for each of the {len(law)} symbols, not shape {slopes.shape}"
        )
    output = law @ rows
    scores = rows.T[output > 0] @ slopes.reshape(len(law), -1) / np.sqrt(output[output > 0, None])
    return np.asarray(scores.T @ scores)


def quantized_gaussian_fisher(cuts: ArrayLike, mean: float = 0.0, noise_var: float = 1.0) -> float:
    """The Fisher information about a normal mean that is left in the cell of one draw.

    Args:
        cuts: The points between the cells, in any order.
        mean: The mean of the draw.
        noise_var: The variance of the draw.

    Returns:
        The information, which is at most 1 / `noise_var`.

    Raises:
        ValueError: If an argument is not finite, or `noise_var` is not positive.

    >>> round(quantized_gaussian_fisher([0.0]), 4)
    0.6366
    """
    variance = checks.positive("noise_var", noise_var)
    scores = (checks.finite_array("cuts", cuts).ravel() - checks.number("mean", mean)) / math.sqrt(variance)
    # Past 40 standard deviations, a cell's share is below the smallest float.
    edges = np.concatenate([[-np.inf], np.unique(scores[np.abs(scores) < 40]), [np.inf]])
    # Each cell is mirrored into the lower tail, where the cdf keeps its precision.
    low, high = np.where(edges[:-1] > 0, [-edges[1:], -edges[:-1]], [edges[:-1], edges[1:]])
    mass = special.ndtr(high) - special.ndtr(low)
    slope = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2))[mass > 0] / math.sqrt(math.tau)
    return float(slope @ (slope / mass[mass > 0])) / variance


def _trace_cap(value: float, over: str) -> Bound:
    return Bound(value, "the trace caps", ProtocolClass.BLACKBOARD, over, side="upper")


def fisher_trace_cap(
    constraint: Constraint, fisher: ArrayLike, *, subgaussian_var: float | None = None
) -> Bound:
    """The most trace that a message's Fisher matrix can have.

    Args:
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.
        fisher: The Fisher matrix of one user's data, or a number for one parameter.
        subgaussian_var: If the score is sub-Gaussian in every direction, its variance proxy. It may lower
            the cap.

    Returns:
        An upper bound on the trace, in the units of `fisher`.

    Raises:
        ValueError: If `fisher` is not symmetric or has a negative eigenvalue, or `subgaussian_var` is
            negative.
    """
    limit, matrix = constraints.checked(constraint), np.atleast_2d(checks.finite_array("fisher", fisher))
    if matrix.shape != matrix.shape[:1] * 2 or not matrix.size or not np.allclose(matrix, matrix.T):
        raise ValueError(f"fisher must be a symmetric matrix, and this one of shape {matrix.shape} is not")
    values = np.linalg.eigvalsh(matrix)[::-1]
    if values[-1] < -1e-9 * values[0]:
        raise ValueError(f"fisher has the negative eigenvalue {values[-1]:g}, so it is no Fisher matrix")
    if isinstance(limit, Bits):
        caps = [values[: int(min(limit.chi2_information, len(values)))].sum()]
    else:
        caps = [limit.chi2_information * values[0], limit.contraction * values.sum()]
    if subgaussian_var is not None:
        caps.append(2 * checks.number("subgaussian_var", subgaussian_var, 0) * limit.information_nats)
    return _trace_cap(min(caps), "one user's message")


def gaussian_trace_cap(constraint: Constraint, dim: int) -> Bound:
    """The most Fisher trace in a message about the mean of N(theta, I).

    Args:
        constraint: The limit on each user's message, a `Bits` or a `LocalPrivacy`.
        dim: The length of the vector.

    Returns:
        An upper bound on the trace, which is at most `dim`.

    Raises:
        ValueError: If `dim` is under 1.
    """
    limit, dim = constraints.checked(constraint), checks.integer("dim", dim)
    rate_distortion = -dim * math.expm1(-2 * limit.information_nats / dim)
    return _trace_cap(
        min(limit.gaussian_fisher, rate_distortion, dim * limit.contraction), "one user's message"
    )


def van_trees(*, trace: float, width: float, users: int = 1, dim: int = 1) -> Bound:
    """Van Trees's inequality, for parameters in a cube.

    Args:
        trace: The most Fisher trace that one user's message can have.
        width: The side of the cube, in the units of the parameters. It may be infinite.
        users: The number of users.
        dim: The number of parameters.

    Returns:
        A lower bound on the worst-case summed squared error.

    Raises:
        ValueError: If `trace` is negative, `width` is not positive or a size is under 1.
    """
    users, dim = checks.integer("users", users), checks.integer("dim", dim)
    prior = math.tau / checks.positive("width", width, infinite=True)
    information = users * checks.number("trace", trace, 0) + dim * prior * prior
    value = dim**2 / information if information else math.inf
    return Bound(value, "van Trees", ProtocolClass.BLACKBOARD, f"a cube of side {width:g}")
