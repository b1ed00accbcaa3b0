import contextlib

import fedshrink as fs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

METHODS = ["folded", "layered", "paper"]
X = np.random.default_rng(0).normal(size=16)


@pytest.fixture(params=METHODS)
def channel(request):
    return fs.Channel(16, 0.25, seed=7, method=request.param)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"dim": 0}, ValueError, "dim must be at least 1"),
        ({"dim": 2**40}, ValueError, "dim must be at most"),
        ({"dim": 3.0}, TypeError, "dim must be an integer"),
        ({"noise_std": 0}, ValueError, "noise_std is 0.0; it must be positive"),
        ({"noise_std": [1, -1, 1]}, ValueError, r"noise_std\[1\] is -1.0"),
        ({"noise_std": [1, 1, np.nan]}, ValueError, r"noise_std\[2\] is NaN"),
        ({"noise_std": np.inf}, ValueError, "noise_std is inf"),
        ({"noise_std": 1e-30}, ValueError, "signal_std is 1.0, too large for a noise_std of 1e-30"),
        ({"noise_std": [1, 1]}, ValueError, r"noise_std must be a number or have shape \(3,\)"),
        ({"noise_std": "1"}, TypeError, "noise_std must hold real numbers"),
        ({"signal_std": -1}, ValueError, "signal_std is -1.0"),
        ({"center": [0, np.inf, 0]}, ValueError, r"center\[1\] is inf"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"seed": 2**128}, ValueError, "seed must be at most"),
        ({"seed": None}, TypeError, "seed must be an integer"),
        ({"method": "fast"}, ValueError, "method must be"),
        ({"block": 17}, ValueError, "block must be from 1 to 16"),
        ({"method": "layered", "block": 4}, ValueError, "block must be None"),
        ({"framed": "no"}, TypeError, "framed must be True or False"),
    ],
)
def test_bad_settings(settings, error, words):
    with pytest.raises(error, match=words):
        fs.Channel(**{"dim": 3, "noise_std": 1.0, "seed": 0} | settings)


@pytest.mark.parametrize("bits", [0, -1, 0.001, 100, np.nan])
def test_bits_out_of_range(bits):
    with pytest.raises(ValueError, match="bits must be"):
        fs.Channel.for_bits(64, bits, seed=0)


@pytest.mark.parametrize(
    ("value", "words"),
    [(np.nan, "NaN; it must be finite"), (-np.inf, "-inf"), (1e14, ".*too large for a noise_std of 0.25")],
)
@pytest.mark.parametrize("method", METHODS)
def test_the_first_bad_entry_is_named(method, value, words):
    data = np.zeros((3, 50_000))
    data[1, 40_000] = data[2, 5] = value
    channel = fs.Channel(50_000, 0.25, seed=1, method=method, block=1 if method == "paper" else None)
    with pytest.raises(ValueError, match=rf"X\[1, 40000\] is {words}"):
        channel.encode_batch(data, threads=2)
    with pytest.raises(ValueError, match=rf"x\[5\] is {words}"):
        channel.encode(data[2], stream=0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda c: c.encode(X[:15], 0), ValueError, r"x must have shape \(16,\)"),
        (lambda c: c.encode(X[None], 0), ValueError, r"x must have shape \(16,\)"),
        (lambda c: c.encode(X + 1j, 0), TypeError, "x must hold real numbers"),
        (lambda c: c.encode(["1"] * 16, 0), TypeError, "x must hold real numbers"),
        (lambda c: c.encode([None] * 16, 0), ValueError, r"x\[0\] is NaN"),
        (lambda c: c.encode(np.ma.masked_equal(np.arange(16), 3), 0), ValueError, r"x\[3\] .* not masked"),
        (lambda c: c.encode(X), TypeError, "stream"),
        (lambda c: c.encode(X, -1), ValueError, "stream must be at least 0"),
        (lambda c: c.encode(X, 2**64), ValueError, "stream must be at most"),
        (lambda c: c.encode_batch(X), ValueError, r"X must have shape \(rows, 16\)"),
        (lambda c: c.encode_batch([X, X[:3]]), ValueError, "X must be a rectangular array"),
        (lambda c: c.encode_batch([X, X], streams=[4]), ValueError, r"streams must have shape \(2,\)"),
        (lambda c: c.encode_batch([X, X], streams=[4, 4]), ValueError, "correlated noise"),
        (lambda c: c.encode_batch([X, X], streams=[4, -1]), ValueError, r"streams\[1\] is -1"),
        (lambda c: c.encode_batch([X, X], streams=[4, 0.5]), TypeError, r"streams\[1\] must be an integer"),
        (lambda c: c.encode_batch([X], threads=0), ValueError, "threads must be at least 1"),
        (lambda c: c.decode("text", 0), TypeError, "message must be bytes"),
        (lambda c: c.decode_batch(b"one message"), TypeError, "list of messages"),
        (lambda c: c.decode_batch([b"", 5]), TypeError, r"messages\[1\] must be bytes"),
        (lambda c: c.decode_batch([c.encode(X, 0), c.encode(X, 0)]), fs.DecodeError, r"messages\[1\]"),
    ],
)
def test_bad_calls(channel, call, error, words):
    with pytest.raises(error, match=words):
        call(channel)


