"""The default estimator on rare events, skewed values, heavy tails and wrong units."""

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

both_ways = pytest.mark.parametrize("bits", [None, 3])


def covered(result, truth):
    return (result.low <= truth) & (truth <= result.high)


def error_ratio(result, truth, among=slice(None)):
    return np.sum((result.estimate - truth)[among] ** 2) / np.sum((result.local - truth)[among] ** 2)


def owners_of(rng, groups, sizes=(3, 10, 30, 100)):
    return np.repeat(np.arange(groups), rng.choice(sizes, groups))


@pytest.mark.parametrize("distance", [0.0, 0.5, 2.0, 6.0, 40.0])
def test_the_tail_equals_its_integrals(distance):
    from fedshrink.model._prior import Tail

    def moment(power):
        far = integrate.quad(
            lambda u: u**power * np.exp(-u * distance**2 / 2) / 2, 0, 1, points=[1e-3, 1e-2]
        )[0]
        return 0.2 * far + 0.8 * np.exp(-(distance**2) / 2)

    tail = Tail.at(np.array([distance**2]), np.array([0.2]))
    found = [tail.density[0], tail.precision[0], tail.precision_square()[0]]
    assert found == pytest.approx([moment(0), moment(1) / moment(0), moment(2) / moment(0)], rel=1e-3)


DRAWS = {
    "rare events": lambda rng, m, owners: (
        (truth := rng.beta(0.6, 40, m)),
        rng.random(len(owners)) < truth[owners],
    ),
    "proportions": lambda rng, m, owners: (
        (truth := rng.beta(3, 2, m)),
        rng.random(len(owners)) < truth[owners],
    ),
    "counts": lambda rng, m, owners: ((truth := rng.gamma(1.0, 0.5, m)), rng.poisson(truth[owners])),
    "skewed": lambda rng, m, owners: (
        (truth := rng.lognormal(0, 0.6, m)),
        truth[owners] * rng.gamma(1.0, 1.0, len(owners)),
    ),
}


@both_ways
@pytest.mark.parametrize("kind", DRAWS)
def test_bounded_outcomes_are_covered_within_their_range(kind, bits):
    rng, everywhere, top = np.random.default_rng(0), [], []
    for seed in range(20):
        truth, records = DRAWS[kind](rng, 200, owners := owners_of(rng, 200))
        result = fs.fit(records, by=owners, bits=bits, seed=seed)
        assert ((result.low >= 0) & (result.low <= result.estimate) & (result.low < result.high)).all()
        assert result.high.max() <= 1 or records.max() > 1
        everywhere.append(hits := covered(result, truth[:, None])[:, 0])
        top.append(hits[np.argsort(-result.estimate[:, 0])[:20]])
    assert 0.93 <= np.mean(everywhere) < 0.985
    assert np.mean(top) >= 0.9


