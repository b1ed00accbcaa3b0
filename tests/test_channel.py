import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink.channel import expected_bits

FORMAT_1 = ["folded", "layered"]
METHODS = [*FORMAT_1, "polar"]
X = np.random.default_rng(0).normal(size=(6, 16)).astype(np.float32).astype(np.float64)


@pytest.fixture(params=METHODS)
def channel(request):
    return fs.Channel(16, 0.25, seed=7, method=request.param)


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("method", "block", "dim", "limit"),
    [("layered", None, 400_000, 0.54), ("folded", None, 400_000, 0.37), ("folded", 16, 100_000, 0.26)],
)
@pytest.mark.parametrize("information", [1, 2.5, 10])
def test_overhead_over_the_mutual_information(method, block, dim, limit, information):
    x = np.random.default_rng(1).normal(size=dim)
    channel = fs.Channel(dim, (4**information - 1) ** -0.5, seed=1, method=method, block=block)
    assert 0 < 8 * len(channel.encode(x, stream=0)) / dim - information <= limit


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dim", "bits"), [(64, 0.3), (64, 0.8), (64, 2), (9, 3), (3, 8), (50_000, 0.2), (50_000, 20)]
)
def test_for_bits_spends_its_budget(method, dim, bits):
    channel = fs.Channel.for_bits(dim, bits, signal_std=3.0, center=5.0, seed=1, method=method, framed=False)
    messages = channel.encode_batch(np.random.default_rng(2).normal(5, 3, (200_000 // dim, dim)))
    assert 8 * np.mean([len(message) for message in messages]) / dim == pytest.approx(
        bits, abs=max(0.025, 0.5 / dim)
    )


@pytest.mark.parametrize("method", FORMAT_1)
def test_a_short_message_ends_within_a_byte_of_the_long_rate(method):
    data = np.random.default_rng(3).normal(size=(20_000, 16))
    long = fs.Channel(data.size, 0.2, seed=1, method=method, framed=False).encode(data.ravel(), stream=0)
    short = fs.Channel(16, 0.2, seed=1, method=method, framed=False).encode_batch(data)
    assert 0 < (sum(map(len, short)) - len(long)) / len(data) < 0.7


@pytest.mark.parametrize(
    ("method", "dim", "bits"),
    [
        *(
            (method, *case)
            for method in FORMAT_1
            for case in [(8, 1), (1, 3), (1, 13), (2, 4), (64, 0.1), (64, 2)]
        ),
        *[("folded", 1000, 0.02), ("folded", 100_000, 0.01), ("paper", 8, 1), ("paper", 64, 0.25)],
    ],
)
def test_expected_bits_is_what_short_messages_and_tiny_budgets_spend(method, dim, bits):
    channel = fs.Channel.for_bits(dim, bits, seed=5, method=method, framed=False)
    rows = 500 if method == "paper" else min(4_000_000 // dim, 5000)
    spent = 8 * np.mean([*map(len, channel.encode_batch(np.random.default_rng(4).normal(size=(rows, dim))))])
    assert dim * expected_bits(dim, channel.noise_std**-2, method=method) == pytest.approx(spent, rel=0.04)


def test_without_a_signal_a_message_still_takes_a_byte():
    assert expected_bits(4, 0) == 2


def test_folding_is_not_used_where_it_would_cost_more():
    for dim, snr in [(4, 100.0), (64, 0.2)]:
        assert expected_bits(dim, snr) == expected_bits(dim, snr, method="layered")
    assert expected_bits(64, 3.0) < expected_bits(64, 3.0, method="layered") - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("dim", [1, 2, 5, 7, 9, 17, 1023, 1025, 16_384, 16_385, 49_153, 131_073])
@pytest.mark.parametrize(
    ("method", "block"), [("layered", None), ("folded", None), ("folded", 11), ("polar", None)]
)
def test_single_batch_and_threads_agree(dim, method, block):
    data = np.random.default_rng(dim).normal(size=(max(3, 60_000 // dim), dim))
    channel = fs.Channel(dim, 0.1, seed=2, method=method, block=block)
    messages = channel.encode_batch(data, threads=1)
    decoded = channel.decode_batch(messages, threads=1)
    assert np.abs(decoded - data).max() < 0.6
    assert channel.encode_batch(data, threads=3) == messages
    assert np.array_equal(channel.decode_batch(messages, threads=3), decoded)
    assert channel.encode(data[2], stream=2, threads=2) == messages[2]
    assert np.array_equal(channel.decode(messages[2], stream=2), decoded[2])


@pytest.mark.slow
def test_every_vector_width_gives_the_same_bits():
    code = """
import hashlib, numpy as np, fedshrink as fs
digest, x = hashlib.sha256(), np.random.default_rng(0).standard_t(3, 40_003)
for method, block in [("layered", None), ("folded", None), ("folded", 13), ("polar", None)]:
    channel = fs.Channel(x.size, np.linspace(0.01, 1, x.size), seed=3, method=method, block=block)
    message = channel.encode(x, stream=1)
    digest.update(message + channel.decode(message, stream=1).tobytes())
channel = fs.Channel(500, np.linspace(0.01, 1, 500), 3.0, seed=3, method="paper", block=3)
message = channel.encode(x[:500], stream=1)
digest.update(message + channel.decode(message, stream=1).tobytes())
print(fs.channel.simd_name(), digest.hexdigest())
"""
    runs = dict(run_python(code, FEDSHRINK_SIMD=name) for name in ("avx512", "avx2", "sse4.2", "baseline"))
    assert "baseline" in runs
    assert len(set(runs.values())) == 1


def unaligned(matrix):
    records = np.zeros(matrix.shape, [("tag", "u1"), ("value", "f8")])
    records["value"] = matrix
    return records["value"]


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.float32,
        np.longdouble,
        np.asfortranarray,
        np.ma.array,
        pd.DataFrame,
        unaligned,
        lambda m: m.astype(">f8"),
        lambda m: m.astype(object),
        lambda m: np.repeat(m, 2, axis=1)[:, ::2],
        lambda m: m[::-1, ::-1].copy()[::-1, ::-1],
    ],
)
def test_any_real_array_like(channel, form):
    assert channel.encode_batch(form(X)) == channel.encode_batch(X)
    assert channel.encode(np.asarray(form(X))[1], stream=1) == channel.encode(X[1], stream=1)


@pytest.mark.parametrize("dtype", [bool, "u1", "i2", "i8", "f2"])
def test_narrow_types(channel, dtype):
    assert channel.encode_batch((X > 0).astype(dtype)) == channel.encode_batch((X > 0) * 1.0)


def test_empty_batch(channel):
    assert channel.encode_batch(np.empty((0, 16))) == []
    assert channel.decode_batch([]).shape == (0, 16)


def test_pickles_and_copies_are_the_same_channel():
    channel = fs.Channel(16, np.linspace(0.1, 1, 16), 2.0, X[0], seed=2**100, block=11)
    for twin in (pickle.loads(pickle.dumps(channel)), copy.deepcopy(channel)):
        assert twin.encode_batch(X) == channel.encode_batch(X)


def test_settings_are_copied_and_have_one_spelling():
    noise = np.full(16, 0.25)
    channel = fs.Channel(16, noise, center=-0.0, seed=7, block=8)
    noise[:] = 9
    assert channel.encode_batch(X) == fs.Channel(16, 0.25, seed=7).encode_batch(X)


def test_a_frame_is_five_bytes_around_the_bare_payload(channel):
    bare = fs.Channel(16, 0.25, seed=7, method=channel.method, framed=False)
    assert channel.encode(X[0], stream=0)[1:-4] == bare.encode(X[0], stream=0)
    assert (channel.framing_bytes, bare.framing_bytes) == (5, 0)


def test_a_lost_message_does_not_spoil_the_next(channel):
    messages = channel.encode_batch(X)
    assert np.array_equal(
        channel.decode_batch(messages[:2:-1], streams=[5, 4, 3]), channel.decode_batch(messages)[:2:-1]
    )


@pytest.mark.parametrize("method", METHODS)
def test_high_bits_of_the_seed_and_stream_count(method):
    pairs = [(1, 1), (1 + 2**32, 1), (1 + 2**64, 1), (1 + 2**127, 1), (1, 1 + 2**32), (1, 1 + 2**63)]
    channels = [(fs.Channel(16, 0.25, seed=seed, method=method), stream) for seed, stream in pairs]
    assert len(
        {channel.decode(channel.encode(X[0], stream), stream)[0] for channel, stream in channels}
    ) == len(pairs)


def test_streams_past_63_bits_in_a_list(channel):
    assert channel.encode_batch(X[:2], [1, 2**64 - 1])[1] == channel.encode(X[1], 2**64 - 1)


def test_threads_may_share_a_channel(channel):
    data = np.random.default_rng(5).normal(size=(2000, 16))

    def round_trip(row):
        return channel.decode(channel.encode(data[row], row), row)

    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(
            list(pool.map(round_trip, range(2000))), channel.decode_batch(channel.encode_batch(data))
        )


@pytest.mark.skipif(sys.platform != "linux", reason="forks, signals and reads peak memory as Linux does")
class TestInAnotherProcess:
    def test_a_forked_child_can_use_threads(self):
        code = """
import os, numpy as np, fedshrink as fs
channel, x = fs.Channel(200_000, 0.3, seed=1), np.linspace(-1, 1, 200_000)
message = channel.encode(x, 0, threads=2)
if os.fork() == 0:
    os._exit(int(channel.encode(x, 0, threads=2) != message))
print(os.wait()[1])
"""
        assert run_python(code) == ["0"]

    @pytest.mark.parametrize("threads", [1, 2])
    def test_ctrl_c_stops_a_long_encode(self, threads):
        # The timer's thread can only run if the GIL is released. Unstopped, this takes many minutes.
        code = f"""
import os, signal, threading, numpy as np, fedshrink as fs
signal.signal(signal.SIGINT, signal.default_int_handler)
channel = fs.Channel(10**9, 0.3, seed=1, block=16)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    channel.encode(np.broadcast_to(0.0, 10**9), 0, threads={threads})
except KeyboardInterrupt:
    print("stopped")
"""
        assert run_python(code) == ["stopped"]

    @pytest.mark.slow
    def test_a_hundred_million_coordinates_need_little_more_than_input_and_output(self):
        code = """
import numpy as np, fedshrink as fs
def peak():
    return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) * 1024
x = np.ones(10**8, np.float32)
channel, start = fs.Channel(x.size, 0.001, seed=1, method="layered"), peak()
message = channel.encode(x, 0)
print(peak() - start - len(message))
y = channel.decode(message, 0)
print(peak() - start - len(message) - y.nbytes, y[-10**6:].std())
"""
        encoding, decoding, std = map(float, run_python(code))
        assert max(encoding, decoding) < 64e6
        assert std == pytest.approx(0.001, rel=0.01)
