"""Loads the documents that the commands store."""

from typing import TypeVar

from fedshrink import formats
from fedshrink.federated import Plan
from fedshrink.population import Population
from fedshrink.tables.files import read_bytes

Stored = TypeVar("Stored", Plan, Population)


def load(kind: type[Stored], path: str) -> Stored:
    """The plan or population in a file. An error names the file."""
    data = read_bytes(path, formats.MAX_BYTES)
    try:
        return kind.from_json(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
