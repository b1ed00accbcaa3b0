"""What clients know about their own records, as arrays without labels."""

from fedshrink.summaries._evidence import Evidence, MeanVariances, RecordVariance, SampleVariances
from fedshrink.summaries._moments import Deviations, Moments, concatenate
from fedshrink.summaries._pooling import pool_by_counts, pool_by_precision, pool_with_spread
from fedshrink.summaries._records import LARGEST, SMALLEST, Records

__all__ = [
    "LARGEST",
    "SMALLEST",
    "Deviations",
    "Evidence",
    "MeanVariances",
    "Moments",
    "RecordVariance",
    "Records",
    "SampleVariances",
    "concatenate",
    "pool_by_counts",
    "pool_by_precision",
    "pool_with_spread",
]
