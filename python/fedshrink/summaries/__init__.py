"""What clients know about their own records, as arrays without labels."""

from fedshrink.summaries._evidence import (
    Counts,
    Evidence,
    MeanVariances,
    PoissonCounts,
    RecordVariance,
    SampleVariances,
)
from fedshrink.summaries._moments import Deviations, Moments, concatenate
from fedshrink.summaries._pooling import (
    pool_by_counts,
    pool_by_precision,
    pool_events,
    pool_trials,
    pool_with_spread,
)
from fedshrink.summaries._records import LARGEST, SMALLEST, Records
from fedshrink.summaries._support import Support, Supports

__all__ = [
    "LARGEST",
    "SMALLEST",
    "Counts",
    "Deviations",
    "Evidence",
    "MeanVariances",
    "Moments",
    "PoissonCounts",
    "RecordVariance",
    "Records",
    "SampleVariances",
    "Support",
    "Supports",
    "concatenate",
    "pool_by_counts",
    "pool_by_precision",
    "pool_events",
    "pool_trials",
    "pool_with_spread",
]
