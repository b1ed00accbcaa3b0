import heapq
import itertools
from fractions import Fraction

import fedshrink as fs
import numpy as np
import pytest
from fedshrink import reference
from fedshrink.channel import ZipfCode
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from test_channel_exactness import errors_at, failures

EXPONENTS = [reference.zipf_exponent(bits) for bits in (0, 0.5, 2, 7, 20, 56, 120)]


def paper(dim, information, **options):
    return fs.Channel(dim, (4**information - 1) ** -0.5, seed=1, method="paper", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dim", "information", "place", "rows"),
    [
        (1, 0.3, 0.8, 200_000),
        (1, 7, 0.0, 100_000),
        (2, 2, -8.0, 4000),
        (3, 25, 1.0, 4000),
        (4, 0.5, 0.5, 50_000),
        (8, 7, 1.0, 1000),
        (19, 0.2, 0.3, 3000),
    ],
)
def test_error_is_gaussian(dim, information, place, rows):
    assert failures(errors_at(paper(dim, information), place * np.linspace(1, 0.6, dim), rows)) == []


def test_error_is_gaussian_with_a_scale_for_each_coordinate():
    rng = np.random.default_rng(0)
    noise, signal, center = np.exp(rng.normal(0, 1.5, (3, 30_000)))
    x = rng.normal(center, signal)
    channel = fs.Channel(x.size, noise, signal, center, seed=1, method="paper", block=3)
    message = channel.encode(x, 0, threads=2)
    y = channel.decode(message, 0)
    assert failures(((y - x) / noise).reshape(-1, 3)) == []
    assert message == channel.encode(x, 0, threads=1)
    assert np.array_equal(channel.candidates(channel.indices(message, 0), 0), y)


@pytest.mark.parametrize(("x", "noise_std"), [([1.0], 0.8), ([0.3], 0.05), ([-0.7, 1.1], 0.5)])
def test_the_reference_has_the_same_law(x, noise_std):
    rows, channel = 4000, fs.Channel(len(x), noise_std, seed=1, method="paper")
    messages = channel.encode_batch(np.tile(x, (10 * rows, 1)))
    indices, y = zip(*(reference.search(x, noise_std, 1.0, seed) for seed in range(rows)), strict=True)
    assert failures((np.array(y) - x) / noise_std) == []
    assert stats.ks_2samp(np.array(y)[:, 0], channel.decode_batch(messages)[:, 0]).pvalue > 1e-3
    octaves = [
        [k.bit_length() for k in indices],
        [channel.indices(message, row)[0].bit_length() for row, message in enumerate(messages)],
    ]
    top = int(np.quantile(octaves[0], 0.99))
    assert stats.chi2_contingency([np.bincount(np.minimum(each, top))[1:] for each in octaves]).pvalue > 1e-3


def test_the_reference_decodes_the_candidate_that_it_scored():
    for seed in range(20):
        message = reference.encode([0.2, -1], 0.3, 1.0, seed)
        assert reference.decode(message, 2, 0.3, 1.0, seed) == reference.search([0.2, -1], 0.3, 1.0, seed)[1]


@pytest.mark.parametrize(
    ("x", "noise_std", "words"),
    [([0.0] * 8, 0.01, "hours"), ([8.0], 0.1, "hours"), ([np.nan], 1, "finite"), ([0.0], -1, "noise_std")],
)
def test_the_reference_refuses(x, noise_std, words):
    with pytest.raises(ValueError, match=words):
        reference.encode(x, noise_std, 1.0, 0)


@pytest.mark.parametrize(
    ("block", "bits", "rows"), [(1, 0.1, 5000), (1, 7, 5000), (4, 12, 2000), (8, 56, 300)]
)
def test_the_mean_length_obeys_the_papers_bound(block, bits, rows):
    channel = paper(block, bits / block, framed=False)
    messages = channel.encode_batch(np.random.default_rng(0).normal(size=(rows, block)))
    code = ZipfCode(reference.zipf_exponent(round(8 * bits) / 8))
    words = [code.encode(channel.indices(message, row)) for row, message in enumerate(messages)]
    assert [data for data, _ in words] == messages
    assert bits < np.mean([length for _, length in words]) < bits + np.log2(bits + 1) + 5


