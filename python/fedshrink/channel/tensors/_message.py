"""The bytes of a message of tensors. Part of format 2; docs/tensors.md describes them."""

import hashlib
import io
import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedshrink._base.arrays import Integers
from fedshrink._core import DecodeError, Parcel
from fedshrink.channel.tensors import _scales
from fedshrink.channel.tensors._scales import EvenNoise, Layout, Noise, Scales, ShapedNoise

FIRST_BYTE = 0x2D
FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = (*FLOATS, "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
MOST_VALUES = 2**31

# Each kind of noise, with how many of its double's leading bytes are sent.
_NOISES: dict[type[Noise], int] = {ShapedNoise: 3, EvenNoise: 8}
_NAME_END = b"\xff"
_MOST_AXES = 64
# Deflate starts with this in its window, since a small model's names are a large share of its message.
_COMMON_TEXT = (
    b".num_batches_tracked\xff.running_mean\xff.running_var\xff.bias\xff\x22\x01.weight\xff\x52\x02"
)
# Bounds on the decoder's memory, in bytes.
_FOR_A_MESSAGE, _FOR_A_TENSOR, _FOR_A_VALUE, _FOR_AN_INDEX_BYTE = 2**24, 4096, 96, 16
_ONE_STREAM, _ONE_COUNT = np.zeros(1, np.uint64), np.ones((1, 1), np.uint64)


class Entry(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    layout: Layout

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)


@dataclass(frozen=True)
class Header:
    """All but the payload. `scales` are those of the entries that go through the channel, in order."""

    named: bool
    entries: Sequence[Entry]
    scales: Sequence[Scales]
    noise: Noise
    deflated_exact: bytes


def storable(std: float) -> ShapedNoise:
    """The shaped noise just under `std` that a message can state."""
    return ShapedNoise(_double(struct.pack(">d", std)[: _NOISES[ShapedNoise]]))


def memory_bound(values: int, tensors: int, index_bytes: int) -> int:
    return _FOR_A_MESSAGE + _FOR_A_VALUE * values + _FOR_A_TENSOR * tensors + _FOR_AN_INDEX_BYTE * index_bytes


def deflate(data: bytes) -> bytes:
    deflater = zlib.compressobj(wbits=-15, zdict=_COMMON_TEXT)
    return deflater.compress(data) + deflater.flush()


def inflate(data: bytes, most: int) -> tuple[bytes, bytes]:
    """What the deflate stream at the start of `data` holds, and the bytes after it."""
    inflater = zlib.decompressobj(wbits=-15, zdict=_COMMON_TEXT)
    try:
        plain = inflater.decompress(data, most + 1)
    except zlib.error:
        raise DecodeError("the message is damaged: a deflated part cannot be read") from None
    _require(len(plain) <= most, "a deflated part is longer than its tensors or max_memory allow")
    _require(inflater.eof, "it is cut short")
    return plain, inflater.unused_data


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise DecodeError(f"the message is damaged: {fault}")


def _double(leading: bytes) -> float:
    return float(struct.unpack(">d", leading.ljust(8, b"\0"))[0])


def _keys(secret: bytes, front: bytes) -> tuple[Parcel, int]:
    """The parcel, whose check then guards the front too, and the channel's seed."""
    digest = hashlib.sha256(secret + front).digest()
    return Parcel(int.from_bytes(digest[:16], "little"), False), int.from_bytes(digest[16:], "little")


def index_bytes(entries: Sequence[Entry]) -> bytes:
    index = bytearray()
    for name, dtype, shape, layout in entries:
        index += name.encode() + _NAME_END + bytes([layout << 4 | DTYPES.index(dtype), len(shape)])
        for length in shape:
            while length >= 128:
                index.append(length & 127 | 128)
                length >>= 7
            index.append(length)
    return bytes(index)


def _byte(source: io.BytesIO) -> int:
    _require(bool(byte := source.read(1)), "its list of tensors is cut short")
    return byte[0]


def _length(source: io.BytesIO) -> int:
    length = 0
    for shift in range(0, 35, 7):
        length |= ((byte := _byte(source)) & 127) << shift
        if byte < 128:
            return length
    raise DecodeError("the message is damaged: an axis is too long")


def _read_entry(index: bytes, source: io.BytesIO) -> Entry:
    _require((end := index.find(_NAME_END, source.tell())) >= 0, "a name has no end")
    try:
        name = source.read(end + 1 - source.tell())[:-1].decode()
    except UnicodeDecodeError:
        raise DecodeError("the message is damaged: a name is not UTF-8") from None
    (layout, dtype), axes = divmod(_byte(source), 16), _byte(source)
    _require(
        layout < len(Layout) and dtype < len(DTYPES) and axes <= _MOST_AXES, "a tensor is of no known kind"
    )
    entry = Entry(name, DTYPES[dtype], tuple(_length(source) for _ in range(axes)), Layout(layout))
    _require(math.prod(filter(None, entry.shape)) <= MOST_VALUES, "a shape is too large")
    _require(
        layout < Layout.PLAIN or (entry.dtype in FLOATS and entry.size > 0), "a tensor cannot take noise"
    )
    return entry


def _read_index(index: bytes, max_memory: int) -> list[Entry]:
    source, values = io.BytesIO(index), 0
    entries: list[Entry] = []
    while source.tell() < len(index):
        entries.append(_read_entry(index, source))
        values += entries[-1].size
        if memory_bound(values, len(entries), len(index)) > max_memory:
            raise DecodeError(
                f"the message states {values:,} values or more, which could take over max_memory = "
                f"{max_memory:,} bytes to decode; raise that limit if you expect so many"
            )
    _require(values <= MOST_VALUES, "it has too many values")
    _require(len({entry.name for entry in entries}) == len(entries), "two tensors share a name")
    return entries


def _fields(scales: Sequence[Scales]) -> list[Integers]:
    by_axis = [part.ravel() for each in scales if each.layout != Layout.VALUES for part in each.factors]
    fields = [
        np.diff([0, *(each.level for each in scales)]),
        [each.center_quarters for each in scales],
        [each.step for each in scales if each.factors],
        np.concatenate(by_axis) if by_axis else [],
        *(each.factors[0] for each in scales if each.layout == Layout.VALUES),
    ]
    return [np.ascontiguousarray(field, np.int64).reshape(1, -1) for field in fields]


def _blank_fields(coded: Sequence[Entry]) -> list[Integers]:
    by_axis = [entry.layout.factor_shapes(entry.shape) for entry in coded if entry.layout != Layout.VALUES]
    lengths = [
        len(coded),
        len(coded),
        sum(entry.layout != Layout.PLAIN for entry in coded),
        sum(rows * columns for shapes in by_axis for rows, columns in shapes),
        *(entry.size for entry in coded if entry.layout == Layout.VALUES),
    ]
    return [np.zeros((1, length), np.int64) for length in lengths]


def _within(values: Integers, least: int, most: int) -> Integers:
    _require(
        least <= values.min(initial=least) and values.max(initial=most) <= most, "a scale is out of range"
    )
    return values


def _read_scales(coded: Sequence[Entry], fields: Sequence[Integers]) -> list[Scales]:
    top = _scales.TOP_LEVEL
    changes, centers, steps, by_axis, *by_value = (field[0] for field in fields)
    levels = _within(np.cumsum(_within(changes, -2 * top, 2 * top)), -top, top)
    _within(centers, -_scales.LARGEST_CENTER, _scales.LARGEST_CENTER)
    next_step, next_by_value = iter(_within(steps, 1, _scales.LARGEST_STEP).tolist()), iter(by_value)
    scales = []
    for entry, level, center in zip(coded, levels.tolist(), centers.tolist(), strict=True):
        factors = []
        for shape in entry.layout.factor_shapes(entry.shape):
            if entry.layout == Layout.VALUES:
                symbols = next(next_by_value)
            else:
                symbols, by_axis = np.split(by_axis, [math.prod(shape)])
            factors.append(_within(symbols, -top, top).reshape(shape))
        scales.append(Scales(entry.layout, level, center, next(next_step) if factors else 1, tuple(factors)))
    return scales


class Writer:
    """Writes the message with this `header`. The `secret` stands for the seed and the stream."""

    def __init__(self, header: Header, secret: bytes) -> None:
        kind = type(header.noise)
        self._header = header
        self._front = (
            bytes([FIRST_BYTE, list(_NOISES).index(kind) << 1 | header.named])
            + struct.pack(">d", header.noise.std)[: _NOISES[kind]]
            + deflate(index_bytes(header.entries))
        )
        self._parcel, self.channel_seed = _keys(secret, self._front)

    def seal(self, payload: bytes) -> bytes:
        """The whole message, with this `payload` from the channel."""
        fields, note = _fields(self._header.scales), self._header.deflated_exact
        return self._front + self._parcel.seal(_ONE_STREAM, _ONE_COUNT, fields, [note], [payload])[0]


def read(data: bytes, secret: bytes, max_memory: int) -> tuple[Header, bytes, int]:
    """The header, the payload and the channel's seed."""
    if data and data[0] >> 4 > FIRST_BYTE >> 4:
        raise DecodeError("the message is not one of tensors, or is in a newer format: upgrade fedshrink")
    if data[:1] != bytes([FIRST_BYTE]):
        raise DecodeError("the message is not one that compress made")
    _require(len(data) > 1 and data[1] < 2 * len(_NOISES), "its noise is of no known kind")
    kind, width = list(_NOISES.items())[data[1] >> 1]
    noise, named = kind(_double(data[2 : 2 + width])), bool(data[1] & 1)
    _require(_scales.NOISE_RANGE[0] <= noise.std <= _scales.NOISE_RANGE[1], "its noise is out of range")
    index, sealed = inflate(data[2 + width :], max_memory // _FOR_AN_INDEX_BYTE)
    entries = _read_index(index, max_memory)
    _require(named or [entry.name for entry in entries] == [""], "it should hold one array")

    parcel, channel_seed = _keys(secret, data[: len(data) - len(sealed)])
    coded = [entry for entry in entries if entry.layout >= Layout.PLAIN]
    fields = _blank_fields(coded)
    notes, payloads, faults = parcel.open(_ONE_STREAM, [sealed], np.zeros_like(_ONE_COUNT), fields)
    if faults:
        raise DecodeError("the message is damaged, or was made with another seed or stream")
    return Header(named, entries, _read_scales(coded, fields), noise, notes[0]), payloads[0], channel_seed
