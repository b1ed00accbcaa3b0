"""Messages of tensors that are damaged, foreign or made to mislead."""

import contextlib
import hashlib
import json
import struct
import tracemalloc
import zlib
from pathlib import Path

import fedshrink as fs
import numpy as np
import pytest
from fedshrink.channel import Parcel, memory_to_decode
from fedshrink.channel.tensors import _codec, _inputs, _message
from fedshrink.channel.tensors._scales import EvenNoise, Layout, Scales, ShapedNoise

KEY = {"seed": 7, "stream": (3, 1)}
SECRET = _inputs.secret(**KEY)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    state = {
        "weight": (rng.normal(size=(16, 16)) * rng.lognormal(0, 2, (16, 1))).astype("f4"),
        "sparse": rng.normal(size=100) * (rng.random(100) < 0.1),
        "steps": np.arange(4),
        "zeros": np.zeros(3, "f2"),
    }
    return fs.compress(state, 3, **KEY)


@pytest.mark.parametrize("read", [fs.decompress, fs.noise_std_of])
def test_every_flipped_bit_cut_and_addition_is_refused(data, read):
    flipped = [
        data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]
        for at in range(len(data))
        for bit in range(8)
    ]
    for damaged in [*flipped, *(data[:length] for length in range(len(data))), data + b"\0"]:
        with pytest.raises(fs.DecodeError):
            read(damaged, **KEY)


@pytest.mark.parametrize("other", [{"seed": 8}, {"stream": (1, 3)}, {"stream": 3}, {"stream": (3, "1")}])
def test_another_seed_or_stream_is_refused(data, other):
    for message in (data, fs.compress(np.arange(3), 2, **KEY)):
        with pytest.raises(fs.DecodeError, match="another seed or stream"):
            fs.decompress(message, **KEY | other)


def test_other_messages_are_told_apart(data):
    with pytest.raises(fs.DecodeError, match="not one that compress made"):
        fs.decompress(fs.Channel(2, 1.0, seed=7).encode([0, 0], 0), **KEY)
    with pytest.raises(fs.DecodeError, match="upgrade"):
        fs.decompress(b"\x3d" + data[1:], **KEY)
    with pytest.raises(TypeError, match="data must be bytes"):
        fs.decompress("text", **KEY)