def cuts_and_extensions(message):
    return [message[:length] for length in range(len(message))] + [
        message + bytes([byte]) for byte in range(256)
    ]


def test_every_flip_cut_and_extension_of_a_framed_message_is_refused(channel):
    message = channel.encode(X, stream=3)
    flips = [(int.from_bytes(message) ^ 1 << bit).to_bytes(len(message)) for bit in range(8 * len(message))]
    for damaged in flips + cuts_and_extensions(message):
        with pytest.raises(fs.DecodeError):
            channel.decode(damaged, stream=3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dim", "streams"), [(1, 50), (16, 50), pytest.param(17_000, 1, marks=pytest.mark.slow)]
)
def test_a_cut_or_extended_bare_payload_is_refused(method, dim, streams):
    channel = fs.Channel(
        dim, 0.7, seed=7, method=method, block=2 if method == "paper" else None, framed=False
    )
    for stream in range(streams):
        damaged = cuts_and_extensions(channel.encode(np.resize(X, dim), stream))
        _, refused = fs.channel.decode_each(channel, damaged, [stream] * len(damaged))
        assert len(refused) == len(damaged)


@pytest.mark.parametrize(
    "change",
    [
        {"noise_std": np.nextafter(0.25, 1)},
        {"signal_std": np.nextafter(1, 2)},
        {"center": np.r_[np.zeros(15), 5e-324]},
        {"seed": 8},
        {"dim": 15},
        {"block": 9},
        {"method": "layered"},
    ],
)
def test_a_message_from_other_settings_is_refused(change):
    settings = {"dim": 16, "noise_std": 0.25, "seed": 7}
    with pytest.raises(fs.DecodeError):
        fs.Channel(**settings | change).decode(fs.Channel(**settings).encode(X, 3), 3)


def test_a_later_format_is_named(channel):
    with pytest.raises(fs.DecodeError, match=r"format 3 .* up to format 2: upgrade"):
        channel.decode(b"\x31" + channel.encode(X, 0)[1:], 0)


@given(
    st.sampled_from(METHODS),
    st.integers(1, 40),
    st.sampled_from([1e-12, 1e-3, 0.5, 30.0]),
    st.binary(max_size=60)
    | st.builds(lambda n, b: bytes([b]) * n, st.integers(0, 99), st.sampled_from([0, 255])),
)
def test_any_bytes_decode_to_finite_values_or_are_refused(method, dim, noise, payload):
    with contextlib.suppress(fs.DecodeError):
        assert np.isfinite(
            fs.Channel(dim, noise, seed=1, method=method, framed=False).decode(payload, 0)
        ).all()
