import json
import pickle
from pathlib import Path

import fedshrink as fs
import numpy as np
import pytest
from fedshrink import bounds, estimators, regret
from fedshrink.bounds._personalized import ball_prior_information
from scipy import integrate, stats

# Closed forms, worked out and checked by simulation apart from this package. Keys are the paper's letters.
VALUES = json.loads((Path(__file__).parent / "data/paper.json").read_text())


def evaluate(
    formula,
    m=1,
    n=1,
    d=1,
    sigma_o=1,
    sigma=1,
    center=0,
    spread=0,
    nu=0,
    s=0,
    sigma_s2=0,
    M=None,
    S=None,
    D=1,
    B=None,
):
    variances = {"noise_var": sigma_o**2 / n, "population_var": sigma**2}
    sizes = {"users": m, "dim": d, **variances}
    fixed, averaged = {"mean": center + spread * np.resize([1, -1], d)}, {"prior_var": s**2}
    printed, known = sizes | {"positive_part": False}, {"known_variance": True}
    own = sizes | {"channel_var": sigma_s2, "coordinates": M and M * d // m}
    formulas = {
        "local_mean": lambda: regret.local_mean(**sizes),
        "eq3": lambda: regret.pooled_mean(**sizes),
        "eq4_fixed_mu": lambda: regret.hyper_prior(**sizes, **fixed, **averaged, prior_mean=nu),
        "eq4_averaged": lambda: regret.hyper_prior(**sizes, **averaged),
        "bayes_mse_per_user": lambda: regret.bayes(**sizes).mse / m,
        "eq4_posterior_variance": lambda: estimators.hyper_prior_variance(m, **variances, **averaged),
        "eq6": lambda: regret.james_stein(**printed),
        "eq6_positive_part": lambda: regret.james_stein(**sizes),
        "eq7_fixed_mu": lambda: regret.hierarchical_james_stein(**printed, **fixed, **known),
        "eq7_positive_part": lambda: regret.hierarchical_james_stein(**sizes, **fixed, **known),
        "eq7_averaged": lambda: regret.hierarchical_james_stein(**printed, **averaged, **known),
        "eq8_fixed_mu": lambda: regret.hierarchical_james_stein(**printed, **fixed),
        "eq8_averaged": lambda: regret.hierarchical_james_stein(**printed, **averaged),
        "flat_js_fixed_mu": lambda: regret.flat_james_stein(**printed, **fixed),
        "flat_js_averaged": lambda: regret.flat_james_stein(**printed, **averaged),
        "hjs_on_decoded": lambda: regret.hierarchical_james_stein(**printed, **fixed, channel_var=sigma_s2),
        "own_known": lambda: regret.own_sample(**own, **known),
        "own_pooled": lambda: regret.own_sample(**own),
        # The stored value is for the rule without the positive part, which can only be larger.
        "own_known_js_across": lambda: regret.own_sample(**own, **known, **fixed, across=True),
        "own_known_shrunk_to_zero": lambda: regret.own_sample(**own, **known, **fixed, radius=D),
        "theorem_iv3_regret": lambda: bounds.paper_parameters(**sizes).regret,
        "theorem_iv3_b_bits": lambda: bounds.paper_parameters(**sizes).information_bits,
        "theorem_iv3_zipf_exponent": lambda: bounds.paper_parameters(**sizes).zipf_exponent,
        "theorem_iv3_length_bound_bits": lambda: bounds.paper_parameters(**sizes).budget_bits,
        "van_trees_below_sign_scheme": lambda: bounds.personalized_regret(**sizes, bits=B, radius=D),
        "fano_explicit_bound": lambda: bounds.fano_regret(**sizes, bits=B, radius=D),
        "le_cam_bound": lambda: bounds.le_cam_regret(**variances),
        "kappa": lambda: ball_prior_information(d),
    }
    return formulas[formula.removesuffix("_subset").removesuffix("_uniform_noise")]()


@pytest.mark.parametrize("case", VALUES, ids=lambda case: case["formula"])
def test_reference_values(case):
    value, expected = evaluate(case["formula"], **case["parameters"]), case["closed_form"]
    if case["formula"] == "own_known_js_across":
        assert 0.8 * expected < value < expected
    else:
        # The pooled rule's double integral has a kink, on both sides of this comparison.
        assert value == pytest.approx(expected, rel=1e-4 if "pooled" in case["formula"] else 1e-9)


A, V, T, PRIOR = 0.5, 0.3, 0.9, 0.2


def rotation(x, coordinates):
    return (np.arange(x.shape[1]) - coordinates * np.arange(len(x))[:, None]) % x.shape[1] < coordinates


def cases(positive):
    part = {"positive_part": positive}
    return {
        "james_stein": (
            lambda x, y: estimators.james_stein(x, A, positive),
            lambda *s, **_: regret.james_stein(*s, **part),
        ),
        "eq7": (
            lambda x, y: estimators.hierarchical_james_stein(x, A, V, positive),
            lambda *s, **m: regret.hierarchical_james_stein(*s, **m, **part, known_variance=True),
        ),
        "eq8": (
            lambda x, y: estimators.hierarchical_james_stein(x, A, None, positive),
            lambda *s, **m: regret.hierarchical_james_stein(*s, **m, **part),
        ),
        "eq8 decoded": (
            lambda x, y: estimators.hierarchical_james_stein(y, A + T, None, positive),
            lambda *s, **m: regret.hierarchical_james_stein(*s, **m, **part, channel_var=T),
        ),
        "flat": (
            lambda x, y: estimators.flat_james_stein(x, A, positive),
            lambda *s, **m: regret.flat_james_stein(*s, **m, **part),
        ),
    }


def own(known=True, coordinates=None, **options):
    return (
        lambda x, y: estimators.own_sample(
            x, y, A, T, V if known else None, sent=coordinates and rotation(x, coordinates), **options
        ),
        lambda *s, **m: regret.own_sample(
            *s, **m, channel_var=T, known_variance=known, coordinates=coordinates, **options
        ),
    )


RULES = {
    f"{name}, positive part {positive}": rule
    for positive in (True, False)
    for name, rule in cases(positive).items()
} | {
    "local": (
        lambda x, y: estimators.local_mean(np.stack([x - 1, x + 1], axis=1)),
        lambda *s, **_: regret.local_mean(*s),
    ),
    "eq3": (lambda x, y: estimators.pooled_mean(x, A, V), lambda *s, **_: regret.pooled_mean(*s)),
    "eq4": (
        lambda x, y: estimators.hyper_prior(x, A, V, 0.0, PRIOR),
        lambda *s, mean=None, **_: regret.hyper_prior(*s, prior_var=PRIOR, mean=mean),
    ),
    "own": own(),
    "own unknown": own(known=False),
    "own subset": own(coordinates=3),
    "own across": own(across=True),
    "own radius": own(radius=0.5),
}


def assert_simulation_agrees(rule, users, dim, averaged, trials=3000):
    estimate, formula = rule
    rng, fixed, losses = np.random.default_rng(0), np.linspace(-0.2, 0.6, dim), []
    for _ in range(trials):
        mean = rng.normal(0, np.sqrt(PRIOR), dim) if averaged else fixed
        truth = rng.normal(mean, np.sqrt(V), (users, dim))
        x = rng.normal(truth, np.sqrt(A))
        guess = estimate(x, rng.normal(x, np.sqrt(T)))
        losses.append([np.sum((guess - estimators.bayes(x, A, V, mean)) ** 2), np.sum((guess - truth) ** 2)])
    expected = formula(users, dim, A, V, **({"prior_var": PRIOR} if averaged else {"mean": fixed}))
    assert (np.abs(np.mean(losses, axis=0) - [expected, expected.mse]) < 4 * stats.sem(losses)).all()


@pytest.mark.slow
@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_regret_and_mse_match_simulation(rule, averaged):
    assert_simulation_agrees(RULES[rule], 9, 8, averaged)


@pytest.mark.parametrize(("users", "dim"), [(1, 1), (1, 6), (2, 2), (3, 1), (3, 3), (4, 4)])
@pytest.mark.parametrize("rule", ["james_stein", "eq7", "eq8", "flat"])
def test_small_sizes_reduce_as_documented(rule, users, dim):
    assert_simulation_agrees(cases(True)[rule], users, dim, False, trials=1000)


def test_a_wrong_formula_would_be_seen():
    estimate, formula = cases(True)["eq8"]
    with pytest.raises(AssertionError):
        assert_simulation_agrees(
            (estimate, lambda users, *rest, **mean: formula(users + 1, *rest, **mean)), 9, 8, False
        )


@pytest.mark.parametrize("dim", [8, 1000, 10**6])
@pytest.mark.parametrize("noncentrality", [0, 3, 2000, 1e6, 1e9, 1e13])
def test_eq7_is_stable_against_an_integral(dim, noncentrality):
    # K = 3 + (k - 2) L E[1 / chi2(k + 2, L)], with the mean as a Laplace integral.
    k = dim - 1
    rate = (k + noncentrality) / 2
    integral = integrate.quad(
        lambda y: np.exp(-k / 2 * y / rate + noncentrality / 2 * np.expm1(-y / rate)), 0, np.inf, epsrel=1e-12
    )[0]
    mean = np.sqrt(noncentrality / dim) * np.resize([1, -1], dim)
    printed, positive = (
        regret.hierarchical_james_stein(1, dim, 1, 0, mean=mean, known_variance=True, positive_part=part)
        for part in (False, True)
    )
    assert printed == pytest.approx(3 + (k - 2) * noncentrality * integral / (2 * rate), rel=1e-8)
    assert 1 < positive <= printed * (1 + 1e-12)


@pytest.mark.parametrize("prior_var", [0, 1e-6, 1, 1e8])
def test_a_million_coordinates(prior_var):
    sizes = (1000, 10**6, 0.1, 1.0)
    eq7, eq8 = (
        regret.hierarchical_james_stein(*sizes, prior_var=prior_var, known_variance=known)
        for known in (True, False)
    )
    assert 0 < eq7 < eq8 < eq7 + 2.01 * 0.01 / 1.1
    assert 0 < regret.flat_james_stein(*sizes, prior_var=prior_var) <= regret.local_mean(*sizes)


def test_efron_and_morris():
    # Hits in 45 times at bat, from Efron and Morris (1975). Their shrinkage factor is 0.212.
    averages = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7]) / 45
    center = averages.mean()
    estimates = estimators.james_stein(averages, center * (1 - center) / 45)
    assert (estimates - center) / (averages - center) == pytest.approx(0.212, abs=5e-4)


