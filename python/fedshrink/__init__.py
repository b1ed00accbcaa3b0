"""Personalised mean estimates for many clients, at a few bits each."""

import importlib
from typing import TYPE_CHECKING, Any

from fedshrink import channel
from fedshrink.channel import VERSION, Channel, DecodeError, compress, decompress, noise_std_of

if TYPE_CHECKING:
    from fedshrink import bounds, estimators, plot, protocols, reference, regret, simulation
    from fedshrink._api import check, fit
    from fedshrink.constraints import Bits, LocalPrivacy
    from fedshrink.federated import Aggregator, Plan
    from fedshrink.population import Check, Estimates, Population, Traffic
    from fedshrink.simulation import simulate
    from fedshrink.tables import Summaries, summarize

__version__ = VERSION
__all__ = [
    "Aggregator",
    "Bits",
    "Channel",
    "Check",
    "DecodeError",
    "Estimates",
    "LocalPrivacy",
    "Plan",
    "Population",
    "Summaries",
    "Traffic",
    "bounds",
    "channel",
    "check",
    "compress",
    "decompress",
    "estimators",
    "fit",
    "noise_std_of",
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
    "Check": "population",
    "Estimates": "population",
    "Traffic": "population",
    "LocalPrivacy": "constraints",
    "Plan": "federated",
    "Population": "population",
    "Summaries": "tables",
    "check": "_api",
    "fit": "_api",
    "simulate": "simulation",
    "summarize": "tables",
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
