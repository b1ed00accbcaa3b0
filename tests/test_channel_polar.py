"""What the polar method spends, in real bytes."""

import fedshrink as fs
import numpy as np
import pytest
from fedshrink.channel import expected_bits


def spent(channel, signal_std, coordinates=2**18):
    """The mean bits a coordinate, for normal x of exactly this size."""
    X = np.random.default_rng(1).normal(size=(min(max(coordinates // channel.dim, 1), 20_000), channel.dim))
    return 8 * sum(map(len, channel.encode_batch(X / np.sqrt(np.mean(X * X)) * signal_std))) / X.size


def bare(dim, signal_std):
    return fs.Channel(dim, 1.0, signal_std, seed=11, method="polar", framed=False)


@pytest.mark.parametrize(
    ("dim", "limit"), [(64, 0.29), (1024, 0.13), (65_536, 0.06), (99_999, 0.06), (131_073, 0.06)]
)
@pytest.mark.parametrize("information", [0.05, 0.5, 1.3, 3, 10])
def test_overhead_over_the_mutual_information(dim, limit, information):
    signal = (4**information - 1) ** 0.5
    assert 0 < spent(bare(dim, signal), signal) - information <= limit


@pytest.mark.parametrize("stated", [0.3, 1.0, 30.0])
@pytest.mark.parametrize("factor", [0.25, 0.7, 4])
def test_a_wrong_scale_costs_little(stated, factor):
    true = stated * factor
    assert 0 < spent(bare(100_000, stated), true) - 0.5 * np.log2(1 + true**2) <= 0.1


def test_scales_for_each_coordinate_cost_little():
    signal = 0.3 * np.exp(np.random.default_rng(2).normal(size=200_000))
    assert 0 < spent(bare(signal.size, signal), signal) - np.mean(0.5 * np.log2(1 + signal**2)) <= 0.07


@pytest.mark.parametrize("bits", [0.1, 0.25, 1, 4])
def test_for_bits_meets_its_budget_on_a_long_vector(bits):
    channel = fs.Channel.for_bits(10**6, bits, seed=11, method="polar", framed=False)
    assert spent(channel, 1.0) == pytest.approx(bits, rel=0.02)


@pytest.mark.parametrize("dim", [1, 2, 5, 11, 20, 100, 777, 5000])
@pytest.mark.parametrize("snr", [0, 0.15, 2, 40, 1e8])
def test_expected_bits_is_true_at_every_length(dim, snr):
    predicted = expected_bits(dim, snr, method="polar")
    assert spent(bare(dim, snr**0.5), snr**0.5) == pytest.approx(predicted, rel=0.02, abs=0.003)


def test_a_block_is_refused():
    with pytest.raises(ValueError, match="block must be None for the polar method"):
        fs.Channel(16, 1.0, seed=1, method="polar", block=8)


@pytest.mark.parametrize(("sender", "receiver"), [("polar", "layered"), ("layered", "polar")])
def test_another_method_refuses_the_message(sender, receiver):
    message = fs.Channel(16, 1.0, seed=1, method=sender).encode(np.zeros(16), 0)
    with pytest.raises(fs.DecodeError):
        fs.Channel(16, 1.0, seed=1, method=receiver).decode(message, 0)
