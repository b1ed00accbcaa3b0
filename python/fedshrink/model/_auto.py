"""The default estimator. It fits each column with a heavy tail, and then lets columns inform each other."""

from dataclasses import dataclass, replace

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._adjustment import Adjustment
from fedshrink.model._allowance import Allowance
from fedshrink.model._center import Center, Design, Regression
from fedshrink.model._columnwise import column_mean, column_quantile, join_columns, standardised, take_columns
from fedshrink.model._covariance import fit_joint
from fedshrink.model._model import Model
from fedshrink.model._noise import Noise, SpreadEvidence, given_noise
from fedshrink.model._outcome import fit_outcome, half_event
from fedshrink.model._prior import Prior, Tail, tail_reach
from fedshrink.model._reml import fit_reml
from fedshrink.model._screen import Screen
from fedshrink.summaries import Moments, Support

_MOST_STEPS = 100
# Steps are halved from here on, which ends any cycle.
_FULL_STEPS = 10


@dataclass(frozen=True)
class _Columns:
    """Means about `origin` in units of `unit`, and their variances as the server saw them."""

    values: Floats
    variance: Floats
    used: Flags
    origin: Floats
    unit: Floats
    allowance: Allowance
    reach: Floats

    def tail(self, centers: Floats, between_var: Floats, share: Floats) -> Tail:
        """How far each group belongs to the tail."""
        if self.allowance.outcome.bounded:
            centers = (
                self.allowance.outcome.plausible(self.origin + self.unit * centers) - self.origin
            ) / self.unit
        square = self.unit**2
        squares = self.allowance.squares(
            self.unit * (self.values - centers),
            self.origin + self.unit * centers,
            between_var * square,
            self.variance * square,
        )
        return Tail.at(squares / (square * (between_var + self.variance)), share * self.reach)


@dataclass(frozen=True)
class _State:
    between_var: Floats
    parent_var: Floats
    share: Floats
    centers: Floats


def _next_share(tail: Tail, groups: Floats, share: Floats, most_fall: float) -> Floats:
    """A Newton step towards the share at which the tail's chances add up to its size, less the penalty."""
    chance = tail.chance
    total = chance.sum(0)
    slope = (total - np.einsum("gc,gc->c", chance, chance)) / (share * (1 - share) * groups)
    step = ((total - recipe.TAIL_GROUPS) / groups - share) / np.maximum(1 - slope, 0.05)
    return np.asarray(
        np.clip(np.clip(share + step, share / most_fall, 3 * share), recipe.TAIL_GROUPS / groups, 0.9)
    )


def _step(columns: _Columns, design: Design, state: _State, step: int) -> tuple[_State, Flags]:
    """One step of Fisher scoring, and the columns that it moved by more than a trifle."""
    tail = columns.tail(state.centers, state.between_var, state.share)
    weights = columns.used / (state.between_var + columns.variance)
    regression = Regression(design, columns.values, weights * tail.precision)
    center, *_ = regression.solve(state.parent_var)
    centers, fit_var, parent_var, _ = center.predict(design)
    parent_target, parent_se = regression.next_parent_var(center)
    weights *= weights
    excess = tail.precision * (columns.values - centers) ** 2 - columns.variance + (fit_var + parent_var)
    target, se = np.maximum(column_mean(excess, weights), 0.0), np.sqrt(2 / weights.sum(0))
    # At first the spread is too large for the tail to show, so its share may fall only slowly.
    share = _next_share(tail, groups := columns.reach.sum(0), state.share, 3 if step < 3 else 30)
    damping = 1.0 if step < _FULL_STEPS else 0.5
    moved = (np.abs(target - state.between_var) > 0.02 * se) | (
        np.abs(share - state.share) > 0.02 * share + 0.05 / groups
    )
    moved |= np.abs(parent_target - state.parent_var) > 0.02 * parent_se
    between_var = state.between_var + damping * (target - state.between_var)
    share = state.share + damping * (share - state.share)
    return _State(
        between_var, state.parent_var + damping * (parent_target - state.parent_var), share, centers
    ), moved


def _converge(columns: _Columns, design: Design, state: _State) -> _State:
    """Each column stops when it has settled, so that its fit does not depend on the others."""
    active, settled, places = np.arange(len(columns.unit)), [], []
    for step in range(_MOST_STEPS):
        state, moved = _step(columns, design, state, step)
        if step < 2:
            continue
        if not moved.any():
            break
        if not moved.all():
            settled.append(take_columns(state, ~moved))
            places.append(active[~moved])
            columns, state, active = take_columns(columns, moved), take_columns(state, moved), active[moved]
    return take_columns(join_columns([*settled, state]), np.argsort(np.concatenate([*places, active])))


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


