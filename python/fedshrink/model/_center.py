"""Where a group's true mean is expected: a regression on its covariates, plus its parent's effect."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, group_sums, ratio, zeros_view
from fedshrink.summaries import CaseMix


@dataclass(frozen=True)
class Design:
    """What is known of each group besides its records.

    Attributes:
        covariates: A row for each group. The first column holds ones.
        parents: Each group's parent, or `parent_count` for one that the fit has not seen.
        parent_count: 0 if groups are not nested.
        blocks: For each column of `covariates` after the first, the covariate that it codes.
        mix: The covariates of the groups' records.
    """

    covariates: Floats
    parents: Integers
    parent_count: int
    blocks: Integers
    mix: CaseMix

    @classmethod
    def plain(cls, groups: int, columns: int) -> Self:
        """Groups of which nothing else is known."""
        return cls(
            np.ones((groups, 1)),
            zeros_view((groups,), np.int64),
            0,
            np.empty(0, np.int64),
            CaseMix.none(groups, columns),
        )

    @property
    def terms(self) -> int:
        """The number of coefficients."""
        return int(self.covariates.shape[1])

    @property
    def is_plain(self) -> bool:
        """Whether nothing is known of the groups."""
        return self.terms == 1 and not self.parent_count and not self.mix.terms

    def column(self, place: int) -> Self:
        """The design for one column of values."""
        return replace(self, mix=self.mix.rearranged(np.array([place])))

    def take(self, rows: slice | Flags | Integers) -> Self:
        """The covariates and parents of some groups. The mix is of no more use after that."""
        return replace(self, covariates=self.covariates[rows], parents=self.parents[rows])


class Prediction(NamedTuple):
    """Each group's centre, and the variances that the coefficients and its parent's effect add to it.

    Attributes:
        parent_var: That of a known parent's effect, to which the group's own mean has contributed.
        new_parent_var: That of the effect of a parent which the fit has not seen.
    """

    center: Floats
    fit_var: Floats
    parent_var: Floats
    new_parent_var: Floats


@dataclass(frozen=True)
class Center:
    """The regression of each column. Arrays over parents end with a row for a parent not yet seen.

    Attributes:
        covariance: That of the coefficients' errors.
        effects: Each parent's effect.
        effect_var: The variance of each effect, given the coefficients.
        loadings: How far each effect falls when a coefficient rises.
        error_cov: The coefficients' mean squared errors, which count any bias from shrinking them.
            Users see these, as a covariate that seems idle may not be.
    """

    coefficients: Floats
    covariance: Floats
    effects: Floats
    effect_var: Floats
    loadings: Floats
    error_cov: Floats

    @classmethod
    def constant(cls, mean: Floats, mean_var: Floats) -> Self:
        """The same centre for every group."""
        zeros = np.zeros((1, len(mean)))
        return cls(mean[None], mean_var[None, None], zeros, zeros, zeros[None], mean_var[None, None])

    @property
    def parent_var(self) -> Floats:
        """The variance of the parents' effects."""
        return np.asarray(self.effect_var[-1])

    def in_units(self, origin: Floats, unit: Floats) -> Self:
        """The fit of origin + unit * y, given that of y."""
        coefficients = self.coefficients * unit
        coefficients[0] += origin
        return type(self)(
            coefficients,
            self.covariance * unit**2,
            self.effects * unit,
            self.effect_var * unit**2,
            self.loadings,
            self.error_cov * unit**2,
        )

    def predict(self, design: Design) -> Prediction:
        """The centres of these groups. Where all share one, the arrays have a single row."""
        if design.terms == 1 and len(self.effects) == 1:
            return Prediction(self.coefficients, self.covariance[0], self.effect_var, self.effect_var)
        # A parent's effect has absorbed part of any error in the coefficients.
        exposed = design.covariates.T[:, :, None] - self.loadings[:, design.parents]
        if exposed.shape[2] < design.terms:
            moved = (exposed.transpose(2, 1, 0) @ self.covariance.transpose(2, 0, 1)).transpose(2, 1, 0)
        else:
            moved = np.einsum("abc,bgc->agc", self.covariance, exposed)
        new = (design.parents == design.parent_count)[:, None]
        return Prediction(
            design.covariates @ self.coefficients + self.effects[design.parents],
            np.maximum(np.einsum("agc,agc->gc", moved, exposed), 0.0),
            self.effect_var[design.parents] * ~new,
            self.parent_var * new,
        )


