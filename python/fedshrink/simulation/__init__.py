"""The paper's model, its two schemes through real bytes, and Monte Carlo for them and the protocols.

An argument of the wrong type raises TypeError.
"""

from fedshrink.simulation._risk import RiskCurve, RiskPoint, simulate_risk
from fedshrink.simulation._schemes import (
    SCHEMES,
    OwnSampleScheme,
    PaperScheme,
    Scheme,
    SchemeName,
    StagedScheme,
    plan_bits,
    plan_scheme,
)
from fedshrink.simulation._setting import Setting, Sizes
from fedshrink.simulation._simulate import Simulation, simulate, sweep, sweep_table

__all__ = [
    "SCHEMES",
    "OwnSampleScheme",
    "PaperScheme",
    "RiskCurve",
    "RiskPoint",
    "Scheme",
    "SchemeName",
    "Setting",
    "Simulation",
    "Sizes",
    "StagedScheme",
    "plan_bits",
    "plan_scheme",
    "simulate",
    "simulate_risk",
    "sweep",
    "sweep_table",
]