def _fit_apart(moments: Moments, used: Flags, design: Design) -> tuple[Model, Floats]:
    """Each column's own fit, and how much each cell belongs to the normal body."""
    origin = column_quantile(moments.means, 0.5, used)
    values, unit = standardised(moments, used, origin)
    noise, groups = _fit_noise(moments, used, unit), used.sum(0)
    variance = (moments.evidence.of_means(moments.counts, noise.of_means) + moments.channel_var) / unit**2
    typical = column_quantile(variance, 0.5, used & (variance > 0))
    variance = np.maximum(variance, np.maximum(typical / recipe.MOST_WEIGHT, 1e-24))
    # The square of a normal value passes 2.7 one time in ten.
    between_var = np.maximum(column_quantile(values**2, 0.9, used) / 2.7 - typical, typical / 10)

    weights = used / (between_var + variance)
    level = column_mean(values, weights)
    rough = origin + unit * (level + (values - level) * between_var * weights)
    outcome = fit_outcome(moments, used, noise, rough, origin + unit * level)
    reach = tail_reach(groups / weights.sum(0), between_var + variance) * used
    columns = _Columns(values, variance, used, origin, unit, Allowance.of(moments, outcome), reach)
    zeros = np.zeros_like(unit)
    state = _converge(
        columns, design, _State(between_var, zeros, zeros + recipe.FIRST_TAIL_SHARE, zeros[None])
    )

    precision = columns.tail(state.centers, state.between_var, state.share).precision * used

    def solve(between_var: Floats, penalty: Floats | float = 0.0) -> tuple[Center, Floats]:
        total = between_var + variance
        center, squares, log_det = Regression(design, values, precision / total, penalty).solve(
            state.parent_var
        )
        return center, squares + log_det + np.einsum("gc,gc->c", np.log(total), used)

    def profile(between_var: Floats) -> tuple[Floats, Floats]:
        center, deviance = solve(between_var)
        return deviance, center.covariance[0, 0]

    weights = used / (state.between_var + variance)
    between_se = np.sqrt(2 / np.einsum("gc,gc->c", weights, weights))
    prior = Prior.around(state.between_var, between_se, groups - design.terms + 1, profile, state.share)
    rough = origin + unit * (state.centers + (values - state.centers) * (1 - precision * variance * weights))
    center, _ = solve(state.between_var)
    if design.terms > 1:
        # The errors stay those of the plain fit, as a covariate that seems idle may not be.
        center = replace(
            solve(state.between_var, _coefficient_penalty(center, design))[0], covariance=center.covariance
        )
    model = Model(
        "auto",
        center.in_units(origin, unit),
        prior.in_units(unit),
        noise,
        replace(
            outcome,
            mean_variance=column_mean(outcome.variance(outcome.off_edges(rough, outcome.least)), used),
        )
        if outcome.bounded
        else outcome,
        Screen.open(len(unit)),
        Adjustment.none(len(unit)),
        groups.astype(np.float64),
        groups / weights.sum(0) * unit**2,
    )
    return model, precision


def _screened(moments: Moments) -> tuple[Screen, Flags]:
    """The screen, and the cells that pass it. Only records are screened: the tail serves other means."""
    present, repeated = moments.counts > 0, moments.dof > 0
    if not moments.evidence.estimated:
        return Screen.open(moments.width), present
    screen = join_columns([Screen.fit(block) for _, block in moments.column_blocks()])
    screen = replace(
        screen,
        **{
            name: np.where(moments.column_support == Support.BINARY, np.inf, getattr(screen, name))
            for name in ("spread_var", "noise_var")
        },
    )
    used = present.copy(order="K")
    for rows, block in moments.row_blocks():
        used[rows] &= ~screen.flags(block)
    # Without the flagged clients, some column might not be fitted at all.
    return (screen, used) if (repeated & used).any(0).all() else (Screen.open(moments.width), present)


def fit_auto(moments: Moments, design: Design) -> Model:
    """The default fit."""
    adjustment = Adjustment.none(moments.width)
    if design.mix.terms:
        adjustment = fit_reml(moments, design).adjustment
        moments = adjustment.applied(moments, design.mix)
    screen, used = _screened(moments)
    fits = [_fit_apart(block, used[:, span], design) for span, block in moments.column_blocks()]
    model = replace(join_columns([model for model, _ in fits]), screen=screen, adjustment=adjustment)
    if model.clients.min() >= recipe.MANY_GROUPS:
        model = replace(model, prior=model.prior.thinned())
    precision = np.concatenate([precision for _, precision in fits], axis=1)
    distances = np.where(used, moments.means - model.center.predict(design).center, 0.0)
    return replace(model, joint=fit_joint(moments, distances, precision, model))
