"""The default estimator. It fits each column with a heavy tail, and then lets columns inform each other."""

from dataclasses import replace

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._adjustment import Adjustment
from fedshrink.model._allowance import Allowance
from fedshrink.model._center import Center, Design, Regression
from fedshrink.model._columnwise import column_mean, column_quantile, join_columns, standardised
from fedshrink.model._covariance import fit_joint
from fedshrink.model._model import Model
from fedshrink.model._noise import Noise, SpreadEvidence, given_noise
from fedshrink.model._outcome import fit_outcome, half_event
from fedshrink.model._prior import Prior, tail_reach
from fedshrink.model._reml import fit_reml
from fedshrink.model._scoring import Columns, State, converge
from fedshrink.model._screen import Screen, screen_clients
from fedshrink.summaries import Moments, Support


def _fit_noise(moments: Moments, used: Flags, unit: Floats) -> Noise:
    if not moments.evidence.estimated:
        return given_noise(moments, used)
    binary = moments.column_support == Support.BINARY
    noise = SpreadEvidence(moments, used, unit).following_size(~binary)
    # Yes/no records have no variance of their own to misjudge, and may hold events that were not seen.
    return replace(
        noise,
        variance=np.maximum(noise.variance, binary * half_event(moments)),
        dof=np.where(binary, np.inf, noise.dof),
    )


def _coefficient_penalty(center: Center, design: Design) -> Floats:
    """Shrinks a covariate's coefficients as far as chance explains them, so that an idle one is cheap."""
    penalty = np.zeros((center.coefficients.shape[1], design.terms + 1, design.terms + 1))
    for block in np.unique(design.blocks):
        terms = 1 + np.flatnonzero(design.blocks == block)
        coefficients, information = (
            center.coefficients[terms].T,
            np.linalg.inv(center.covariance[np.ix_(terms, terms)].T),
        )
        chi_square = np.einsum("ca,cab,cb->c", coefficients, information, coefficients)
        kept = np.maximum(1 - ratio(len(terms), chi_square, 1.0), recipe.LEAST_COEFFICIENT_SHARE)
        penalty[:, terms[:, None], terms] = information * (1 / kept - 1)[:, None, None]
    return penalty


def _start(moments: Moments, used: Flags) -> tuple[Columns, Noise, State]:
    """The columns in their own units, their noise, and a first guess that outliers have not set."""
    origin = column_quantile(moments.means, 0.5, used)
    values, unit = standardised(moments, used, origin)
    noise = _fit_noise(moments, used, unit)
    variance = (moments.evidence.of_means(moments.counts, noise.of_means) + moments.channel_var) / unit**2
    typical = column_quantile(variance, 0.5, used & (variance > 0))
    variance = np.maximum(variance, np.maximum(typical / recipe.MOST_WEIGHT, 1e-24))
    # The square of a normal value passes 2.7 one time in ten.
    between_var = np.maximum(column_quantile(values**2, 0.9, used) / 2.7 - typical, typical / 10)

    weights = used / (between_var + variance)
    level = column_mean(values, weights)
    rough = origin + unit * (level + (values - level) * between_var * weights)
    outcome = fit_outcome(moments, used, noise, rough, origin + unit * level)
    reach = tail_reach(used.sum(0) / weights.sum(0), between_var + variance) * used
    columns, zeros = (
        Columns(values, variance, used, origin, unit, Allowance.of(moments, outcome), reach),
        0 * unit,
    )
    return columns, noise, State(between_var, zeros, zeros + recipe.FIRST_TAIL_SHARE, zeros[None])


def _fit_apart(moments: Moments, used: Flags, design: Design) -> tuple[Model, Floats]:
    """Each column's own fit, and how much each cell belongs to the normal body."""
    columns, noise, state = _start(moments, used)
    state = converge(columns, design, state)
    values, variance, origin, unit = columns.values, columns.variance, columns.origin, columns.unit
    precision, weights = columns.tail(state).precision * used, used / (state.between_var + variance)

    def solve(between_var: Floats, penalty: Floats | float = 0.0) -> tuple[Center, Floats, Floats]:
        return Regression(design, values, precision / (between_var + variance), penalty).solve(
            state.parent_var
        )

    def profile(between_var: Floats) -> tuple[Floats, Floats]:
        center, squares, log_det = solve(between_var)
        return squares + log_det + np.einsum(
            "gc,gc->c", np.log(between_var + variance), used
        ), center.covariance[0, 0]

    groups, between_se = used.sum(0).astype(np.float64), np.sqrt(2 / np.einsum("gc,gc->c", weights, weights))
    prior = Prior.around(state.between_var, between_se, groups - design.terms + 1, profile, state.share)
    center, *_ = solve(state.between_var)
    if design.terms > 1:
        shrunk, *_ = solve(state.between_var, _coefficient_penalty(center, design))
        move = shrunk.coefficients - center.coefficients
        center = replace(shrunk, error_cov=center.covariance + move[:, None] * move)
    estimates = values - precision * variance * weights * (values - state.centers)
    model = Model(
        estimator="auto",
        center=center.in_units(origin, unit),
        prior=prior.in_units(unit),
        noise=noise,
        outcome=columns.allowance.outcome.among(origin + unit * estimates, used),
        screen=Screen.open(len(unit)),
        adjustment=Adjustment.none(len(unit)),
        clients=groups,
        typical_var=groups / weights.sum(0) * unit**2,
    )
    return model, precision


def fit_auto(moments: Moments, design: Design) -> Model:
    """The default fit."""
    adjustment = Adjustment.none(moments.width)
    if design.mix.terms:
        adjustment = fit_reml(moments, design).adjustment
        moments = adjustment.applied(moments, design.mix)
    screen, used = screen_clients(moments)
    fits = [_fit_apart(block, used[:, span], design) for span, block in moments.column_blocks()]
    model = replace(join_columns([model for model, _ in fits]), screen=screen, adjustment=adjustment)
    if model.clients.min() >= recipe.MANY_GROUPS:
        model = replace(model, prior=model.prior.thinned())
    precision = np.concatenate([precision for _, precision in fits], axis=1)
    distances = np.where(used, moments.means - model.center.predict(design).center, 0.0)
    return replace(model, joint=fit_joint(moments, distances, precision, model))
