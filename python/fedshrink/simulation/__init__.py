"""The paper's model, its two schemes through real bytes, and Monte Carlo for them and the protocols."""

from fedshrink.simulation._risk import RiskCurve, RiskPoint, simulate_risk
from fedshrink.simulation._schemes import OwnSampleScheme, PaperScheme, Scheme, plan_bits, plan_scheme
from fedshrink.simulation._setting import Setting
from fedshrink.simulation._simulate import Simulation, simulate, sweep

__all__ = [
    "OwnSampleScheme",
    "PaperScheme",
    "RiskCurve",
    "RiskPoint",
    "Scheme",
    "Setting",
    "Simulation",
    "plan_bits",
    "plan_scheme",
    "simulate",
    "simulate_risk",
    "sweep",
]
