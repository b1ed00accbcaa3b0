"""The key of a round, which changes with anything in its plan. Formats 1 and 2 use it, so it is frozen."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def digest(texts: Iterable[str], floats: Iterable[Any], integers: Iterable[int]) -> int:
    """A number of 128 bits."""
    state = hashlib.blake2b(digest_size=16)
    for text in texts:
        state.update(len(encoded := text.encode(errors="surrogatepass")).to_bytes(8, "little") + encoded)
    for array in floats:
        state.update(np.asarray(array, "<f8").tobytes())
    for number in integers:
        state.update(number.to_bytes(16, "little"))
    return int.from_bytes(state.digest(), "little")
