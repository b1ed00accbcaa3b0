"""Pictures of the groups' estimates, with a panel for each column."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink._base.text import printable
from fedshrink.population import Estimates

_PANELS, _POINTS, _FUNNEL_POINTS, _NAMED_IN_FUNNEL = 12, 1000, 5000, 6


def _shortened(text: object, most: int) -> str:
    """Names often differ only at one end, so the middle goes."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _name(group: Any) -> str:
    return _shortened(" / ".join(map(str, group)) if isinstance(group, tuple) else group, 36)


def _percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def _sample(groups: int, most: int) -> Flags:
    return np.random.default_rng(0).permutation(groups) < most


def _own_centers(result: Estimates) -> bool:
    roles = result.population.structure.roles
    return bool(roles.covariates or roles.parent)


def _local_name(result: Estimates) -> str:
    return "adjusted local mean" if result.population.structure.roles.adjust else "local mean"


def _panels(result: Estimates, width: float, height: float) -> tuple[Figure, list[Axes]]:
    panels = min(len(result.columns), _PANELS)
    across = min(panels, 2 if panels == 4 else 3)
    down = math.ceil(panels / across)
    figure = Figure(figsize=(max(width * across, 7), height * down + 0.8), layout="constrained")
    for column, name in enumerate(result.columns[:panels]):
        axes = figure.add_subplot(down, across, column + 1)
        axes.set_title(_shortened(name, 40), parse_math=False)
        axes.locator_params(nbins=5)
    return figure, figure.axes


