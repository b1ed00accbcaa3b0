"""The JSON documents that users store: a kind, a format version and checked fields."""

import json
import math
from typing import Any

import numpy as np

from fedshrink._base import checks
from fedshrink._base.arrays import Floats

MAX_BYTES = 2**30


def _check_size(kind: str, text: str | bytes) -> None:
    if len(text) > MAX_BYTES:
        raise ValueError(f"a stored {kind} may have at most {MAX_BYTES:,} bytes, not {len(text):,}")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number that JSON has")


def dumps(kind: str, version: int, fields: dict[str, Any]) -> str:
    """Floats keep every bit. One that is not finite becomes null."""

    def plain(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        return np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()

    document = {"fedshrink": kind, "format": version} | {name: plain(value) for name, value in fields.items()}
    text = json.dumps(document, allow_nan=False)
    _check_size(kind, text)
    return text


class Document:
    """A stored document whose fields are checked as they are read. Every fault is a ValueError."""

    def __init__(self, kind: str, text: str | bytes) -> None:
        if not isinstance(text, str | bytes):
            raise TypeError(f"a {kind} is read from JSON text, not from {type(text).__name__}")
        _check_size(kind, text)
        try:
            fields = json.loads(text, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"this is not a stored {kind}: it is not JSON ({error})") from None
        found = fields.get("fedshrink") if isinstance(fields, dict) else None
        if found != kind:
            raise ValueError(f"this is not a stored {kind}" + (f": it is a {found!r:.40}" if found else ""))
        self._kind, self.fields = kind, fields
        self.version = self.integer("format", 1)

    def damaged(self, problem: object) -> ValueError:
        return ValueError(f"this stored {self._kind} is damaged: {problem!s:.200}")

    def field(self, name: str) -> Any:
        if name not in self.fields:
            raise self.damaged(f"it has no {name!r}")
        return self.fields[name]

    def integer(self, name: str, least: int = 0, most: int = 2**63 - 1) -> int:
        value = self.field(name)
        try:
            return checks.integer(name, value, least, most)
        except (TypeError, ValueError) as error:
            raise self.damaged(error) from None

    def choice(self, name: str, options: tuple[str, ...]) -> Any:
        if (value := self.field(name)) not in options:
            raise self.damaged(f"{name} is {value!r}")
        return value

    def strings(self, name: str) -> list[str]:
        value = self.field(name)
        if not (isinstance(value, list) and set(map(type, value)) <= {str}):
            raise self.damaged(f"{name} must be a list of strings")
        return value

    def names(self, name: str) -> tuple[str, ...]:
        """One or more distinct strings."""
        value = self.strings(name)
        if not 0 < len(set(value)) == len(value):
            raise self.damaged(f"{name} must be a list of distinct names")
        return tuple(value)

    def array(
        self,
        name: str,
        shape: tuple[int, ...] | None,
        least: float = -1e305,
        most: float = 1e305,
        *,
        null: float | None = None,
    ) -> Floats:
        """Numbers within limits. A null is refused, unless `null` says what it stands for."""
        value = self.field(name)
        try:
            array = checks.real_array(name, value).astype(np.float64)
            absent = np.isnan(array) & (null is not None)
            checks.require(
                name, array, absent | ((least <= array) & (array <= most)), f"from {least:g} to {most:g}"
            )
        except (TypeError, ValueError) as error:
            raise self.damaged(error) from None
        if shape is not None and array.size == 0 == math.prod(shape):
            array = array.reshape(shape)  # An empty list does not say what it is empty of.
        if shape is not None and array.shape != shape:
            raise self.damaged(f"{name} must have shape {shape}, not {array.shape}")
        return array if null is None else np.where(absent, null, array)

    def seed(self) -> int:
        """A plan's seed, which is stored as text to survive readers that know only floats."""
        seed = self.field("seed")
        if not (
            isinstance(seed, str)
            and seed.isascii()
            and seed.isdigit()
            and len(seed) < 40
            and int(seed) < 2**128
        ):
            raise self.damaged("seed must be the digits of a number below 2**128")
        return int(seed)

    def check_key(self, key: int) -> None:
        """Refuse a plan whose stored key is not the one that its other fields give."""
        if self.field("key") != f"{key:032x}":
            raise self.damaged("its key does not match its other fields, so it was changed after it was made")
