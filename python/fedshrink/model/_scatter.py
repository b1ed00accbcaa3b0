"""Unbiased estimates of the covariances, kept as the rows that they come from and never as full matrices."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._joint import overlap
from fedshrink.model._model import Model
from fedshrink.summaries import Moments


def _column_dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("gc,gc->c", first, second))


@dataclass(frozen=True)
class Products:
    """The matrix `rows.T @ rows`, scaled on both sides by `scale`, with `diagonal` in place of its own."""

    rows: Floats
    scale: Floats
    diagonal: Floats
    #: `diagonal`, less the matrix's own.
    shift: Floats

    def times(self, axes: Floats) -> Floats:
        """The product with a thin matrix."""
        scale = self.scale[:, None]
        return np.asarray(scale * (self.rows.T @ (self.rows @ (scale * axes))) + self.shift[:, None] * axes)


class Correlation(NamedTuple):
    """The correlations of one record's columns.

    Attributes:
        dof: Their degrees of freedom.
        channel_share: The variance that coding added to a deviation, over the deviation's own.
    """

    matrix: Products
    dof: float
    channel_share: Floats

    @classmethod
    def of(cls, moments: Moments, kept: Flags, overlaps: Floats) -> Self:
        """From the deviations of the `kept` clients."""
        deviations = moments.deviations
        rows = deviations.rows if kept.all() else deviations.rows[kept[deviations.owners]]
        row_counts = np.bincount(deviations.owners, minlength=len(kept)) * kept
        dof = np.clip(moments.counts - 1.0, 0, row_counts[:, None])
        squares, added = _column_dot(rows, rows), _column_dot(dof, moments.spread_channel_var)
        net = np.maximum(squares - added, 0.0)
        # Where the channel may have made half of the squares or more, correlations err towards none.
        inverse = ratio(1.0, np.maximum(net, added))
        diagonal = np.where(inverse > 0, net * inverse, 1.0)
        # Records that lack one of two columns add nothing to their product.
        scale = np.sqrt(inverse * ratio(dof.sum(0), _column_dot(dof, overlaps)))
        matrix = Products(rows, scale, diagonal, diagonal - squares * scale**2)
        return cls(matrix, float(dof.max(1).sum()), added * inverse)


@dataclass(frozen=True)
class Scatter:
    """The covariances of the true means and of a typical mean's noise, in units of `unit`.

    Attributes:
        unit: About the noise of a typical mean. Units of total variance would mix clean and noisy columns.
        noise_std: That noise.
        apart_var: The variance of true means, as each column's own fit has it.
        seen: The covariance of the means as they were seen, with the true means' variances on its diagonal.
        shared_std: The noise in `seen` that columns share.
        correlation: That of the noise.
        clients: How many the fit used.
    """

    unit: Floats
    noise_std: Floats
    apart_var: Floats
    seen: Products
    shared_std: Floats
    correlation: Correlation
    clients: int

    @classmethod
    def of(cls, moments: Moments, distances: Floats, precision: Floats, apart: Model) -> Self:
        """By weighted moments, whatever cells are missing. The arguments are those of `fit_joint`."""
        used, between_var = precision > 0, apart.prior.between_var
        overlaps = overlap(moments.counts)
        correlation = Correlation.of(moments, (used == (moments.counts > 0)).all(1), overlaps)
        noise_var = apart.noise.of_means(moments.counts) * used
        total = (between_var + noise_var + moments.channel_var) * used
        # A client has one weight for all columns. Otherwise signal and noise would seem to differ in shape.
        weights = ratio(used.sum(1), ratio(total, apart.typical_var).sum(1))
        weights = np.minimum(weights, recipe.MOST_WEIGHT)
        typical = ratio(weights @ noise_var, weights @ used)
        square = np.maximum(typical + recipe.UNIT_SPREAD * between_var, 1e-290)
        clients, squared = int(np.count_nonzero(weights)), weights**2
        share = ratio(1.0, squared @ used) / square

        rows = weights[:, None] * np.sqrt(precision) * distances
        scale = np.sqrt(share * clients / max(clients - 1, 1))
        squares = _column_dot(rows, rows) * scale**2
        diagonal = squares - share * (
            squared @ (moments.channel_var * used) + squared @ noise_var * correlation.matrix.diagonal
        )
        return cls(
            np.sqrt(square),
            np.sqrt(typical / square),
            between_var / square,
            Products(rows, scale, diagonal, diagonal - squares),
            np.sqrt(share * (squared @ (noise_var * overlaps))),
            correlation,
            clients,
        )

    def between(self, axes: Floats) -> Floats:
        """The covariance of the true means, times a thin matrix."""
        shared, matrix = self.shared_std[:, None], self.correlation.matrix
        across = matrix.times(shared * axes) - matrix.diagonal[:, None] * shared * axes
        return self.seen.times(axes) - shared * across

    def noise(self, axes: Floats) -> Floats:
        """The covariance of a typical mean's noise, times a thin matrix."""
        return self.noise_std[:, None] * self.correlation.matrix.times(self.noise_std[:, None] * axes)
