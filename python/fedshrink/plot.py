"""Pictures of results. Each function returns a Matplotlib figure, and opens no window."""

import math

import numpy as np

from fedshrink._text import printable
from fedshrink.population import Estimates

try:
    from matplotlib.figure import Figure
except ImportError:
    raise ImportError("plots need Matplotlib: install it, or fedshrink's 'plot' extra") from None

__all__ = ["estimates"]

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