def peak_memory(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def sealed(entries, scales=(), noise=None, exact=b"", payload=b""):
    header = _message.Header(True, entries, scales, noise or EvenNoise(1.0), exact)
    return _message.Writer(header, SECRET).seal(payload)


@pytest.mark.slow
def test_a_small_message_cannot_take_much_memory():
    entry, limit = _message.Entry("a", "float64", (2**15, 2**15), Layout.ZEROS), 2**25
    for message in [
        sealed([entry]),
        sealed([entry._replace(layout=Layout.PLAIN)], [Scales(Layout.PLAIN, 0)]),
        sealed([entry._replace(name=str(number), shape=(0,)) for number in range(10**5)]),
        sealed([entry._replace(name="a" * 4 * limit, shape=())]),
        sealed(
            [entry._replace(shape=(1,), layout=Layout.EXACT)],
            exact=zlib.compress(bytes(4 * limit), wbits=-15),
        ),
    ]:

        def refuse(message=message):
            with pytest.raises(fs.DecodeError, match="max_memory"):
                fs.decompress(message, max_memory=limit, **KEY)

        assert peak_memory(refuse) < limit


@pytest.mark.slow
@pytest.mark.parametrize(("tensors", "size"), [(1, 2**20), (3000, 1)])
def test_the_stated_memory_is_enough_and_is_the_limit(tensors, size):
    rng = np.random.default_rng(0)
    state = {str(number): rng.standard_t(1, size) for number in range(tensors)}
    message, need = fs.compress(state, noise_std=0.5, **KEY), memory_to_decode(state)
    # The core's own copies are not traced, so they get the other half.
    for read in (fs.decompress, fs.noise_std_of):
        assert peak_memory(lambda read=read: read(message, max_memory=need, **KEY)) < need / 2
    with pytest.raises(fs.DecodeError, match="max_memory"):
        fs.decompress(message, max_memory=need - 1, **KEY)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:noise took values")
def test_fuzzed_messages_with_a_valid_check_are_decoded_or_refused(data, monkeypatch):
    rng, (header, payload, _) = np.random.default_rng(5), _message.read(data, SECRET, 2**30)
    index, fields = _message.index_bytes(header.entries), _message._fields(header.scales)
    extremes = [0, 1, -1, 8, 9, 3400, -3400, 3401, 2**30, -(2**30), 2**63 - 1, -(2**63)]
    # With one key for all, the payload still decodes after the header has changed.
    keys = _message._keys(SECRET, _message.Writer(header, SECRET)._front)
    monkeypatch.setattr(_message, "_keys", lambda secret, front: keys)

    def mutated(original):
        at = rng.integers(len(original))
        changed = original[:at] + rng.bytes(rng.integers(3)) + original[at + rng.integers(3) :]
        return changed if rng.random() < 0.2 else original

    decoded = 0
    for _ in range(3000):
        new_index, new_fields = mutated(index), [field.copy() for field in fields]
        if (field := new_fields[rng.integers(len(fields))]).size and rng.random() < 0.5:
            field[0, rng.integers(field.size)] = rng.choice(extremes)
        monkeypatch.setattr(_message, "index_bytes", lambda _, new=new_index: new)
        monkeypatch.setattr(_message, "_fields", lambda _, new=new_fields: new)
        odd = (ShapedNoise, EvenNoise)[rng.integers(2)](
            rng.choice([0, -1, np.nan, np.inf, 2.0**-900, 2.0**900, 1])
        )
        noise = odd if rng.random() < 0.2 else header.noise
        message = sealed([], [], noise, mutated(header.deflated_exact), mutated(payload))
        for read in (fs.decompress, fs.noise_std_of):
            with contextlib.suppress(fs.DecodeError):
                assert all(
                    np.isfinite(each).all() for each in read(message, max_memory=2**26, **KEY).values()
                )
                decoded += read is fs.decompress
    assert 300 < decoded < 2700


def test_a_message_written_from_the_format_page_decodes():
    """A 2 by 130 matrix with a centre, whose first row is absent and whose columns have two scales."""
    w, base, center, step, columns = 0.75, 5, -3, 2, [0, -3] * 65
    front = b"\x2d\x01" + struct.pack(">d", w)[:3] + zlib.compress(b"m\xff\x53\x02\x02\x82\x01", wbits=-15)
    digest = hashlib.sha256(
        (7).to_bytes(16, "little") + b"i" + struct.pack("<Q", 3) + b"sa\xff" + front
    ).digest()
    scale = 2 ** ((base + step * (1 + np.array([0, -2] * 65))) / 4)
    noise = np.sqrt((np.sqrt(scale**4 + 4 * w**2 * scale**2) - scale**2) / 2)

    def seed(half):
        return int.from_bytes(digest[16 * half :][:16], "little")

    channel = fs.Channel(130, 1.0, scale / noise, seed=seed(1), method="polar", framed=False)
    payload = channel.encode(np.linspace(-4, 4, 130), 0)
    fields = [np.array([field]) for field in ([base], [center], [step], [-1, 1, *columns])]
    sealed = Parcel(seed(0), False).seal(np.zeros(1, "u8"), np.ones((1, 1), "u8"), fields, [b""], [payload])
    back = fs.decompress(front + sealed[0], seed=7, stream=(3, "a"))["m"]
    expected = channel.decode(payload, 0) * noise + center * 2 ** (base / 4) / 4
    np.testing.assert_allclose(back, [np.zeros(130), expected], rtol=1e-12)


GOLDEN = json.loads((Path(__file__).parent / "data" / "format2" / "tensors.json").read_text())


def stored(case):
    stream = tuple(case["stream"]) if isinstance(case["stream"], list) else case["stream"]
    return bytes.fromhex(case["message"]), {"seed": int(case["seed"]), "stream": stream}


def described(found):
    """Each array's name, dtype, shape and a digest of its little-endian bytes."""
    return [
        [name, array.dtype.name, list(array.shape), hashlib.sha256(_codec._little_endian(array)).hexdigest()]
        for name, array in (found.items() if isinstance(found, dict) else [(None, found)])
    ]


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["name"])
def test_stored_messages_decode_to_the_bit(case):
    message, key = stored(case)
    assert described(fs.decompress(message, **key)) == case["tensors"]
    assert described(fs.decompress(message, rounded=False, **key)) == case["unrounded"]
    assert described(fs.noise_std_of(message, **key)) == case["noise_std"]


def test_the_stored_messages_cover_every_layout_and_dtype():
    entries = []
    for message, key in map(stored, GOLDEN):
        entries += _message.read(message, _inputs.secret(**key), 2**30)[0].entries
    assert ({each.layout for each in entries}, {each.dtype for each in entries}) == (
        set(Layout),
        set(_message.DTYPES),
    )
