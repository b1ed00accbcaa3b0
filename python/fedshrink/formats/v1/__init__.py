"""Format 1, of release 0.1. It is frozen, and owns every constant that its bytes depend on."""

from fedshrink.formats.v1._population import population_fields, read_population
from fedshrink.formats.v1._wire import LAST_SEED, NARROW_COLUMNS, EvidenceName, Wire1, count_bits

__all__ = [
    "LAST_SEED",
    "NARROW_COLUMNS",
    "EvidenceName",
    "Wire1",
    "count_bits",
    "population_fields",
    "read_population",
]
