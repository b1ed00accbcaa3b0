"""Format 1, of release 0.1. It is frozen, and owns every constant that its bytes depend on."""

from fedshrink.formats.v1._population import read_population
from fedshrink.formats.v1._wire import Wire1

__all__ = ["Wire1", "read_population"]
