"""`fedshrink plan | encode | combine | personalize`: the protocol across machines, through files."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedshrink._base.files import write_bytes
from fedshrink._base.text import counted, listing, printable
from fedshrink.channel import FRAMING_BYTES
from fedshrink.cli import _inbox
from fedshrink.cli._estimate import check_delivery, deliver, read_options, report_notes
from fedshrink.cli._parser import split_names
from fedshrink.cli._stored import load
from fedshrink.cli._write import check_outputs, report
from fedshrink.federated import Pilot, Plan
from fedshrink.population import Population
from fedshrink.summaries import NO_ROLES, Roles
from fedshrink.tables import Summaries, summarize

_NOT_JSON = re.compile(r"(?i)\.([ct]sv|xlsx?|ods|parquet|feather|arrow|gz|bz2|xz|zst|zip|ya?ml)")


def _summaries(
    options: Namespace, values: Sequence[str] | None, stored: Roles = NO_ROLES, noise_var: Any = None
) -> Summaries:
    summaries = summarize(**read_options(options, values, stored), noise_var=noise_var)
    report_notes(summaries.labels.notes, options)
    return summaries


def _check_document(path: str, inputs: Sequence[str | Path | None]) -> None:
    check_outputs([path], inputs)
    if _NOT_JSON.fullmatch(Path(path).suffix):
        raise ValueError(f"cannot write {path}: plans and populations are plain JSON, so name it .json")


def _need_pilot_ids(options: Namespace) -> None:
    if options.file is not None and options.by is None:
        raise ValueError("a pilot file needs --by, to tell its clients apart")


def plan(options: Namespace) -> None:
    _check_document(options.output, [options.file, options.population])
    _need_pilot_ids(options)
    if sum(source is not None for source in (options.file, options.population, options.scale)) != 1:
        raise ValueError(
            "give exactly one of a pilot file, --population, and --scale with --center and --values"
        )
    shared = {"bits": options.bits, "seed": options.seed, "clients": options.clients}
    if options.file is not None:
        pilot = Pilot.of(_summaries(options, options.values, noise_var=options.noise_var))
        made = Plan.from_pilot(pilot, **shared)
        size = f"{pilot.total_bytes:,} bytes as rounded summaries"
        report(f"Pilot: {counted(len(pilot.clients), 'client')}, {size}.", options.output)
    elif options.population is not None:
        made = Plan.from_population(load(Population, options.population), **shared)
    elif options.center is None or options.values is None:
        raise ValueError("--scale needs --center and --values")
    else:
        names, *described = (
            [name for typed in getattr(options, option) or () for name in split_names(typed)]
            for option in ("values", *vars(NO_ROLES))
        )
        shared |= Roles(*map(tuple, described)).used()
        made = Plan.from_scale(
            names,
            options.center,
            options.scale,
            noise_var=options.noise_var,
            exposure=1.0 if options.exposure else None,
            **shared,
        )
    write_bytes(options.output, made.to_json().encode())
    report(printable(made).strip("<>"), options.output)


def encode(options: Namespace) -> None:
    if options.by is None and options.client is None:
        raise ValueError("give this client's id with --client, or a column of ids with --by")
    if options.client == "":
        raise ValueError("--client is empty; give this client's id")
    made = load(Plan, options.plan)
    summaries = _summaries(options, made.columns, made.roles)
    if options.by is not None and options.client is not None:
        summaries = summaries.take(np.array(summaries.labels.clients, dtype=object) == options.client)
        if not len(summaries):
            raise ValueError(f"there is no client {options.client!r} under {listing(options.by)}")
    messages = (
        made.encode_all(summaries)
        if options.by is not None
        else {options.client: made.encode(summaries, options.client)}
    )
    folder = Path(options.output)
    _inbox.write_messages(folder, messages, [options.file, options.plan])
    framing = FRAMING_BYTES * len(messages)
    report(
        f"Wrote {counted(len(messages), 'message')} to {printable(folder)}: "
        f"{sum(map(len, messages.values())) - framing:,} bytes of payload "
        f"and {framing:,} of framing, where float32 summaries would take "
        f"{made.float32_bytes * len(messages):,}."
    )


def combine(options: Namespace) -> None:
    files = list(_inbox.message_files(options.messages))
    _check_document(options.output, [options.plan, options.file, *files])
    _need_pilot_ids(options)
    made = load(Plan, options.plan)
    pilot = None if options.file is None else _summaries(options, made.columns, made.roles)
    messages = map(_inbox.read_message, files)
    population = made.combine(messages, pilot, estimator=options.estimator, min_clients=options.min_clients)
    write_bytes(options.output, population.to_json().encode())
    report(population, options.output)


def personalize(options: Namespace) -> None:
    check_delivery(options, options.file, options.population)
    population = load(Population, options.population)
    summaries = summarize(**read_options(options, population.columns, population.structure.roles))
    deliver(population.personalize(summaries, options.by), options)
