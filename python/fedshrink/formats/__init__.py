"""Stored documents and clients' messages. Each released version is frozen in a package of its own."""

from fedshrink.formats._document import MAX_BYTES, Document
from fedshrink.formats._interfaces import StoredPopulation, Wire
from fedshrink.formats._versions import (
    read_aggregator,
    read_plan,
    read_population,
    write_aggregator,
    write_plan,
    write_population,
)

__all__ = [
    "MAX_BYTES",
    "Document",
    "StoredPopulation",
    "Wire",
    "read_aggregator",
    "read_plan",
    "read_population",
    "write_aggregator",
    "write_plan",
    "write_population",
]
