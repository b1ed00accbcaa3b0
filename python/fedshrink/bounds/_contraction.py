"""Tool I: strong data processing coefficients.

A `matrix` has a row for each input, which is the law of the output. With `input_law`, one of the
two laws being compared is fixed at it.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fedshrink._base import checks, solve
from fedshrink._base.arrays import Flags, Floats

# The most pairs of rows times columns, which takes about a minute.
MAX_WORK = 2**32
_BATCH_ENTRIES = 2**16
# Below this divergence a ratio is the chi-square coefficient, which is counted apart.
_LEAST_KL = 1e-9


class Interval(NamedTuple):
    """A coefficient lies between `low` and `high`. Only `high` may go into a bound on risk."""

    low: float
    high: float


def channel_and_input(
    matrix: ArrayLike, input_law: ArrayLike, name: str = "input_law"
) -> tuple[Floats, Floats]:
    rows, law = checks.probabilities("matrix", matrix, 2), checks.probabilities(name, input_law)
    if len(law) != len(rows):
        raise ValueError(f"{name} must have an entry for each of the {len(rows)} rows, not {len(law)}")
    return rows, law


def _on_support(matrix: ArrayLike, input_law: ArrayLike) -> tuple[Floats, Floats]:
    """Without the inputs and outputs that never occur."""
    rows, law = channel_and_input(matrix, input_law)
    return rows[law > 0][:, law @ rows > 0], law[law > 0]


def _pairs(rows: Floats, needed: Flags | None = None) -> Iterator[tuple[Floats, Floats]]:
    """Batches of pairs of rows, of which at least one is `needed`."""
    if len(rows) * rows.size // 2 > MAX_WORK:
        raise ValueError(f"matrix has shape {rows.shape}; rows**2 * columns may be at most {2 * MAX_WORK:,}")
    step, count = max(_BATCH_ENTRIES // rows.shape[1], 1), len(rows)
    for start in range(0, count * count, step):
        first, second = np.divmod(np.arange(start, min(start + step, count * count)), count)
        kept = (first < second) & (needed is None or needed[first] | needed[second])
        if kept.any():
            yield rows[first[kept]], rows[second[kept]]


def sdpi_tv(matrix: ArrayLike, input_law: ArrayLike | None = None) -> float:
    """Dobrushin's coefficient: the largest total variation between two rows.

    Args:
        matrix: The channel. It has a row for each input, which is the law of the output.
        input_law: If it is given, one of the two input laws being compared is fixed at it.

    Returns:
        The coefficient, from 0 to 1.

    Raises:
        ValueError: If a row of `matrix` or `input_law` is not a law, their sizes differ, or rows**2 *
            columns is over 2**33.
    """
    if input_law is None:
        pairs = _pairs(checks.probabilities("matrix", matrix, 2))
    else:
        rows, law = channel_and_input(matrix, input_law)
        pairs = _pairs(rows, law > 0)
    return min(max((float(np.abs(p - q).sum(1).max()) / 2 for p, q in pairs), default=0.0), 1.0)


def _kl_with_free_input(rows: Floats) -> float:
    """The best pair of rows and the best weight on them (Ordentlich and Polyanskiy, 2021)."""
    best = 0.0
    for p, q in _pairs(rows):
        weight = np.full((len(p), 1), 0.5)
        # The coefficient is concave in the weight: bisect, and drop pairs whose tangent is too low.
        for halving in range(1, 52):
            mixture = weight * p + (1 - weight) * q
            ratio = (p - q) / np.where(mixture > 0, mixture, 1.0)
            value = (weight * (1 - weight))[:, 0] * np.einsum("ij,ij->i", ratio, p - q)
            slope = np.einsum("ij,ij->i", ratio * ratio, (1 - weight) ** 2 * q - weight**2 * p)
            best = max(best, float(value.max()))
            open_ = value + np.abs(slope) * 0.5**halving > best * (1 + 1e-15)
            if not open_.any():
                break
            p, q, weight = (
                p[open_],
                q[open_],
                (weight + np.sign(slope)[:, None] * 0.5 ** (halving + 1))[open_],
            )
    return min(best, 1.0)


def sdpi_chi2(matrix: ArrayLike, input_law: ArrayLike | None = None) -> float:
    """The coefficient for chi-square: the squared maximal correlation, or its largest over inputs.

    Args:
        matrix: The channel. It has a row for each input, which is the law of the output.
        input_law: If it is given, one of the two input laws being compared is fixed at it.

    Returns:
        The coefficient, from 0 to 1.

    Raises:
        ValueError: If a row of `matrix` or `input_law` is not a law, their sizes differ, or the input is
            free and rows**2 * columns is over 2**33.
    """
    if input_law is None:
        return sdpi_kl(matrix)
    rows, law = _on_support(matrix, input_law)
    output = law @ rows
    return min(float(np.linalg.norm(np.sqrt(law)[:, None] * (rows - output) / np.sqrt(output), 2)) ** 2, 1.0)


def _kl(change: Floats, law: Floats) -> Floats:
    """KL(law + change | law), without cancellation."""
    t = np.maximum(change / law, -1.0)
    small = np.clip(t, -1e-3, 1e-3)
    series = small**2 * (1 / 2 - small * (1 / 6 - small * (1 / 12 - small / 20)))
    return np.asarray(np.where(t == small, series, special.xlog1py(1 + t, t) - t) @ law)


def _kl_ratios(others: Floats, rows: Floats, law: Floats) -> Floats:
    output, before = law @ rows, _kl(others - law, law)
    return _kl((others - law) @ (rows - output), output) / np.where(before > _LEAST_KL, before, np.inf)


def _ascended_ratio(rows: Floats, law: Floats) -> float:
    """The best ratio found by an iteration that never lowers it, from the vertices and from random laws."""
    output, size = law @ rows, len(law)
    corners = np.argsort(_kl_ratios(np.eye(size), rows, law))[-64:]
    random = np.random.default_rng(0).dirichlet(np.full(size, 0.5), 32)
    others = 0.999 * np.vstack([np.eye(size)[corners], random]) + 0.001 * law
    best = np.zeros(len(others))
    for _ in range(500):
        ratios = _kl_ratios(others, rows, law)
        if (ratios <= best * (1 + 1e-11)).all():
            break
        best = np.maximum(best, ratios)
        tilt = np.log(np.maximum(others @ rows / output, 1e-300)) @ rows.T / np.maximum(best, 1e-300)[:, None]
        others = special.softmax(np.log(law) + tilt, axis=1)
    return float(best.max())


@overload
def sdpi_kl(matrix: ArrayLike, input_law: None = None) -> float: ...
@overload
def sdpi_kl(matrix: ArrayLike, input_law: ArrayLike) -> Interval: ...
def sdpi_kl(matrix: ArrayLike, input_law: ArrayLike | None = None) -> float | Interval:
    """The strong data processing coefficient for KL divergence.

    Args:
        matrix: The channel. It has a row for each input, which is the law of the output.
        input_law: If it is given, one of the two input laws being compared is fixed at it.

    Returns:
        The coefficient, from 0 to 1. With `input_law` the problem is not convex, so the result is an
        `Interval` that holds it.

    Raises:
        ValueError: If a row of `matrix` or `input_law` is not a law, their sizes differ, or rows**2 *
            columns is over 2**33.

    >>> round(sdpi_kl([[0.9, 0.1], [0.1, 0.9]]), 6)
    0.64
    >>> round(sdpi_kl([[0.9, 0.1], [0.1, 0.9]], [0.9, 0.1]).high, 6)
    0.552096
    """
    if input_law is None:
        return _kl_with_free_input(checks.probabilities("matrix", matrix, 2))
    rows, law = _on_support(matrix, input_law)
    near = sdpi_chi2(rows, law)
    high = min(_kl_with_free_input(rows), near / float(law.min()))
    if len(law) != 2:
        return Interval(min(max(near, _ascended_ratio(rows, law)), high), high)

    def ratio(log_odds: float) -> float:
        return float(_kl_ratios(special.expit([log_odds, -log_odds]), rows, law))

    found = max(near, solve.maximum(ratio, -40, 40, points=321))
    return Interval(min(found, high), min(found * (1 + 1e-9), high))


def sdpi_product(factors: Iterable[tuple[ArrayLike, ArrayLike]]) -> Interval:
    """Tensorization: the KL coefficient of a product of (matrix, input_law) pairs is their largest.

    This is false without fixed inputs: there, two uses of a channel contract less than one.

    Args:
        factors: The (matrix, input_law) pairs, each as `sdpi_kl` takes them.

    Returns:
        An interval that holds the product's coefficient.

    Raises:
        ValueError: If there is no pair, or `sdpi_kl` refuses one.
    """
    intervals = [sdpi_kl(*channel_and_input(*factor)) for factor in factors]
    if not intervals:
        raise ValueError("factors must hold at least one (matrix, input_law) pair")
    return Interval(*map(max, zip(*intervals, strict=True)))


def sdpi_binary_symmetric(flip: float) -> float:
    """The KL coefficient of a bit that may flip. For total variation, take its square root.

    Args:
        flip: The chance of a flip.

    Returns:
        The coefficient, from 0 to 1.

    Raises:
        ValueError: If `flip` is not from 0 to 1.
    """
    return (1 - 2 * checks.number("flip", flip, 0, 1)) ** 2


def sdpi_erasure(erasure: float) -> float:
    """The coefficient, for every divergence, of a channel that may erase its input.

    Args:
        erasure: The chance of an erasure.

    Returns:
        The coefficient, from 0 to 1.

    Raises:
        ValueError: If `erasure` is not from 0 to 1.
    """
    return 1 - checks.number("erasure", erasure, 0, 1)


def sdpi_gaussian(signal_var: float, noise_var: float) -> float:
    """The KL coefficient, either way, between a normal signal and its sum with normal noise.

    Args:
        signal_var: The variance of the signal. Infinity stands for a free input, and gives 1.
        noise_var: The variance of the noise.

    Returns:
        Their squared correlation.

    Raises:
        ValueError: If `signal_var` is negative or `noise_var` is not positive.
    """
    signal, noise = (
        checks.number("signal_var", signal_var, 0, infinite=True),
        checks.positive("noise_var", noise_var),
    )
    return 1.0 if math.isinf(signal) else signal / (signal + noise)


def sdpi_gaussian_tv(amplitude: float, noise_var: float) -> float:
    """The total variation coefficient of normal noise added to a bounded input.

    Args:
        amplitude: The largest size of the input, which may be infinite.
        noise_var: The variance of the noise.

    Returns:
        The coefficient, from 0 to 1.

    Raises:
        ValueError: If `amplitude` is negative or `noise_var` is not positive.
    """
    reach = checks.number("amplitude", amplitude, 0, infinite=True)
    return math.erf(reach / math.sqrt(2 * checks.positive("noise_var", noise_var)))
