"""Puts a channel's arguments into the forms that the Rust core reads."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Floats

LAST_STREAM = 2**64 - 1
MAX_DIM = 2**31

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_READ_IN_PLACE = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"]))

Message = bytes | bytearray | memoryview


def thread_count(threads: int | None) -> int:
    """`threads` once checked, or the number of usable cores for None."""
    return _CORES if threads is None else checks.integer("threads", threads, most=1024)


def readable_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """Real `values` in a dtype that the core reads, copied only if they have another."""
    array = checks.real_array(name, values)
    if array.dtype in _READ_IN_PLACE and array.flags.aligned:
        return array
    return array.astype(np.float32 if array.itemsize <= 2 else np.float64)


def per_coordinate(name: str, values: ArrayLike, dim: int) -> Floats:
    """A setting as an array of one value, or of `dim` values."""
    array = checks.real_array(name, values)
    if array.shape not in ((), (dim,)):
        raise ValueError(f"{name} must be a number or have shape ({dim},), not {array.shape}")
    return np.require(array.reshape(-1), np.float64, "A")


def message_bytes(name: str, message: Message) -> bytes:
    """A message as `bytes`.

    Args:
        name: What an error calls the argument.
        message: A `bytes`, `bytearray` or `memoryview`.

    Raises:
        TypeError: If `message` is anything else.
    """
    if not isinstance(message, Message):
        raise TypeError(f"{name} must be bytes, not {type(message).__name__}")
    return bytes(message)


def message_list(messages: Iterable[Message]) -> list[bytes]:
    """Each message as `bytes`. A single message is refused, since it would iterate as integers."""
    if isinstance(messages, Message | str):
        raise TypeError("messages must be a list of messages; use decode for a single one")
    listed: list[Any] = list(messages)
    if set(map(type, listed)) <= {bytes}:
        return listed
    return [message_bytes(f"messages[{row}]", message) for row, message in enumerate(listed)]


def stream_array(streams: ArrayLike | None, rows: int) -> NDArray[np.uint64]:
    """One checked stream for each row; for None, the rows' own numbers."""
    if streams is None:
        return np.arange(rows, dtype=np.uint64)
    array = np.asarray(streams)
    if array.shape != (rows,):
        raise ValueError(f"streams must have shape ({rows},), one for each row, not {array.shape}")
    if array.dtype.kind in "iu":
        checks.require("streams", array, array >= 0, "at least 0")
        return np.require(array, np.uint64, ["C", "A"])
    # NumPy reads a list that mixes small integers with those past 2**63 as floats.
    given = enumerate(np.asarray(streams, dtype=object))
    return np.array(
        [checks.integer(f"streams[{row}]", each, 0, LAST_STREAM) for row, each in given], np.uint64
    )


def refuse_repeats(streams: NDArray[np.uint64]) -> None:
    """Raises `ValueError` if two rows share a stream."""
    ordered = np.sort(streams)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if repeated.size:
        first, second = np.flatnonzero(streams == repeated[0])[:2]
        raise ValueError(
            f"streams[{first}] and streams[{second}] are both {repeated[0]}; "
            "rows that share a stream get correlated noise"
        )


def index_list(name: str, values: Iterable[int]) -> list[int]:
    """`values` as integers, each checked to lie from 1 to 2**127 - 1."""
    return [
        checks.integer(f"{name}[{position}]", value, 1, 2**127 - 1) for position, value in enumerate(values)
    ]
