"""Turns clients' traits, which have names and levels, into the plain numbers that the model takes."""

from fedshrink.structure._fitting import EstimatorName, fit_population
from fedshrink.structure._structure import Coding, Structure, term_name

__all__ = ["Coding", "EstimatorName", "Structure", "fit_population", "term_name"]
