"""Fits the covariances between columns as a few shared axes, and a remainder for each column."""

import math

import numpy as np

from fedshrink._base.arrays import Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._columnwise import column_mean
from fedshrink.model._joint import Factors, Gains, Joint, positive_root
from fedshrink.model._model import Model
from fedshrink.model._scatter import Scatter
from fedshrink.summaries import Moments

# Up to this many columns, searching all directions is as quick as iterating.
_WHOLE_WIDTH = 64
# Past that, the search follows so many more axes than it keeps, for so many steps.
_SPARE_AXES, _STEPS = 8, 3


def _orthonormal(vectors: Floats) -> Floats:
    """A basis of their span, without the directions that rounding alone would choose."""
    values, turn = np.linalg.eigh(vectors.T @ vectors)
    kept = values > 1e-10 * values.max(initial=0.0)
    return np.asarray(vectors @ (turn[:, kept] / np.sqrt(values[kept])))


def _search_space(scatter: Scatter, rank: int) -> Floats:
    """Orthonormal directions among which the leading axes lie."""
    rows, scale = scatter.seen.rows, scatter.seen.scale
    if len(scale) <= _WHOLE_WIDTH:
        return np.eye(len(scale))
    # The start mixes clients by waves in their own lengths, which no order, unit or sign changes.
    lengths = np.einsum("gc,gc,c->g", rows, rows, scale**2)
    phases = ratio(lengths, lengths.std() + 1e-3 * lengths.mean())
    waves = np.cos(np.outer(phases, 7.0 * np.arange(1, rank + _SPARE_AXES + 1)))
    space = _orthonormal(scale[:, None] * (rows.T @ waves))
    for _ in range(_STEPS):
        space = _orthonormal(scatter.between(space) + recipe.NOISE_WEIGHT * scatter.noise(space))
    return space


def _split(axes: Floats, product: Floats, diagonal: Floats) -> tuple[Floats, Floats]:
    """A covariance on the `axes` and its variances off them, from its `product` with them."""
    inner = axes.T @ product
    return inner, np.maximum(diagonal + np.einsum("ca,ca->c", axes @ inner - 2 * product, axes), 0.0)


def _between_root(between: Floats, noise: Floats) -> Floats:
    """Negative variance is removed in the metric of the total, where sampling errors are alike."""
    values, vectors = np.linalg.eigh(between + 2 * noise)
    lengths = np.sqrt(np.maximum(values, 1e-6 * max(values[-1], 1e-6)))
    whitening = vectors / lengths
    return np.asarray((vectors * lengths) @ positive_root(whitening.T @ between @ whitening))


def _factors(scatter: Scatter, space: Floats, rank: int) -> tuple[Factors, Factors]:
    """The covariances of the true means and of the noise. They must share their axes exactly."""
    between, noise = scatter.between(space), scatter.noise(space)
    turn = np.linalg.eigh(space.T @ (between + recipe.NOISE_WEIGHT * noise))[1][:, -rank:]
    axes, noise_var = space @ turn, scatter.noise_std**2
    between, between_rest = _split(axes, between @ turn, scatter.seen.diagonal)
    noise, noise_rest = _split(axes, noise @ turn, noise_var * scatter.correlation.matrix.diagonal)

    noise_root = positive_root(noise)
    noise_loadings = ratio(axes @ noise_root, scatter.noise_std[:, None])
    like_noise = axes.T @ (np.sqrt(scatter.apart_var)[:, None] * noise_loadings)
    between += (like_noise @ like_noise.T - between) / (1 + (scatter.clients / recipe.FEW_JOINT_CLIENTS) ** 3)

    channel_error = scatter.correlation.channel_share * math.sqrt(2 / scatter.correlation.dof)
    return (
        Factors(
            axes @ _between_root(between, noise_root @ noise_root.T),
            between_rest + recipe.BETWEEN_FLOOR * scatter.apart_var,
        ),
        Factors(
            noise_loadings,
            ratio(noise_rest, noise_var, 1.0) + recipe.NOISE_FLOOR + recipe.CHANNEL_FLOOR * channel_error,
        ),
    )


def _weight(scatter: Scatter, between: Factors, noise: Factors, evidence: float) -> float:
    """The share of the promised gain that chance does not explain, in the manner of James and Stein."""
    typical, (width, rank) = scatter.noise_std**2, between.loadings.shape
    joint_var = Gains.of(between, noise, typical[None], np.ones((1, width))).variance[0]
    noise_var = typical * noise.variance()
    apart_var = ratio(noise_var * between.variance(), noise_var + between.variance())
    promised = ratio(apart_var - joint_var, typical).sum()
    chance = recipe.CHANCE_GAIN * rank / evidence * ratio(noise_var - apart_var, typical).sum()
    least = evidence / (evidence + recipe.COLUMN_DOUBT * width)
    return float(least + (1 - least) * np.maximum(1 - ratio(chance, promised, 1.0), 0.0))


def fit_joint(moments: Moments, distances: Floats, precision: Floats, apart: Model) -> Joint | None:
    """The covariances, or None if the columns are better left `apart`.

    Args:
        distances: Each mean less its centre, or 0 if it is missing or was screened.
        precision: How far each cell belongs to the normal body, from 0 to 1.
    """
    if moments.width == 1 or not len(moments.deviations) or not moments.evidence.follows_counts:
        return None
    scatter = Scatter.of(moments, distances, precision, apart)
    # A mean that is mostly the channel's noise says little about how true means go together.
    exact_share = np.ones(1)
    if moments.coded:
        exact_share = np.maximum(
            1 - ratio(column_mean(moments.channel_var, precision > 0), apart.typical_var), 0.0
        )
    evidence = min(scatter.clients * float(np.mean(exact_share**2)), scatter.correlation.dof)
    if evidence < recipe.LEAST_JOINT_EVIDENCE:
        return None
    rank = min(moments.width, recipe.MOST_AXES, math.ceil(math.sqrt(evidence)))
    if not (space := _search_space(scatter, rank)).size:
        return None
    between, noise = _factors(scatter, space, rank)
    if (weight := _weight(scatter, between, noise, evidence)) < recipe.LEAST_JOINT_WEIGHT:
        return None
    error_var = recipe.AXIS_ERROR * (rank + 1) / evidence * (between.variance() + scatter.noise_std**2)
    return Joint(scatter.unit, between, noise, error_var, weight)
