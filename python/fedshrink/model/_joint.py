"""Lets a client's columns inform each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base.arrays import Floats, ratio
from fedshrink.summaries import Counts

# Entries of the matrices that are inverted at a time.
_BATCH_ENTRIES = 2**18
RIDGE = 1e-12


def overlap(counts: Counts) -> Floats:
    """Two means' noises correlate as their records do, times the product of these."""
    return np.sqrt(ratio(counts, counts.max(1, keepdims=True)))


@dataclass(frozen=True)
class Joint:
    """Covariances between columns: of clients' true means, and as correlations of the noise."""

    between_cov: Floats
    noise_corr: Floats
    #: The variance that the error of `between_cov` adds to a fully shrunk estimate.
    error_var: Floats

    @classmethod
    def from_matrices(
        cls, between_cov: Floats, noise_corr: Floats, error_var: Floats, typical_var: Floats
    ) -> Self:
        """From the full matrices that format 1 stores."""
        return cls(between_cov, noise_corr, error_var)

    def between_correlation(self) -> Floats:
        """The correlations of clients' true means."""
        std = np.sqrt(np.diag(self.between_cov))
        return np.where(np.eye(len(std), dtype=bool), 1.0, ratio(self.between_cov, np.outer(std, std)))

    def noise_correlation(self) -> Floats:
        """The correlations of one record's columns about its client's means."""
        return self.noise_corr

    def correction(
        self,
        counts: Counts,
        distances: Floats,
        noise_var: Floats,
        pull: Floats,
        between_var: Floats,
        typical_var: Floats,
    ) -> tuple[Floats, Floats]:
        """What the other columns add to each estimate, and the factor by which they cut its variance.

        A cell speaks, and listens, only as far as its own `pull` is that of the normal body.
        """
        seen = counts > 0
        linear = np.where(seen, ratio(noise_var, between_var + noise_var), 1.0)
        trust = np.where(seen, np.sqrt(np.minimum(ratio(pull, linear), 1.0)), 1.0)
        heard = trust * distances * seen
        offsets, variance = _joint_posterior(self, np.sqrt(typical_var), counts, heard, noise_var)
        narrowing = np.minimum(ratio(variance + linear**2 * self.error_var, linear * between_var, 1.0), 1.0)
        return trust * (offsets - (1 - linear) * heard), 1 + trust**2 * (narrowing - 1)


def _joint_posterior(
    joint: Joint, scale: Floats, counts: Counts, residuals: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """The posterior mean, less the population's, and variance of each client's true means."""
    clients, columns = counts.shape
    scale = np.maximum(scale, np.sqrt(np.maximum(np.diag(joint.between_cov), noise.max(0, initial=1e-290))))
    between, identity = joint.between_cov / np.outer(scale, scale), np.eye(columns)
    # Clients with the same counts share one matrix. Sorting by a hash brings them together.
    multipliers = np.random.default_rng(0).integers(2**62, size=columns) | 1
    keys = (counts * multipliers).sum(1)
    order = np.argsort(keys)
    offsets, variance = np.empty((clients, columns)), np.empty((clients, columns))
    for start in range(0, clients, step := _BATCH_ENTRIES // columns**2):
        rows = order[start : start + step]
        new = np.append(True, np.diff(keys[rows]) != 0)
        pattern, seen = np.cumsum(new) - 1, counts[rows[new]] > 0
        own_var = noise[rows[new]] / scale**2 * seen
        shared = np.sqrt(own_var) * overlap(counts[rows[new]])
        within = joint.noise_corr * (shared[:, :, None] * shared[:, None, :])
        total = (between + within) * (seen[:, :, None] & seen[:, None, :])
        diagonal = identity.astype(bool)
        within[:, diagonal] = own_var
        total[:, diagonal] = np.where(seen, np.diag(between) * (1 + RIDGE) + own_var + RIDGE, 1.0)
        gains = (between * seen[:, None, :]) @ np.linalg.inv(total)
        offsets[rows] = np.einsum("ikl,il->ik", gains[pattern], residuals[rows] / scale)
        # Two forms of one variance. The first does not cancel when the noise is tiny.
        unseen = np.diag(between) - np.einsum("ikl,kl->ik", gains, between)
        variance[rows] = np.where(seen, np.einsum("ikl,ikl->ik", gains, within), unseen)[pattern]
    return np.asfortranarray(offsets * scale), np.asfortranarray(np.maximum(variance, 0.0) * scale**2)
