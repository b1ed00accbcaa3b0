"""Compressed model updates: a mod for the ClientApp, and a wrapper for the server's strategy."""

import logging
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from numpy.typing import NDArray

from fedshrink._base import checks
from fedshrink.channel import compress, decompress, memory_to_decode
from fedshrink.channel.tensors import checked_patterns, checked_setting, matching

# The name of the server's request, and of the one array that stands for a compressed record.
_KEY = "fedshrink.tensors"

_Arrays = dict[str, NDArray[Any]]
_Records = dict[str, dict[str, Array]]


def _snapshot(content: RecordDict) -> _Records:
    return {key: dict(record) for key, record in content.array_records.items()}


def _model(sent: _Records, reply: Message, key: str) -> _Arrays:
    """What a reply's record is an update of: the record sent under its key, or a lone one renamed."""
    renamed = len(sent) == 1 and sent.keys().isdisjoint(reply.content.array_records)
    record = next(iter(sent.values())) if renamed else sent.get(key, {})
    return {name: array.numpy() for name, array in record.items()}


def _shifted(arrays: _Arrays, model: _Arrays, sign: int, exact: Iterable[str]) -> _Arrays:
    """Adds or subtracts the model, wherever it has floats of the same name and shape."""
    whole, shifted = matching(arrays, exact), dict(arrays)
    for name in (arrays.keys() & model.keys()) - whole:
        array, start = arrays[name], model[name]
        if array.shape == start.shape and array.dtype.kind == start.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                shifted[name] = np.asarray(array + sign * start, array.dtype)
    return shifted


def _randomness(request: Mapping[str, Any], message: Message, key: str, node: int) -> dict[str, Any]:
    return {
        "seed": int.from_bytes(request["seed"], "little"),
        "stream": (message.metadata.run_id, request["rounds"], node, key),
    }


def compression_mod(
    message: Message, context: Context, call_next: Callable[[Message, Context], Message]
) -> Message:
    """A client mod that sends each trained model as a compressed difference from the one received.

    Pass it as `ClientApp(mods=[compression_mod])`, first in the list so that it sees the other mods'
    result. It acts only on the training messages of `CompressedUpdates`, which carry its settings.

    Args:
        message: The server's message.
        context: The node's context.
        call_next: The rest of the ClientApp.

    Raises:
        ValueError, TypeError: If `compress` refuses the update, as it does one with NaN. Flower reports
            that to the server as this client's failure.
    """
    if _KEY not in message.content:
        return call_next(message, context)
    request: Any = message.content.pop(_KEY)
    sent, setting = _snapshot(message.content), checked_setting(request.get("bits"), request.get("noise_std"))
    reply = call_next(message, context)
    if reply.has_error():
        return reply
    # The app may keep its records, so they are left as they are.
    content = RecordDict(dict(reply.content))
    for key, record in reply.content.array_records.items():
        trained = {name: array.numpy() for name, array in record.items()}
        data = compress(
            _shifted(trained, _model(sent, reply, key), -1, request["exact"]),
            exact=request["exact"],
            **setting,
            **_randomness(request, message, key, message.metadata.dst_node_id),
        )
        content[key] = ArrayRecord({_KEY: Array("uint8", (len(data),), _KEY, data)})
    reply.content = content
    return reply


