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
from fedshrink.summaries._records import LARGEST, SMALLEST, Records, WeightedRecords
from fedshrink.summaries._support import Support, Supports
from fedshrink.summaries._traits import NO_ROLES, CaseMix, Roles, Term, Trait, Traits, as_category

__all__ = [
    "LARGEST",
    "NO_ROLES",
    "SMALLEST",
    "CaseMix",
    "Counts",
    "Deviations",
    "Evidence",
    "MeanVariances",
    "Moments",
    "PoissonCounts",
    "RecordVariance",
    "Records",
    "Roles",
    "SampleVariances",
    "Support",
    "Supports",
    "Term",
    "Trait",
    "Traits",
    "WeightedRecords",
    "as_category",
    "concatenate",
    "pool_by_counts",
    "pool_by_precision",
    "pool_events",
    "pool_trials",
    "pool_with_spread",
]
