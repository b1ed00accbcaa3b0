"""`fedshrink estimate`, and what it shares with the protocol's commands."""

from argparse import Namespace
from collections.abc import Sequence

from fedshrink._api import check, fit
from fedshrink._base.text import listing
from fedshrink.cli import _figures
from fedshrink.cli._write import check_outputs, report
from fedshrink.population import Estimates
from fedshrink.tables.files import File, Request, lookalikes, read_table


def read_options(options: Namespace, values: Sequence[str] | None) -> File:
    file = read_table(options.file, Request(options.by, values, options.se or (), options.decimal))
    if file.left_out:
        report(
            f"Left out, as they are not named columns of numbers: {listing(file.left_out, most=50)}.\n",
            options.output,
        )
    return file


def deliver(estimates: Estimates, options: Namespace, *extras: object) -> None:
    """Draw, write and print the estimates, as the options ask."""
    _figures.save(options.plot, lambda plot: plot.estimates(estimates))
    if options.output is not None:
        estimates.write(options.output)
    report("\n\n".join(map(str, [estimates._table(most=40), *extras])), options.output)
    if alike := lookalikes(estimates.groups):
        report(f"\nThese ids look alike, and were kept apart as typed: {listing(alike)}.", options.output)
    if options.output is None and estimates.estimate.size > 40:
        report("\nWrite every row with -o OUT.csv.")


def estimate(options: Namespace) -> None:
    check_outputs([options.output, options.plot], [options.file])
    _figures.check(options.plot)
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
