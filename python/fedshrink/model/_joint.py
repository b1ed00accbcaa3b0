"""Lets a client's columns inform each other, at a cost that is linear in their number."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fedshrink._base.arrays import Floats, Integers, ratio
from fedshrink.summaries import Counts

# Entries of the loadings that are worked on at a time.
_BATCH_ENTRIES = 2**17
# Each column keeps this share of its variance to itself, so that every system can be solved.
_RIDGE = 1e-9
# Squared units outside this range either way are as good as none, or as endless.
_RANGE = 1e40


def overlap(counts: Counts) -> Floats:
    """The share of a mean's noise variance that comes from records which have the other columns too."""
    return ratio(counts, counts.max(1, keepdims=True))


def positive_root(matrix: Floats) -> Floats:
    """A matrix L for which L L' is the symmetric `matrix` without its negative eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0)))


class Factors(NamedTuple):
    """The covariance `loadings @ loadings.T + diag(rest)`, with a row of loadings for each column."""

    loadings: Floats
    rest: Floats

    def shared_var(self) -> Floats:
        """The part of each column's variance that lies on the axes."""
        return np.asarray(np.einsum("ca,ca->c", self.loadings, self.loadings))

    def variance(self) -> Floats:
        """The diagonal."""
        return self.shared_var() + self.rest

    def correlation(self) -> Floats:
        """The full matrix of correlations."""
        scaled = ratio(self.loadings, np.sqrt(self.variance())[:, None])
        matrix = np.clip(scaled @ scaled.T, -1.0, 1.0)
        np.fill_diagonal(matrix, 1.0)
        return np.asarray(matrix)


class Gains(NamedTuple):
    """For each row of counts, the posterior mean `own * y + spread @ gather @ y`, and its variance."""

    own: Floats
    spread: Floats
    gather: Floats
    variance: Floats

    @classmethod
    def of(cls, between: Factors, noise: Factors, noise_var: Floats, overlaps: Floats) -> Self:
        """By Woodbury's identity, for means with these variances. An overlap of 0 marks a missing mean."""
        axes, shared = between.loadings.shape[1], noise_var * overlaps
        own_noise = noise_var * noise.rest + (noise_var - shared) * noise.shared_var()
        rest = between.rest + _RIDGE * between.shared_var()
        precision = (overlaps > 0) / (rest + own_noise + _RIDGE * shared * noise.shared_var() + 1 / _RANGE)
        loadings = np.empty((*noise_var.shape, 2 * axes))
        loadings[..., :axes] = between.loadings
        loadings[..., axes:] = np.sqrt(shared)[..., None] * noise.loadings
        gather, own = (loadings * precision[..., None]).transpose(0, 2, 1), rest * precision
        inverse = np.linalg.inv(np.eye(2 * axes) + gather @ loadings)
        loadings *= -own[..., None]
        loadings[..., :axes] += between.loadings
        spread = loadings @ inverse
        variance = (1 - own) * rest + np.einsum("pca,pca->pc", spread, loadings)
        return cls(own, spread, gather, np.maximum(variance, 0.0))

    def mean(self, values: Floats, pattern: Integers) -> Floats:
        """For rows of `values`, each of which has the counts numbered `pattern`."""
        if len(self.own) == 1:
            return np.asarray(self.own * values + values @ self.gather[0].T @ self.spread[0].T)
        scores = np.einsum("gac,gc->ga", self.gather[pattern], values)
        return np.asarray(self.own[pattern] * values + np.einsum("gca,ga->gc", self.spread[pattern], scores))


def _batches(counts: Counts, size: int) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Batches of clients, one client for each distinct row of counts in them, and which row each has."""
    # Sorting by a random mix of the counts brings equal rows together.
    order = np.argsort(counts @ np.random.default_rng(0).random(counts.shape[1]))
    ordered = counts[order]
    new = np.append(True, (ordered[1:] != ordered[:-1]).any(1))
    starts = np.flatnonzero(new)
    lengths = np.diff(starts, append=len(order))
    common = lengths >= size / 8
    for start, length in zip(starts[common], lengths[common], strict=True):
        yield order[start : start + length], order[start : start + 1], np.zeros(length, np.int64)
    rare = np.repeat(~common, lengths)
    order, new = order[rare], new[rare]
    for start in range(0, len(order), size):
        rows, first = order[start : start + size], np.append(True, new[start + 1 : start + size])
        yield rows, rows[first], np.cumsum(first) - 1


@dataclass(frozen=True)
class Joint:
    """Covariances between columns, each as a few shared axes and a remainder for every column.

    Attributes:
        unit: Each column's unit, in which `between` and `error_var` are given.
        between: The covariance of clients' true means.
        noise: That of a mean's noise, over the variances that each column's own fit gives it.
        error_var: The variance that the error of the covariances adds to a fully shrunk estimate.
        weight: How far, from 0 to 1, an estimate goes from each column's own towards the joint one.
    """

    unit: Floats
    between: Factors
    noise: Factors
    error_var: Floats
    weight: float

    @classmethod
    def from_matrices(
        cls, between_cov: Floats, noise_corr: Floats, error_var: Floats, typical_var: Floats
    ) -> Self:
        """From the full matrices that format 1 stores, with as many axes as columns."""
        unit = np.sqrt(np.maximum(np.maximum(typical_var, np.diag(between_cov)), 1e-290))
        between, noise = (
            Factors(positive_root(matrix), np.zeros_like(unit))
            for matrix in (between_cov / np.outer(unit, unit), noise_corr)
        )
        return cls(unit, between, noise, np.minimum(ratio(error_var, unit**2), _RANGE), 1.0)

    def between_correlation(self) -> Floats:
        """The correlations of clients' true means, as a full matrix."""
        return self.between.correlation()

    def noise_correlation(self) -> Floats:
        """The correlations of one record's columns about its client's means, as a full matrix."""
        return self.noise.correlation()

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
        offsets, variance = self._posterior(counts, heard, noise_var)
        error_var = (variance + self.weight * linear**2 * self.error_var) * self.unit**2
        narrowing = np.minimum(ratio(error_var, linear * between_var, 1.0), 1.0)
        # A cell of the body goes from its own estimate to the joint one. A far cell keeps its own pull.
        own_pull = linear + np.square(trust * trust) * (pull - linear)
        move = self.weight * trust * (offsets - (1 - own_pull) * heard)
        # Going a share w of the way leaves (1 - w)**2 of what the whole way would gain.
        return move, 1 + self.weight * (2 - self.weight) * trust**2 * (narrowing - 1)

    def _posterior(self, counts: Counts, distances: Floats, noise_var: Floats) -> tuple[Floats, Floats]:
        """The joint posterior's mean less the centre, and its variance in squared units."""
        values = np.clip(ratio(distances, self.unit), -_RANGE, _RANGE)
        offsets, variance = np.empty(counts.shape), np.empty(counts.shape)
        for rows, first, pattern in _batches(counts, max(_BATCH_ENTRIES // self.between.loadings.size, 1)):
            in_units = np.minimum(ratio(noise_var[first], self.unit**2), _RANGE)
            gains = Gains.of(self.between, self.noise, in_units, overlap(counts[first]))
            offsets[rows], variance[rows] = gains.mean(values[rows], pattern), gains.variance[pattern]
        return np.asfortranarray(offsets * self.unit), np.asfortranarray(variance)
