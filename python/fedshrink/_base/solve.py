"""One-dimensional solvers, on SciPy's. It is loaded on first use, as it takes longer than most commands."""

import math
from collections.abc import Callable

import numpy as np

from fedshrink._base.arrays import Floats


def root(function: Callable[[float], float], low: float, high: float, tolerance: float = 1e-14) -> float:
    """The zero of a function that changes sign between two points."""
    from scipy import optimize

    return float(optimize.brentq(function, low, high, xtol=1e-300, rtol=tolerance, maxiter=2000))


def refined_minimum(function: Callable[[float], float], grid: Floats, values: Floats) -> float:
    """Where a function is least: the best of its `values` on a grid, refined between its neighbours."""
    from scipy import optimize

    best = int(np.argmin(values))
    around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    refined = optimize.minimize_scalar(function, bounds=around, options={"xatol": 1e-9})
    return float(refined.x if refined.fun < values[best] else grid[best])


def maximum(function: Callable[[float], float], low: float, high: float, points: int = 25) -> float:
    """The largest value found on a grid, refined between the best point's neighbours."""
    grid = np.linspace(low, high, points)
    values = np.array([-function(point) for point in grid])
    return float(function(refined_minimum(lambda x: -function(x), grid, values)))


def first_integer(holds: Callable[[int], bool], most: int) -> int | None:
    """The least positive integer from which a condition holds, or None if it fails at `most`."""
    if not holds(most):
        return None
    low, high = 0, most
    while high > low + 1:
        middle = max(math.isqrt(low * high), low + 1) if high > 2 * low else (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
