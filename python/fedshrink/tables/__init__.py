"""Users' tables, in and out. Arrow and narwhals load only when a dataframe or a file is met."""

from fedshrink.tables._export import write_table
from fedshrink.tables._inputs import LabelledRecords, read_records
from fedshrink.tables._labels import Labels, Names, column_names, per_column
from fedshrink.tables._summaries import Summaries, as_summaries, gather, noise_evidence, summarize

__all__ = [
    "LabelledRecords",
    "Labels",
    "Names",
    "Summaries",
    "as_summaries",
    "column_names",
    "gather",
    "noise_evidence",
    "per_column",
    "read_records",
    "summarize",
    "write_table",
]
