"""Format 2. It owns every constant that its bytes depend on."""

from fedshrink.formats.v2._kinds import KINDS, Kind, kind_for, kind_of
from fedshrink.formats.v2._pilot import decode_pilot, encode_pilot
from fedshrink.formats.v2._population import population_fields, read_population
from fedshrink.formats.v2._wire import Schedule, Wire2, count_bits

__all__ = [
    "KINDS",
    "Kind",
    "Schedule",
    "Wire2",
    "count_bits",
    "decode_pilot",
    "encode_pilot",
    "kind_for",
    "kind_of",
    "population_fields",
    "read_population",
]
