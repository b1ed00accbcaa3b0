"""Privacy of the reports as they are sent, at values of epsilon where no simulation would see a leak."""

import math
from dataclasses import replace

import numpy as np
import pytest
from fedshrink import protocols as p
from fedshrink.protocols._coins import Coins
from scipy import special, stats

CELLS = np.arange(-32767, 32768)


def coins_from(*draws):
    coins, remaining = Coins(None), iter(draws)
    coins._bytes = lambda size: next(remaining) if size else b""
    return coins


@pytest.mark.parametrize("depth", [0, 1, 7, 300])
@pytest.mark.parametrize("word", [2**56, 2**63 + 12345, 2**64 - 2**20])
def test_a_log_uniform_draw_is_the_logarithm_of_its_bytes(depth, word):
    """Each word under 2**56, which has the chance 1 / 256, is a leading zero byte of the uniform draw."""
    draws = [np.uint64(2**56 - 1).tobytes()] * depth + [np.uint64(word).tobytes()]
    exact = math.log(word / 2**64) - depth * math.log(256)
    assert coins_from(*draws).log_uniform(1)[0] == pytest.approx(exact, rel=1e-14, abs=1e-15)


class Scripted:
    """The coins of one-dimensional reports, with each choice given and each normal's draw set."""

    def __init__(self, logs, positive, plain):
        self.logs, self.positive, self.plain = logs, positive, plain

    def uniform(self, *shape):
        return np.full(shape, 0.5)

    def log_uniform(self, *shape):
        return self.logs.reshape(shape)

    def chance(self, probability, *shape):
        if len(shape) == 2:
            assert probability == 0.5
            return np.full(shape, self.positive)
        self.plain_chance = probability
        return np.full(shape, self.plain)


def branch_law(protocol, value, positive, plain, least_log):
    """The log chance of each 16-bit report, from the draws at which the encoder's output steps."""
    sizes = np.arange(1, 32768)
    sign = (1 if positive else -1) if plain else value
    rows, low, high = (
        np.full((len(sizes), 1), float(value)),
        np.full(len(sizes), -4096.0),
        np.zeros(len(sizes)),
    )
    for _ in range(66):
        middle = (low + high) / 2
        coins = Scripted(np.maximum(middle, least_log), positive, plain)
        reaches = sign * protocol._encode(rows, sizes, coins).view("<i2")[:, 0] >= sizes
        low, high = np.where(reaches, middle, low), np.where(reaches, high, middle)
    at_least = np.concatenate([[0.0], np.where(low > -4096, high, -np.inf), [-np.inf]])
    with np.errstate(divide="ignore", invalid="ignore"):
        each = np.where(
            at_least[:-1] > -np.inf, at_least[:-1] + np.log(-np.expm1(np.diff(at_least))), -np.inf
        )
    chance = coins.plain_chance if plain else 1 - coins.plain_chance
    law = np.concatenate([np.full(32767, -np.inf), each])[::sign]
    return law + (math.log(chance / 2) if chance else -np.inf)


def exact_laws(epsilon, least_log=-np.inf):
    """The log law of the report under the two inputs that are furthest apart."""
    protocol, branches = (
        p.PrivUnitG(1, epsilon, clip=1),
        [(s, b) for s in (True, False) for b in (True, False)],
    )
    laws = [
        special.logsumexp([branch_law(protocol, value, *branch, least_log) for branch in branches], axis=0)
        for value in (1, -1)
    ]
    np.testing.assert_allclose(np.exp(laws).sum(1), 1, rtol=1e-12)
    return protocol, laws


def delta(epsilon, laws):
    return max(
        np.maximum(np.exp(one) - np.exp(epsilon + other), 0).sum() for one, other in (laws, laws[::-1])
    )


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [1e-50, 1e-3, 1, 16, 40, 500])
def test_the_exact_law_of_a_privunit_report_is_private(epsilon):
    protocol, laws = exact_laws(epsilon)
    assert delta(epsilon, laws) < 1e-12
    if epsilon > 1e-50:
        assert delta(0.99 * epsilon, laws) > 1e-6
        mean_tally = np.array([np.exp(laws[0]) @ CELLS])
        assert protocol._estimate(mean_tally, 1)[0] == pytest.approx(1, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [16, 35, 40, 500])
def test_the_exact_law_shows_the_leak_of_normals_that_end_at_8_2(epsilon):
    protocol, laws = exact_laws(epsilon, least_log=-52 * math.log(2))
    cut = math.sqrt(protocol.constraint.gaussian_fisher)
    share_past_the_end = min(stats.norm.sf(8.22) / stats.norm.sf(cut), 1)
    assert delta(epsilon, laws) > max(0.9 * share_past_the_end, 1e-12)


@pytest.mark.parametrize("epsilon", [40, 500])
def test_in_any_direction_a_privunit_report_is_plain_noise_or_a_normal_past_the_threshold(epsilon):
    protocol, axes = p.PrivUnitG(3, epsilon, clip=1), np.array([[1, 2, 2], [2, 1, -2], [2, -2, 1]]) / 3
    one, other = (
        protocol.encode(np.tile(2 * axis, (50_000, 1)), rng=np.random.default_rng(1)).view("<i2") / 512
        for axis in axes[:2]
    )
    cut, plain = math.sqrt(protocol.constraint.gaussian_fisher), (one == other).all(1)
    chance = 1 / (1 + math.expm1(epsilon) * stats.norm.sf(cut))
    assert stats.binomtest(plain.sum(), len(plain), chance).pvalue > 1e-3
    along, *across = axes @ one[~plain][:2000].T
    assert stats.kstest(along, stats.truncnorm(cut, np.inf).cdf).statistic < 0.05
    for values in (*across, one[plain].ravel()):
        assert stats.kstest(values, "norm").pvalue > 1e-3


class Lucky(Coins):
    """Half of the chances are settled by the least bytes, which is a draw that can happen."""

    def chance(self, probability, *shape):
        return super().chance(0.5, *shape) & coins_from(bytes(1), bytes(8)).chance(probability, 1)


@pytest.mark.parametrize("epsilon", [1e-50, 40, 500])
@pytest.mark.parametrize(
    "protocol",
    [
        *(kind(4, 1.0) for kind in (p.SubsetSelection, p.UnaryEncoding, p.RandomizedResponse)),
        *(kind(4, 1.0) for kind in (p.HashedResponse, p.RandomPartition, p.BlockHadamard)),
        *(kind(4, 1.0) for kind in (p.AffinePartition, p.PublicCoinTester, p.PrivateCoinTester)),
        *(kind(1, 1.0) for kind in (p.CoordinateSampling, p.GaussianSigns)),
        p.SequentialSigns(1, 1.0, first_users=100),
    ],
    ids=lambda protocol: type(protocol).__name__,
)
def test_no_report_rules_an_input_out(protocol, epsilon):
    protocol, seen = replace(protocol, epsilon=epsilon), []
    for value in range(max(protocol.dim, 2)):
        values = protocol._checked_values(np.full(4000, value))
        reports = protocol._encode(values, np.full(4000, 3), Lucky(np.random.default_rng(value)))
        seen.append(set(reports[:, 0]))
    assert all(each == seen[0] for each in seen)
    assert len(seen[0]) > 1
