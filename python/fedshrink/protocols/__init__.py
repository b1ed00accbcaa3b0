"""Working protocols under a limit on bits or under local privacy, after Han's lecture.

Every one is a `Protocol`. `best_protocol` picks one for a `Problem`.
An argument of the wrong type raises TypeError.
"""

from fedshrink.protocols._affine import AffinePartition
from fedshrink.protocols._cells import PublicCoins
from fedshrink.protocols._choosing import UsersNeeded, best_protocol, users_needed
from fedshrink.protocols._coordinates import CoordinateSampling
from fedshrink.protocols._frequencies import (
    HashedResponse,
    PlainSymbol,
    RandomizedResponse,
    RandomPartition,
    SubsetSelection,
    UnaryEncoding,
)
from fedshrink.protocols._hadamard import BlockHadamard
from fedshrink.protocols._privunit import PrivUnitG
from fedshrink.protocols._problems import Bernoulli, Distribution, Gaussian, Problem, Uniformity
from fedshrink.protocols._protocol import MAX_USERS, Protocol, Reports
from fedshrink.protocols._signs import GaussianSigns, SequentialSigns
from fedshrink.protocols._testers import PrivateCoinTester, PublicCoinTester, Verdict

__all__ = [
    "MAX_USERS",
    "AffinePartition",
    "Bernoulli",
    "BlockHadamard",
    "CoordinateSampling",
    "Distribution",
    "Gaussian",
    "GaussianSigns",
    "HashedResponse",
    "PlainSymbol",
    "PrivUnitG",
    "PrivateCoinTester",
    "Problem",
    "Protocol",
    "PublicCoinTester",
    "PublicCoins",
    "RandomPartition",
    "RandomizedResponse",
    "Reports",
    "SequentialSigns",
    "SubsetSelection",
    "UnaryEncoding",
    "Uniformity",
    "UsersNeeded",
    "Verdict",
    "best_protocol",
    "users_needed",
]
