"""A random combination of a client's records whose covariance is that of one record.

Formats 1 and 2 both send it, so it is frozen.
"""

import numpy as np
from numpy.typing import NDArray

from fedshrink._base.arrays import Flags, Floats, group_sums, ranks, ratio
from fedshrink._base.mixing import mixed
from fedshrink.summaries import Moments

Streams = NDArray[np.uint64]


def contrasts(moments: Moments, streams: Streams) -> Floats:
    """Each client's contrast, with weights that come from its stream."""
    deviations = moments.deviations
    owners, clients = deviations.owners, len(moments)
    places = ranks(owners, np.argsort(owners, kind="stable"))
    weights = (mixed(streams[owners], places) / 2.0**64 - 0.5)[:, None]
    seen = weights * ~deviations.missing if deviations.missing.any() else weights
    # The weights are in effect centred over the records that a column has, and given length 1.
    length = group_sums(seen * seen, owners, clients) - ratio(
        group_sums(seen, owners, clients) ** 2, moments.counts
    )
    return ratio(group_sums(weights * deviations.rows, owners, clients), np.sqrt(np.maximum(length, 0.0)))


def has_contrast(moments: Moments) -> Flags:
    """The clients whose records are at hand, and have no weights."""
    return (
        np.bincount(moments.deviations.owners, minlength=len(moments)) * (moments.counts.dtype.kind == "i")
        > 1
    )
