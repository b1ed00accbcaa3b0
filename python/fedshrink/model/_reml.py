"""Each column alone by restricted maximum likelihood, as lme4 and metafor fit it."""

from dataclasses import replace

import numpy as np

from fedshrink._base.arrays import Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._adjustment import Adjustment
from fedshrink.model._center import Center, Design
from fedshrink.model._columnwise import column_mean, join_columns, standardised
from fedshrink.model._likelihood import Likelihood
from fedshrink.model._model import Model
from fedshrink.model._noise import SpreadEvidence, count_strata, given_noise
from fedshrink.model._outcome import Outcome
from fedshrink.model._prior import Prior
from fedshrink.model._screen import Screen
from fedshrink.model._structured_reml import fit_structured_column, like_lme4
from fedshrink.summaries import Moments


def _fit_block(moments: Moments) -> Model:
    used = moments.counts > 0
    origin = column_mean(np.where(used, moments.means, 0.0), used)
    values, unit = standardised(moments, used, origin)
    estimated = moments.evidence.estimated
    noise = SpreadEvidence(moments, used, unit).pooled() if estimated else given_noise(moments, used)
    variance = (moments.evidence.of_means(moments.counts, noise.of_means) + moments.channel_var) / unit**2
    if estimated and moments.coded:
        # A pilot's records that do not vary are not exact values, as a standard error of 0 would be.
        variance = np.maximum(variance, column_mean(variance, used) / recipe.MOST_WEIGHT)
    strata = count_strata(moments, used)
    likelihood = Likelihood(strata.size, *strata.moments(values), strata.mean(variance))
    if like_lme4(moments):
        # lme4's fit, in which the means also inform the noise.
        within = noise.variance / unit**2 * noise.dof, noise.dof
        relative = replace(likelihood, variance=ratio(1, strata.mean(moments.counts)), within=within)
        between_var = relative.best_between()
        record_var = relative.at(between_var).scale
        noise = replace(noise, variance=np.where(noise.variance > 0, record_var * unit**2, 0.0))
        between_var, likelihood = (
            between_var * record_var,
            replace(likelihood, variance=relative.variance * record_var),
        )
    else:
        between_var = likelihood.best_between()

    def profile(value: Floats) -> tuple[Floats, Floats]:
        fit = likelihood.at(value, criterion=True)
        return fit.criterion, 1 / fit.weight

    fit, groups = likelihood.at(between_var), used.sum(0).astype(np.float64)
    prior = Prior.around(between_var, np.sqrt(2 / fit.squared_weight), groups, profile, np.zeros_like(unit))
    center = Center.constant(fit.mean, 1 / fit.weight).in_units(origin, unit)
    outcome, screen = Outcome.unbounded(len(unit)), Screen.open(len(unit))
    return Model(
        "reml",
        center,
        prior.in_units(unit),
        noise,
        outcome,
        screen,
        Adjustment.none(len(unit)),
        groups,
        groups / fit.weight * unit**2,
    )


def fit_reml(moments: Moments, design: Design) -> Model:
    """The fit that equals lme4's from records, and metafor's from means with known variances."""
    if design.is_plain:
        fits = [_fit_block(block) for _, block in moments.column_blocks()]
    else:
        fits = [
            fit_structured_column(moments.column(place), design.column(place))
            for place in range(moments.width)
        ]
    return replace(join_columns(fits), estimator="coded reml" if moments.coded else "reml")
