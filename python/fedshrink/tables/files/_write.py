"""Writes a table as CSV, TSV or Parquet."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedshrink._base.files import writing


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers are safe."""
    text = column.cast(pa.string())
    distinct = text.unique()
    risky = pc.and_not(
        pc.match_substring_regex(distinct, r"^(\s*[-=+@]|[\t\r])"),
        pc.match_substring_regex(distinct, r"^[-+]\d+(\.\d+)?$"),
    )
    if not risky.true_count:
        return text
    return pc.if_else(
        pc.is_in(text, distinct.filter(risky)), pc.binary_join_element_wise("'", text, ""), text
    )


def write(table: pa.Table, path: str | Path) -> None:
    suffix = Path(path).suffix.lower()
    with writing(path) as file:
        if suffix == ".parquet":
            import pyarrow.parquet as parquet

            parquet.write_table(table, file)
            return
        for position, name in enumerate(("group", "column")):
            table = table.set_column(position, name, _as_text(table[name]))
        delimiter = "\t" if suffix == ".tsv" else ","
        file.write(delimiter.join(table.column_names).encode() + b"\n")
        pyarrow.csv.write_csv(
            table, file, pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
        )
