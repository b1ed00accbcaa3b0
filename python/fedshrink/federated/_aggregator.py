"""The server's collection of one round's messages."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from fedshrink.channel import FRAMING_BYTES
from fedshrink.federated._wire import Wire
from fedshrink.population._fitting import Estimator, fit_model
from fedshrink.population._population import Population
from fedshrink.population._summaries import concatenate, gather
from fedshrink.population._traffic import Traffic

Client = str | int
Messages = Mapping[Any, bytes] | Iterable[tuple[Client, bytes]]


def client_name(client: Client) -> str:
    if isinstance(client, bool) or not isinstance(client, str | numbers.Integral):
        raise TypeError(f"a client's id must be a string or an integer, not {client!r}")
    return str(client)


class Aggregator:
    """Holds messages until the fit."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._messages: dict[str, bytes] = {}

    def update(self, messages: Messages) -> Self:
        for client, message in messages.items() if isinstance(messages, Mapping) else messages:
            self._messages[client_name(client)] = bytes(message)
        return self

    def population(self, pilot: Any = None, *, estimator: Estimator = "auto") -> Population:
        wire = self._wire
        exact = [] if pilot is None else [gather(pilot, wire.columns)]
        piloted = [client for part in exact for client in part.labels.clients()]
        clients = sorted(self._messages.keys() - piloted)
        messages = [self._messages[client] for client in clients]
        summaries, damaged = wire.decode(messages, clients)
        if wire.evidence == "known":
            exact = [replace(part, noise_var=summaries.noise_var) for part in exact]
        size = sum(map(len, messages))
        traffic = Traffic(
            len(wire.columns),
            len(piloted),
            8 * wire.summary_numbers() * len(piloted),
            len(clients),
            size - FRAMING_BYTES * len(clients),
            FRAMING_BYTES * len(clients),
            4 * wire.summary_numbers() * len(clients),
        )
        model = fit_model(concatenate([summaries, *exact], clients + piloted), estimator)
        return Population(
            wire.columns,
            model,
            round=wire.round,
            traffic=traffic,
            rejected={clients[row]: reason for row, reason in damaged.items()},
        )
