"""Public pseudo-random words that are the same under every NumPy: SplitMix64."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]


def mixed(keys: Words, positions: NDArray[np.integer]) -> Words:
    """The word at each position of each key's sequence. One key never gives a word twice."""
    words: Words = keys + positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(multiplier)
    words ^= words >> np.uint64(31)
    return words
