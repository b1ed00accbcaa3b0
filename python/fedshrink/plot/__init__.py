"""Pictures of results. Each function returns a Matplotlib figure, and opens no window."""

try:
    import matplotlib  # noqa: F401
except ImportError:
    raise ImportError("plots need Matplotlib: install it, or fedshrink's 'plot' extra") from None

from fedshrink.plot._groups import caterpillar, estimates, funnel
from fedshrink.plot._theory import planned_regret, regret, risk

__all__ = ["caterpillar", "estimates", "funnel", "planned_regret", "regret", "risk"]
