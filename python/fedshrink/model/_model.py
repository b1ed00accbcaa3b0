"""The fitted numbers, and the rule by which they shrink a client's mean."""

from dataclasses import dataclass

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._noise import Noise, UnknownNoise
from fedshrink.model._screen import Screen
from fedshrink.summaries import Moments

# Entries of the matrices that are inverted at a time.
_BATCH_ENTRIES = 2**18
RIDGE = 1e-12


def overlap(counts: Integers) -> Floats:
    """Two means' noises correlate as their records do, times the product of these."""
    return np.sqrt(ratio(counts, counts.max(1, keepdims=True)))


@dataclass(frozen=True)
class Joint:
    """Covariances between columns: of clients' true means, and as correlations of the noise."""

    between_cov: Floats
    noise_corr: Floats
    #: The variance that the error of `between_cov` adds to a fully shrunk estimate.
    error_var: Floats


@dataclass(frozen=True)
class Model:
    """True means are N(mean, between); a client sees its own through noise. One entry a column.

    Attributes:
        clients: How many the fit used.
        typical_var: The variance of a typical client's mean about `mean`, as the server saw it.
        between_se: The standard error of `between_var`.
        noise_dof: The degrees of freedom behind `noise`, infinite if it was given.
        estimator: The name of the method that fitted it.
        move_cut: The share cut from each move. James and Stein's is 2 / (clients - 1).
    """

    mean: Floats
    between_var: Floats
    noise: Noise | UnknownNoise
    joint: Joint | None
    screen: Screen
    clients: Floats
    typical_var: Floats
    between_se: Floats
    noise_dof: Floats
    estimator: str
    move_cut: Floats

    def shrink(self, moments: Moments) -> tuple[Floats, Floats, Flags]:
        """Each client's estimate, its standard error, and whether the client was flagged."""
        shape = moments.counts.shape
        estimates, se, flagged = (
            np.empty(shape, order="F"),
            np.empty(shape, order="F"),
            np.empty(shape, bool, order="F"),
        )
        for rows, block in moments.row_blocks():
            estimates[rows], se[rows], flagged[rows] = self._shrink_block(block)
        return estimates, se, flagged

    def _shrink_block(self, moments: Moments) -> tuple[Floats, Floats, Flags]:
        present, flagged = moments.counts > 0, self.screen.flags(moments)
        noise = moments.evidence.of_means(moments.counts, self.noise.of_means)
        residuals = np.where(present, moments.means - self.mean, 0.0)
        total = self.between_var + noise
        pull = np.where(present, ratio(noise, total), 1.0)
        if self.joint is None or not moments.evidence.estimated:
            offsets, variance = (1 - pull) * residuals, pull * self.between_var
        else:
            # A flagged client's cells say nothing about its empty ones.
            counts = np.where(flagged, 0, moments.counts)
            offsets, variance = _joint_posterior(
                self.joint, np.sqrt(self.typical_var), counts, residuals, noise
            )
            variance += pull**2 * self.joint.error_var
        moves = np.where(present & (noise > 0), offsets - residuals, 0.0)
        variance += self._fit_error(pull, total, moves)
        moves *= 1 - self.move_cut * np.minimum(ratio(recipe.FADE * self.typical_var, total, 1.0), 1.0)
        estimates = np.where(present, moments.means + moves, self.mean + offsets)
        np.copyto(variance, noise, where=present & ((noise == 0) | (self.clients <= 3)))
        if flagged.any():
            estimates[flagged] = moments.means[flagged]
            variance[flagged] = np.maximum(noise, ratio(moments.sample_var, moments.counts))[flagged]
        return estimates, np.sqrt(variance), flagged

    def _fit_error(self, pull: Floats, total: Floats, moves: Floats) -> Floats:
        """The variance that comes from not knowing the population, after Morris (1983)."""
        skew = 2 / np.maximum(self.clients - 3, 0.5)
        # A spread estimated near zero is likelier to be above the estimate than below it.
        nearness_to_zero = np.exp(-ratio(self.between_var, self.between_se))
        extra = np.maximum(skew * self.typical_var, self.between_se * nearness_to_zero)
        widened = ratio(1, total + extra)
        wider_pull = np.where(pull == 1, 1.0, pull * total * widened)
        mean_var = (self.typical_var + extra) / self.clients
        return (
            wider_pull * (pull * extra + wider_pull * mean_var)
            + (moves * (self.between_se * widened)) ** 2 * (1 + skew) ** 2
        )


def _joint_posterior(
    joint: Joint, scale: Floats, counts: Integers, residuals: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """The posterior mean, less the population's, and variance of each client's true means."""
    clients, columns = counts.shape
    scale = np.where(scale > 0, scale, 1.0)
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
