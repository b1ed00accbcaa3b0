"""The results that users get back: the fitted population, the estimates, and the held-out check."""

from fedshrink.population._estimates import Estimates
from fedshrink.population._held_out import Check
from fedshrink.population._held_out import held_out as held_out
from fedshrink.population._population import Population
from fedshrink.population._traffic import Traffic

__all__ = ["Check", "Estimates", "Population", "Traffic"]
