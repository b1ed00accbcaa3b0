"""Covariances between columns, by weighted moments: one pass, whatever cells are missing.

Everything here is in units of each column's own scale.
"""

import numpy as np

from fedshrink._checks import Flags, Floats, Integers
from fedshrink.population._summaries import Deviations, ratio

# Pseudo-observations, for each column, that pull the noise's correlations towards none, and the
# clients' correlations towards the noise's. At that target, columns shrink much as they do apart.
_NOISE_PULL = 3.0
_BETWEEN_PULL = 2.0
RIDGE = 1e-12


def overlap(counts: Integers) -> Floats:
    """Two means' noises correlate as their records do, times the product of these."""
    return np.sqrt(ratio(counts, counts.max(1, keepdims=True)))


def _positive_part(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 0.0)) @ vectors.T)


def noise_correlation(
    deviations: Deviations, sample_var: Floats, dof: Integers, counts: Integers, kept: Flags
) -> Floats:
    """The correlation of one record's columns, from the `kept` clients."""
    rows = deviations.rows if kept.all() else deviations.rows[kept[deviations.owners]]
    dof = dof * (kept & (np.bincount(deviations.owners, minlength=len(kept)) > 0))[:, None]
    std = np.sqrt(np.maximum(ratio((dof * sample_var).sum(0), dof.sum(0)), 0.0))
    shares = np.sqrt(dof) * overlap(counts)
    pairs = shares.T @ shares
    correlation = np.clip(ratio(rows.T @ rows, pairs * np.outer(std, std)), -1.0, 1.0)
    correlation *= pairs / (pairs + _NOISE_PULL * len(std))
    np.fill_diagonal(correlation, 1.0)
    correlation = _positive_part(correlation) + RIDGE * np.eye(len(std))
    lengths = np.sqrt(np.diag(correlation))
    return np.asarray(correlation / np.outer(lengths, lengths))


def between_covariance(
    residuals: Floats,
    weights: Floats,
    shared_std: Floats,
    between_var: Floats,
    typical_var: Floats,
    correlation: Floats,
) -> tuple[Floats, Floats]:
    """The covariance of clients' true means, and the variance that its error adds to an estimate.

    Args:
        residuals: The means less the population's, 0 where unused.
        weights: One over each mean's total variance, 0 where unused.
        shared_std: The standard deviation of each mean's noise, times its `overlap`.
        between_var: Each column's own fit, which stays the diagonal.
        typical_var: The noise variance of a typical client's mean.
        correlation: That of the noise.
    """
    weighted, noise = weights * residuals, weights * shared_std
    information = weights.T @ weights
    moments = ratio(weighted.T @ weighted - correlation * (noise.T @ noise), information)
    products = np.outer(between_var, between_var)
    target, prior_var = correlation * np.sqrt(products), products / (_BETWEEN_PULL * len(between_var))
    kept = prior_var * information / (1 + prior_var * information)
    covariance = target + kept * (moments - target)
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