@pytest.mark.parametrize("positive_part", [True, False])
@pytest.mark.parametrize("population_var", [None, 0.5])
def test_z_scored_and_constant_columns(positive_part, population_var):
    x = stats.zscore(np.random.default_rng(0).normal(size=(30, 6)))
    estimates = estimators.hierarchical_james_stein(x, 0.3, population_var, positive_part)
    assert estimates == pytest.approx(x * estimates[0, 0] / x[0, 0])
    assert 0.5 < estimates[0, 0] / x[0, 0] < 1
    assert estimators.hierarchical_james_stein(
        np.full((7, 5), 0.1), 1, population_var, positive_part
    ) == pytest.approx(0.1)


def test_the_positive_part_never_reverses_the_order():
    x = [9.9, 10, 10, 10, 10.1]
    assert estimators.james_stein(x, 1) == pytest.approx(10)
    assert estimators.james_stein(x, 1, positive_part=False)[0] > 10


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: estimators.james_stein([1, np.nan], 1), r"x\[1\] is nan"),
        (lambda: estimators.james_stein([], 1), "shape"),
        (lambda: estimators.james_stein([1, 2], 0), "noise_var must be positive"),
        (lambda: estimators.bayes([1, 2], 1, -1, 0), "population_var must be at least 0"),
        (lambda: estimators.own_sample([1, 2, 3], [1, 2, 3], 1, 1), "needs 3 coordinates"),
        (lambda: regret.flat_james_stein(5, 5, 1, 1), "mean or prior_var"),
        (
            lambda: bounds.fano_regret(users=9, dim=4, noise_var=1, population_var=1, bits=1),
            "dim must be at least 5",
        ),
        (
            lambda: bounds.personalized_regret(users=9, dim=4, noise_var=1, population_var=1, bits=-1),
            "bits must be at least 0",
        ),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("users", [4, 100, 10**5])
