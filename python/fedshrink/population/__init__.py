"""Real tables: summaries, the population's fit, and personalised estimates."""

from fedshrink.population._estimates import Estimates
from fedshrink.population._population import Population
from fedshrink.population._summaries import Summaries, summarize
from fedshrink.population._traffic import Traffic

__all__ = ["Estimates", "Population", "Summaries", "Traffic", "summarize"]
