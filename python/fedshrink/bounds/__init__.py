"""Lower bounds, and the tools behind them.

A `Bound` is certified, constants included, and is a float. A `Rate` gives only an order of growth,
and is not. Both say which classes of protocol they cover.
"""

from fedshrink.bounds._personalized import (
    PaperParameters,
    constrained_regret_rate,
    fano_regret,
    le_cam_regret,
    minimax_regret,
    paper_parameters,
    personalized_regret,
    regret_rate,
)
from fedshrink.bounds._results import Bound, ProtocolClass, Rate

__all__ = [
    "Bound",
    "PaperParameters",
    "ProtocolClass",
    "Rate",
    "constrained_regret_rate",
    "fano_regret",
    "le_cam_regret",
    "minimax_regret",
    "paper_parameters",
    "personalized_regret",
    "regret_rate",
]
