import itertools
import json
import math
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from fedshrink import Bits, LocalPrivacy, bounds, protocols
from fedshrink.bounds import ProtocolClass
from scipy import special, stats

VALUES = json.loads((Path(__file__).parent / "data" / "lecture.json").read_text())
BSC = [[0.9, 0.1], [0.1, 0.9]]


def limit(k=None, eps=None):
    return Bits(k) if eps is None else LocalPrivacy(eps)


COMPUTED = {
    "eta_tv": lambda K: bounds.sdpi_tv(K),
    "eta_kl": lambda K: bounds.sdpi_kl(K),
    "eta_chi2_input": lambda K, P: bounds.sdpi_chi2(K, P),
    "eta_kl_input": lambda K, P: bounds.sdpi_kl(K, P).high,
    "ldp_mi_cap_nats": lambda eps: LocalPrivacy(eps).information_nats,
    "ldp_row_kl_cap_nats": lambda eps: LocalPrivacy(eps).row_kl_nats,
    "ldp_chi2_information_cap": lambda eps: LocalPrivacy(eps).chi2_information,
    "privunit_G_squared": lambda eps: LocalPrivacy(eps).gaussian_fisher,
    "quantized_gaussian_fisher": lambda theta, sigma, cuts: bounds.quantized_gaussian_fisher(
        cuts, theta, sigma**2
    ),
    "gaussian_trace_cap": lambda k, d: bounds.gaussian_trace_cap(Bits(k), d),
    "van_trees_1d": lambda total_fisher, a, b: bounds.van_trees(trace=total_fisher, width=b - a),
    "gaussian_lower_bound": lambda n, d, B, sigma, **rest: bounds.gaussian_risk(
        users=n, dim=d, radius=B, noise_var=sigma**2, constraint=limit(**rest)
    ),
    "bernoulli_lower_bound": lambda n, eps: bounds.bernoulli_risk(users=n, constraint=LocalPrivacy(eps)),
    "bernoulli_rr_worst_risk": lambda n, eps: protocols.CoordinateSampling(1, eps).worst_risk(n),
    "product_bernoulli_lower_bound": lambda n, d, k: bounds.product_bernoulli_risk(
        users=n, dim=d, constraint=Bits(k)
    ),
    "discrete_lower_bound": lambda n, d, **rest: bounds.distribution_risk(
        users=n, dim=d, constraint=limit(**rest)
    ),
    "subset_selection_n_times_risk": lambda d, eps, w, p: protocols.SubsetSelection(
        d, eps, size=w
    ).worst_risk(1),
    "oue_n_times_risk": lambda d, eps, p: protocols.UnaryEncoding(d, eps).worst_risk(1),
    "balanced_partition_n_times_risk": lambda d, k, p: protocols.RandomPartition(d, bits=k).worst_risk(1),
    "uniformity_min_users": lambda d, tv, each_error, **rest: bounds.uniformity_users(
        dim=d, distance=tv, error=each_error, constraint=limit(**rest)
    ),
}


@pytest.mark.parametrize("case", VALUES, ids=lambda case: case["name"])
def test_reference_values(case):
    assert COMPUTED[case["name"]](**case["parameters"]) == pytest.approx(case["value"], rel=case["rel_tol"])


def random_channel(rng, rows, columns, zeros=False):
    matrix = rng.dirichlet(np.full(columns, 0.7), rows)
    if zeros:
        matrix[:, 1:] *= rng.random((rows, columns - 1)) < 0.6
    return matrix / matrix.sum(1, keepdims=True)


def kl(p, q):
    return special.rel_entr(p, q).sum(-1)


@pytest.mark.parametrize("seed", range(8))
def test_no_pair_of_inputs_contracts_less_than_the_coefficients(seed):
    rng = np.random.default_rng(seed)
    matrix = random_channel(rng, 4, 5, zeros=seed % 2)
    p, q = rng.dirichlet(np.full(4, 0.4), (2, 20_000))
    assert (
        (kl(p @ matrix, q @ matrix) / kl(p, q)).max()
        <= bounds.sdpi_kl(matrix)
        <= bounds.sdpi_tv(matrix) + 1e-12
    )
    assert (np.abs((p - q) @ matrix).sum(1) / np.abs(p - q).sum(1)).max() <= bounds.sdpi_tv(matrix) + 1e-12
    law = rng.dirichlet(np.full(4, 3.0))
    low, high = bounds.sdpi_kl(matrix, law)
    assert (kl(p @ matrix, law @ matrix) / kl(p, law)).max() <= low * (1 + 1e-6)
    assert bounds.sdpi_chi2(matrix, law) <= low + 1e-12 <= high + 2e-12