class Regression:
    """Generalised least squares of each column of `values`, by sums that are linear in the groups."""

    def __init__(self, design: Design, values: Floats, weights: Floats, extra: Floats | float = 0.0) -> None:
        """`extra` is added to the products of the covariates and, last, the values."""
        covariates, terms, width = design.covariates, design.terms, values.shape[1]
        # The values stand as one more covariate, so that one matrix holds every product.
        self._products = np.empty((width, terms + 1, terms + 1))
        self._sums = np.zeros((width, design.parent_count + 1, terms + 1))
        for term in range(terms + 1):
            weighted: Any = (
                weights * (values if term == terms else covariates[:, term, None]) if term else weights
            )
            # A plain sum is quicker than waking the threads of a matrix product.
            self._products[:, term, :terms] = (
                weighted.T @ covariates if terms > 1 else weighted.sum(0)[:, None]
            )
            if design.parent_count:
                self._sums[:, :, term] = group_sums(weighted, design.parents, design.parent_count + 1).T
        self._products[:, :terms, terms] = self._products[:, terms, :terms]
        self._products[:, terms, terms] = np.einsum("gc,gc->c", weighted, values)
        self._products += extra
        # A level that no group has in some column gets a coefficient of 0, with a vast variance.
        slopes = np.arange(1, terms)
        self._products[:, slopes, slopes] += 1e-12 * self._products[:, :1, 0]

    def next_parent_var(self, center: Center) -> tuple[Floats, Floats]:
        """A step of Fisher scoring for the variance of the parents' effects, and its standard error."""
        weight, sums = self._sums[:, :, 0].T, self._sums.T
        residuals = ratio(sums[-1] - np.einsum("apc,ac->pc", sums[:-1], center.coefficients), weight)
        fit_var = ratio(
            np.einsum("apc,apc->pc", np.einsum("abc,bpc->apc", center.covariance, sums[:-1]), sums[:-1]),
            weight**2,
        )
        precision = weight / (1 + center.parent_var * weight)
        # Parents whose means the covariates explain in full say nothing of their spread.
        free = np.maximum(1 - precision * fit_var, 0.0)
        information = ((precision * free) ** 2).sum(0)
        score = (precision * (precision * residuals**2 - free)).sum(0) * (free.sum(0) > 1e-6)
        return np.maximum(center.parent_var + ratio(score, information), 0.0), np.sqrt(ratio(2, information))

    def solve(self, parent_var: Floats) -> tuple[Center, Floats, Floats]:
        """The fit, its weighted sum of squares, and the restricted likelihood's log-determinants."""
        weight, sums = self._sums[:, :, 0], self._sums
        effect_var = parent_var[:, None] / (1 + parent_var[:, None] * weight)
        loadings = sums * effect_var[:, :, None]
        products = self._products - loadings.transpose(0, 2, 1) @ sums
        information, scores = products[:, :-1, :-1], products[:, :-1, -1]
        if information.shape[1] == 1:
            covariance, log_det = 1 / information, np.log(information[:, 0, 0])
        else:
            covariance = np.linalg.inv(information).astype(np.float64)
            log_det = np.linalg.slogdet(information)[1]
        coefficients = np.einsum("cab,cb->ca", covariance, scores)
        effects = loadings[:, :, -1] - np.einsum("cpa,ca->cp", loadings[:, :, :-1], coefficients)
        center = Center(
            coefficients.T, covariance.T, effects.T, effect_var.T, loadings[:, :, :-1].T, covariance.T
        )
        squares = products[:, -1, -1] - np.einsum("ca,ca->c", coefficients, scores)
        return center, squares, log_det + np.log1p(parent_var[:, None] * weight).sum(1)
