"""The codec on one thread, unless a group says otherwise. Times are for a coordinate or for a call."""

import functools
import math

import fedshrink as fs
import numpy as np
import pytest
from baselines import NumpyLayered
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

LONG = 2**20
CODECS = {
    "NumPy + constriction": None,
    "layered": {"method": "layered"},
    "folded": {},
    "polar": {"method": "polar"},
    "folded, block 12": {"block": 12},
    "folded, block 16": {"block": 16},
}
DIRECTIONS = pytest.mark.parametrize("direction", ["encode", "decode"])


def normal(*shape):
    x = np.random.default_rng(1).normal(size=shape)
    return x / np.sqrt(np.mean(x * x))


def call(name, direction, x, information):
    """The call to time, and the message."""
    noise_std, options = (4.0**information - 1) ** -0.5, CODECS[name]
    if options is None:
        codec, threads = NumpyLayered(len(x), noise_std, seed=7), {}
    else:
        codec, threads = fs.Channel(len(x), noise_std, seed=7, **options), {"threads": 1}
    message = codec.encode(x, 3, **threads)
    assert np.abs(codec.decode(message, 3, **threads) - x).max() < 6.5 * noise_std
    method, argument = getattr(codec, direction), x if direction == "encode" else message
    return lambda: method(argument, 3, **threads), message


@pytest.mark.parametrize("name", CODECS)
@DIRECTIONS
@pytest.mark.parametrize("information", [0.25, 1, 1.5, 3, 10])
def test_long_vector(timed, information, direction, name):
    function, message = call(name, direction, normal(LONG), information)
    overhead = f"overhead {8 * len(message) / LONG - information:.3f} bit"
    timed(
        f"{direction} 2**20 coordinates at I = {information}",
        name,
        function,
        items=LONG,
        note=lambda _: overhead,
    )


@pytest.mark.parametrize("name", list(CODECS)[:4])
@DIRECTIONS
@pytest.mark.parametrize("dim", [1, 16, 256])
def test_one_call(timed, dim, direction, name):
    timed(f"one call to {direction} {dim} coordinates", name, call(name, direction, normal(dim), 3)[0])


@pytest.mark.parametrize("threads", [1, 2])
@DIRECTIONS
@pytest.mark.parametrize("dim", [16, 1024])
def test_batch(timed, dim, direction, threads):
    channel, X = fs.Channel.for_bits(dim, 3, seed=7), normal(4 * LONG // dim, dim)
    method, argument = (
        getattr(channel, f"{direction}_batch"),
        X if direction == "encode" else channel.encode_batch(X),
    )
    timed(
        f"{direction} a batch of {dim} coordinates",
        f"threads={threads}",
        lambda: method(argument, threads=threads),
        items=X.size,
    )


@pytest.mark.parametrize(
    "case", ["3 bits", "0.2 bit", "20 bits", "per-coordinate scales", "Cauchy x", "strided float32"]
)
@DIRECTIONS
def test_other_inputs(timed, direction, case):
    x, rng = normal(LONG), np.random.default_rng(2)
    scales = np.exp(rng.normal(size=LONG)) if case == "per-coordinate scales" else 1.0
    channel = fs.Channel.for_bits(LONG, float(case.split()[0]) if "bit" in case else 3, scales, seed=7)
    x = {"Cauchy x": rng.standard_cauchy(LONG), "strided float32": np.repeat(x, 3).astype("f4")[::3]}.get(
        case, x * scales
    )
    method, argument = getattr(channel, direction), x if direction == "encode" else channel.encode(x, 0)
    timed(f"{direction} other inputs by default", case, lambda: method(argument, 0, threads=1), items=LONG)


@pytest.mark.parametrize("name", ["EDEN", "folded"])
@pytest.mark.parametrize("bits", [1, 2, 3, 4])
def test_against_eden(timed, bits, name):
    srrcomp, torch, x = pytest.importorskip("srrcomp"), pytest.importorskip("torch"), normal(LONG)
    torch.set_num_threads(1)
    eden, tensor, channel = (
        srrcomp.Eden("torch"),
        torch.from_numpy(x),
        fs.Channel.for_bits(LONG, bits, seed=7),
    )

    def by_eden():
        parts = eden.compress(tensor, bits, 7)
        return sum(part["packed_bins"].nbytes + 4 for part in parts), eden.decompress(parts).numpy()

    def by_channel():
        return len(message := channel.encode(x, 0, threads=1)), channel.decode(message, 0, threads=1)

    def note(result):
        return f"{8 * result[0] / LONG:.3f} bits, error variance {np.mean((result[1] - x) ** 2):.4f}"

    timed(
        f"encode and decode at {bits} bits",
        name,
        by_eden if name == "EDEN" else by_channel,
        items=LONG,
        note=note,
    )


@pytest.mark.parametrize("name", ["OpenSSL's AES-128 alone", "the whole encoder"])
@pytest.mark.parametrize("block", [8, 16])
def test_candidates(timed, block, name):
    """A search needs this many candidates on average, and each needs four random bits a coordinate."""
    x, channel = normal(2**14), fs.Channel(2**14, 0.1, seed=7, block=block)
    candidates = int(len(x) / block * (4.8 / math.sqrt(math.tau)) ** block)
    function = functools.partial(channel.encode, x, 0, threads=1)
    if "AES" in name:
        cipher, counters = Cipher(algorithms.AES(bytes(16)), modes.ECB()).encryptor(), bytes(2**16)
        function, candidates = functools.partial(cipher.update, counters), 2 * len(counters) // block
    timed(f"a candidate of the folded search, block {block}", name, function, items=candidates)


@pytest.mark.parametrize("how", ["Channel", "for_bits"])
def test_making_a_channel(timed, how):
    make = fs.Channel if how == "Channel" else fs.Channel.for_bits
    timed("make a channel of 64 coordinates", how, lambda: make(64, math.e, seed=7))
