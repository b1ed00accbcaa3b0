"""`fedshrink estimate`, and what it shares with the protocol's commands."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedshrink._fit import check, fit
from fedshrink._text import listing
from fedshrink.cli._read import File, Request, read_table
from fedshrink.cli._write import check_outputs, report, writing
from fedshrink.population import Estimates


def read_options(options: Namespace, values: Sequence[str] | None) -> File:
    file = read_table(options.file, Request(options.by, values, options.se or (), options.decimal))
    if file.left_out:
        report(
            f"Left out, as they are not named columns of numbers: {listing(file.left_out, most=50)}.\n",
            options.output,
        )
    return file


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


def deliver(estimates: Estimates, options: Namespace, *extras: object) -> None:
    """Draw, write and print the estimates, as the options ask."""
    if options.plot is not None:
        from fedshrink import plot
        from fedshrink.cli._figures import save

        save(plot.estimates(estimates), options.plot)
    if options.output is not None:
        table = pa.table(estimates._long(estimates.estimate.size))
        with writing(options.output) as file:
            if Path(options.output).suffix.lower() == ".parquet":
                import pyarrow.parquet as parquet

                parquet.write_table(table, file)
            else:
                for position, name in enumerate(("group", "column")):
                    table = table.set_column(position, name, _as_text(table[name]))
                tabs = Path(options.output).suffix.lower() == ".tsv"
                file.write(("\t" if tabs else ",").join(table.column_names).encode() + b"\n")
                pyarrow.csv.write_csv(
                    table,
                    file,
                    pyarrow.csv.WriteOptions(include_header=False, delimiter="\t" if tabs else ","),
                )
    report("\n\n".join(map(str, [estimates._table(most=40), *extras])), options.output)
    if options.output is None and estimates.estimate.size > 40:
        report("\nWrite every row with -o OUT.csv.")


def estimate(options: Namespace) -> None:
    check_outputs([options.output, options.plot], [options.file])
    if options.check and options.se:
        raise ValueError("--check needs records to hold out, which a table with --se does not have")
    file = read_options(options, options.values)
    shared = {"bits": options.bits, "estimator": options.estimator, "noise_var": options.noise_var}
    estimates = fit(file.table, options.by, file.values, seed=options.seed, se=options.se, **shared)
    checks = (
        [check(file.table, options.by, file.values, seed=options.seed or 0, **shared)]
        if options.check
        else []
    )
    deliver(estimates, options, *checks)
