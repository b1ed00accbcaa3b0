"""The range in which a column's records lie."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fedshrink._base.arrays import Floats, Integers, group_sums

Supports = NDArray[np.int8]


class Support(IntEnum):
    """Each range holds those before it, so the largest among clients is the population's."""

    #: A client has not said.
    UNKNOWN = -1
    #: Every record is 0 or 1.
    BINARY = 0
    #: No record is negative.
    NON_NEGATIVE = 1
    REAL = 2


def support_of_records(values: Floats, owners: Integers, clients: int) -> Supports:
    """Each client's range in each column. A missing cell must be given as 0."""
    support = np.zeros((clients, values.shape[1]), np.int8, order="F")
    for level, outside in ((Support.NON_NEGATIVE, (values != 0) & (values != 1)), (Support.REAL, values < 0)):
        if outside.all():
            support[owners] = level
        elif outside.any():
            support[group_sums(outside, owners, clients) > 0] = level
    return support


def support_of_moments(counts: Floats | Integers, means: Floats, sample_var: Floats) -> Supports:
    """The narrowest range whose records could have these means and variances."""
    slack = 1 + 1e-9
    non_negative = (means >= 0) & (np.sqrt(sample_var) <= np.sqrt(counts) * means * slack)
    shares = np.clip(means, 0, 1)
    binary = (means == shares) & np.isclose(
        (counts - 1) * sample_var, counts * shares * (1 - shares), 1e-6, 1e-12
    )
    levels = np.where(
        binary | (counts == 0), Support.BINARY, np.where(non_negative, Support.NON_NEGATIVE, Support.REAL)
    )
    return levels.astype(np.int8)
