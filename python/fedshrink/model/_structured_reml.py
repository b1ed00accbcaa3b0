"""Restricted maximum likelihood for one column with covariates, case mix or parents.

For a spread T between groups the sums over groups are made once, and the spread between parents is
then found on sums over parents alone.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedshrink._base import solve
from fedshrink._base.arrays import Floats
from fedshrink.model._adjustment import Adjustment, within_dof
from fedshrink.model._center import Center, Design, Regression
from fedshrink.model._columnwise import standardised
from fedshrink.model._likelihood import TiedExactValues
from fedshrink.model._model import Model
from fedshrink.model._noise import Noise, SpreadEvidence, given_noise
from fedshrink.model._outcome import Outcome
from fedshrink.model._prior import Prior
from fedshrink.model._screen import Screen
from fedshrink.summaries import Moments

_GRID_POINTS = 16


class _Fit(NamedTuple):
    """A fit in units of the noise variance `scale`, which is 1 if the noise is known."""

    deviance: float
    center: Center
    scale: float


def _least(
    criterion: Callable[[float], float], small: float, large: float, *, zero_is_false: bool = False
) -> float:
    """The variance that minimises a criterion, searched evenly in log(variance + small)."""

    def at(point: float) -> float:
        return criterion(small * math.expm1(point))

    grid = np.linspace(0, math.log1p(large / small), _GRID_POINTS)
    values = np.array([at(point) for point in grid])
    if zero_is_false:
        values[:-1][np.logical_and.accumulate(np.diff(values) > 0)] = np.inf
        if np.isinf(values[:-1]).all():
            raise TiedExactValues
    return small * math.expm1(solve.refined_minimum(at, grid, values))


class _Criterion:
    """Means in a column's own unit, with their variances and the records' cross-products `within`.

    With `records`, the variances are multiples of an unknown noise variance, as in lme4. With
    `exact`, a variance of 0 was given, and was not estimated.
    """

    def __init__(
        self,
        design: Design,
        values: Floats,
        variance: Floats,
        within: Floats,
        records: float | None,
        exact: bool = True,
    ) -> None:
        self._design, self._values, self.variance, self._within = design, values, variance, within
        self.fits_noise, self._exact = records is not None, exact
        self._dof = None if records is None else max(records - design.terms, 1.0)
        self._small = max(float(np.median(variance[variance > 0])) if variance.any() else 1.0, 1e-12) / 100
        # Without records to tell the noise, the means' own spread bounds every variance.
        noise = (
            1.0
            if self._dof is None
            else max(
                np.linalg.lstsq(within[:-1, :-1], within[:-1, -1])[0] @ -within[:-1, -1] + within[-1, -1],
                1e-12,
            )
            / self._dof
        )
        self._large = 10 * (float((values**2).max()) / noise + float(variance.max())) + 1e-6

    def fitter(self, between_var: float) -> Callable[[float], _Fit]:
        """The fit at this spread between groups, as a function of that between parents."""
        total = np.maximum(between_var + self.variance, 1e-8 * self._small)
        regression, log_total = (
            Regression(self._design, self._values, 1 / total, self._within[None]),
            np.log(total).sum(),
        )

        def fit(parent_var: float) -> _Fit:
            center, (squares,), (log_det,) = regression.solve(np.array([parent_var]))
            if self._dof is None:
                return _Fit(squares + log_det + log_total, center, 1.0)
            squares = max(squares, 1e-24)
            return _Fit(self._dof * math.log(squares) + log_det + log_total, center, squares / self._dof)

        return fit

    def best_at(self, between_var: float) -> _Fit:
        """The best fit at this spread between groups."""
        fit = self.fitter(between_var)
        # A single parent's effect cannot be told from the intercept.
        return fit(
            _least(lambda value: fit(value).deviance, self._small / 100, self._large)
            if self._design.parent_count > 1
            else 0.0
        )

    def best_between(self) -> float:
        """The best spread between groups."""
        exact = self._values[self.variance == 0]
        tied = len(np.unique(exact)) < len(exact) and self.variance.any() and self._exact
        return _least(
            lambda value: self.best_at(value).deviance, self._small, self._large, zero_is_false=bool(tied)
        )


def fit_structured_column(moments: Moments, design: Design) -> Model:
    """The fit of `moments` that have one column."""
    used = moments.counts[:, 0] > 0
    rows, mix_dof = design.mix.rows[:, :, 0], within_dof(moments, design.mix).sum()
    counts, mix_means, design = moments.counts[used], design.mix.means[used, :, 0], design.take(used)
    origin, present = moments.means[used].mean(0), moments.counts > 0
    values, unit = standardised(moments, present, origin)

    # Records' covariates join the design about their overall means, in units of their own.
    overall = (counts * mix_means).sum(0) / counts.sum()
    units = np.sqrt(
        ((counts * (mix_means - overall) ** 2).sum(0) + (rows[:, :-1] ** 2).sum(0)) / counts.sum()
    )
    terms, full = (
        design.terms,
        replace(design, covariates=np.hstack([design.covariates, (mix_means - overall) / units])),
    )
    within, rows = np.zeros((full.terms + 1, full.terms + 1)), rows / np.append(units, unit)
    within[terms:, terms:] = rows.T @ rows

    estimated = moments.evidence.estimated
    noise = SpreadEvidence(moments, present, unit).pooled() if estimated else given_noise(moments, present)
    if estimated and len(units):
        residuals = rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
        noise = Noise.constant(residuals @ residuals / (mix_dof - len(units)) * unit**2, mix_dof - len(units))
    elif estimated:
        within[-1, -1] = (noise.variance / unit**2 * noise.dof)[0]
    if like_lme4(moments) and noise.variance[0] > 1e-20 * unit[0] ** 2:
        criterion = _Criterion(full, values[used], 1 / counts, within, float(counts.sum()))
    else:
        variance = (moments.evidence.of_means(moments.counts, noise.of_means) + moments.channel_var)[
            used
        ] / unit**2
        within = within / max(noise.variance[0] / unit[0] ** 2, 1e-12) if len(units) else 0 * within
        criterion = _Criterion(full, values[used], variance, within, None, exact=not estimated)
    between_var = criterion.best_between()
    _, center, scale = criterion.best_at(between_var)
    if criterion.fits_noise:
        noise = replace(noise, variance=scale * unit**2)

    def profile(value: Floats) -> tuple[Floats, Floats]:
        fit = criterion.fitter(value[0] / scale)(center.parent_var[0])
        return np.array([fit.deviance]), fit.center.covariance[0, 0]

    weights = 1 / np.maximum(scale * (between_var + criterion.variance), 1e-24)
    groups, between_se = np.array([float(len(counts))]), np.sqrt(2 / (weights**2).sum(0))
    prior = Prior.around(
        np.array([between_var * scale]), between_se, groups - terms + 1, profile, np.zeros(1)
    )
    fitted = replace(
        center, covariance=center.covariance * scale, effect_var=center.effect_var * scale
    ).in_units(origin, unit)
    adjustment = Adjustment(
        fitted.coefficients[terms:] / units[:, None],
        fitted.covariance[terms:, terms:] / np.outer(units, units)[:, :, None],
        overall[:, None],
        fitted.covariance[0, terms:] / units[:, None],
    )
    fitted = replace(
        fitted,
        coefficients=fitted.coefficients[:terms],
        covariance=fitted.covariance[:terms, :terms],
        loadings=fitted.loadings[:terms],
        error_cov=fitted.covariance[:terms, :terms],
    )
    return Model(
        "reml",
        fitted,
        prior.in_units(unit),
        noise,
        Outcome.unbounded(1),
        Screen.open(1),
        adjustment,
        groups,
        groups / weights.sum(0) * unit**2,
    )


def like_lme4(moments: Moments) -> bool:
    """Whether the means may also inform the noise, as they do in lme4's fit of exact, unweighted records."""
    return moments.evidence.estimated and not moments.coded and moments.counts.dtype.kind == "i"
