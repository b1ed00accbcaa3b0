"""Personalised mean estimates for many clients, at a few bits each."""

import importlib
from typing import TYPE_CHECKING, Any

from fedshrink import channel
from fedshrink.channel import VERSION, Channel, DecodeError

if TYPE_CHECKING:
    from fedshrink import bounds, estimators, plot, protocols, reference, regret, simulation
    from fedshrink._fit import check, fit
    from fedshrink.constraints import Bits, LocalPrivacy
    from fedshrink.federated import Aggregator, Plan
    from fedshrink.population import Population, Summaries, summarize
    from fedshrink.simulation import simulate

__version__ = VERSION
__all__ = [
    "Aggregator",
    "Bits",
    "Channel",
    "DecodeError",
    "LocalPrivacy",
    "Plan",
    "Population",
    "Summaries",
    "bounds",
    "channel",
    "check",
    "estimators",
    "fit",
    "plot",
    "protocols",
    "reference",
    "regret",
    "simulate",
    "simulation",
    "summarize",
]

# These load on first use, so that importing the package costs little more than NumPy.
_HOMES = {
    "Aggregator": "federated",
    "Bits": "constraints",
    "LocalPrivacy": "constraints",
    "Plan": "federated",
    "Population": "population",
    "Summaries": "population",
    "check": "_fit",
    "fit": "_fit",
    "simulate": "simulation",
    "summarize": "population",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'fedshrink' has no attribute {name!r}")
        module = importlib.import_module(f"fedshrink.{_HOMES.get(name, name)}")
        globals()[name] = getattr(module, name) if name in _HOMES else module
        return globals()[name]
