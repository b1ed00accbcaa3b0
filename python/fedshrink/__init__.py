"""Personalised mean estimates for many clients, at a few bits each."""

import importlib
from typing import TYPE_CHECKING, Any

from fedshrink.channel import VERSION, Channel, DecodeError

if TYPE_CHECKING:
    from fedshrink import plot
    from fedshrink._fit import check, fit
    from fedshrink.federated import Plan
    from fedshrink.population import Population, Summaries, summarize

__version__ = VERSION
__all__ = ["Channel", "DecodeError", "Plan", "Population", "Summaries", "check", "fit", "plot", "summarize"]

# These load on first use, so that importing the package costs little more than NumPy.
_HOMES = {
    "Plan": "federated",
    "Population": "population",
    "Summaries": "population",
    "check": "_fit",
    "fit": "_fit",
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
