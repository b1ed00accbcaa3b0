"""`compress` and `decompress`."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats
from fedshrink._core import DecodeError
from fedshrink.channel._arguments import Message, message_bytes
from fedshrink.channel.tensors import _budget, _fit, _inputs, _message, _scales
from fedshrink.channel.tensors._inputs import Stream
from fedshrink.channel.tensors._message import Entry, Header, Writer
from fedshrink.channel.tensors._scales import ABSENT, EvenNoise, Layout, Levels, Scales

LEAST_BITS, MOST_BITS = 0.1, 24.0
_LARGEST_VALUE = 1e250
_MAX_MEMORY = 2**33


def checked_setting(bits: float | None, noise_std: float | None) -> dict[str, Any]:
    """Whichever of `bits` and `noise_std` is given, by name. Raises as `compress` does."""
    if (bits is None) == (noise_std is None):
        raise ValueError("give either bits or noise_std, and not both")
    if bits is not None:
        return {"bits": checks.number("bits", bits, LEAST_BITS, MOST_BITS)}
    return {"noise_std": checks.number("noise_std", noise_std, 1 / _LARGEST_VALUE, _LARGEST_VALUE)}


def _layout(array: NDArray[Any], exact: bool) -> Layout:
    if not array.any():
        return Layout.ZEROS
    return Layout.PLAIN if array.dtype.name in _message.FLOATS and not exact else Layout.EXACT


def _offers(name: str, array: NDArray[Any], largest: float) -> list[_fit.Offer]:
    values = array.astype(np.float64, order="C", copy=False)
    if not (peak := max(float(values.max()), -float(values.min()))) <= largest:
        label = _inputs.label(name)
        checks.require(label, values, np.isfinite(values), "finite")
        rule = f"at most {largest:.3g} in size, the lesser of 1e250 and 2**41 times the noise"
        checks.require(label, values, np.abs(values) <= largest, rule)
    return _fit.offers(values.reshape(_scales.matrix_shape(array.shape)), peak)


def _with_scales(header: Header, chosen: Sequence[_fit.Offer]) -> Header:
    layouts = (offer.scales.layout for offer in chosen)
    entries = [
        each._replace(layout=next(layouts)) if each.layout >= Layout.PLAIN else each
        for each in header.entries
    ]
    return replace(header, entries=entries, scales=[offer.scales for offer in chosen])


def _sent(header: Header) -> tuple[list[tuple[Entry, Scales, Flags]], Levels]:
    """Each tensor in the channel with which of its values are sent, and the levels of all those values."""
    coded = (entry for entry in header.entries if entry.layout >= Layout.PLAIN)
    tensors, parts = [], [np.zeros(0, np.int16)]
    for entry, scales in zip(coded, header.scales, strict=True):
        levels = np.broadcast_to(scales.levels(), _scales.matrix_shape(entry.shape)).ravel()
        tensors.append((entry, scales, present := levels != ABSENT))
        parts.append(levels[present])
    return tensors, np.concatenate(parts)


def _gathered(header: Header, arrays: Mapping[str, NDArray[Any]]) -> tuple[Floats, Levels]:
    tensors, levels = _sent(header)
    values, start = np.empty(len(levels)), 0
    for entry, scales, present in tensors:
        part = arrays[entry.name].ravel()[present]
        values[start : (start := start + len(part))] = part.astype(np.float64, copy=False) - scales.center
    return values, levels


def _scattered(
    tensors: Iterable[tuple[Entry, Scales, Flags]], values: Floats, *, centred: bool
) -> Iterator[tuple[Entry, Floats]]:
    start = 0
    for entry, scales, present in tensors:
        whole, part = np.zeros(entry.size), values[start : (start := start + int(np.count_nonzero(present)))]
        whole[present] = part + scales.center if centred else part
        yield entry, whole.reshape(entry.shape)


def _little_endian(array: NDArray[Any]) -> bytes:
    native = array.astype(_inputs.dtype_named(array.dtype.name), copy=False)
    return native.view(f"u{array.itemsize}").astype(f"<u{array.itemsize}", copy=False).tobytes()


def compress(
    tensors: Any,
    bits: float | None = None,
    *,
    noise_std: float | None = None,
    seed: int,
    stream: Stream,
    exact: str | Iterable[str] = (),
) -> bytes:
    """One message for an array or a mapping of arrays, whose error is exactly Gaussian.

    Each float comes back with independent normal noise of mean 0. Integer, boolean, empty and all-zero
    tensors come back exactly, and so may other zeros. The noise is not privacy.

    Args:
        tensors: An array, or a mapping from names to arrays, such as a model's state. An array may be a
            torch tensor, or anything that NumPy reads, of booleans, integers or floats of 16 to 64 bits.
        bits: The message's mean size in bits a value, header included, from 0.1 to 24. The noise is shared
            out for the least total squared error. If names, shapes and exact tensors take over half of
            the budget, the floats still get half, and the message is larger.
        noise_std: In place of `bits`, the noise's standard deviation, in the unit of the values.
        seed: The key of the shared randomness, from 0 to 2**128 - 1.
        stream: An integer from 0 to 2**64 - 1, or a tuple of those and strings, such as (round, client).
            Give each message its own: reusing one can correlate the noise.
        exact: Names of further tensors to send exactly, or shell patterns such as "*.running_var".

    Raises:
        ValueError: If a float that takes noise is NaN, infinite, or over 1e250 or 2**41 `noise_std` in
            size; if there are over 2**31 values; or if a setting is out of range.
        TypeError: If an argument or a tensor has the wrong type.

    >>> state = {"weight": np.linspace(-1, 1, 6000, dtype="float32").reshape(60, 100), "steps": np.array(12)}
    >>> data = compress(state, bits=4, seed=7, stream=(3, "clinic"))
    >>> round(8 * len(data) / 6001)
    4
    >>> back = decompress(data, seed=7, stream=(3, "clinic"))
    >>> back["weight"].shape, back["weight"].dtype.name, int(back["steps"])
    ((60, 100), 'float32', 12)
    """
    setting, secret = checked_setting(bits, noise_std), _inputs.secret(seed, stream)
    arrays = _inputs.named_arrays(tensors)
    kept = _inputs.matching(arrays, exact)
    entries = [
        Entry(name, each.dtype.name, each.shape, _layout(each, name in kept)) for name, each in arrays.items()
    ]
    note = b"".join(_little_endian(arrays[entry.name]) for entry in entries if entry.layout == Layout.EXACT)
    header = Header(
        isinstance(tensors, Mapping), entries, [], _message.storable(1.0), note and _message.deflate(note)
    )
    # Half of the channel's reach, since a centre may lie on the other side.
    largest = min(_LARGEST_VALUE, setting.get("noise_std", np.inf) * _scales.LARGEST_RATIO / 2)
    offers = [
        _offers(each.name, arrays[each.name], largest) for each in entries if each.layout == Layout.PLAIN
    ]
    if not offers:
        return Writer(header, secret).seal(b"")

    if "noise_std" in setting:
        noise = EvenNoise(setting["noise_std"])
        header = replace(_with_scales(header, _budget.Menu(offers).best_at(noise)), noise=noise)
        values, levels = _gathered(header, arrays)
    else:
        budget = setting["bits"] * sum(entry.size for entry in entries)
        header, values, levels = _within_budget(header, offers, arrays, budget)
    writer = Writer(header, secret)
    channel, unit = _scales.unit_channel(levels, header.noise, writer.channel_seed)
    values /= unit
    return writer.seal(channel.encode(values, stream=0))


def _within_budget(
    header: Header, offers: Sequence[Sequence[_fit.Offer]], arrays: Mapping[str, NDArray[Any]], budget: float
) -> tuple[Header, Floats, Levels]:
    def bits_of(header: Header) -> int:
        return 8 * len(Writer(header, b"").seal(b""))

    fixed = bits_of(_with_scales(header, [each[0] for each in offers]))
    room = max(budget - fixed, budget / 2)
    chosen = _budget.Menu(offers).best_within(room)
    header = _with_scales(header, chosen)
    values, levels = _gathered(header, arrays)
    noise = _budget.noise_for(room + fixed - bits_of(header), chosen, values, levels)
    return replace(header, noise=noise), values, levels


def _read(data: Message, seed: int, stream: Stream, max_memory: int) -> tuple[Header, bytes, int]:
    limit = checks.integer("max_memory", max_memory)
    return _message.read(message_bytes("data", data), _inputs.secret(seed, stream), limit)


def _exact_arrays(header: Header) -> Iterator[tuple[str, NDArray[Any]]]:
    stored = [
        (each, _inputs.dtype_named(each.dtype)) for each in header.entries if each.layout == Layout.EXACT
    ]
    length, start = sum(entry.size * dtype.itemsize for entry, dtype in stored), 0
    plain, rest = _message.inflate(header.deflated_exact, length) if header.deflated_exact else (b"", b"")
    if rest or len(plain) != length:
        raise DecodeError("the message is damaged: its exact tensors have the wrong length")
    for entry, dtype in stored:
        words = np.frombuffer(plain, f"<u{dtype.itemsize}", entry.size, start).astype(f"u{dtype.itemsize}")
        start += words.nbytes
        yield entry.name, (words != 0 if entry.dtype == "bool" else words.view(dtype)).reshape(entry.shape)


def _rounded(values: Floats, name: str, dtype: str) -> NDArray[Any]:
    """To the nearest finite value of the type."""
    largest = (2 - 2.0**-7) * 2.0**127 if dtype == "bfloat16" else float(np.finfo(dtype).max)
    if max(values.max(), -values.min()) > largest:
        warnings.warn(
            f"noise took values of {_inputs.label(name)} past the largest {dtype}, and rounding them biases "
            "them towards 0; pass rounded=False, or send less noise",
            RuntimeWarning,
            stacklevel=3,
        )
    np.clip(values, -largest, largest, out=values)
    if dtype == "bfloat16":
        # Some releases of ml_dtypes round twice, through float32, so they are left nothing to round.
        last_bit = np.maximum(np.frexp(values)[1], -125) - 8
        np.ldexp(np.rint(np.ldexp(values, -last_bit)), last_bit, out=values)
    return values.astype(_inputs.dtype_named(dtype), copy=False)


def decompress(
    data: Message, *, seed: int, stream: Stream, rounded: bool = True, max_memory: int = _MAX_MEMORY
) -> Any:
    """The tensors in a message, plus their noise: a NumPy array, or a dict of them in the sender's order.

    Args:
        data: What `compress` returned.
        seed, stream: Those that the message was made with.
        rounded: Whether floats are rounded to the nearest finite value of the sender's dtype, for bfloat16
            that of `ml_dtypes`. If not, they come back as doubles, whose error keeps its exact law.
        max_memory: The most bytes that decoding may allocate, beside copies of `data`. The default of
            8 GiB admits 89 million values. `fedshrink.channel.memory_to_decode` gives a model's need.

    Raises:
        DecodeError: If the message is damaged, has another seed or stream, or could pass `max_memory`.
        ValueError: If a setting is out of range.
        TypeError: If an argument has the wrong type.

    Warns:
        RuntimeWarning: If a value that is rounded lies past its dtype's largest, since that adds a bias.
    """
    header, payload, channel_seed = _read(data, seed, stream, max_memory)
    found = dict(_exact_arrays(header))
    tensors, levels = _sent(header)
    if len(levels):
        channel, unit = _scales.unit_channel(levels, header.noise, channel_seed)
        values = channel.decode(payload, stream=0)
        values *= unit
        del channel, unit
        for entry, array in _scattered(tensors, values, centred=True):
            found[entry.name] = _rounded(array, entry.name, entry.dtype) if rounded else array
    elif payload:
        raise DecodeError("the message is damaged: it has a payload and no values for it")
    arrays = {}
    for name, dtype, shape, _ in header.entries:
        wanted = _inputs.dtype_named("float64" if dtype in _message.FLOATS and not rounded else dtype)
        arrays[name] = (
            found.pop(name).astype(wanted, copy=False) if name in found else np.zeros(shape, wanted)
        )
    return arrays if header.named else arrays[""]


def noise_std_of(data: Message, *, seed: int, stream: Stream, max_memory: int = _MAX_MEMORY) -> Any:
    """The standard deviation of each value's noise, as doubles in the shapes that `decompress` gives.

    It is 0 for a value that comes back exactly. The values themselves are not decoded.

    Args:
        data, seed, stream, max_memory: As for `decompress`.

    Raises:
        DecodeError, ValueError, TypeError: As `decompress` does.

    >>> noise_std_of(compress([0.5, -2.0], noise_std=0.1, seed=7, stream=0), seed=7, stream=0)
    array([0.1, 0.1])
    """
    header, _, _ = _read(data, seed, stream, max_memory)
    tensors, levels = _sent(header)
    stds = header.noise.at(_scales.scale_of(np.arange(ABSENT, _scales.TOP_LEVEL + 1)))[levels - ABSENT]
    arrays = {entry.name: np.zeros(entry.shape) for entry in header.entries}
    arrays.update((entry.name, array) for entry, array in _scattered(tensors, stds, centred=False))
    return arrays if header.named else arrays[""]


def memory_to_decode(tensors: Any) -> int:
    """The least `max_memory`, in bytes, at which `decompress` takes a message with these names and shapes.

    Args:
        tensors: As for `compress`.

    Raises:
        ValueError, TypeError: If `compress` would refuse a tensor's type or size.
    """
    arrays = _inputs.named_arrays(tensors)
    entries = [Entry(name, each.dtype.name, each.shape, Layout.PLAIN) for name, each in arrays.items()]
    values = sum(entry.size for entry in entries)
    return _message.memory_bound(values, len(entries), len(_message.index_bytes(entries)))
