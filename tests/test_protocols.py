import math
import os
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from fedshrink import Bits, LocalPrivacy, bounds
from fedshrink import protocols as p
from fedshrink.bounds import ProtocolClass
from fedshrink.simulation import simulate_risk
from scipy import optimize, special, stats

LAW = np.array([0.4, 0.0, 0.2, 0.1, 0.05, 0.25])
LAWS, TEST = p.Distribution(6), p.Uniformity(6, 0.2)
CASES = [
    (p.SubsetSelection(6, 0.8), LAWS, LAW),
    (p.UnaryEncoding(6, 1.0), LAWS, LAW),
    (p.RandomizedResponse(6, 1.5), LAWS, LAW),
    (p.PlainSymbol(6, bits=3), LAWS, LAW),
    (p.HashedResponse(6, 1.0), LAWS, LAW),
    (p.HashedResponse(6, bits=2), LAWS, LAW),
    (p.RandomPartition(6, 1.0), LAWS, LAW),
    (p.RandomPartition(6, bits=2), LAWS, LAW),
    (p.AffinePartition(6, 1.0), LAWS, LAW),
    (p.AffinePartition(6, bits=1), LAWS, LAW),
    (p.BlockHadamard(6, 1.0), LAWS, LAW),
    (p.BlockHadamard(6, 2.5), LAWS, LAW),
    (p.BlockHadamard(6, bits=1), LAWS, LAW),
    (p.BlockHadamard(6, bits=2), LAWS, LAW),
    (p.CoordinateSampling(1, 1.0), p.Bernoulli(), [0.2]),
    (p.CoordinateSampling(6, 4.0), p.Bernoulli(6), LAW),
    (p.CoordinateSampling(6, bits=4), p.Bernoulli(6), LAW),
    (p.GaussianSigns(3, 1.0), p.Gaussian(3), [0.9, 0, -0.3]),
    (p.GaussianSigns(3, bits=2, radius=5, noise_var=4), p.Gaussian(3, 5, 4), [4.5, 0, -1]),
    (p.PrivUnitG(3, 3.0), p.Gaussian(3), [0.9, 0, -0.3]),
    (p.PrivUnitG(3, 6.0, clip=1.5), p.Gaussian(3), [0.9, 1, -0.3]),
    (p.SequentialSigns(2, bits=1, radius=100), p.Gaussian(2, 100), [93.3, -41]),
    (p.SequentialSigns(2, 2.0, radius=30), p.Gaussian(2, 30), [-29.9, 7]),
    (p.PublicCoinTester(6, 1.0), TEST, LAW),
    (p.PublicCoinTester(6, bits=2), TEST, LAW),
    (p.PrivateCoinTester(6, 1.0), TEST, LAW),
    (p.PrivateCoinTester(6, bits=2), TEST, LAW),
]


def cases(wanted=lambda protocol: True):
    return pytest.mark.parametrize(
        ("protocol", "problem", "truth"),
        [pytest.param(*case, id=repr(case[0])) for case in CASES if wanted(case[0])],
    )


def test_every_protocol_has_a_case():
    public = {kind for kind in vars(p).values() if isinstance(kind, type) and issubclass(kind, p.Protocol)}
    assert {type(case[0]) for case in CASES} == public - {p.Protocol, p.PublicCoins}


@cases()
def test_the_contract(protocol, problem, truth):
    users, rng = 60_001, np.random.default_rng(1)
    reports = protocol.encode(problem.draw(np.array(truth), users, rng), rng=rng)
    assert (reports.dtype, reports.shape) == (np.uint8, (users, protocol.report_bytes))
    assert protocol.report_bits <= (protocol.bits or math.inf)
    packed = protocol.pack(reports)
    assert len(packed) == math.ceil(users * protocol.report_bits / 8)
    np.testing.assert_array_equal(protocol.unpack(packed, users), reports)

    estimate = protocol.estimate(reports)
    order, server = rng.permutation(users), pickle.loads(pickle.dumps(protocol))
    shuffled = server.estimate([bytes(row) for row in reports[order]], users=order)
    if problem is TEST:
        assert shuffled == estimate
        assert estimate.p_value == 1 / 2000
    else:
        np.testing.assert_allclose(shuffled, estimate, atol=1e-9)
        error = np.square(estimate - truth).sum()
        assert error < 8 * (protocol.risk(users, truth) or 1e-3)
        assert np.square(protocol.estimate(reports, project=True) - truth).sum() <= error + 1e-15
    with pytest.raises(ValueError, match="no reports"):
        protocol.estimate(reports[:0])
    with pytest.raises(ValueError, match="is given twice"):
        protocol.estimate(reports[:2], users=[5, 5])