@both_ways
def test_a_column_without_events_has_intervals_of_some_width(bits):
    records = np.zeros((400, 2))
    records[0, 1] = 1
    result = fs.fit(records, by=np.arange(400) // 10, bits=bits, seed=0)
    assert (result.low[1:] == 0).all()
    # With no event in 400 trials, the rule of three allows a rate of 3 / 400.
    assert ((result.high > 3 / 400) & (result.high < 1)).all()


@both_ways
def test_other_columns_move_no_estimate_out_of_its_range(bits):
    rng = np.random.default_rng(1)
    owners = owners_of(rng, 500, (2, 5, 10))
    level = 2 * rng.normal(size=500)[owners] + rng.normal(size=len(owners))
    records = np.column_stack([level, level > 2, rng.poisson(np.exp(level / 2 - 1))]).astype(float)
    records[rng.random(records.shape) < 0.2] = np.nan
    result = fs.fit(records, by=owners, bits=bits, seed=0)
    assert result.low[:, 1:].min() >= 0
    assert result.high[:, 1].max() <= 1
    assert (result.low < result.high).all()


def test_a_plan_from_a_scale_learns_the_range_from_the_clients():
    rng = np.random.default_rng(2)
    owners = owners_of(rng, 300, (5, 10))
    records = np.column_stack([rng.random(len(owners)) < 0.03, rng.normal(0.5, 1, len(owners))])
    result = fs.fit(records, by=owners, plan=fs.Plan.from_scale(["0", "1"], 0, [0.2, 1], seed=1))
    assert result.traffic.pilot_bytes == 0
    assert result.low[:, 0].min() == 0
    assert result.population.model.outcome.support.tolist() == [0, 2]


@pytest.mark.parametrize("groups", [100, 1000])
@pytest.mark.parametrize("kind", ["sparse", "t(3)"])
def test_large_effects_are_left_almost_unshrunk(kind, groups):
    rng, shape = np.random.default_rng(3), (groups, 60_000 // groups)
    truth = (
        rng.standard_t(3, shape) if kind == "t(3)" else rng.normal(0, 5, shape) * (rng.random(shape) < 0.03)
    )
    result = fs.fit(fs.Summaries.from_means(truth + rng.normal(size=shape), se=1))
    large = np.abs(result.local) > 4
    assert covered(result, truth)[large].mean() >= 0.88
    assert error_ratio(result, truth, large) <= 1.8
    assert error_ratio(result, truth) < (0.7 if kind == "t(3)" else 0.15)


def test_a_poorly_known_population_does_no_harm():
    rng = np.random.default_rng(4)
    truth = rng.normal(0, 0.5, (200, 300))
    population = fs.fit(fs.Summaries.from_means(rng.normal(truth, 19), se=19)).population
    result = population.personalize(fs.Summaries.from_means(rng.normal(truth, 0.58), se=0.58))
    assert error_ratio(result, truth) <= 1
    assert covered(result, truth).mean() >= 0.93


@both_ways
@pytest.mark.parametrize("wrong", [35, 75])
@pytest.mark.parametrize("level", [0, 5])
def test_a_quarter_of_the_groups_in_the_wrong_unit_harm_no_other(level, wrong, bits):
    rng = np.random.default_rng(5)
    for seed in range(5):
        truth, owners = rng.normal(level, 0.7, (300, 1)), owners_of(rng, 300, (2, 3, 5, 8))
        records = rng.normal(truth[owners]) * np.where(owners < wrong, 1000, 1)[:, None]
        assert error_ratio(fs.fit(records, by=owners, bits=bits, seed=seed), truth, slice(wrong, None)) < 1


def test_with_three_groups_nothing_moves():
    result = fs.fit([3.0, -1, 1, 2, 0, 0.5, -0.5, 1, 0, 0.2], by=list("abbbcccccc"))
    assert np.array_equal(result.estimate, result.local)


ZERO_SE = {"g": list("abcdef"), "p": [0, 0, 0.10, 0.15, 0.2, 0.12], "se": [0, 0, 0.05, 0.06, 0.05, 0.04]}


@both_ways
@pytest.mark.parametrize("estimator", ["auto", "reml"])
def test_tied_exact_values_do_not_take_over_the_fit(estimator, bits):
    result = fs.fit(ZERO_SE, "g", se="se", estimator=estimator, bits=bits, seed=0)
    assert result.estimate[:2].tolist() == [[0], [0]]
    assert (result.estimate[2:] > 0.08).all()
    assert (result.se[2:] > 0.025).all()


def test_reml_refuses_tied_exact_values_that_leave_it_no_fit():
    with pytest.raises(ValueError, match="groups 'a', 'b' have equal values with a standard error of 0"):
        fs.fit(ZERO_SE | {"se": [0, 0, 1, 1, 1, 1]}, "g", se="se", estimator="reml")


@both_ways
def test_events_out_of_trials_give_the_answer_of_the_records(bits):
    rng = np.random.default_rng(6)
    _, records = DRAWS["proportions"](rng, 100, owners := owners_of(rng, 100, (1, 3, 30)))
    # Each group comes as two rows, which are pooled.
    table = (
        pd.DataFrame({"g": owners, "y": records})
        .groupby(["g", np.arange(len(owners)) % 2])
        .y.agg(["sum", "size"])
        .reset_index("g")
    )
    result, expected = (
        fs.fit(table, "g", trials="size", bits=bits, seed=1),
        fs.fit({"g": owners, "sum": records}, "g", bits=bits, seed=1),
    )
    np.testing.assert_allclose(
        [result.estimate, result.low, result.high],
        [expected.estimate, expected.low, expected.high],
        rtol=1e-7,
    )
    assert result.population.personalize({"sum": 2, "size": 10}).n.tolist() == [10]


@both_ways
def test_counts_with_exposure_near_the_gamma_posterior(bits):
    rng = np.random.default_rng(7)
    exposure, rates = rng.lognormal(8, 1, 3000), rng.gamma(4, 1e-4, 3000)
    table = {"g": np.arange(3000), "events": rng.poisson(rates * exposure), "years": exposure}
    result = fs.fit(table, "g", exposure="years", bits=bits, seed=0)
    oracle = stats.gamma(4 + table["events"], scale=1 / (1e4 + exposure))
    assert np.sum((result.estimate[:, 0] - rates) ** 2) < 1.03 * np.sum((oracle.mean() - rates) ** 2)
    assert 0.93 < covered(result, rates[:, None]).mean() < 0.97
    stored = fs.Population.from_json(result.population.to_json())
    assert np.array_equal(stored.personalize(table, "g", exposure="years").high, result.high)
    plan = fs.Plan.from_population(stored, seed=1)
    assert fs.fit(table, "g", exposure="years", plan=plan).population.mean == pytest.approx(4e-4, rel=0.05)
    for forgetful in (stored.personalize, plan.encode_all):
        with pytest.raises(ValueError, match="exposure"):
            forgetful(table, "g")


@pytest.mark.parametrize(
    ("events", "size", "role", "words"),
    [
        (5, 4, "trials", "events is 5 for group 'b' in column 'y'"),
        (0.5, 4, "trials", "events is 0.5 for group 'b'"),
        (1, 2.5, "trials", "trials is 2.5 for group 'b'"),
        (-1, 4, "exposure", "events is -1 for group 'b'"),
        (1, 0, "exposure", "exposure is 0 for group 'b'"),
    ],
)
def test_impossible_counts_are_refused(events, size, role, words):
    with pytest.raises(ValueError, match=words):
        fs.fit({"g": list("ab"), "y": [1, events], "n": [3, size]}, "g", **{role: "n"})


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("sizes", [(2,), (1, 3, 8), (200,)])
def test_check_predicts_the_true_gain_at_the_real_sizes(sizes, columns, bits):
    rng = np.random.default_rng(8)
    groups = 1500 if sizes == (200,) else 15_000
    owners = owners_of(rng, groups, sizes)
    truth = 0.4 * rng.normal(size=(groups, 1)) + 0.2 * rng.normal(size=(groups, columns))
    records = (
        truth[owners] + rng.normal(size=(len(owners), columns)) + 0.5 * rng.normal(size=(len(owners), 1))
    )
    predicted = fs.check(records, by=owners, bits=bits, splits=2).score
    assert predicted == pytest.approx(
        error_ratio(fs.fit(records, by=owners, bits=bits, seed=0), truth), abs=0.05
    )
