"""Pictures of regret and risk, against their lower bounds."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogLocator, NullLocator

from fedshrink._base.arrays import Floats
from fedshrink.bounds import ProtocolClass
from fedshrink.constraints import Constraint
from fedshrink.protocols import MAX_USERS, Problem, UsersNeeded, best_protocol
from fedshrink.simulation import RiskCurve, SchemeName, Setting, Simulation, plan_scheme


def _log_axes(xlabel: str, ylabel: str, title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel=xlabel, ylabel=ylabel, title=title)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.4)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.25)
    return figure, axes


def _add_bound_and_legend(figure: Figure, axes: Axes, grid: Floats, bound: Sequence[float]) -> Figure:
    axes.plot(
        grid, [float(each) or np.nan for each in bound], "k--", linewidth=1, label="certified lower bound"
    )
    axes.legend(frameon=False, fontsize="small")
    return figure


def _regret_figure(
    setting: Setting, spent: Sequence[float], options: Mapping[SchemeName, Any], results: Sequence[Simulation]
) -> Figure:
    figure, axes = _log_axes("payload bits a coordinate", "total regret", str(setting))
    grid = np.geomspace(min(spent) / 1.3, max(spent) * 1.3, 60)
    for number, name in enumerate(options):
        curve = []
        for bits in grid:
            with contextlib.suppress(ValueError):  # The scheme cannot run at this rate.
                curve.append((bits, plan_scheme(setting, name, bits, **options[name]).regret))
        axes.plot(*np.reshape(curve, (-1, 2)).T, color=f"C{number}", label=f"{name} scheme, predicted")
        if own := [each for each in results if each.scheme.name == name]:
            x, y, se = np.transpose(
                [(each.payload_bits_per_coordinate, each.regret, each.regret_se) for each in own]
            )
            axes.errorbar(
                x, y, 2 * se, fmt="o", markersize=4, color=f"C{number}", label=f"{name} scheme, measured"
            )
    axes.xaxis.set_major_locator(LogLocator(base=2))
    floor = [setting.lower_bound(bits) for bits in grid]
    if results:  # A curve may rise far above all that was measured.
        axes.set_ylim(min(floor) / 1.5, 3 * max(each.regret for each in results))
    return _add_bound_and_legend(figure, axes, grid, floor)


def regret(results: Sequence[Simulation]) -> Figure:
    """Regret against payload bits in one setting: measured points, predicted curves and the bound.

    Args:
        results: Simulations from `simulate` or `simulation.sweep`.

    Returns:
        The figure, with logarithmic axes. Error bars reach two standard errors either way.

    Raises:
        ValueError: If there is no result, or they differ in setting.
    """
    schemes = [result.scheme for result in results]
    if len({scheme.setting for scheme in schemes}) != 1:
        raise ValueError("the simulations must be one or more, and share a setting")
    # A block that the planner chose at one rate must not bind it at the others.
    chosen = {each.name for each in schemes if each.block is None}
    options = {
        each.name: {
            "known_variance": each.known_variance,
            "block": None if each.name in chosen else each.block,
            "one_round": all(other.one_round for other in schemes),
        }
        for each in schemes
    }
    spent = [result.payload_bits_per_coordinate for result in results]
    return _regret_figure(schemes[0].setting, spent, options, results)


def planned_regret(setting: Setting, bits: Sequence[float] = (), **options: Any) -> Figure:
    """Both schemes' predicted regret against payload bits, with the bound and without a simulation.

    Args:
        setting: The model and its sizes.
        bits: Payload bits a coordinate that the axis must reach, beside 0.5 to 10.
        options: `known_variance`, `block` and `one_round`, for `simulation.plan_scheme`.

    Returns:
        The figure, with logarithmic axes. A curve leaves out the rates at which its scheme cannot run.
    """
    return _regret_figure(setting, [0.5, 10, *bits], {"own-sample": options, "paper": options}, [])


def risk(
    problem: Problem,
    constraint: Constraint,
    users: Sequence[int],
    *,
    within: ProtocolClass = ProtocolClass.BLACKBOARD,
    measured: RiskCurve | None = None,
    needed: UsersNeeded | None = None,
) -> Figure:
    """The best protocol's risk against the number of users, with the lower bound.

    Args:
        problem: What is to be estimated or tested, such as `Distribution(dim=256)`.
        constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
        users: Numbers of users. The axis runs from a quarter of the least to four times the most.
        within: The widest class of protocol that is allowed.
        measured: Results of `simulation.simulate_risk`, to draw with bars of two standard errors.
        needed: A result of `protocols.users_needed`, to draw as a span that the axis also covers.

    Returns:
        The figure, with logarithmic axes.

    Raises:
        ValueError: If `users` is empty and `needed` is not given.
    """
    figure, axes = _log_axes("users", problem.loss, f"{problem!r}\nunder {constraint}")
    span = list(users)
    if needed is not None:
        span += (ends := [int(needed.at_least), needed.enough])
        axes.plot(
            ends, [needed.target] * 2, "|-", color="C3", label=f"users needed: {ends[0]:,} to {ends[1]:,}"
        )
    grid = np.unique(np.geomspace(min(span) / 4, min(max(span) * 4, MAX_USERS), 40).clip(1).round())
    curves: dict[str, list[tuple[int, float]]] = {}
    for size in map(int, grid):
        with contextlib.suppress(ValueError):  # Too few users for any protocol.
            best = best_protocol(problem, constraint, size, within)
            label = (
                f"{type(best).__name__}, {'approximate' if best.worst_risk(size) is None else 'worst case'}"
            )
            curves.setdefault(label, []).append((size, problem.planned_risk(best, size)))
    for (label, curve), style in zip(curves.items(), itertools.cycle(["-", "-.", ":"])):
        axes.plot(*np.transpose(curve), style, color="C0", label=label)
    if measured is not None:
        x, y, se, projected = np.transpose(
            [(each.users, each.risk, each.risk_se, each.projected_risk) for each in measured.points]
        )
        axes.errorbar(x, y, 2 * se, fmt="o", markersize=4, color="C0", label="measured")
        if not np.array_equal(projected, y):
            axes.plot(x, projected, "s", markersize=4, color="C1", label="measured, projected")
    return _add_bound_and_legend(
        figure, axes, grid, [problem.lower_bound(constraint, int(size)) for size in grid]
    )
