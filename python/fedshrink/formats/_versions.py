"""Writes documents, and reads each with the code of its own version."""

import base64
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fedshrink.formats import v1, v2
from fedshrink.formats._document import Document, dumps
from fedshrink.formats._interfaces import StoredPopulation, Wire


class _Readers(NamedTuple):
    wire: Callable[[Document], Wire]
    population: Callable[[Document], StoredPopulation]


_READERS = {1: _Readers(v1.Wire1.read, v1.read_population), 2: _Readers(v2.Wire2.read, v2.read_population)}


def _open(kind: str, text: str | bytes) -> tuple[Document, _Readers]:
    stored = Document(kind, text)
    if stored.version not in _READERS:
        raise ValueError(
            f"this {kind} is in format {stored.version} and this release reads up to format "
            f"{max(_READERS)}: upgrade fedshrink"
        )
    return stored, _READERS[stored.version]


def write_plan(wire: Wire, bits: float) -> str:
    """A plan's document, in the version of its messages."""
    return dumps("plan", wire.version, wire.fields() | {"bits": bits})


def read_plan(text: str | bytes) -> tuple[Wire, float]:
    """A plan's wire, and the bits that were asked for."""
    stored, readers = _open("plan", text)
    return readers.wire(stored), float(stored.array("bits", (), 0.1, 24.0))


def write_aggregator(wire: Wire, pairs: Iterable[tuple[str, bytes]]) -> str:
    """An aggregator's document: the plan, and each client with its message."""
    listed = list(pairs)
    held = {
        "clients": [client for client, _ in listed],
        "messages": [base64.b64encode(message).decode() for _, message in listed],
    }
    return dumps("aggregator", wire.version, wire.fields() | held)


def read_aggregator(text: str | bytes) -> tuple[Wire, list[tuple[str, bytes]]]:
    """An aggregator's wire, and each client with its message."""
    stored, readers = _open("aggregator", text)
    wire, clients, messages = readers.wire(stored), stored.strings("clients"), stored.strings("messages")
    try:
        decoded = (base64.b64decode(each, validate=True) for each in messages)
        return wire, list(zip(clients, decoded, strict=True))
    except ValueError:
        raise stored.damaged("it must hold a base64 message for each client") from None


def write_population(population: StoredPopulation) -> str:
    """A population's document. One that was migrated is written as it came, so that no number is lost."""
    if (original := population.original) is not None:
        return dumps("population", original.version, original.fields | {"round": population.round})
    return dumps("population", 2, v2.population_fields(population))


def read_population(text: str | bytes) -> StoredPopulation:
    """A population of any version."""
    stored, readers = _open("population", text)
    return readers.population(stored)
