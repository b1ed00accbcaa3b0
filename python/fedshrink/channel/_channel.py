"""The `Channel` class."""

import functools
from collections.abc import Iterable
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from fedshrink import _core
from fedshrink._base import checks
from fedshrink._base.arrays import Floats
from fedshrink.channel import _arguments
from fedshrink.channel._arguments import LAST_STREAM, MAX_DIM, Message

Method = Literal["folded", "layered", "paper", "polar"]
# In the order that the core keeps them.
_ScaleName = Literal["noise_std", "signal_std", "center"]


def _checked_method_block_dim(method: Method, block: int | None, dim: int) -> tuple[str, int | None, int]:
    if not isinstance(method, str):
        raise TypeError(f"method must be a name such as 'folded', not {method!r}")
    size = None if block is None else checks.integer("block", block)
    return method, size, checks.integer("dim", dim, most=MAX_DIM)


def expected_bits(dim: int, snr: float, *, method: Method = "folded", block: int | None = None) -> float:
    """The mean payload bits a coordinate, for normal x with `snr` = (signal_std / noise_std)**2.

    The mutual information is 0.5 log2(1 + snr). A payload is whole bytes, and at least one. Short messages
    and weak signals have no accurate formula, so they are measured on seeded vectors. That takes up to 0.2 s,
    or seconds for the paper method's largest blocks. The result is good to a few percent, or for the paper
    method to a third of a bit a block. The polar method's comes from a table, at once for any arguments.

    Args:
        dim: The length of a vector, from 1 to 2**31.
        snr: The signal's variance over the noise's, from 0 to 2**84.
        method, block: As for `Channel`.

    Raises:
        ValueError: If an argument is out of range, or the method is unknown.
        TypeError: If an argument has the wrong type.

    >>> round(expected_bits(dim=10_000, snr=15.0), 2)
    2.35
    """
    _, block, dim = _checked_method_block_dim(method, block, dim)
    bits = _core.expected_bits(method, block, dim, snr := checks.number("snr", snr, 0, 2.0**84))
    # The formula takes the rounding to bytes at its mean. A few coordinates vary too little for that.
    if method == "polar" or (snr >= 0.05 and bits * dim >= (16 if dim >= 8 else 40)):
        return bits
    return _measured_bits(dim, snr, method, block)


