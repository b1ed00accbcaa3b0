"""Checks what `compress` and `decompress` are given, and turns tensors into NumPy arrays."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedshrink._base import checks
from fedshrink.channel._arguments import LAST_STREAM
from fedshrink.channel.tensors._message import DTYPES, MOST_VALUES

Stream = int | tuple[int | str, ...]


def dtype_named(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def secret(seed: int, stream: Stream) -> bytes:
    """The seed and the stream as bytes, from which the two could be read back. Part of format 2."""
    parts = [checks.integer("seed", seed, 0, 2**128 - 1).to_bytes(16, "little")]
    for part in stream if isinstance(stream, tuple) else (stream,):
        if isinstance(part, str):
            parts.append(b"s" + part.encode() + b"\xff")
        else:
            parts.append(b"i" + checks.integer("stream", part, 0, LAST_STREAM).to_bytes(8, "little"))
    return b"".join(parts)


def label(name: str) -> str:
    """What an error calls a tensor."""
    return f"tensors[{name!r}]" if name else "tensors"


def _from_torch(tensor: Any) -> Any:
    if str(tensor.dtype) == "torch.bfloat16":
        return tensor.float().numpy(force=True).astype(dtype_named("bfloat16"))
    return tensor.numpy(force=True)


def _array(name: str, tensor: Any) -> NDArray[Any]:
    if isinstance(tensor, Mapping):
        raise TypeError(f"{label(name)} is itself a mapping; flatten it, with names such as 'layer.weight'")
    if np.ma.is_masked(tensor):
        raise ValueError(f"{label(name)} has masked values; fill them first")
    try:
        array = np.asarray(_from_torch(tensor) if hasattr(tensor, "detach") else tensor)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{label(name)} cannot be read as an array: {error}") from None
    if array.dtype.name not in DTYPES:
        raise TypeError(f"{label(name)} holds {array.dtype.name} values, and not one of {', '.join(DTYPES)}")
    if np.prod([length for length in array.shape if length], dtype=float) > MOST_VALUES:
        raise ValueError(f"{label(name)} has the shape {array.shape}; a message holds at most 2**31 values")
    return array


def named_arrays(tensors: Any) -> dict[str, NDArray[Any]]:
    """Each tensor as an array. A lone one has the empty name."""
    arrays = {}
    for name, tensor in tensors.items() if isinstance(tensors, Mapping) else [("", tensors)]:
        if not isinstance(name, str):
            raise TypeError(f"the names of tensors must be strings, not {name!r}")
        arrays[name] = _array(name, tensor)
    if (values := sum(array.size for array in arrays.values())) > MOST_VALUES:
        raise ValueError(f"tensors has {values:,} values; a message holds at most 2**31")
    return arrays


def checked_patterns(patterns: str | Iterable[str]) -> list[str]:
    """The names or shell `patterns` as a list. Raises `TypeError` unless each is a string."""
    listed = [patterns] if isinstance(patterns, str) else list(patterns)
    if not all(isinstance(pattern, str) for pattern in listed):
        raise TypeError(f"exact must hold names or patterns, not {patterns!r}")
    return listed


def matching(names: Iterable[str], patterns: str | Iterable[str]) -> set[str]:
    """Those of the `names` that equal or match one of the shell `patterns`."""
    listed = checked_patterns(patterns)
    return {name for name in names if name in listed or any(fnmatchcase(name, each) for each in listed)}