@pytest.mark.slow
@cases(lambda protocol: protocol.worst_risk(100) is not None)
def test_simulated_risk_equals_the_exact_one(protocol, problem, truth):
    (point,) = simulate_risk(
        problem, protocol.constraint, 203, protocol=protocol, truth=truth, trials=1000
    ).points
    assert abs(point.risk - point.predicted_risk) < 3.5 * point.risk_se < 0.17 * point.risk
    assert point.predicted_risk <= protocol.worst_risk(203) * (1 + 1e-9)


def largest_likelihood_ratio(protocol, inputs, draws=60_000):
    """Over one user's reports as sent: the largest ratio less three errors, and the ratio itself."""
    rng, seen = np.random.default_rng(2), []
    # The public step refuses a repeated id, so one user's reports come from the step beneath it.
    for value in inputs:
        values = protocol._checked_values(np.repeat([value], draws, axis=0))
        reports = protocol._encode(values, np.full(draws, 3), p._coins.Coins(rng))
        assert reports.shape[1] == 1
        seen.append(np.bincount(reports[:, 0], minlength=256))
    counts = np.array(seen)[:, np.sum(seen, axis=0) > 0] + 0.5
    logs = np.log(counts.max(0) / counts.min(0))
    return (logs - 4 * np.sqrt(1 / counts.max(0) + 1 / counts.min(0))).max(), logs.max()


@cases(lambda protocol: protocol.epsilon and not isinstance(protocol, p.PrivUnitG))
def test_reports_as_sent_spend_epsilon_and_no_more(protocol, problem, truth):
    if isinstance(problem, p.Distribution):
        inputs = range(6)
    else:
        inputs = [
            np.full(protocol.dim, value)
            for value in ([0, 1] if problem.name == "bernoulli" else range(-40, 40, 7))
        ]
    surely, seen = largest_likelihood_ratio(protocol, inputs)
    assert surely <= protocol.epsilon < seen + 0.1


def test_the_likelihood_test_sees_a_planted_leak():
    class Leaky(p.SubsetSelection):
        def _left_out(self, size):
            return 0.85 * super()._left_out(size)

    assert largest_likelihood_ratio(Leaky(6, 0.8), range(6))[0] > 0.8


def test_privunit_reports_are_normal_but_for_one_step_of_epsilon():
    protocol, direction = p.PrivUnitG(2, 1.0, clip=1), np.array([0.6, 0.8])
    reports = protocol.encode(np.tile(7 * direction, (400_000, 1)), rng=np.random.default_rng(3))
    vectors = reports.view("<i2") / 512
    lean = math.sqrt(protocol.constraint.gaussian_fisher)
    edges = [np.array([-9, -1, 0, lean, 1, 9]), np.array([-9, -1, 0, 1, 9])]
    counts, *_ = np.histogram2d(vectors @ direction, vectors @ [0.8, -0.6], edges)
    ratio = counts / np.outer(*(np.diff(stats.norm.cdf(each)) for each in edges))
    ratio[3:] /= math.e
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=0.04)


@cases(lambda protocol: protocol.epsilon)
def test_private_coins_come_from_the_operating_system(protocol, problem, truth, monkeypatch):
    values = problem.draw(np.array(truth), 200, np.random.default_rng(4))
    assert not np.array_equal(protocol.encode(values), protocol.encode(values))
    repeats = []
    for _ in range(2):
        monkeypatch.setattr(os, "urandom", np.random.default_rng(5).bytes)
        repeats.append(protocol.encode(values))
    np.testing.assert_array_equal(*repeats)


@cases()
def test_a_lost_report_is_harmless_or_refused(protocol, problem, truth):
    rng = np.random.default_rng(1)
    reports = protocol.encode(problem.draw(np.array(truth), 60_001, rng), rng=rng)
    np.testing.assert_equal(
        protocol.estimate(protocol.unpack(protocol.pack(reports), 60_001)), protocol.estimate(reports)
    )
    right = protocol.estimate(reports[1:], users=range(1, 60_001))
    for arrived in (reports[1:], [bytes(row) for row in reports[1:]]):
        if protocol._needs_ids:
            with pytest.raises(ValueError, match="pass users=ids"):
                protocol.estimate(arrived)
        else:
            np.testing.assert_equal(protocol.estimate(arrived), right)


def test_reports_that_moved_or_have_other_senders_need_their_ids():
    protocol, symbols = p.HashedResponse(20, bits=2), np.arange(500) % 20
    moved = protocol.encode(symbols)
    np.random.default_rng(1).shuffle(moved)
    for reports in (moved, protocol.encode(symbols, users=range(7, 507))):
        with pytest.raises(ValueError, match="pass users=ids"):
            protocol.estimate(reports)


