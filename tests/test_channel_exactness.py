"""y - x must be N(0, noise_std**2 I) for every fixed x. Each check has a false-alarm rate near 1e-4."""

import fedshrink as fs
import numpy as np
import pytest
from scipy import stats

ALARM = 1e-4
# Method, block, dim and messages.
CODECS = [
    ("layered", None, 8, 100_000),
    ("folded", None, 8, 100_000),
    ("folded", 8, 13, 40_000),
    ("folded", 12, 12, 20_000),
    ("folded", 16, 16, 8_000),
    ("polar", None, 8, 100_000),
    ("polar", None, 13, 40_000),
    ("polar", None, 150, 8_000),
]


def failures(errors):
    """The checks that rows of independent standard normals would pass, and these do not."""
    rows, dim = errors.shape
    norms = (errors**2).sum(1)
    z_scores = {
        "mean": np.abs(errors.mean(0)).max() * np.sqrt(rows),
        "variance": abs(errors.var() - 1) * np.sqrt(errors.size / 2),
        "across streams": abs(np.mean(errors[1:] * errors[:-1])) * np.sqrt(errors.size),
        "across coordinates": np.abs(np.atleast_2d(np.corrcoef(errors.T)) - np.eye(dim)).max()
        * np.sqrt(rows),
    }
    p_values = {
        name: 2 * stats.norm.sf(z) * (1 if name in ("variance", "across streams") else dim**2)
        for name, z in z_scores.items()
    }
    p_values["law"] = stats.kstest(errors.ravel(), "norm").pvalue
    p_values["block norm"] = stats.kstest(norms, "chi2", args=(dim,)).pvalue
    p_values["block norm's tail"] = stats.binomtest(
        int((norms > stats.chi2.isf(1e-3, dim)).sum()), rows, 1e-3
    ).pvalue
    for edge in (2.4, 3.0, 4.0):
        beyond = int((np.abs(errors) > edge).sum())
        p_values[f"tail past {edge}"] = stats.binomtest(beyond, errors.size, 2 * stats.norm.sf(edge)).pvalue
    return [name for name, p in p_values.items() if not p > ALARM]


def errors_at(channel, x, rows):
    X = np.broadcast_to(x, (rows, channel.dim))
    return (channel.decode_batch(channel.encode_batch(X)) - X) / channel.noise_std


@pytest.mark.slow
@pytest.mark.parametrize(("method", "block", "dim", "rows"), CODECS)
@pytest.mark.parametrize("information", [0.1, 0.75, 10])
@pytest.mark.parametrize("place", [0.0, 0.83, -50.0])
def test_error_is_gaussian(method, block, dim, rows, information, place):
    channel = fs.Channel(dim, (4**information - 1) ** -0.5, seed=dim, method=method, block=block)
    assert failures(errors_at(channel, place * np.linspace(1, 1.3, dim), rows)) == []


@pytest.mark.slow
@pytest.mark.parametrize("method", ["folded", "layered", "polar"])
def test_error_is_gaussian_along_a_long_vector_with_its_own_scales(method):
    rng = np.random.default_rng(0)
    noise, signal, center = np.exp(rng.normal(0, 2, (3, 400_008)))
    x = center + signal * rng.standard_cauchy(noise.size)
    channel = fs.Channel(x.size, noise, signal, center, seed=1, method=method)
    errors = (channel.decode(channel.encode(x, stream=5), stream=5) - x) / noise
    assert failures(errors.reshape(-1, 8)) == []
    # Chunks must not repeat each other's randomness.
    spectrum = np.abs(np.fft.rfft(errors)) ** 2
    assert np.abs(np.fft.irfft(spectrum)[1:] / errors.size).max() < 6 / np.sqrt(errors.size)


