"""Chooses among the methods, whose costs depend on a vector's length."""

from collections.abc import Sequence
from contextlib import suppress

from fedshrink.channel._channel import Channel, Method


def least_noisy(dim: int, bits: float, codes: Sequence[tuple[Method, int | None]]) -> Channel:
    """Of these `codes`, each a method with its block, the channel with the least noise at `bits`.

    It is for standard normal vectors of length `dim`, and its seed is 0.

    Raises:
        ValueError: If the first code cannot keep to so few bits, and neither can any other.
    """
    channels = []
    for method, block in codes:
        with suppress(ValueError):
            channels.append(Channel.for_bits(dim, bits, seed=0, method=method, block=block))
    if not channels:
        return Channel.for_bits(dim, bits, seed=0, method=codes[0][0], block=codes[0][1])
    return min(channels, key=lambda channel: float(channel.noise_std))