@pytest.mark.parametrize("seed", range(4))
def test_the_free_coefficient_is_the_best_maximal_correlation_of_two_rows(seed):
    matrix = random_channel(np.random.default_rng(seed), 3, 4)
    best = max(
        bounds.sdpi_chi2(matrix[list(pair)], [weight, 1 - weight])
        for pair in itertools.combinations(range(3), 2)
        for weight in np.linspace(0.002, 0.998, 250)
    )
    assert bounds.sdpi_kl(matrix) == pytest.approx(best, rel=1e-4)


def test_closed_forms():
    assert bounds.sdpi_binary_symmetric(0.1) == pytest.approx(bounds.sdpi_kl(BSC))
    assert bounds.sdpi_erasure(0.3) == pytest.approx(bounds.sdpi_kl([[0.7, 0.3, 0], [0, 0.3, 0.7]]))
    grid = np.linspace(-8, 8, 321)
    blur = special.softmax(-((grid - grid[:, None]) ** 2) / (2 * 0.64), axis=1)
    signal = special.softmax(-(grid**2) / (2 * 0.36))
    assert bounds.sdpi_gaussian(0.36, 0.64) == pytest.approx(bounds.sdpi_chi2(blur, signal), rel=1e-4)
    assert bounds.sdpi_gaussian_tv(1, 0.64) == pytest.approx(bounds.sdpi_tv(blur[140:181]), rel=1e-3)


def test_tensorization_needs_a_fixed_input():
    other, laws = [[0.6, 0.4], [0.2, 0.8]], ([0.7, 0.3], [0.5, 0.5])
    product = bounds.sdpi_kl(np.kron(BSC, other), np.kron(*laws))
    assert bounds.sdpi_product(zip((BSC, other), laws, strict=True)).high == pytest.approx(
        product.low, rel=1e-4
    )
    assert bounds.sdpi_kl(np.kron(BSC, BSC)) > bounds.sdpi_kl(BSC) + 0.1


def test_le_cam_fano_and_assouad_stay_under_exact_bayes_risks():
    # A fair sign, seen through a bit that flips with chance 0.1.
    nats, risk = math.log(2) - stats.entropy([0.1, 0.9]), 1 - 0.8**2
    assert bounds.le_cam(2, information_nats=nats) <= bounds.le_cam(2, tv=0.8) == pytest.approx(0.2)
    assert (
        0
        < bounds.assouad(1, dim=5, information_nats=5 * nats)
        <= bounds.assouad(1, dim=5, tv=0.8)
        <= 5 * risk
    )
    # With no information about one of 16 unit vectors, the best guess is their mean.
    assert 0 < bounds.fano(math.sqrt(2), points=16, information_nats=0) <= 1 - 1 / 16
    assert bounds.fano(1, points=16, information_nats=9) == 0


def test_quantized_fisher_is_the_curvature_of_kl():
    matrix = random_channel(np.random.default_rng(1), 3, 4)
    law, jacobian, step = (
        np.array([0.2, 0.3, 0.5]),
        np.array([[1, 0], [0, 1], [-1, -1]]),
        np.array([1e-4, -3e-4]),
    )
    curvature = 2 * kl((law + jacobian @ step) @ matrix, law @ matrix)
    assert step @ bounds.quantized_fisher(law, jacobian, matrix) @ step == pytest.approx(curvature, rel=2e-3)


def test_no_channel_passes_the_trace_caps():
    law, jacobian = np.array([0.1, 0.2, 0.3, 0.4]), np.vstack([np.eye(3), -np.ones(3)])
    fisher, rng = bounds.quantized_fisher(law, jacobian, np.eye(4)), np.random.default_rng(2)
    best = max(
        np.trace(bounds.quantized_fisher(law, jacobian, np.eye(2)[list(cells)]))
        for cells in itertools.product(range(2), repeat=4)
    )
    assert 0.7 < best / bounds.fisher_trace_cap(Bits(1), fisher) <= 1
    for _ in range(200):
        lifted = math.e ** rng.integers(2, size=(4, 3))
        private = np.hstack([lifted, 1 + math.e - lifted]) / (3 + 3 * math.e)
        trace = np.trace(bounds.quantized_fisher(law, jacobian, private))
        assert trace <= bounds.fisher_trace_cap(LocalPrivacy(1), fisher)


def test_gaussian_cuts_keep_their_precision_in_the_tails():
    expected = math.exp(2 * stats.norm.logpdf(20) - stats.norm.logsf(20))
    assert bounds.quantized_gaussian_fisher([20]) == pytest.approx(expected, rel=1e-9, abs=0)
    assert bounds.quantized_gaussian_fisher(np.linspace(-9, 9, 4001), noise_var=4) == pytest.approx(
        1 / 4, rel=1e-4
    )


