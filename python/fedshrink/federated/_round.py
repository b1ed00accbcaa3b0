"""One round, over any way of reaching the clients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np

from fedshrink._base.arrays import Flags
from fedshrink._base.text import listing
from fedshrink.federated._pilot import Pilot, choose_pilot, has_enough
from fedshrink.federated._plan import Plan
from fedshrink.federated._planning import fresh_or_checked
from fedshrink.formats.v2 import encode_pilot
from fedshrink.population import Population
from fedshrink.structure import EstimatorName
from fedshrink.summaries import Counts, Evidence, Roles, SampleVariances
from fedshrink.tables import Summaries


class Roster(NamedTuple):
    """Who takes part. A count may stop at the number of records that a pilot prefers."""

    clients: Sequence[str]
    columns: tuple[str, ...]
    counts: Counts
    roles: Roles


class Transport(Protocol):
    """Reaches the clients. Masks have an entry for each client of the roster."""

    @property
    def roster(self) -> Roster:
        """The clients, and how many records they hold."""

    @property
    def pilot_records(self) -> int:
        """The fewest records in a column with which a client will join the pilot."""

    def ask_pilot(self, asked: Flags) -> Mapping[str, bytes]:
        """The pilot's messages of those `asked` clients that answered."""

    def ask_messages(self, asked: Flags, plan: Plan) -> Mapping[str, bytes]:
        """The messages under `plan` of those `asked` clients that answered."""


@dataclass(frozen=True)
class InProcess:
    """Clients whose summaries are all at hand."""

    summaries: Summaries
    pilot_records = 0

    @property
    def roster(self) -> Roster:
        return Roster(
            self.summaries.labels.clients,
            self.summaries.labels.columns,
            self.summaries.counts,
            self.summaries.moments.traits.roles,
        )

    def ask_pilot(self, asked: Flags) -> Mapping[str, bytes]:
        chosen = self.summaries.take(asked)
        messages = encode_pilot(chosen.moments, chosen.labels.clients, chosen.labels.columns)
        return dict(zip(chosen.labels.clients, messages, strict=True))

    def ask_messages(self, asked: Flags, plan: Plan) -> Mapping[str, bytes]:
        return plan.encode_all(self.summaries.take(asked))


def _run_pilot(transport: Transport, seed: int) -> tuple[Flags, Pilot]:
    """Who is in the pilot, and their summaries. A client that drops out is replaced."""
    (clients, columns, counts, roles), fewest = transport.roster, transport.pilot_records
    piloted, reachable = np.zeros(len(clients), bool), np.ones(len(clients), bool)
    answers: dict[str, bytes] = {}
    while True:
        chosen = choose_pilot(clients, counts, reachable, seed) & has_enough(counts, fewest)
        if not (seen := counts[chosen].any(0)).all():
            lacking = listing(np.extract(~seen, columns).tolist())
            raise ValueError(
                f"the pilot needs clients with {fewest} or more records in each of their columns, and "
                f"none has column {lacking}; give the round a plan"
                if counts[:, ~seen].any()
                else f"there are no values in column {lacking}"
            )
        if not (asked := chosen & ~piloted).any():
            return piloted, Pilot.of_messages(answers, columns, roles)
        answers |= transport.ask_pilot(asked)
        piloted[asked] = [client in answers for client in compress(clients, asked)]
        reachable &= piloted | ~asked


def run_round(
    transport: Transport,
    *,
    bits: float,
    seed: int | None,
    plan: Plan | None = None,
    estimator: EstimatorName = "auto",
    min_clients: int = 2,
    evidence: Evidence | None = None,
) -> Population:
    """Run a pilot unless there is a `plan`, collect the other clients' messages, and fit them.

    If no other client sends anything, the pilot alone is fitted, and the population's `traffic`
    says so. `evidence` gives the noise of one record, if the server knows it.
    """
    clients = len(transport.roster.clients)
    piloted, pilot = np.zeros(clients, bool), None
    if plan is None:
        piloted, pilot = _run_pilot(transport, seed := fresh_or_checked(seed))
        plan = Plan.from_pilot(pilot.knowing(evidence or SampleVariances()), bits, seed=seed, clients=clients)
    messages = transport.ask_messages(~piloted, plan)
    return plan.aggregator().update(messages)._fit(pilot, estimator, min_clients, min(len(messages), 1))
