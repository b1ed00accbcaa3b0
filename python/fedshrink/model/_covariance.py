"""Covariances between columns, by weighted moments: one pass, whatever cells are missing.

The work is done in units of each column's own scale.
"""

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._joint import RIDGE, Joint, overlap
from fedshrink.model._model import Model
from fedshrink.summaries import Moments


def _positive_part(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 0.0)) @ vectors.T)


def _noise_correlation(moments: Moments, kept: Flags) -> Floats:
    """The correlation of one record's columns, from the `kept` clients."""
    deviations = moments.deviations
    dropped = ~kept[deviations.owners]
    rows = deviations.rows[~dropped] if dropped.any() else deviations.rows
    row_counts, width = np.bincount(deviations.owners, minlength=len(kept)), rows.shape[1]
    squares, total_dof, pairs = (rows * rows).sum(0), np.zeros(width), np.zeros((width, width))
    for span, block in moments.row_blocks():
        dof = np.minimum(np.maximum(block.counts - 1, 0), row_counts[span, None]) * kept[span, None]
        shares = np.sqrt(dof) * overlap(block.counts)
        squares -= (dof * block.spread_channel_var).sum(0)
        total_dof += dof.sum(0)
        pairs += shares.T @ shares
    std = np.sqrt(np.maximum(ratio(squares, total_dof), 0.0))
    correlation = np.clip(ratio(rows.T @ rows, pairs * np.outer(std, std)), -1.0, 1.0)
    correlation *= pairs / (pairs + recipe.NOISE_PULL * len(std))
    np.fill_diagonal(correlation, 1.0)
    correlation = _positive_part(correlation) + RIDGE * np.eye(len(std))
    lengths = np.sqrt(np.diag(correlation))
    return np.asarray(correlation / np.outer(lengths, lengths))


def _between_covariance(
    unbiased: Floats, information: Floats, between_var: Floats, typical_var: Floats, correlation: Floats
) -> tuple[Floats, Floats]:
    """The covariance of clients' true means, and the variance that its error adds to an estimate.

    Args:
        unbiased: An unbiased estimate of it, whose entries have the variances 1 / `information`.
        between_var: Each column's own fit, which stays the diagonal.
        typical_var: The noise variance of a typical client's mean.
        correlation: That of the noise.
    """
    products = np.outer(between_var, between_var)
    target, prior_var = correlation * np.sqrt(products), products / (recipe.BETWEEN_PULL * len(between_var))
    kept = prior_var * information / (1 + prior_var * information)
    covariance = target + kept * (unbiased - target)
    np.fill_diagonal(covariance, between_var)

    # Negative variance is removed in the metric of the total, where sampling errors are alike.
    total_var = between_var + typical_var + RIDGE
    root = np.linalg.cholesky(
        target + correlation * np.sqrt(np.outer(typical_var, typical_var)) + RIDGE * np.diag(total_var + 1)
    )
    inverse = np.linalg.inv(root)
    covariance = root @ _positive_part(inverse @ covariance @ inverse.T) @ root.T
    errors = ratio(kept, information)
    np.fill_diagonal(errors, 0.0)
    return (covariance + covariance.T) / 2, (errors / total_var).sum(1)


def fit_joint(moments: Moments, distances: Floats, precision: Floats, apart: Model) -> Joint | None:
    """The covariances, or None if the columns are better left `apart`.

    Args:
        distances: Each mean less its centre, or 0 if it is missing or was screened.
        precision: How far each cell belongs to the normal body, from 0 to 1.
    """
    if not (
        len(moments.deviations) and moments.evidence.estimated and moments.width <= recipe.MOST_JOINT_COLUMNS
    ):
        return None
    if apart.clients.min() < recipe.fewest_joint_clients(moments.width):
        return None
    scale = np.sqrt(apart.typical_var)
    correlation = _noise_correlation(moments, ((precision > 0) == (moments.counts > 0)).all(1))
    between = apart.prior.between_var / scale**2
    products, information = np.zeros_like(correlation), np.zeros_like(correlation)
    for span, block in moments.row_blocks():
        used, noise_var = precision[span] > 0, apart.noise.of_means(block.counts) / scale**2
        weights = used / (between + 1e-30 + noise_var + block.channel_var / scale**2)
        weighted = weights * np.sqrt(precision[span]) * distances[span] / scale
        shared = weights * np.sqrt(noise_var) * overlap(block.counts)
        products += weighted.T @ weighted - correlation * (shared.T @ shared)
        information += weights.T @ weights
    covariance, error_var = _between_covariance(
        ratio(products, information), information, between, np.maximum(1 - between, 0.0), correlation
    )
    return Joint(covariance * np.outer(scale, scale), correlation, error_var * scale**2)