def _finish(figure: Figure, result: Estimates, omissions: Sequence[str]) -> Figure:
    """Add one legend, and a title that says what is left out."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries.keys(), loc="outside lower center", ncols=3, frameon=False, fontsize="small"
    )
    if len(figure.axes) < len(result.columns):
        omissions = [*omissions, f"the first {len(figure.axes)} of {len(result.columns):,} columns"]
    if omissions:
        figure.suptitle(f"Showing {'; '.join(omissions)}", fontsize="medium", wrap=True)
    return figure


def estimates(result: Estimates, level: float = 0.95) -> Figure:
    """Local means against estimates, with intervals, in a panel for each column.

    It draws the first 12 columns and at most 1000 groups, and its title says so if there are more.
    With covariates or a parent, it marks each group's own centre.

    Args:
        result: The estimates that `fit` or a population gave.
        level: The probability with which an interval holds the true mean.

    Returns:
        The figure. Groups flagged as outliers are counted in a panel's title, and not drawn.

    Raises:
        ValueError: If `level` is not between 0 and 1.
    """
    local, estimate, center, flagged, low, high = np.atleast_2d(
        result.local, result.estimate, result.center, result.flagged, *result.interval(level)
    )
    figure, panels = _panels(result, 4.2, 3.6)
    drawn = _sample(len(local), _POINTS)
    for column, axes in enumerate(panels):
        rows = drawn & (flagged[:, column] == 0)
        x, mean = local[rows, column], result.population.mean[column]
        label = f"{_percent(level)} interval"
        axes.vlines(x, low[rows, column], high[rows, column], "C0", alpha=0.25, linewidth=1, label=label)
        axes.plot(x, estimate[rows, column], ".", color="C0", markersize=5, zorder=3, label="estimate")
        if _own_centers(result):
            axes.plot(x, center[rows, column], "_", color="C1", markersize=5, label="predicted centre")
        else:
            axes.axhline(mean, color="C1", linewidth=1, label="population mean")
        ends = [np.nanmin(x, initial=mean), np.nanmax(x, initial=mean)]
        axes.plot(ends, ends, "--", color="0.4", linewidth=1, label="no shrinking")
        if outliers := flagged[:, column].sum():
            axes.title.set_text(f"{axes.get_title()} ({outliers} flagged, not drawn)")
        axes.set(xlabel=_local_name(result), ylabel="estimate")
    return _finish(figure, result, [] if drawn.all() else [f"a random {_POINTS:,} of {len(local):,} groups"])


def caterpillar(result: Estimates, level: float = 0.95, *, most: int = 60) -> Figure:
    """The groups by name, in order of their estimates, with intervals, in a panel for each column.

    It draws the first 12 columns. Its title says what it leaves out.

    Args:
        result: The estimates that `fit` or a population gave.
        level: The probability with which an interval holds the true mean.
        most: How many groups a panel may name, from 2 to 500. Of more, it has the highest and the lowest.

    Returns:
        The figure. The highest estimate is at the top.

    Raises:
        ValueError: If `level` is not between 0 and 1, or `most` is out of range.
        TypeError: If `most` is not a whole number.
    """
    most = checks.integer("most", most, 2, 500)
    local, estimate, center, flagged, low, high = np.atleast_2d(
        result.local, result.estimate, result.center, result.flagged, *result.interval(level)
    )
    groups = result.groups
    shown, hidden = min(len(groups), most), max(len(groups) - most, 0)
    bottom = shown // 2
    upper = np.arange(shown) >= bottom
    y = np.arange(shown) + upper * (2 if hidden else 0)
    figure, panels = _panels(result, 5.5, 1.2 + 0.16 * shown)
    for column, axes in enumerate(panels):
        rows = np.argsort(estimate[:, column], kind="stable")[np.arange(shown) + upper * hidden]
        x, outliers = estimate[rows, column], flagged[rows, column]
        axes.hlines(y, low[rows, column], high[rows, column], "C0", label=f"{_percent(level)} interval")
        axes.plot(x, y, "o", color="C0", markersize=4, zorder=3, label="estimate")
        axes.plot(local[rows, column], y, "x", color="0.5", markersize=4, label=_local_name(result))
        axes.axvline(result.population.mean[column], color="C1", linewidth=1, label="population mean")
        if _own_centers(result):
            axes.plot(center[rows, column], y, "|", color="C1", label="predicted centre")
        if outliers.any():
            axes.plot(x[outliers], y[outliers], "D", color="C3", zorder=4, label="flagged, so not shrunk")
        if hidden:
            axes.axhspan(bottom - 0.3, bottom + 1.3, color="0.92", zorder=2.5)
            place = axes.get_yaxis_transform()
            axes.text(
                0.5, bottom + 0.5, f"{hidden:,} more", transform=place, ha="center", va="center", size=8
            )
        axes.set_yticks(y, [_name(groups[row]) for row in rows], parse_math=False, fontsize=8)
        axes.set_ylim(-1, y.max(initial=0) + 1)
        axes.grid(axis="y", alpha=0.15)
    omission = f"the {shown - bottom} highest and {bottom} lowest of {len(groups):,} groups"
    return _finish(figure, result, [omission] if hidden else [])


def _name_points(axes: Axes, names: Sequence[str], x: Floats, y: Floats) -> None:
    """Names stand in the right corners, which a funnel leaves empty, so that none covers another."""
    for side, edge in ((y > 0, 0.95), (y <= 0, 0.05)):
        for place, point in enumerate(np.flatnonzero(side).tolist()):
            axes.annotate(
                names[point],
                (x[point], y[point]),
                (0.98, edge + math.copysign(0.055 * place, 0.5 - edge)),
                textcoords="axes fraction",
                arrowprops={"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "relpos": (0, 0.5)},
                ha="right",
                va="center",
                fontsize=8,
                parse_math=False,
            )


def funnel(result: Estimates, level: float = 0.95) -> Figure:
    """Each local mean's distance from its centre against its precision, in a panel for each column.

    The inner limits allow for noise alone, and the outer ones for the spread of true means too. Both are
    normal approximations with the pooled noise, so they are rough for rare events and skewed records.
    The six groups furthest beyond the outer limits are named. It draws the first 12 columns, and those
    groups with a random 5000; its title says so if there are more.

    Args:
        result: The estimates that `fit` or a population gave.
        level: The share of groups that the limits should hold.

    Returns:
        The figure. A panel's title counts the groups that have no records or no noise, and so no place.

    Raises:
        ValueError: If `level` is not between 0 and 1.
    """
    checks.level(level)
    gaps, errors = np.atleast_2d(result.local - result.center, result.local_se)
    groups, reach = result.groups, -NormalDist().inv_cdf((1 - level) / 2)
    figure, panels = _panels(result, 5.5, 4.2)
    sample = _sample(len(groups), _FUNNEL_POINTS)
    for column, axes in enumerate(panels):
        gap, error = gaps[:, column], errors[:, column]
        placed, spread = error > 0, np.sqrt(result.population.between_var[column])
        precision = 1 / np.where(placed, error, np.nan)
        distance = np.where(placed, ratio(np.abs(gap), reach * np.hypot(error, spread)), 0.0)
        named = np.argsort(-distance, kind="stable")[: min(_NAMED_IN_FUNNEL, int((distance > 1).sum()))]
        drawn = placed & sample
        drawn[named] = True
        for rows, color, label in (
            (drawn & (distance <= 1), "C0", "group"),
            (drawn & (distance > 1), "C3", "beyond the outer limits"),
        ):
            axes.plot(precision[rows], gap[rows], ".", color=color, alpha=0.6, label=label)
        if drawn.any():
            grid = np.geomspace(0.85 * precision[drawn].min(), 1.15 * precision[drawn].max(), 100)
            for extra, style, label in ((0.0, ":", "noise alone"), (spread, "--", "noise and spread")):
                limit = reach * np.hypot(1 / grid, extra)
                axes.plot(grid, limit, style, color="0.3", lw=1, label=f"{_percent(level)} limits, {label}")
                axes.plot(grid, -limit, style, color="0.3", lw=1)
        axes.axhline(0, color="C1", linewidth=1)
        _name_points(axes, [_name(groups[row]) for row in named], precision[named], gap[named])
        if not placed.all():
            axes.title.set_text(f"{axes.get_title()} ({(~placed).sum():,} without a precision, not drawn)")
        center = "predicted centre" if _own_centers(result) else "population mean"
        axes.set(xlabel="precision (1 / standard error)", ylabel=f"{_local_name(result)} less {center}")
    omission = f"a random {_FUNNEL_POINTS:,} of {len(groups):,} groups, and those named"
    return _finish(figure, result, [] if sample.all() else [omission])