class CompressedUpdates(Strategy):
    """Wraps a strategy, so that clients with `compression_mod` send compressed updates.

    The strategy sees ordinary replies, whose models carry independent Gaussian noise of mean 0. A reply
    that cannot be decoded reaches it as a failure, and one from a client without the mod as it came.
    Evaluation, and the model that the server sends, are not compressed. The noise is not privacy.

    Args:
        strategy: A strategy of Flower's message API, such as `FedAvg()`.
        bits: An update's mean size in bits a value, as for `compress`.
        noise_std: In place of `bits`, the noise's standard deviation, in the unit of the weights.
        exact: Names or shell patterns of tensors to send exactly. By default these are the variances of
            torch's batch normalisation, which noise could make negative.
        seed: The key of the shared randomness, from 0 to 2**128 - 1, and fresh by default.

    Attributes:
        sent_bytes: For each round, the bytes of the compressed updates that were decoded.
        plain_bytes: For each round, the bytes of the same updates' arrays.

    Raises:
        ValueError: Unless just one of `bits` and `noise_std` is given, or if a setting is out of range.
        TypeError: If an argument has the wrong type.
    """

    def __init__(
        self,
        strategy: Strategy,
        bits: float | None = None,
        *,
        noise_std: float | None = None,
        exact: str | Iterable[str] = ("*running_var",),
        seed: int | None = None,
    ) -> None:
        if not isinstance(strategy, Strategy):
            raise TypeError(f"strategy must be one from flwr.serverapp.strategy, not {strategy!r}")
        key = secrets.randbits(128) if seed is None else checks.integer("seed", seed, 0, 2**128 - 1)
        self._strategy, self._setting = strategy, checked_setting(bits, noise_std)
        self._request: dict[str, Any] = {"seed": key.to_bytes(16, "little"), "exact": checked_patterns(exact)}
        self._sent: dict[int, tuple[Message, _Records]] = {}
        self.sent_bytes: dict[int, int] = {}
        self.plain_bytes: dict[int, int] = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """The strategy's messages for `server_round`, `arrays`, `config` and `grid`, with our settings.

        Raises:
            ValueError: If two of the messages are for one node.
        """
        messages = list(self._strategy.configure_train(server_round, arrays, config, grid))
        # Not `server_round`, which starts again at each `start` and would repeat the streams.
        self._request["rounds"] = self._request.get("rounds", 0) + 1
        self._sent = {each.metadata.dst_node_id: (each, _snapshot(each.content)) for each in messages}
        if len(self._sent) < len(messages):
            raise ValueError("the strategy sends a node two messages in a round, which would share a stream")
        request = ConfigRecord(self._request | self._setting)
        for message in messages:
            message.content = RecordDict({**message.content, _KEY: request})
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """The strategy's model and metrics for `server_round`, from the `replies` once decoded."""
        self.sent_bytes[server_round] = self.plain_bytes[server_round] = 0
        restored = [reply if reply.has_error() else self._restored(server_round, reply) for reply in replies]
        return self._strategy.aggregate_train(server_round, restored)

    def _restored(self, server_round: int, reply: Message) -> Message:
        node, content = reply.metadata.src_node_id, RecordDict(dict(reply.content))
        (asked, sent), sent_bytes, plain_bytes = self._sent[node], 0, 0
        # Twice what was sent leaves room for what a client adds, such as control variates.
        limit = 2 * memory_to_decode(
            {f"{key}/{name}": array.numpy() for key in sent for name, array in sent[key].items()}
        )
        for key, record in reply.content.array_records.items():
            if _KEY not in record:
                logging.getLogger("fedshrink").warning(
                    "Node %d lacks compression_mod, and sent plain arrays", node
                )
                continue
            model, data = _model(sent, reply, key), record[_KEY].data
            randomness = _randomness(self._request, reply, key, node)
            try:
                update = decompress(data, max_memory=limit, **randomness)
                if not isinstance(update, dict) or any(
                    each.dtype.kind not in "biuf" for each in update.values()
                ):
                    raise ValueError("it does not hold named arrays of NumPy's own types")
            except ValueError as error:
                reason = f"its compressed update was refused: {error}"
                return Message(Error(ErrorCode.UNKNOWN, reason), reply_to=asked)
            trained = _shifted(update, model, 1, self._request["exact"])
            content[key] = ArrayRecord({name: Array(array) for name, array in trained.items()})
            sent_bytes, plain_bytes = (
                sent_bytes + len(data),
                plain_bytes + sum(a.nbytes for a in update.values()),
            )
        self.sent_bytes[server_round] += sent_bytes
        self.plain_bytes[server_round] += plain_bytes
        reply.content = content
        return reply

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """The strategy's own messages for `server_round`, `arrays`, `config` and `grid`."""
        return self._strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        """The strategy's own metrics for `server_round` and its `replies`."""
        return self._strategy.aggregate_evaluate(server_round, replies)

    def summary(self) -> None:
        """Logs the setting, and then the strategy's own summary."""
        logging.getLogger("flwr").info("\t├──> Compressed updates: %s", self._setting)
        self._strategy.summary()
