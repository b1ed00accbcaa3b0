"""`fedshrink estimate`, and what it shares with the protocol's commands."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from fedshrink._api import check, fit
from fedshrink._base.text import printable
from fedshrink.cli import _figures
from fedshrink.cli._parser import COLUMN_OPTIONS
from fedshrink.cli._stored import load
from fedshrink.cli._write import check_outputs, report
from fedshrink.federated import Plan
from fedshrink.population import Estimates
from fedshrink.summaries import NO_ROLES, Roles
from fedshrink.tables.files import Columns, Request, output_format, read_table


def read_options(
    options: Namespace, values: Sequence[str] | None, stored: Roles = NO_ROLES
) -> dict[str, Any]:
    """The table that the options name, and its columns, as arguments for `fit` or `summarize`.

    The columns of `stored` roles, which a plan or population has, are read without an option.
    """
    asked = {"by": Columns("ids", options.by), "values": Columns("numbers", values or ())}
    known = stored.used()
    asked |= {
        name: Columns(sort, getattr(options, name) or known.get(name, ()))
        for name, (sort, _) in COLUMN_OPTIONS.items()
    }
    given = {name: columns for name, columns in asked.items() if columns.names}
    file = read_table(options.file, Request(given, options.decimal, options.encoding, options.sheet))
    report_notes(file.notes, options)
    return {"table": file.table, **file.columns}


def report_notes(notes: Sequence[str], options: Namespace) -> None:
    if notes:
        report("\n".join(map(printable, notes)) + "\n", options.output)


def check_delivery(options: Namespace, *inputs: str | None) -> None:
    """Refuse, before any work is done, what `deliver` could not do."""
    figures = {"--plot": options.plot, "--caterpillar": options.caterpillar, "--funnel": options.funnel}
    check_outputs([options.output, *figures.values()], inputs)
    for option, path in figures.items():
        _figures.check(path, option)
    if options.output is not None:
        output_format(options.output)


def deliver(estimates: Estimates, options: Namespace, *extras: object) -> None:
    """Draw, write and print the estimates, as the options ask."""
    _figures.save(options.plot, lambda plot: plot.estimates(estimates, options.level))
    _figures.save(options.caterpillar, lambda plot: plot.caterpillar(estimates, options.level))
    _figures.save(options.funnel, lambda plot: plot.funnel(estimates, options.level))
    if options.output is not None:
        estimates.write(options.output, level=options.level, details=options.details)
    report(
        "\n\n".join(map(str, [*estimates._tables(40, options.level, options.details), *extras])),
        options.output,
    )
    if options.output is None and estimates.estimate.size > 40:
        report("\nWrite every row with -o OUT.csv.")


def estimate(options: Namespace) -> None:
    check_delivery(options, options.file, options.plan)
    plan = None if options.plan is None else load(Plan, options.plan)
    shared = read_options(
        options, options.values or (plan.columns if plan else None), plan.roles if plan else NO_ROLES
    )
    shared["plan"] = plan
    shared |= {"bits": options.bits, "estimator": options.estimator, "noise_var": options.noise_var}
    estimates = fit(seed=options.seed, **shared)
    deliver(estimates, options, *([check(seed=options.seed or 0, **shared)] if options.check else []))
