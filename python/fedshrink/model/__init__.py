"""The statistics: arrays in, arrays out. It knows no labels, tables, bytes or printing."""

from fedshrink.model._adjustment import Adjustment, within_dof
from fedshrink.model._auto import fit_auto
from fedshrink.model._center import Center, Design
from fedshrink.model._columnwise import column_quantile
from fedshrink.model._joint import Factors, Joint
from fedshrink.model._likelihood import TiedExactValues
from fedshrink.model._model import Model
from fedshrink.model._noise import Noise
from fedshrink.model._outcome import Outcome
from fedshrink.model._posterior import Posterior
from fedshrink.model._prior import Prior
from fedshrink.model._reml import fit_reml
from fedshrink.model._screen import Screen
from fedshrink.model._variance_law import typical_variance

ESTIMATORS = {"auto": fit_auto, "reml": fit_reml}

__all__ = [
    "ESTIMATORS",
    "Adjustment",
    "Center",
    "Design",
    "Factors",
    "Joint",
    "Model",
    "Noise",
    "Outcome",
    "Posterior",
    "Prior",
    "Screen",
    "TiedExactValues",
    "column_quantile",
    "typical_variance",
    "within_dof",
]