@pytest.mark.parametrize("users", [30, 3000])
@pytest.mark.parametrize(("dim", "bits"), [(2, 1), (24, 1), (29, 3), (90, 4), (8, 9)])
def test_an_affine_tally_counts_the_symbols_that_would_send_each_report(dim, bits, users):
    protocol, ids = p.AffinePartition(dim, bits=bits, seed=3), 5 * np.arange(users)
    reports = protocol.encode(np.random.default_rng(1).integers(dim, size=users), ids)
    counts = [(protocol.encode(np.full(users, symbol), ids) == reports).sum() for symbol in range(dim)]
    np.testing.assert_array_equal(protocol._tally(reports, ids), counts)


@pytest.mark.parametrize("limit", [{"bits": 1}, {"bits": 6}, {"epsilon": 1.0}])
def test_an_affine_partition_has_the_risk_of_a_random_one(limit):
    for dim, share in [(1009, 1e-12), (524, 0.01), (10_000, 1e-4)]:
        assert p.AffinePartition(dim, **limit).worst_risk(99) == pytest.approx(
            p.RandomPartition(dim, **limit).worst_risk(99), rel=share
        )


@pytest.mark.parametrize("limit", [{"bits": 1}, {"bits": 2}, {"bits": 3}, {"epsilon": 1.0}, {"epsilon": 3.0}])
@pytest.mark.parametrize("dim", [2, 7, 16, 21, 45])
def test_block_hadamard_s_worst_risk_is_the_largest_of_its_exact_risks(dim, limit):
    protocol = p.BlockHadamard(dim, **limit)
    last = np.arange(dim) >= (dim - 1) // protocol.groups * protocol.groups
    weights = [np.where(last, share, 1 - share) for share in special.expit(np.linspace(-12, 12, 97))]
    for users in (protocol.groups, protocol.groups + 3, 3 * protocol.groups - 1):
        found = max(protocol.risk(users, each / each.sum()) for each in weights)
        assert found * (1 - 1e-12) <= protocol.worst_risk(users) <= found * 1.005


