"""Pictures of results. Each function returns a Matplotlib figure, and opens no window."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from fedshrink._text import printable
from fedshrink.population import Estimates
from fedshrink.simulation import Simulation, plan_scheme

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullLocator
except ImportError:
    raise ImportError("plots need Matplotlib: install it, or fedshrink's 'plot' extra") from None

__all__ = ["estimates", "regret"]

_PANELS, _POINTS = 12, 1000


def estimates(result: Estimates) -> Figure:
    """Local means against estimates, with 95% intervals, in a panel for each column.

    It draws the first 12 columns and at most 1000 groups, and its title says so if there are more.
    """
    local, estimate, low, high, flagged = (
        np.atleast_2d(part)
        for part in (result.local, result.estimate, result.low, result.high, result.flagged)
    )
    groups, columns = local.shape
    panels = min(columns, _PANELS)
    across = min(panels, 2 if panels == 4 else 3)
    figure = Figure(
        figsize=(max(4.2 * across, 6), 3.6 * math.ceil(panels / across) + 0.8), layout="constrained"
    )
    drawn = np.zeros(groups, bool)
    drawn[np.random.default_rng(0).permutation(groups)[:_POINTS]] = True
    for column in range(panels):
        axes = figure.add_subplot(math.ceil(panels / across), across, column + 1)
        rows = drawn & (flagged[:, column] == 0)
        x, center = local[rows, column], result.population.mean[column]
        axes.vlines(
            x,
            low[rows, column],
            high[rows, column],
            color="C0",
            alpha=0.25,
            linewidth=1,
            label="95% interval",
        )
        axes.plot(x, estimate[rows, column], ".", color="C0", markersize=5, label="estimate")
        axes.axhline(center, color="C1", linewidth=1, label="population mean")
        ends = [np.nanmin(x, initial=center), np.nanmax(x, initial=center)]
        axes.plot(ends, ends, "--", color="0.4", linewidth=1, label="no shrinking")
        outliers = f" ({flagged[:, column].sum()} flagged, not drawn)" if flagged[:, column].any() else ""
        axes.set_title(printable(result.columns[column])[:60] + outliers, parse_math=False)
        axes.set(xlabel="local mean", ylabel="estimate")
        axes.locator_params(nbins=5)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=4,
        frameon=False,
        fontsize="small",
    )
    if groups > _POINTS or columns > panels:
        figure.suptitle(f"{min(groups, _POINTS):,} of {groups:,} groups, {panels} of {columns:,} columns")
    return figure


def _log_axes(figure: Figure, xlabel: str, ylabel: str, title: str) -> Axes:
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel=xlabel, ylabel=ylabel, title=title)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25)
    return axes


def regret(results: Sequence[Simulation]) -> Figure:
    """Regret against payload bits in one setting: measured points, predicted curves and the bound."""
    if len({result.scheme.setting for result in results}) != 1:
        raise ValueError("the simulations must be one or more, and share a setting")
    setting = results[0].scheme.setting
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    title = f"{setting.users:,} users, {setting.samples:,} samples each, {setting.dim:,} coordinates"
    axes = _log_axes(figure, "payload bits a coordinate", "total regret", title)
    spent = [result.payload_bits_per_coordinate for result in results]
    grid = np.geomspace(min(spent) / 1.3, max(spent) * 1.3, 60)
    for number, name in enumerate(dict.fromkeys(result.scheme.name for result in results)):
        own, curve = [result for result in results if result.scheme.name == name], []
        for bits in grid:
            with contextlib.suppress(ValueError):  # The scheme cannot run at this rate.
                scheme = plan_scheme(
                    setting,
                    name,
                    bits,
                    known_variance=own[0].scheme.known_variance,
                    block=own[0].scheme.block,
                )
                curve.append((bits, scheme.regret))
        axes.plot(*np.reshape(curve, (-1, 2)).T, color=f"C{number}", label=f"{name} scheme, predicted")
        x, y, se = np.array(
            [(each.payload_bits_per_coordinate, each.regret, each.regret_se) for each in own]
        ).T
        axes.errorbar(
            x, y, 2 * se, fmt="o", markersize=4, color=f"C{number}", label=f"{name} scheme, measured"
        )
    floor = [float(setting.lower_bound(bits)) for bits in grid]
    axes.plot(grid, floor, "k--", linewidth=1, label="certified lower bound")
    axes.xaxis.set_major_locator(LogLocator(base=2))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.legend(frameon=False, fontsize="small")
    return figure
