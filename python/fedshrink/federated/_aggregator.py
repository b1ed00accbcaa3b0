"""The server's collection of one round's messages."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Self

import numpy as np

from fedshrink import formats
from fedshrink._base import checks
from fedshrink._base.text import counted, listing
from fedshrink.channel import FRAMING_BYTES, Message, message_bytes
from fedshrink.federated._clients import Client, client_name
from fedshrink.federated._pilot import Pilot
from fedshrink.formats import Wire
from fedshrink.population import Population, Traffic
from fedshrink.structure import EstimatorName, fit_population
from fedshrink.summaries import Moments, concatenate

Messages = Mapping[Any, Message] | Iterable[tuple[Client, Message]]

# Clients times columns in one fit, which takes about 65 bytes for each.
MAX_CELLS = 2**30
# Cells decoded at a time, which keeps the working arrays in the cache.
_BATCH_CELLS = 2**17


class Aggregator:
    """Collects a round's messages, in any order and on any machines. Make it with `Plan.aggregator`.

    It keeps each distinct message as it came, in about 130 bytes more than its own. So a repeat
    counts once, and any order, sharding or resumption gives the same population, to rounding.
    """

    def __init__(self, _wire: Wire) -> None:
        self._wire = _wire
        self._first: dict[str, bytes] = {}
        self._further: set[tuple[str, bytes]] = set()

    def __len__(self) -> int:
        """The clients heard from."""
        return len(self._first)

    def __repr__(self) -> str:
        return f"<Aggregator of round {self._wire.round}, with {counted(len(self), 'client')}>"

    def add(self, client: Client, message: Message) -> Self:
        """Take the `message` of one `client`, and return this aggregator.

        Whether it can be trusted is reported by `population`.

        Raises:
            TypeError: If the id is not a string or an integer, or the message is not bytes.
        """
        return self.update([(client, message)])

    def update(self, messages: Messages) -> Self:
        """As `add`, for `messages` that map clients' ids to bytes, or are a stream of such pairs."""
        keep_first = self._first.setdefault
        for pair in messages.items() if isinstance(messages, Mapping) else messages:
            if not isinstance(pair, tuple | list):
                raise TypeError("messages must map clients' ids to messages, or be (id, message) pairs")
            client, message = pair
            if type(client) is not str or type(message) is not bytes or not client.isascii():
                client, message = client_name(client), message_bytes(f"the message of {client!r}", message)
            if keep_first(client, message) != message:
                self._further.add((client, message))
        return self

    def merge(self, other: "Aggregator") -> Self:
        """Take every message of the `other` aggregator, and return this one.

        Raises:
            ValueError: If it is of another plan or round.
        """
        if not isinstance(other, Aggregator):
            raise TypeError(f"merge takes an Aggregator, not {type(other).__name__}; use update for messages")
        if other._wire.key != self._wire.key:
            raise ValueError("the aggregators are of different plans or rounds, so they cannot be merged")
        return self.update(other._pairs())

    def _pairs(self) -> Iterator[tuple[str, bytes]]:
        """Every distinct message, with its client."""
        return chain(self._first.items(), sorted(self._further))

    def _decoded(self, clients: list[str], messages: list[bytes]) -> Iterator[tuple[Moments, dict[int, str]]]:
        """Batches of summaries, each with its damaged messages' reasons, by place in the whole list."""
        step = max(_BATCH_CELLS // len(self._wire.columns), 64)
        for start in range(0, len(clients), step):
            part, damaged = self._wire.decode(messages[start : start + step], clients[start : start + step])
            yield part, {start + row: reason for row, reason in damaged.items()}

    def _settle_repeats(self) -> tuple[dict[str, bytes], dict[str, str]]:
        """Of clients with several messages: the intact one of those that have just one, and each's report."""
        pairs = sorted(self._further | {(client, self._first[client]) for client, _ in self._further})
        batches = self._decoded([client for client, _ in pairs], [message for _, message in pairs])
        damaged = {row: reason for _, reasons in batches for row, reason in reasons.items()}
        intact = [pair for row, pair in enumerate(pairs) if row not in damaged]
        sent = Counter(client for client, _ in intact)
        reports = {
            pairs[row][0]: reason + ("; its other message was used" if sent[pairs[row][0]] else "")
            for row, reason in sorted(damaged.items())
        }
        reports |= {client: "it sent two different messages" for client in sent if sent[client] > 1}
        return {client: message for client, message in intact if sent[client] == 1}, reports

    def population(
        self, pilot: Any = None, *, estimator: EstimatorName = "auto", min_clients: int = 2
    ) -> Population:
        """Fit the population to the messages so far.

        `pilot`, `estimator` and `min_clients` are as in `Plan.combine`, and so are the errors.
        """
        return self._fit(pilot, estimator, min_clients, fewest_messages=1)

    def _fit(
        self, pilot: Any, estimator: EstimatorName, min_clients: int, fewest_messages: int
    ) -> Population:
        wire, least = self._wire, checks.integer("min_clients", min_clients)
        if (cells := (len(self) + len(self._further)) * len(wire.columns)) > MAX_CELLS:
            raise ValueError(f"a round may have at most {MAX_CELLS:,} messages times columns, not {cells:,}")
        pilots = [] if pilot is None else [Pilot.of(pilot, wire.columns, wire.roles)]
        piloted = {client for each in pilots for client in each.clients}
        if pilots and pilots[0].numbered and (shared := sorted(piloted & self._first.keys())):
            raise ValueError(
                "the pilot has no ids of its own, and its numbers are also the ids of clients "
                f"{listing(shared, 3)}; name the pilot's clients with groups=, so that each counts once"
            )
        settled, rejected = self._settle_repeats()
        held = self._first
        if rejected:
            held = {client: held[client] for client in held if client not in rejected} | settled
        clients, messages = list(held), list(held.values())
        damaged: dict[int, str] = {}

        def parts() -> Iterator[Moments]:
            # A pilot client that also sent a message counts once, by its summary.
            used, start = ~np.fromiter(map(piloted.__contains__, clients), bool, len(clients)), 0
            for part, reasons in self._decoded(clients, messages):
                damaged.update(reasons)
                used[list(reasons)] = False
                kept, start = used[start : start + len(part)], start + len(part)
                yield part if kept.all() else part.take(kept)
            yield from (wire.admit(each.moments) for each in pilots)

        moments = concatenate(parts(), len(clients) + len(piloted)) if clients or pilots else None
        rejected |= {clients[row]: reason for row, reason in damaged.items()}
        if moments is None or len(clients) - len(damaged) < fewest_messages or len(moments) < least:
            raise ValueError(_too_few(len(clients) - len(damaged), len(self), len(piloted), least, rejected))

        def names() -> list[str]:
            coded = (
                client for row, client in enumerate(clients) if row not in damaged and client not in piloted
            )
            return [*coded, *sorted(piloted)]

        return Population(
            wire.columns,
            *fit_population(moments, wire.columns, estimator, names),
            round=wire.round,
            traffic=self._traffic(piloted, sum(each.total_bytes for each in pilots)),
            rejected=dict(sorted(rejected.items())),
        )

    def _traffic(self, piloted: set[str], pilot_bytes: int) -> Traffic:
        """Every distinct message counts, used or not."""
        sizes = np.fromiter((len(message) for _, message in self._pairs()), int)
        framing, numbers = int(np.minimum(sizes, FRAMING_BYTES).sum()), self._wire.summary_numbers()
        return Traffic(
            columns=len(self._wire.columns),
            pilot_clients=len(piloted),
            pilot_bytes=pilot_bytes,
            coded_clients=len(self),
            payload_bytes=int(sizes.sum()) - framing,
            framing_bytes=framing,
            float32_bytes=4 * numbers * (len(self) + sum(client not in self._first for client in piloted)),
        )

    def to_json(self) -> str:
        """The plan and every message, as text from which any later release resumes."""
        return formats.write_aggregator(self._wire, self._pairs())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The aggregator that `to_json` wrote as `text`, in this release or an earlier one.

        Raises:
            ValueError: If the text is not an aggregator, is damaged, or is from a later release.
        """
        wire, pairs = formats.read_aggregator(text)
        return cls(wire).update(pairs)


def _too_few(usable: int, heard: int, piloted: int, least: int, rejected: Mapping[str, str]) -> str:
    problem = f"too few usable messages: {usable:,} of {heard:,}" + (
        f", with a pilot of {piloted}" if piloted else ""
    )
    problem += f"; a round needs one or more, and {least:,} clients in all"
    for reason, _ in Counter(rejected.values()).most_common(1):
        problem += (
            f". Set aside {listing((each for each in rejected if rejected[each] == reason), 3)}: {reason}"
        )
    return problem