@pytest.mark.parametrize("dim", [4, 5])
def test_paninskis_cap_is_above_the_exact_chi_square(dim):
    matrix, users = random_channel(np.random.default_rng(dim), dim, 3), 6
    family = [bounds.paninski(signs, 0.35, dim) for signs in itertools.product([1, -1], repeat=2)]
    assert np.abs(family[0] - 1 / dim).sum() / 2 == pytest.approx(0.35)
    mixture = np.mean([reduce(np.kron, [bounds.message_law(law, matrix)] * users) for law in family], axis=0)
    exact = (mixture**2 / reduce(np.kron, [matrix.mean(0)] * users)).sum() - 1
    assert 0.3 < exact / bounds.paninski_chi2(matrix, users=users, distance=0.35) <= 1


def test_the_uniformity_bound_answers_both_ways():
    shared = {"dim": 64, "distance": 0.05, "constraint": LocalPrivacy(0.5)}
    users = round(bounds.uniformity_users(error=0.1, **shared))
    assert bounds.uniformity_error(users=users, **shared) == pytest.approx(0.1, rel=1e-2)


CONSTRAINTS = [Bits(1), Bits(3), Bits(12), *map(LocalPrivacy, [0.1, 1, 4, 12])]


@pytest.mark.slow
@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
@pytest.mark.parametrize("dim", [1, 2, 7, 64])
def test_no_bound_is_above_an_achieved_worst_risk(dim, constraint):
    problems = [protocols.Bernoulli(dim), protocols.Gaussian(dim, 0.5), protocols.Distribution(dim + 1)]
    for problem, users in itertools.product(problems, [1, 3, 100, 10**8]):
        bound = problem.lower_bound(constraint, users)
        achieved = protocols.best_protocol(problem, constraint, users + 64, ProtocolClass.PUBLIC_COINS)
        assert 0 < problem.lower_bound(constraint, users + 64) <= achieved.worst_risk(users + 64)
        if not isinstance(achieved, protocols.BlockHadamard):
            assert bound <= achieved.worst_risk(users)
        if isinstance(problem, protocols.Bernoulli):
            assert (
                0
                < bounds.sdpi_bernoulli_risk(users=users, dim=dim, constraint=constraint)
                <= achieved.worst_risk(users)
            )


@pytest.mark.parametrize(
    ("problem", "constraint"),
    [
        (protocols.Bernoulli(), LocalPrivacy(1)),
        (protocols.Bernoulli(8), Bits(1)),
        (protocols.Distribution(16), Bits(2)),
        (protocols.Gaussian(4, radius=0.05), Bits(1)),
    ],
)
def test_bounds_are_sharp_for_many_users(problem, constraint):
    achieved = protocols.best_protocol(problem, constraint, 10**12).worst_risk(10**12)
    assert 0.98 < problem.lower_bound(constraint, 10**12) / achieved <= 1


def test_without_a_limit_the_bound_for_laws_is_the_minimax_risk():
    bound = bounds.distribution_risk(users=400, dim=10, constraint=Bits(2000))
    assert bound == pytest.approx(0.9 / 21**2)


def test_a_rate_is_never_a_number():
    shared = {"dim": 256, "constraint": Bits(4)}
    rates = [
        bounds.mean_risk_rate(users=100, **shared),
        bounds.distribution_risk_rate(users=100, **shared),
        bounds.uniformity_users_rate(distance=0.5, **shared),
        bounds.uniformity_users_rate(distance=0.5, within=ProtocolClass.PRIVATE_COINS, **shared),
        bounds.hellinger_rate(users=100, contraction=0.01, constraint=Bits(1)),
    ]
    assert [rate.value for rate in rates] == pytest.approx([163.84, 0.16, 256, 1024, math.log(2)])
    for rate in rates:
        assert not rate.certified
        with pytest.raises(TypeError):
            float(rate)
    assert bounds.uniformity_users(distance=0.5, **shared).covers[-1] == ProtocolClass.PUBLIC_COINS


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: LocalPrivacy(0), "epsilon must be positive"),
        (lambda: LocalPrivacy(math.nan), "epsilon must be finite"),
        (lambda: Bits(0), "bits must be at least 1"),
        (lambda: Bits(1.5), "must be an integer"),
        (lambda: bounds.bernoulli_risk(users=9, constraint=1.0), r"Bits\(k\) or LocalPrivacy"),
        (lambda: bounds.sdpi_kl([[0.5, 0.6], [0.5, 0.5]]), r"sum of matrix\[0\]"),
        (lambda: bounds.sdpi_kl(BSC, [1.0]), "an entry for each"),
        (lambda: bounds.le_cam(1), "exactly one"),
        (lambda: bounds.fisher_trace_cap(Bits(1), [[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: bounds.uniformity_users(dim=8, distance=0.7, constraint=Bits(1)), "at most 0.5"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
