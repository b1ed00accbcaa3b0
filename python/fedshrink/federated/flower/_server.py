"""The ServerApp: hello, pilot, coded round and publication, each within a deadline."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from fedshrink._base import checks
from fedshrink._base.arrays import Flags
from fedshrink._base.files import write_bytes
from fedshrink._base.text import counted, listing
from fedshrink.channel import message_bytes
from fedshrink.federated import _round
from fedshrink.federated._pilot import FEWEST_RECORDS
from fedshrink.federated._plan import Plan
from fedshrink.federated._planning import fresh_or_checked
from fedshrink.federated._schedule import LEAST_BITS, MOST_BITS
from fedshrink.federated.flower._client import RECORD
from fedshrink.formats.v2 import decode_pilot
from fedshrink.population import Population
from fedshrink.summaries import NO_ROLES, Roles
from fedshrink.tables import column_names

Answer = TypeVar("Answer")

# Flower's grid looks for replies every 3 seconds, and not at its timeout. With this many more, it
# looks once after the deadline.
_LAST_POLL = 4.0


@dataclass(frozen=True)
class Round:
    """What the server knows after a round. Clients are named by id, or by node if they gave none.

    Attributes:
        population: The fit that was published.
        personalized: The clients that now hold their estimates.
        absent: How many of the expected nodes never connected.
        late: The stage at which each late client missed the deadline. It was not asked again.
        failed: The first stage at which each other client gave no usable answer.
    """

    population: Population
    personalized: tuple[str, ...]
    absent: int
    late: dict[str, str]
    failed: dict[str, str]

    def __str__(self) -> str:
        losses = _losses(self.absent, self.late, self.failed)
        return f"{self.population}\n\n{counted(len(self.personalized), 'client')} personalised; {losses}."


def _losses(absent: int, late: dict[str, str], failed: dict[str, str]) -> str:
    def named(stages: dict[str, str]) -> str:
        return f" ({listing(f'{client} at {stage}' for client, stage in stages.items())})" if stages else ""

    return f"{absent:,} absent, {len(late):,} late{named(late)}, {len(failed):,} failed{named(failed)}"


class _Hello(NamedTuple):
    client: str
    counts: dict[str, int]
    roles: Roles


def _read_hello(_: str, reply: Any) -> _Hello:
    counts = [checks.integer("count", count, 0, FEWEST_RECORDS) for count in reply["counts"]]
    roles = Roles(**{role: column_names(reply.get(role)) for role in vars(NO_ROLES)})
    return _Hello(str(reply["client"]), dict(zip(column_names(reply["columns"]), counts, strict=True)), roles)


class _Nodes:
    """Asks nodes, and keeps the list of those that did not answer."""

    def __init__(self, grid: Grid, expected: int, timeout: float) -> None:
        self._grid, self._timeout = grid, timeout
        deadline = time.monotonic() + timeout
        while len(connected := list(grid.get_node_ids())) < expected and time.monotonic() < deadline:
            time.sleep(0.5)
        self.names = {node: f"node {node}" for node in connected}
        self.absent = max(expected - len(connected), 0)
        self.late: dict[str, str] = {}
        self.failed: dict[str, str] = {}

    def ask(
        self, stage: str, nodes: Iterable[int], read: Callable[[str, Any], Answer], **query: Any
    ) -> dict[int, Answer]:
        waiting = {node for node in nodes if self.names[node] not in self.late}
        content = RecordDict({RECORD: ConfigRecord({"stage": stage, **query})})
        # A query expires with its deadline, so a node that comes back does not answer old ones.
        messages = [
            Message(content, dst_node_id=node, message_type="query", ttl=self._timeout + 10)
            for node in waiting
        ]
        answers = {}
        for reply in (
            self._grid.send_and_receive(messages, timeout=self._timeout + _LAST_POLL) if messages else []
        ):
            # Flower itself answers for a node that it has lost.
            if (node := reply.metadata.src_node_id) in waiting:
                waiting.remove(node)
                try:
                    answers[node] = read(self.names[node], reply.content[RECORD])
                except (KeyError, TypeError, ValueError):
                    self.failed.setdefault(self.names[node], stage)
        self.late |= {self.names[node]: stage for node in waiting}
        return answers

    def greet(self) -> dict[int, _Hello]:
        """The nodes whose ids are their own. Two with one id would share their randomness."""
        greeted = self.ask("hello", self.names, _read_hello)
        holders = Counter(hello.client for hello in greeted.values())
        for node, hello in greeted.items():
            if holders[hello.client] > 1:
                self.failed[self.names[node]] = f"hello, as it shares the id {hello.client}"
            else:
                self.names[node] = hello.client
        return {node: hello for node, hello in greeted.items() if holders[hello.client] == 1}


class _Transport:
    """The nodes that said hello. The round's columns are those that most of them have."""

    pilot_records = FEWEST_RECORDS

    def __init__(self, nodes: _Nodes, greeted: dict[int, _Hello]) -> None:
        self._nodes, self._ids = nodes, sorted(greeted, key=lambda node: greeted[node].client)
        hellos = [greeted[node] for node in self._ids]
        (((columns, roles), _),) = Counter(
            (tuple(hello.counts), hello.roles) for hello in hellos
        ).most_common(1)
        counts = [
            [hello.counts[name] if hello.counts.keys() >= set(columns) else 0 for name in columns]
            for hello in hellos
        ]
        self.roster = _round.Roster([hello.client for hello in hellos], columns, np.array(counts), roles)

    def ask_pilot(self, asked: Flags) -> dict[str, bytes]:
        columns = self.roster.columns

        def read(client: str, reply: Any) -> bytes:
            decode_pilot(
                message := message_bytes("summary", reply["summary"]), client, columns, self.roster.roles
            )
            return message

        return self._by_name(
            self._nodes.ask("pilot", compress(self._ids, asked), read, columns=list(columns))
        )

    def ask_messages(self, asked: Flags, plan: Plan) -> dict[str, bytes]:
        def read(_: str, reply: Any) -> bytes:
            return message_bytes("message", reply["message"])

        return self._by_name(self._nodes.ask("encode", compress(self._ids, asked), read, plan=plan.to_json()))

    def _by_name(self, answers: dict[int, bytes]) -> dict[str, bytes]:
        return {self._nodes.names[node]: answer for node, answer in answers.items()}