@functools.lru_cache(maxsize=1024)
def _measured_bits(dim: int, snr: float, method: Method, block: int | None) -> float:
    # A weak signal spends most of its bits on rare coordinates. The paper method is slow, and has none.
    coordinates = 2**13 if method == "paper" else int(2**15 / max(min(snr, 1) ** 0.5, 2**-7))
    length = min(dim, coordinates)
    x = np.random.default_rng(0).normal(0, snr**0.5, (min(coordinates // length, 2**13), length))
    channel = Channel(length, 1.0, snr**0.5, seed=0, method=method, block=block, framed=False)
    return 8 * sum(map(len, channel.encode_batch(x))) / x.size


class Channel:
    """A codec whose error is exactly Gaussian.

    For every x, `decode(encode(x, stream), stream) - x` is N(0, noise_std**2 I), and independent
    across streams. Sender and receiver must build it from the same arguments. It holds no state
    that a message changes, so threads may share it.

    The noise is not privacy: whoever knows the seed can reproduce it.

    Args:
        dim: The length of a vector, from 1 to 2**31.
        noise_std: The standard deviation of y - x, in the unit of x. Like the next two, it is a
            number or one a coordinate.
        signal_std: How far x usually lies from `center`. A wrong guess costs bits, never accuracy.
        center: Where x usually lies.
        seed: The key of the shared randomness, from 0 to 2**128 - 1.
        method: "polar" takes the fewest bits on all but short vectors, where "folded" does, and
            "layered" takes the least time. "paper" is the published search, which refuses an x too
            far out for its 127-bit index.
        block: Coordinates that the folded and paper methods search together, 8 by default. Larger
            blocks save bits and cost time.
        framed: Whether a message carries five more bytes, which reveal damage and wrong settings.

    Raises:
        ValueError: If a setting is out of range, not finite or of the wrong shape.
        TypeError: If a setting has the wrong type.

    >>> channel = Channel(dim=64, noise_std=0.25, seed=7)
    >>> x = np.linspace(-2, 2, 64)
    >>> message = channel.encode(x, stream=3)
    >>> len(message)
    28
    >>> round(float(np.std(channel.decode(message, stream=3) - x)), 1)
    0.2
    """

    __slots__ = ("__weakref__", "_block", "_core", "_dim", "_framed", "_method", "_seed")

    def __init__(
        self,
        dim: int,
        noise_std: ArrayLike,
        signal_std: ArrayLike = 1.0,
        center: ArrayLike = 0.0,
        *,
        seed: int,
        method: Method = "folded",
        block: int | None = None,
        framed: bool = True,
    ) -> None:
        _, self._block, self._dim = _checked_method_block_dim(method, block, dim)
        if not isinstance(framed, bool | np.bool_):
            raise TypeError(f"framed must be True or False, not {framed!r}")
        self._seed = checks.integer("seed", seed, 0, 2**128 - 1)
        self._method, self._framed = method, bool(framed)
        named = {"noise_std": noise_std, "signal_std": signal_std, "center": center}
        scales = [_arguments.per_coordinate(name, values, self._dim) for name, values in named.items()]
        self._core = _core.Channel(self._dim, scales, self._seed, method, self._block, self._framed)

    @classmethod
    def for_bits(
        cls,
        dim: int,
        bits: float,
        signal_std: ArrayLike = 1.0,
        center: ArrayLike = 0.0,
        *,
        seed: int,
        method: Method = "folded",
        block: int | None = None,
        framed: bool = True,
    ) -> Self:
        """The channel whose payloads average `bits` a coordinate, for x ~ N(center, signal_std**2).

        Every coordinate gets the same share, so `noise_std` is proportional to `signal_std`. The noise comes
        from a formula that never changes, as stored messages depend on it. Except with the polar method, a
        message of under 3 bytes, or a budget of under 0.1 bit, can spend more than `bits`: `expected_bits`
        says how much.

        Args:
            bits: The mean payload bits a coordinate. A frame's five bytes come on top.
            signal_std: As for `Channel`, but it must be positive.
            dim, center, seed, method, block, framed: As for `Channel`.

        Raises:
            ValueError: If no noise level spends `bits`, or `Channel` refuses a setting.
            TypeError: If an argument has the wrong type.

        >>> round(Channel.for_bits(dim=64, bits=2.0, seed=7).noise_std, 2)
        0.36
        """
        snr = _core.snr_for_bits(
            *_checked_method_block_dim(method, block, dim), checks.positive("bits", bits)
        )
        spread = checks.finite_array("signal_std", signal_std)
        checks.require("signal_std", spread, spread > 0, "positive")
        _arguments.per_coordinate("signal_std", spread, dim)
        noise_std = spread / np.sqrt(snr)
        return cls(dim, noise_std, spread, center, seed=seed, method=method, block=block, framed=framed)

    def encode(self, x: ArrayLike, stream: int, *, threads: int | None = None) -> bytes:
        """The message for one vector.

        Args:
            x: `dim` real numbers.
            stream: From 0 to 2**64 - 1. Give each message its own: reusing one correlates the noise.
            threads: How many share a long vector, all cores by default. The bytes do not depend on it.

        Raises:
            ValueError: If `x` has the wrong shape, or an entry that is not finite, is over 2**42
                `noise_std` in size or is too far out for the paper method; or if `stream` or
                `threads` is out of range.
            TypeError: If an argument has the wrong type.
        """
        vector = _arguments.readable_array("x", x)
        if vector.shape != (self._dim,):
            raise ValueError(f"x must have shape ({self._dim},), not {vector.shape}")
        stream = checks.integer("stream", stream, 0, LAST_STREAM)
        return self._core.encode(vector, stream, _arguments.thread_count(threads))

    def decode(self, message: Message, stream: int, *, threads: int | None = None) -> Floats:
        """x plus the noise, as `dim` doubles in the unit of x.

        Args:
            message: What `encode` returned, on a channel with the same settings.
            stream: The stream that the message was encoded with.
            threads: How many share a long vector, all cores by default.

        Raises:
            DecodeError: If the message cannot be trusted.
            ValueError: If `stream` or `threads` is out of range.
            TypeError: If an argument has the wrong type.
        """
        if type(message) is not bytes:
            message = _arguments.message_bytes("message", message)
        stream = checks.integer("stream", stream, 0, LAST_STREAM)
        y = np.empty(self._dim)
        self._core.decode(message, stream, _arguments.thread_count(threads), y)
        return y

    def encode_batch(
        self, X: ArrayLike, streams: ArrayLike | None = None, threads: int | None = None
    ) -> list[bytes]:
        """A message for each row, the same as `encode` gives.

        Args:
            X: Real numbers of shape (rows, `dim`).
            streams: A distinct stream for each row. By default row i uses stream i.
            threads: How many share the work, all cores by default. The bytes do not depend on it.

        Raises:
            ValueError: If a shape is wrong, two rows share a stream, or `encode` would refuse a row.
            TypeError: If an argument has the wrong type.
        """
        matrix = _arguments.readable_array("X", X)
        if matrix.shape == (0,):
            matrix = matrix.reshape(0, self._dim)
        if matrix.ndim != 2 or matrix.shape[1] != self._dim:
            raise ValueError(f"X must have shape (rows, {self._dim}), not {matrix.shape}")
        numbers = _arguments.stream_array(streams, len(matrix))
        if streams is not None:
            _arguments.refuse_repeats(numbers)
        return self._core.encode_batch(matrix, numbers, _arguments.thread_count(threads))

    def decode_batch(
        self, messages: Iterable[Message], streams: ArrayLike | None = None, threads: int | None = None
    ) -> Floats:
        """Each message's x plus the noise, as doubles of shape (messages, `dim`).

        Args:
            messages: What `encode` or `encode_batch` returned, on a channel with the same settings.
            streams: The stream of each message. By default message i has stream i.
            threads: How many share the work, all cores by default.

        Raises:
            DecodeError: For the first message that cannot be trusted.
            ValueError: Unless there is one stream in range for each message.
            TypeError: If an argument has the wrong type.
        """
        Y, damaged = self._decode_each(messages, streams, threads)
        if damaged:
            row, reason = damaged[0]
            raise _core.DecodeError(f"cannot decode messages[{row}]: {reason}")
        return Y

    def _decode_each(
        self, messages: Iterable[Message], streams: ArrayLike | None, threads: int | None = None
    ) -> tuple[Floats, list[tuple[int, str]]]:
        """See `decode_each`."""
        listed = _arguments.message_list(messages)
        numbers = _arguments.stream_array(streams, len(listed))
        Y = np.empty((len(listed), self._dim))
        return Y, self._core.decode_batch(listed, numbers, _arguments.thread_count(threads), Y)

    def indices(self, message: Message, stream: int) -> list[int]:
        """For the paper method: the index, from 1, that the encoder chose for each block.

        Args:
            message: What `encode` returned.
            stream: The stream that the message was encoded with.

        Raises:
            DecodeError: If the message cannot be trusted.
            ValueError: If the method is another, or `stream` is out of range.
            TypeError: If an argument has the wrong type.
        """
        stream = checks.integer("stream", stream, 0, LAST_STREAM)
        return self._core.indices(_arguments.message_bytes("message", message), stream)

    def candidates(self, indices: Iterable[int], stream: int) -> Floats:
        """For the paper method: the shared candidates with these indices, as `dim` doubles.

        Args:
            indices: One for each block, from 1 to 2**127 - 1.
            stream: The stream whose candidates are meant.

        Raises:
            ValueError: If the method is another, or there is not one index in range for each block.
            TypeError: If an argument has the wrong type.

        >>> channel = Channel(dim=4, noise_std=0.1, seed=7, method="paper", block=2)
        >>> message = channel.encode([0.5, -1.0, 0.0, 2.0], stream=0)
        >>> y = channel.candidates(channel.indices(message, stream=0), stream=0)
        >>> np.array_equal(y, channel.decode(message, stream=0))
        True
        """
        stream = checks.integer("stream", stream, 0, LAST_STREAM)
        return self._core.candidates(_arguments.index_list("indices", indices), stream)

    def _scale(self, name: _ScaleName) -> float | Floats:
        values = self._core.scale(get_args(_ScaleName).index(name))
        return float(values[0]) if values.size == 1 else values

    @property
    def dim(self) -> int:
        """The length of a vector."""
        return self._dim

    @property
    def noise_std(self) -> float | Floats:
        """The standard deviation of y - x: a number if all coordinates share it, else a new array."""
        return self._scale("noise_std")

    @property
    def signal_std(self) -> float | Floats:
        """How far x usually lies from `center`: a number if all coordinates share it, else a new array."""
        return self._scale("signal_std")

    @property
    def center(self) -> float | Floats:
        """Where x usually lies: a number if all coordinates share it, else a new array."""
        return self._scale("center")

    @property
    def seed(self) -> int:
        """The key of the shared randomness."""
        return self._seed

    @property
    def method(self) -> Method:
        """The method asked for. It stays "folded" where folding does not pay and layered runs."""
        return self._method

    @property
    def block(self) -> int | None:
        """The most coordinates searched together, as given; None means the method's default."""
        return self._block

    @property
    def framed(self) -> bool:
        """Whether messages carry a header and a check."""
        return self._framed

    @property
    def framing_bytes(self) -> int:
        """The bytes of each message that are not payload."""
        return _core.FRAMING_BYTES if self._framed else 0

    def _settings(self) -> dict[str, Any]:
        names = ("dim", "noise_std", "signal_std", "center", "seed", "method", "block", "framed")
        return {name: getattr(self, name) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._settings()), ()

    def __repr__(self) -> str:
        return f"Channel({', '.join(f'{name}={value!r}' for name, value in self._settings().items())})"


def decode_each(
    channel: Channel, messages: Iterable[Message], streams: ArrayLike | None
) -> tuple[Floats, list[tuple[int, str]]]:
    """Decodes a batch, and lists the messages that cannot be trusted in place of raising.

    Args:
        channel: A channel with the sender's settings.
        messages: The messages.
        streams: The stream of each message, or None if message i has stream i.

    Returns:
        Doubles of shape (messages, `channel.dim`), and the position and reason of each message that
        cannot be trusted, in order. The row of such a message holds nothing of use.

    Raises:
        ValueError: Unless there is one stream in range for each message.
        TypeError: If a message is not bytes.
    """
    return channel._decode_each(messages, streams)