def test_planning_for_many_symbols_lists_none_of_them():
    tracemalloc.start()
    needed = p.users_needed(p.Distribution(2**24), LocalPrivacy(1), 0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert needed.enough == pytest.approx(2**24 * 4 * math.e / math.expm1(1) ** 2 / 0.01, rel=1e-3)
    assert peak < 2**24


def test_users_may_report_alone():
    protocol, symbols = p.RandomPartition(20, bits=2, seed=9), np.arange(50) % 20
    alone = [protocol.encode(symbol, users=[user])[0] for user, symbol in enumerate(symbols)]
    np.testing.assert_array_equal(alone, protocol.encode(symbols))
    with pytest.raises(ValueError, match="depends on who sends it"):
        protocol.encode(3)


def test_projection_finds_the_nearest_law():
    protocol = p.RandomizedResponse(6, 0.5)
    reports = protocol.encode(np.zeros(100), rng=np.random.default_rng(6))
    raw = protocol.estimate(reports)
    nearest = optimize.minimize(
        lambda law: np.square(law - raw).sum(),
        LAW,
        bounds=[(0, 1)] * 6,
        tol=1e-12,
        constraints={"type": "eq", "fun": lambda law: law.sum() - 1},
    )
    assert raw.min() < 0
    np.testing.assert_allclose(protocol.estimate(reports, project=True), nearest.x, atol=1e-5)


def test_two_stages_find_a_far_mean_at_nearly_the_risk_of_a_near_one():
    problem = p.Gaussian(2, radius=1000)
    (point,) = simulate_risk(problem, Bits(1), 40_000, trials=60).points
    assert isinstance(point.protocol, p.SequentialSigns)
    assert point.lower_bound < 1.3 * point.risk < 2 * point.lower_bound
    assert isinstance(p.best_protocol(problem, Bits(1), 40_000, ProtocolClass.PUBLIC_COINS), p.GaussianSigns)


@pytest.mark.slow
@cases(lambda protocol: "Tester" in repr(protocol))
def test_p_values_are_uniform_under_the_null(protocol, problem, truth):
    rng = np.random.default_rng(7)
    values = [
        protocol.estimate(protocol.encode(rng.integers(6, size=400), rng=rng)).p_value for _ in range(600)
    ]
    assert stats.kstest(values, "uniform").statistic < 0.07


@pytest.mark.slow
@pytest.mark.parametrize("within", [ProtocolClass.PRIVATE_COINS, ProtocolClass.PUBLIC_COINS])
@pytest.mark.parametrize("constraint", [Bits(2), LocalPrivacy(2)], ids=str)
@pytest.mark.parametrize("dim", [32, 33])
def test_the_users_that_a_test_is_said_to_need_are_enough(dim, constraint, within):
    problem = p.Uniformity(dim, 0.2)
    needed = p.users_needed(problem, constraint, 0.2, within)
    assert needed.at_least == math.ceil(
        bounds.uniformity_users(dim=dim, distance=0.2, constraint=constraint, error=0.2)
    )
    (point,) = simulate_risk(problem, constraint, needed.enough, within=within, trials=300).points
    assert point.lower_bound <= point.risk == pytest.approx(0.2, abs=0.06)


def test_users_needed_is_the_first_number_that_reaches_the_risk():
    needed = p.users_needed(p.Distribution(256), LocalPrivacy(1), 0.01)
    assert needed.exact
    assert needed.at_least < needed.enough == math.ceil(935.420858971 / 0.01)


@pytest.mark.parametrize(
    ("problem", "constraint", "within", "kind"),
    [
        (p.Distribution(256), LocalPrivacy(9), 4, p.RandomizedResponse),
        (p.Distribution(256), Bits(4), 4, p.RandomPartition),
        (p.Distribution(10_000), Bits(4), 4, p.AffinePartition),
        (p.Distribution(256), Bits(4), 1, p.BlockHadamard),
        (p.Distribution(256), Bits(8), 1, p.PlainSymbol),
        (p.Gaussian(256, 0.2), LocalPrivacy(12), 4, p.PrivUnitG),
        (p.Uniformity(256), Bits(1), 4, p.PublicCoinTester),
    ],
)
def test_best_protocol(problem, constraint, within, kind):
    assert type(p.best_protocol(problem, constraint, 100_000, ProtocolClass(within))) is kind


@pytest.mark.parametrize("kind", [p.SubsetSelection, p.HashedResponse, p.RandomPartition])
def test_memory_does_not_grow_as_users_times_symbols(kind):
    protocol, symbols = kind(1024, 1.0), np.arange(20_000) % 1024
    tracemalloc.start()
    protocol.estimate(reports := protocol.encode(symbols))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < reports.nbytes + 6e6


SUBSETS = p.SubsetSelection(6, 1.0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: SUBSETS.encode([0, 6]), r"symbols\[1\] is 6"),
        (lambda: SUBSETS.encode([-1]), "from 0 to 5"),
        (lambda: SUBSETS.encode([0.5]), "whole number"),
        (lambda: SUBSETS.encode([math.nan]), "whole number"),
        (lambda: SUBSETS.encode([0], rng=7), "Generator"),
        (lambda: SUBSETS.estimate([b"\x3f"]), r"reports\[0\] is not one"),
        (lambda: SUBSETS.estimate([b"ab"]), "must be 1 bytes"),
        (lambda: SUBSETS.unpack(b"a", 9), "take 7 bytes"),
        (lambda: replace(SUBSETS, epsilon=-1), "epsilon must be positive"),
        (lambda: p.SubsetSelection(6, bits=2), "takes one constraint: epsilon"),
        (lambda: p.RandomizedResponse(6, 1.0).estimate([b"\x06"]), "is not one"),
        (lambda: p.PlainSymbol(6, bits=2), "at least 3"),
        (lambda: p.CoordinateSampling(1, 1.0).encode([0, 2]), "0 or 1"),
        (lambda: p.PrivUnitG(2, 1.0).encode([[0, math.inf]]), "finite"),
        (lambda: p.BlockHadamard(6, bits=1).estimate([b"\x00"] * 3, range(3)), "needs a user with each id"),
        (lambda: p.best_protocol("laws", Bits(1), 9), "must be a Problem"),
        (lambda: simulate_risk(LAWS, Bits(1), 9, protocol=SUBSETS), "is not for"),
        (
            lambda: simulate_risk(
                p.Gaussian(2), Bits(1), 9, protocol=p.GaussianSigns(2, bits=1, noise_var=4)
            ),
            "is not for",
        ),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


@pytest.mark.parametrize(
    "protocol", [p.BlockHadamard(7, bits=2), p.BlockHadamard(3, 3.0), p.BlockHadamard(5, bits=2)], ids=repr
)
def test_a_short_last_block_hides_no_worse_law(protocol):
    found = max(
        protocol.risk(1000, law)
        for law in np.random.default_rng(8).dirichlet(np.full(protocol.dim, 1.5), 5000)
    )
    assert 0.99 * protocol.worst_risk(1000) < found <= protocol.worst_risk(1000)


def test_the_two_stages_can_run_apart():
    protocol = p.SequentialSigns(1, bits=1, radius=50)
    rows, first = np.random.default_rng(9).normal(31.4, 1, (3000, 1)), protocol.first_users
    early = protocol.encode(rows[:first])
    late = protocol.second_stage(early).encode(rows[first:], users=np.arange(first, 3000))
    np.testing.assert_array_equal(np.vstack([early, late]), protocol.encode(rows))
