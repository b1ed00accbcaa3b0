"""Users' tables, in and out. Arrow and narwhals load only when their tables, or files, are met."""

from fedshrink.tables._export import write_table
from fedshrink.tables._gathering import as_summaries, gather
from fedshrink.tables._labels import Labels, Names, column_names
from fedshrink.tables._matching import per_column
from fedshrink.tables._row_summaries import noise_evidence
from fedshrink.tables._summaries import Summaries, summarize

__all__ = [
    "Labels",
    "Names",
    "Summaries",
    "as_summaries",
    "column_names",
    "gather",
    "noise_evidence",
    "per_column",
    "summarize",
    "write_table",
]
