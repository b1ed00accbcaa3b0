"""`fedshrink plan | encode | combine | personalize`: the protocol across machines, through files."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

import numpy as np

from fedshrink import formats
from fedshrink._base.files import write_bytes
from fedshrink._base.text import counted, printable
from fedshrink.channel import FRAMING_BYTES
from fedshrink.cli import _figures
from fedshrink.cli._estimate import deliver, read_options
from fedshrink.cli._write import check_outputs, report
from fedshrink.federated import Plan
from fedshrink.population import Population
from fedshrink.tables import Summaries, summarize
from fedshrink.tables.files import read_bytes

SUFFIX = ".msg"

Stored = TypeVar("Stored", Plan, Population)


def _load(kind: type[Stored], path: str) -> Stored:
    data = read_bytes(path, formats.MAX_BYTES)
    try:
        return kind.from_json(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _summaries(options: Namespace, values: Sequence[str] | None, noise_var: object = None) -> Summaries:
    file = read_options(options, values)
    return summarize(file.table, options.by, file.values, se=options.se, noise_var=noise_var)


def _need_pilot_ids(options: Namespace) -> None:
    if options.file is not None and options.by is None:
        raise ValueError("a pilot file needs --by, to tell its clients apart")


def plan(options: Namespace) -> None:
    check_outputs([options.output], [options.file, options.population])
    _need_pilot_ids(options)
    if sum(source is not None for source in (options.file, options.population, options.scale)) != 1:
        raise ValueError(
            "give exactly one of a pilot file, --population, and --scale with --center and --values"
        )
    shared = {"bits": options.bits, "seed": options.seed, "clients": options.clients}
    if options.file is not None:
        pilot = _summaries(options, options.values, options.noise_var)
        made = Plan.from_pilot(pilot, **shared)
        report(
            f"Pilot: {counted(len(pilot), 'client')}, {2 * made.float32_bytes * len(pilot):,} "
            "bytes as exact summaries.",
            options.output,
        )
    elif options.population is not None:
        made = Plan.from_population(_load(Population, options.population), **shared)
    elif options.center is None or options.values is None:
        raise ValueError("--scale needs --center and --values")
    else:
        made = Plan.from_scale(
            options.values, options.center, options.scale, noise_var=options.noise_var, **shared
        )
    write_bytes(options.output, made.to_json().encode())
    report(printable(made).strip("<>"), options.output)


def _file_name(client: str) -> str:
    """A name that is safe in any folder, and from which the id can be read back."""
    name = quote(client, safe="")
    return (f"%{ord(name[0]):02X}{name[1:]}" if name.startswith((".", "-")) else name) + SUFFIX


def encode(options: Namespace) -> None:
    if options.by is None and options.client is None:
        raise ValueError("give this client's id with --client, or a column of ids with --by")
    made = _load(Plan, options.plan)
    summaries = _summaries(options, made.columns)
    if options.by is not None and options.client is not None:
        summaries = summaries.take(np.array(summaries.labels.clients, dtype=object) == options.client)
        if not len(summaries):
            raise ValueError(f"column {options.by!r} has no client {options.client!r}")
    messages = (
        made.encode_all(summaries)
        if options.by is not None
        else {options.client: made.encode(summaries, options.client)}
    )
    folder = Path(options.output)
    if long := [client for client in messages if len(_file_name(client)) > 255]:
        raise ValueError(f"the id {long[0]!r:.60} is too long for a file's name")
    folder.mkdir(parents=True, exist_ok=True)
    check_outputs((folder / _file_name(client) for client in messages), [options.file, options.plan])
    for client, message in messages.items():
        write_bytes(folder / _file_name(client), message)
    framing = FRAMING_BYTES * len(messages)
    report(
        f"Wrote {counted(len(messages), 'message')} to {printable(folder)}: "
        f"{sum(map(len, messages.values())) - framing:,} bytes of payload "
        f"and {framing:,} of framing, where float32 summaries would take "
        f"{made.float32_bytes * len(messages):,}."
    )


def _message_files(paths: Sequence[str]) -> Iterator[Path]:
    for path in map(Path, paths):
        if path.is_dir():
            yield from sorted(file for file in path.iterdir() if file.suffix == SUFFIX)
        elif path.suffix == SUFFIX or not path.exists():
            yield path
        else:
            raise ValueError(f"{path} is not named ID{SUFFIX}, so its client is unknown")


def combine(options: Namespace) -> None:
    files = list(_message_files(options.messages))
    check_outputs([options.output], [options.plan, options.file, *files])
    _need_pilot_ids(options)
    made = _load(Plan, options.plan)
    pilot = None if options.file is None else _summaries(options, made.columns)
    messages = ((unquote(file.stem), read_bytes(file, formats.MAX_BYTES)) for file in files)
    population = made.combine(messages, pilot, estimator=options.estimator, min_clients=options.min_clients)
    write_bytes(options.output, population.to_json().encode())
    report(population, options.output)


def personalize(options: Namespace) -> None:
    check_outputs([options.output, options.plot], [options.file, options.population])
    _figures.check(options.plot)
    population = _load(Population, options.population)
    summaries = _summaries(options, population.columns)
    deliver(population.personalize(summaries, options.by), options)