@pytest.mark.parametrize("dim", [5, 64, 10**5])
@pytest.mark.parametrize("information", [0.01, 1, 8])
@pytest.mark.parametrize("radius", [0.01, 1, 100])
def test_no_certified_bound_passes_an_achieved_regret(users, dim, information, radius):
    sizes = {"users": users, "dim": dim, "noise_var": 0.1, "population_var": 1.0}
    achieved = regret.own_sample(
        **sizes, channel_var=1.1 / (4**information - 1), known_variance=True, radius=radius, mean=radius
    )
    van_trees = bounds.personalized_regret(**sizes, bits=information * dim, radius=radius)
    assert bounds.fano_regret(**sizes, bits=information * dim, radius=radius) < van_trees <= achieved
    assert achieved <= van_trees * ball_prior_information(dim) * (1 + 1e-9)


def test_kappa_and_le_cam_constants():
    assert [ball_prior_information(dim) for dim in (1, 3, 64, 256)] == pytest.approx(
        [np.pi**2, 4 * np.pi**2 / 9, 1.348, 1.138], abs=5e-4
    )
    assert (
        ball_prior_information(20_000) > ball_prior_information(20_002) > ball_prior_information(20_004) > 1
    )
    assert bounds.le_cam_regret(noise_var=1, population_var=0, exact=True) == pytest.approx(0.331, abs=5e-4)


def test_a_rate_cannot_pass_for_a_bound():
    sizes = {"dim": 16, "noise_var": 0.1, "population_var": 1.0}
    bound, rate = bounds.minimax_regret(**sizes), bounds.constrained_regret_rate(users=100, bits=1, **sizes)
    assert (bound.certified, rate.certified, bounds.regret_rate(**sizes).certified) == (True, False, False)
    assert bound == regret.pooled_mean(100, **sizes)
    assert rate.value == pytest.approx(bound * 16 / np.log(100))
    assert repr(pickle.loads(pickle.dumps(bound))) == repr(bound)
    with pytest.raises(TypeError):
        float(rate)


def test_the_channel_noise_of_theorem_iv3_is_capped():
    assert fs.bounds.paper_parameters(
        users=100, dim=16, noise_var=0.1, population_var=1e-6
    ).channel_var == pytest.approx(0.1)
