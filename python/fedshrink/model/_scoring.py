"""Finds each column's spreads and tail by Fisher scoring."""

from dataclasses import dataclass

import numpy as np

from fedshrink._base.arrays import Flags, Floats
from fedshrink.model import _recipe as recipe
from fedshrink.model._allowance import Allowance
from fedshrink.model._center import Design, Regression
from fedshrink.model._columnwise import column_mean, join_columns, take_columns
from fedshrink.model._prior import Tail

# A fit that has not settled by then lies on a flat ridge, along which the estimates hardly differ.
_MOST_STEPS = 100
# Steps are halved from here on, which ends any cycle.
_FULL_STEPS = 10
# A step of under this share of a standard error is a trifle.
_TRIFLE = 0.02


@dataclass(frozen=True)
class Columns:
    """Means about `origin` in units of `unit`, and their variances as the server saw them.

    Attributes:
        reach: How much of the tail reaches past each group's noise, or 0 if the group is not `used`.
    """

    values: Floats
    variance: Floats
    used: Flags
    origin: Floats
    unit: Floats
    allowance: Allowance
    reach: Floats

    def tail(self, state: "State") -> Tail:
        """How far each group belongs to the tail."""
        unit, square = self.unit, self.unit**2
        levels = self.origin + unit * state.centers
        centers = self.allowance.outcome.plausible(levels)
        distances = unit * (self.values - (state.centers + (centers - levels) / unit))
        squares = self.allowance.squares(
            distances, centers, state.between_var * square, self.variance * square
        )
        return Tail.at(squares / (square * (state.between_var + self.variance)), state.share * self.reach)


@dataclass(frozen=True)
class State:
    """The spreads between groups and between parents, the tail's share, and each group's centre."""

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


def _step(columns: Columns, design: Design, state: State, step: int) -> tuple[State, Flags]:
    """One step, and the columns that it moved by more than a trifle."""
    tail, weights = columns.tail(state), columns.used / (state.between_var + columns.variance)
    regression = Regression(design, columns.values, weights * tail.precision)
    center, *_ = regression.solve(state.parent_var)
    centers, fit_var, effect_var, _ = center.predict(design)
    parent_var, parent_se = regression.next_parent_var(center)

    squares = tail.precision * (columns.values - centers) ** 2
    most = recipe.LONE_DISTANCE**2 * (state.between_var + columns.variance)
    np.minimum(squares, most, out=squares, where=columns.allowance.lone)
    weights *= weights
    excess = squares - columns.variance + (fit_var + effect_var)
    between_var, between_se = np.maximum(column_mean(excess, weights), 0.0), np.sqrt(2 / weights.sum(0))
    # At first the spread is too large for the tail to show, so its share may fall only slowly.
    share = _next_share(tail, groups := columns.reach.sum(0), state.share, 3 if step < 3 else 30)

    before = np.array([state.between_var, state.parent_var, state.share])
    change = np.array([between_var, parent_var, share]) - before
    moved = (np.abs(change) > _TRIFLE * np.array([between_se, parent_se, share + 2.5 / groups])).any(0)
    between_var, parent_var, share = before + change * (1.0 if step < _FULL_STEPS else 0.5)
    return State(between_var, parent_var, share, centers), moved


def converge(columns: Columns, design: Design, state: State) -> State:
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
