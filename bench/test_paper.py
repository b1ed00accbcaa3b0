"""The paper's search. Times are for a block."""

import fedshrink as fs
import numpy as np
import pytest
from baselines import numpy_scan


def search(name, block, bits, blocks):
    noise_std = (4.0 ** (bits / block) - 1) ** -0.5
    # A scan's time has no finite mean, so all contenders get the same sample of x.
    X = np.random.default_rng(1).normal(size=(blocks, block))
    if name == "pure Python":
        return lambda: [fs.reference.encode(x, noise_std, 1.0, seed) for seed, x in enumerate(X.tolist())]
    if name == "NumPy scan":
        return lambda: [numpy_scan(x, noise_std, seed) for seed, x in enumerate(X)]
    channel = fs.Channel(block, noise_std, seed=7, method="paper", block=block)
    return lambda: channel.encode_batch(X, threads=1)


@pytest.mark.parametrize("name", ["pure Python", "NumPy scan", "paper"])
def test_one_coordinate(timed, name):
    timed("search 1 coordinate at 7 bits", name, search(name, 1, 7, 2000), items=2000)


@pytest.mark.parametrize("name", ["NumPy scan", "paper"])
def test_four_coordinates(timed, name):
    timed("search 4 coordinates at 12 bits", name, search(name, 4, 12, 400), items=400)


@pytest.mark.parametrize("bits", [16, 56])
def test_eight_coordinates(timed, bits):
    timed("search 8 coordinates", f"paper at {bits} bits", search("paper", 8, bits, 300), items=300)
