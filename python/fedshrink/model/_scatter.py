"""Unbiased estimates of the covariances, kept as the rows that they come from and never as full matrices."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._joint import overlap
from fedshrink.model._model import Model
from fedshrink.summaries import Moments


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


def _correlation(moments: Moments, kept: Flags) -> tuple[Products, float]:
    """The correlations of one record's columns among the `kept` clients, and their degrees of freedom."""
    deviations = moments.deviations
    rows = deviations.rows if kept.all() else deviations.rows[kept[deviations.owners]]
    row_counts = np.bincount(deviations.owners, minlength=len(kept)) * kept
    dof = np.clip(moments.counts - 1, 0, row_counts[:, None])
    squares, added = np.einsum("rc,rc->c", rows, rows), np.einsum("gc,gc->c", dof, moments.spread_channel_var)
    # Where the channel may have made half of the squares or more, correlations err towards none.
    scale = ratio(1.0, np.sqrt(np.maximum(squares - added, added)))
    diagonal = np.where(scale > 0, np.maximum(squares - added, 0.0) * scale**2, 1.0)
    return Products(rows, scale, diagonal, diagonal - squares * scale**2), float(dof.max(1).sum())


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
        dof: The degrees of freedom of `correlation`.
        clients: How many the fit used.
    """

    unit: Floats
    noise_std: Floats
    apart_var: Floats
    seen: Products
    shared_std: Floats
    correlation: Products
    dof: float
    clients: int

    @classmethod
    def of(cls, moments: Moments, distances: Floats, precision: Floats, apart: Model) -> Self:
        """By weighted moments, whatever cells are missing. The arguments are those of `fit_joint`."""
        used, between_var = precision > 0, apart.prior.between_var
        correlation, dof = _correlation(moments, (used == (moments.counts > 0)).all(1))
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
        squares = np.einsum("gc,gc->c", rows, rows) * scale**2
        diagonal = squares - share * (
            squared @ (moments.channel_var * used) + squared @ noise_var * correlation.diagonal
        )
        return cls(
            np.sqrt(square),
            np.sqrt(typical / square),
            between_var / square,
            Products(rows, scale, diagonal, diagonal - squares),
            np.sqrt(share * (squared @ (noise_var * overlap(moments.counts)))),
            correlation,
            dof,
            clients,
        )

    def between(self, axes: Floats) -> Floats:
        """The covariance of the true means, times a thin matrix."""
        shared = self.shared_std[:, None]
        across = self.correlation.times(shared * axes) - self.correlation.diagonal[:, None] * shared * axes
        return self.seen.times(axes) - shared * across

    def noise(self, axes: Floats) -> Floats:
        """The covariance of a typical mean's noise, times a thin matrix."""
        return self.noise_std[:, None] * self.correlation.times(self.noise_std[:, None] * axes)