@pytest.mark.parametrize(("bits", "block"), [(1, 4), (3, 2), (9, 4), (25, None)])
def test_for_bits(bits, block):
    channel = fs.Channel.for_bits(12, bits, seed=1, method="paper", block=block, framed=False)
    messages = channel.encode_batch(np.random.default_rng(0).normal(size=(1500, 12)))
    assert 8 * np.mean([len(message) for message in messages]) / 12 == pytest.approx(bits, abs=0.08)


def test_a_block_that_could_overflow_is_refused():
    with pytest.raises(ValueError, match=r"2\*\*127.*folded"):
        paper(16, 8, block=16)
    with pytest.raises(ValueError, match=r"X\[1, 9\] is 50.0 signal_std .*folded"):
        paper(16, 1).encode_batch([np.zeros(16), 50 * np.eye(16)[9]])
    with pytest.raises(ValueError, match="signal_std must be positive"):
        fs.Channel(4, 1.0, 0.0, seed=1, method="paper")
    with pytest.raises(ValueError, match="only method='paper'"):
        fs.Channel(4, 1.0, seed=1).candidates([1], 0)


def bands(exponent):
    """Runs of nearly equally likely integers: the first, their number, and each one's probability."""
    starts = [*range(1, 64), *(leading << raw for raw in range(1, 122) for leading in range(32, 64)), 2**127]
    masses = -np.diff(special.zeta(exponent, np.array(starts, float)))
    return [
        (first, end - first, mass / masses.sum() / (end - first))
        for (first, end), mass in zip(itertools.pairwise(starts), masses, strict=True)
    ]


def best_mean_length(runs):
    """Huffman's algorithm on runs of equal weights."""
    heap, total = sorted((weight, count) for _, count, weight in runs), 0.0
    while len(heap) > 1 or heap[0][1] > 1:
        weight, count = heapq.heappop(heap)
        if count > 1:
            merged, left = (2 * weight, count // 2), (weight, count % 2)
        else:
            other, others = heapq.heappop(heap)
            merged, left = (weight + other, 1), (other, others - 1)
        total += merged[0] * merged[1]
        for run in (merged, left):
            if run[1]:
                heapq.heappush(heap, run)
    return total


@pytest.mark.slow
@pytest.mark.parametrize("exponent", [*EXPONENTS, 2.0])
def test_the_zipf_code_is_complete_and_nearly_optimal(exponent):
    code, runs = ZipfCode(exponent), bands(exponent)
    assert sum(Fraction(count, 2 ** code.length(first)) for first, count, _ in runs) == 1
    best = best_mean_length(runs)
    for length in (code.length, lambda k: len(reference.zipf_encode(k, exponent))):
        assert -1e-6 < sum(count * weight * length(first) for first, count, weight in runs) - best < 0.1


@given(
    st.sampled_from(EXPONENTS),
    st.lists(st.integers(1, 2**127 - 1) | st.integers(1, 40) | st.just(2**127 - 1), min_size=1),
)
def test_zipf_round_trip(exponent, values):
    code = ZipfCode(exponent)
    data, bits = code.encode(values)
    assert code.decode(data + b"\xff", len(values)) == (values, bits)
    assert code.decode(data, len(values) - 1, start=code.length(values[0]))[0] == values[1:]
    with pytest.raises(fs.DecodeError):
        code.decode(data[:-1], len(values))
    word = reference.zipf_encode(values[0], exponent)
    assert reference.zipf_decode(word + "01", exponent) == (values[0], len(word))


@pytest.mark.parametrize(
    "call",
    [
        lambda: ZipfCode(1),
        lambda: ZipfCode(np.nan),
        lambda: ZipfCode(2).length(0),
        lambda: ZipfCode(2).length(2**127),
    ],
)
def test_zipf_refuses(call):
    with pytest.raises(ValueError, match="must be"):
        call()