def joined_pairs(positions):
    """For each depth of the polar method's tree, pairs of coordinates whose bits it joins."""
    lengths = [len(positions)]
    while max(lengths) > 1:
        pairs = [(positions[: n // 2], positions[n // 2 : n // 2 * 2]) for n in sorted(set(lengths)) if n > 1]
        yield tuple(map(np.concatenate, zip(*pairs, strict=True)))
        lengths = [part for n in set(lengths) for part in (n // 2, n - n // 2)]


def dependence(errors):
    """The largest z-score of a product over joined coordinates: of errors, or of the digits' waves."""
    waves = [
        wave(2 * np.pi * errors / period) - mean * np.exp(-2 * (np.pi / period) ** 2)
        for period in (3.25, 6.5)
        for wave, mean in ((np.cos, 1), (np.sin, 0))
    ]
    products = (
        values[:, first] * values[:, second]
        for first, second in joined_pairs(np.arange(errors.shape[1]))
        for values in (errors, *waves)
    )
    return max(abs(product.sum()) / np.sqrt((product**2).sum()) for product in products)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [64, 1001, 131_072])
@pytest.mark.parametrize(("signal", "place"), [(0.3, 0.0), (0.3, 0.81), (1.5, -1.6), (50.0, 40.0)])
def test_coordinates_that_the_polar_tree_joins_are_independent(dim, signal, place):
    errors = errors_at(fs.Channel(dim, 1.0, signal, seed=6, method="polar"), place, 2**20 // dim)
    assert dependence(errors) < 4.8
    assert failures(errors.reshape(-1)[: errors.size // 8 * 8].reshape(-1, 8)) == []


@pytest.mark.parametrize("depth", [0, 3])
def test_a_planted_bias_between_joined_coordinates_is_caught(depth):
    errors = errors_at(fs.Channel(1001, 1.0, seed=6, method="polar"), 0.4, 500)
    first, second = list(joined_pairs(np.arange(1001)))[depth]
    # Each error stays normal, but one pair in twenty gets errors of the same sign.
    errors[:25, second] = np.copysign(errors[:25, second], errors[:25, first])
    assert dependence(errors) > 4.8


@pytest.fixture(scope="module", params=["folded", "polar"])
def sound_errors(request):
    errors = errors_at(fs.Channel(8, 0.5, seed=2, method=request.param), 0.3, 100_000)
    assert failures(errors) == []
    return errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "caught_by"),
    [
        (lambda e: e + 0.02, "mean"),
        (lambda e: e * 1.01, "variance"),
        (lambda e: (e + 2.4) % 4.8 - 2.4, "tail past 2.4"),  # Always the nearest lattice point.
        (lambda e: np.clip(e, -3.9, 3.9), "tail past 4.0"),
        (lambda e: e * np.sqrt(8 / (e**2).sum(1, keepdims=True)), "block norm"),
        (lambda e: e + 0.01 * np.roll(e, 1, axis=0), "across streams"),
        (lambda e: e + 0.03 * np.roll(e, 1, axis=1), "across coordinates"),
    ],
)
def test_a_planted_fault_is_caught(sound_errors, fault, caught_by):
    assert caught_by in failures(fault(sound_errors))


@pytest.mark.parametrize("method", ["folded", "layered", "polar"])
def test_an_outlier_costs_bits_and_is_never_clipped(method):
    channel = fs.Channel(16, 0.01, seed=3, method=method)
    lengths = []
    for size in (0.0, 8.0, 1e4, -4e10):
        x = np.full(16, size)
        lengths.append(len(message := channel.encode(x, stream=1)))
        assert np.abs(channel.decode(message, stream=1) - x).max() < 0.05
    assert lengths == sorted(set(lengths))


@pytest.mark.parametrize("method", ["folded", "layered", "polar"])
@pytest.mark.parametrize(("noise", "signal"), [(1.0, 0.0), (1e-12, 1.0), (1e-200, 1e-199), (1e200, 1e201)])
def test_extreme_scales(method, noise, signal):
    channel = fs.Channel(8, noise, signal, seed=4, method=method)
    assert failures(errors_at(channel, 0.7 * signal, 10_000)) == []
