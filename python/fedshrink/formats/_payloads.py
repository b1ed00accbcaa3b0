"""Decodes a round's payloads, each of which holds a client's means and then its evidence of the noise.

Formats 1 and 2 both lay a payload out so, so it is frozen.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.channel import Channel, decode_each
from fedshrink.formats._contrasts import Streams


class Received(NamedTuple):
    """A row for each client. A client whose payload failed has means and evidence of 0."""

    means: Floats
    evidence: Floats
    has_evidence: Flags
    failed: dict[int, str]


def decode_payloads(
    payloads: Sequence[bytes],
    streams: Streams,
    width: int,
    layouts: Iterable[tuple[Integers, Integers]],
    channel: Callable[[int], Channel],
) -> Received:
    """Each layout gives some clients and their columns of evidence. `channel` takes a payload's length."""
    indexable, shape = np.array(payloads, dtype=object), (len(payloads), width)
    means, evidence = np.zeros(shape, order="F"), np.zeros(shape, order="F")
    has_evidence: Flags = np.zeros(shape, bool, order="F")
    failed: dict[int, str] = {}
    for rows, columns in layouts:
        vectors, refused = decode_each(
            channel(width + columns.shape[1]), indexable[rows].tolist(), streams[rows]
        )
        means[rows] = vectors[:, :width]
        evidence[rows[:, None], columns] = vectors[:, width:]
        has_evidence[rows[:, None], columns] = True
        failed |= {int(rows[position]): reason for position, reason in refused}
    means[list(failed)] = evidence[list(failed)] = 0.0
    return Received(means, evidence, has_evidence, failed)
