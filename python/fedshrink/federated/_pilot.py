"""The pilot: the few clients whose rounded summaries set a round's centres and scales."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fedshrink._base.arrays import Flags
from fedshrink.channel import Envelope, Message
from fedshrink.federated._clients import Client, client_name
from fedshrink.federated._schedule import NARROW_COLUMNS
from fedshrink.formats.v2 import decode_pilot, encode_pilot
from fedshrink.summaries import NO_ROLES, Counts, Evidence, Moments, RecordVariance, Roles, concatenate
from fedshrink.tables import Names, as_summaries, column_names, gather

# Fewer clients cannot outvote one that is wrong, and more improve a plan by little.
_FEWEST_CLIENTS, _MOST_CLIENTS = 5, 16
# In a wide round one client in this many is in the pilot, which keeps it under a third of the bytes.
_WIDE_SHARE = 14
# The summary of two records is those records, and that of three or four leaves few to try.
FEWEST_RECORDS = 5


def has_enough(counts: Counts, fewest: int = FEWEST_RECORDS) -> Flags:
    """The clients that have so many records in each column that they have at all."""
    return np.asarray(((counts == 0) | (counts >= fewest)).all(1) & counts.any(1))


def choose_pilot(clients: Sequence[str], counts: Counts, reachable: Flags, seed: int) -> Flags:
    """Random `reachable` clients, but not the last two, and the first two with any column that those lack.

    Those with enough records come first. The choice does not depend on the clients' order.
    """
    order = np.argsort(Envelope(seed).streams(clients) >> 1 | (~has_enough(counts)).astype(np.uint64) << 63)
    order = order[reachable[order]]
    share = _MOST_CLIENTS if counts.shape[1] <= NARROW_COLUMNS else len(clients) // _WIDE_SHARE
    chosen = np.zeros(len(clients), bool)
    chosen[order[: min(max(share, _FEWEST_CLIENTS), _MOST_CLIENTS, max(len(order) - 2, 2))]] = True
    if (rare := np.count_nonzero(counts[chosen], axis=0) < 2).any():
        present = counts[:, rare][order] > 0
        chosen[order] |= (present & (present.cumsum(0) <= 2)).any(1)
    return chosen


def pilot_message(records: Any, client: Client, columns: Names = None, **roles: Any) -> bytes:
    """What a client of the pilot sends: its summary, rounded to a fraction of its own noise.

    It takes two or three bytes a column. It is compressed, not private.

    Args:
        records: A table or array of the client's records, or its `Summaries`.
        client: Its id, unique in the round.
        columns: The round's columns, which the server must also give to `Plan.from_pilot`. By
            default they are all that hold numbers.
        roles: Further columns, such as `trials` or `covariates`, as in `fit`.

    Raises:
        ValueError: If a column is lacking, or the summaries are of several clients.
    """
    summaries = as_summaries(records, columns=columns, **roles)
    if len(summaries) != 1:
        raise ValueError(f"a pilot's message holds one client's summary, not {len(summaries)}")
    return encode_pilot(summaries.moments, [client_name(client)], summaries.labels.columns)[0]


@dataclass(frozen=True)
class Pilot:
    """The pilot as the server sees it, which is the same whether it came as messages or as summaries.

    Attributes:
        numbered: Whether its clients came without ids.
    """

    clients: list[str]
    columns: tuple[str, ...]
    moments: Moments
    total_bytes: int
    numbered: bool = False

    @classmethod
    def of_messages(cls, messages: Mapping[str, bytes], columns: tuple[str, ...], roles: Roles) -> Self:
        """The pilot that sent these messages."""
        clients = sorted(messages)
        parts = [decode_pilot(messages[client], client, columns, roles) for client in clients]
        return cls(clients, columns, concatenate(parts, len(parts)), sum(map(len, messages.values())))

    @classmethod
    def of(cls, given: Any, columns: Names = None, roles: Roles = NO_ROLES) -> "Pilot":
        """The pilot from its clients' messages, summaries or records."""
        if isinstance(given, Pilot):
            return given
        if isinstance(given, Mapping) and given and all(isinstance(each, Message) for each in given.values()):
            if columns is None:
                raise TypeError("a pilot's messages do not name their columns; give them as columns=")
            return cls.of_messages(
                {client_name(client): bytes(each) for client, each in given.items()},
                column_names(columns),
                roles,
            )
        summaries = gather(given, columns, roles)
        labels, evidence = summaries.labels, summaries.moments.evidence
        messages = encode_pilot(summaries.moments, labels.clients, labels.columns)
        pilot = cls.of_messages(
            dict(zip(labels.clients, messages, strict=True)), labels.columns, summaries.moments.traits.roles
        )
        return replace(pilot, numbered=labels.numbered).knowing(evidence)

    def knowing(self, evidence: Evidence) -> Self:
        """With the noise of one record, if `evidence` knows it. A message does not carry it."""
        known = isinstance(evidence, RecordVariance) and self.moments.evidence.estimated
        return replace(self, moments=replace(self.moments, evidence=evidence)) if known else self