def run_round(
    grid: Grid,
    *,
    nodes: int = 2,
    timeout: float = 120.0,
    bits: float = 3,
    seed: int | None = None,
    plan: Plan | None = None,
    min_clients: int = 2,
) -> Round:
    """Run one round on a Flower grid.

    Args:
        grid: The grid that Flower gives a ServerApp.
        nodes: How many nodes to wait for. All that are connected by then take part.
        timeout: The seconds to wait for them, and then for each stage.
        bits: The payload bits for each mean.
        seed: Fixes the randomness. The estimates then equal those of `fit` with this seed, if its
            pilot has 5 or more records a client.
        plan: A plan made for this round, in place of a pilot, `bits` and `seed`.
        min_clients: The round fails if fewer can be used.

    Returns:
        The population, and a report of who was lost.

    Raises:
        ValueError: If too few clients answer, or no pilot can be formed.
    """
    seed, bits = fresh_or_checked(seed), checks.number("bits", bits, LEAST_BITS, MOST_BITS)
    least = checks.integer("min_clients", min_clients)
    reach = _Nodes(grid, checks.integer("nodes", nodes), checks.positive("timeout", timeout, 1e6))
    try:
        if len(greeted := reach.greet()) < least:
            raise ValueError(f"{counted(len(greeted), 'client')} answered, and the round needs {least:,}")
        population = _round.run_round(
            _Transport(reach, greeted), bits=bits, seed=seed, plan=plan, min_clients=least
        )
    except ValueError as error:
        raise ValueError(f"{error}; {_losses(reach.absent, reach.late, reach.failed)}") from None
    kept = reach.ask("publish", greeted, lambda _, reply: reply["kept"], population=population.to_json())
    return Round(
        population, tuple(sorted(reach.names[node] for node in kept)), reach.absent, reach.late, reach.failed
    )


def server_app() -> ServerApp:
    """A ServerApp that runs one round and prints its report.

    The run's config may set `nodes`, `timeout`, `bits`, `seed` and `min-clients`, as in `run_round`;
    `plan`, a file to read; and `population`, a file to write. An empty string leaves one unset.
    """
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        config = {name: value for name, value in context.run_config.items() if value != ""}
        names = config.keys() & {"nodes", "timeout", "bits", "seed", "min-clients"}
        settings: dict[str, Any] = {name.replace("-", "_"): config[name] for name in names}
        if "plan" in config:
            stored = Plan.from_json(Path(str(config["plan"])).read_bytes())
            settings["plan"] = stored.next_round(settings.get("seed"))
        result = run_round(grid, **settings)
        print(result)
        if "population" in config:
            write_bytes(str(config["population"]), result.population.to_json().encode())

    return app
