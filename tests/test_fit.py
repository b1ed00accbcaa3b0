import json
from pathlib import Path

import fedshrink as fs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import optimize

LME4 = json.loads((Path(__file__).parent / "data/lme4.json").read_text())["fits"]
HEADER = ["group", "column", "n", "local", "estimate", "se", "low", "high", "flagged"]
both_ways = pytest.mark.parametrize("bits", [None, 3])


def draw(rng, groups, columns=1, between_var=1.0, sizes=(2, 3, 5, 8), correlation=0.5):
    """Records from the model, their groups, and the true means."""

    def normal(rows, correlation):
        return np.sqrt(1 - correlation) * rng.normal(size=(rows, columns)) + np.sqrt(
            correlation
        ) * rng.normal(size=(rows, 1))

    owners = np.repeat(np.arange(groups), rng.choice(sizes, groups))
    truth = np.sqrt(between_var) * normal(groups, correlation)
    return truth[owners] + normal(len(owners), 0.2), owners, truth


def error(result, truth):
    return np.mean((result.estimate - truth) ** 2)


@pytest.mark.parametrize("expected", LME4, ids=lambda fit: fit["column"])
def test_reml_equals_lme4(examples, expected):
    table = pd.read_csv(examples / expected["file"])
    result = fs.fit(table, by="group", estimator="reml")
    column = result.columns.index(expected["column"])
    estimates = pd.Series(result.estimate[:, column], result.groups)[expected["group"]]
    assert np.abs(estimates - expected["estimate"]).max() < 1e-5 * table[expected["column"]].std()
    population = result.population
    fitted = [population.mean[column], population.between_var[column], population.noise_var[column]]
    assert fitted == pytest.approx([expected["mu"], expected["tau2"], expected["sigma2"]], rel=1e-4)


def test_reml_from_summaries_equals_reml_from_records(flights):
    grouped = flights.groupby("group", sort=False)
    summaries = fs.Summaries.from_means(grouped.mean(), grouped.count(), sample_var=grouped.var())
    assert fs.fit(summaries, estimator="reml").estimate == pytest.approx(
        fs.fit(flights, "group", estimator="reml").estimate
    )


@pytest.mark.parametrize("seed", range(30))
def test_known_variances_reach_the_global_reml_optimum(seed):
    rng = np.random.default_rng(seed)
    variances = np.exp(rng.normal(0, 2, 6))
    means = rng.normal(0, np.sqrt(variances + rng.exponential()))
    if seed == 0:  # Fisher scoring never settles on these.
        means, variances = np.array([0.8, -0.5, -0.7, 0.4, -0.3, 0.1]), np.array([0.05, 0.6, 0.5, 1, 0.6, 1])

    def criterion(between):
        weights = 1 / (between + variances)
        return (
            np.log(weights.sum())
            - np.log(weights).sum()
            + weights @ (means - np.average(means, weights=weights)) ** 2
        )

    fitted = fs.fit(
        fs.Summaries.from_means(means, mean_var=variances), estimator="reml"
    ).population.between_var[0]
    best = optimize.brute(lambda t: criterion(np.exp(t[0])), [(-12, 8)], Ns=2000, full_output=True)[1]
    assert criterion(fitted) <= best + 1e-7


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize(("groups", "trials"), [(10, 200), (100, 30), (1000, 6)])
@pytest.mark.parametrize(("between_var", "most"), [(0.0, 1.0), (0.3, 0.97), (3.0, 0.97)])
def test_intervals_cover(bits, columns, groups, trials, between_var, most):
    rng, covered = np.random.default_rng(groups), []
    for seed in range(trials):
        records, owners, truth = draw(rng, groups, columns, between_var)
        result = fs.fit(records, by=owners, bits=bits, seed=seed)
        covered.append((result.low <= truth) & (truth <= result.high))
    assert 0.93 <= np.mean(covered) <= most


@both_ways
@pytest.mark.parametrize("missing", [0.0, 0.25])
def test_correlated_columns_inform_each_other(bits, missing):
    rng = np.random.default_rng(1)
    records, owners, truth = draw(rng, 3000, 5, between_var=0.5, correlation=0.95)
    records[rng.random(records.shape) < missing] = np.nan
    result = fs.fit(records, by=owners, bits=bits, seed=0)
    assert error(result, truth) < 0.65 * error(fs.fit(records, by=owners, estimator="reml"), truth)
    assert 0.93 < np.mean((result.low <= truth) & (truth <= result.high)) < 0.97


def test_the_joint_estimate_nears_the_bayes_rule():
    records, owners, _ = draw(np.random.default_rng(2), 20_000, 3, sizes=[2], correlation=0.8)
    result = fs.fit(records, by=owners)
    between, noise = 0.2 * np.eye(3) + 0.8, (0.8 * np.eye(3) + 0.2) / 2
    assert np.abs(result.estimate - result.local @ np.linalg.solve(between + noise, between)).mean() < 0.015


@both_ways
def test_noise_may_follow_group_size(bits):
    rng = np.random.default_rng(3)
    sizes = rng.choice([1, 2, 3, 10, 40], 2000)
    owners, truth = np.repeat(np.arange(2000), sizes), rng.normal(size=(2000, 1))
    records = truth[owners] + rng.normal(size=(len(owners), 1)) * (0.3 * sizes[owners, None] ** 0.6) ** 0.5
    result = fs.fit(records, by=owners, bits=bits, seed=0)
    assert result.population.noise_var == pytest.approx([0.3], rel=0.2)
    assert error(result, truth) < 0.8 * error(fs.fit(records, by=owners, estimator="reml"), truth)


@both_ways
@pytest.mark.parametrize("seed", range(4))
def test_a_client_in_the_wrong_unit_is_flagged_and_harms_no_other(bits, seed):
    records, owners, truth = draw(np.random.default_rng(seed), 30, 3, between_var=0.3)
    records, truth = records + 5, truth + 5
    clean = fs.fit(records, by=owners, bits=bits, seed=seed)
    records[owners == 0] *= 100
    result = fs.fit(records, by=owners, bits=bits, seed=seed)
    assert result.flagged[0].all()
    assert not result.flagged[1:].any()
    assert np.array_equal(result.estimate[0], result.local[0])
    assert np.mean((result.estimate - truth)[1:] ** 2) < 1.15 * np.mean((clean.estimate - truth)[1:] ** 2)


@pytest.mark.slow
@both_ways
def test_wide_data(bits):
    records, owners, truth = draw(
        np.random.default_rng(4), 40, 20_000, between_var=0.2, sizes=[3], correlation=0
    )
    result = fs.fit(records, by=owners, bits=bits, seed=0)
    assert error(result, truth) < 0.55 * np.mean((result.local - truth) ** 2)


def held_out_score(table, **options):
    """Groups train on a few of their records, and are scored against the mean of the others."""
    rng, (owners, _), values = np.random.default_rng(0), pd.factorize(table.group), table.iloc[:, 1:]
    sizes, variances, errors = np.bincount(owners), values.groupby(owners).var().to_numpy(), 0
    for seed in range(40):
        places = pd.Series(rng.random(len(owners))).groupby(owners).rank().to_numpy()
        training = (places <= np.minimum(rng.choice([1, 2, 3, 5, 10, 20], len(sizes)), sizes // 2)[owners])[
            :, None
        ]
        result = fs.fit(np.where(training, values, np.nan), by=owners, seed=seed, **options)
        rest = fs.summarize(np.where(training, np.nan, values), by=owners)
        squares = (np.array([result.estimate, result.local]) - rest.means) ** 2 - variances / np.maximum(
            rest.counts, 1
        )
        errors += np.sum(squares, axis=1, where=~np.isnan(squares[1]))
    return np.mean(errors[0] / errors[1])


# On these splits release 0.1 scored 0.369 and 0.678. Its successors may lose 0.015 and 0.025.
@pytest.mark.slow
@pytest.mark.parametrize(("name", "limit"), [("flights.csv", 0.384), ("ames.csv", 0.703)])
def test_held_out_score_on_real_data(examples, name, limit):
    table = pd.read_csv(examples / name)
    exact = held_out_score(table)
    assert exact < min(limit, held_out_score(table, estimator="reml") + 0.005)
    assert held_out_score(table, bits=3) < exact + 0.025


def test_check_matches_the_model():
    # With n records, the Bayes rule has T / (T + 1/n) of the local mean's error.
    sizes = (1, 2, 3, 5, 10, 20, 50)
    records, owners, _ = draw(np.random.default_rng(5), 150_000, 1, between_var=0.25, sizes=sizes)
    result = fs.check(pd.DataFrame({"g": owners, "x": records[:, 0]}), by="g", splits=2)
    ratios = [ratios["x"] for ratios in result.by_size.values()]
    assert ratios == pytest.approx([0.25 / (0.25 + 1 / n) for n in sizes], abs=0.03)
    assert list(result.table().records) == ["all", "1", "2", "3-4", "5-9", "10-19", "20-49", "50+"]
    assert f"{result.score:.2f}" in repr(result)


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (lambda t: t, pd.DataFrame),
        (lambda t: t.convert_dtypes(), pd.DataFrame),
        (lambda t: t.astype(object), pd.DataFrame),
        (lambda t: t.astype({"group": "category"}).set_index(t.index[::-1]), pd.DataFrame),
        (pl.from_pandas, pl.DataFrame),
        (lambda t: pl.from_pandas(t).cast({"group": pl.Categorical}).lazy(), pl.DataFrame),
        (lambda t: pa.Table.from_batches(pa.table(t).to_batches(1000)), pa.Table),
        (lambda t: t.to_dict("list"), pa.Table),
        (lambda t: t.to_dict("records"), pa.Table),
    ],
)
def test_every_kind_of_table(flights, convert, kind):
    expected = fs.fit(flights.iloc[:, 1:].to_numpy(), by=flights.group.to_numpy())
    table = fs.fit(convert(flights), by="group").table()
    assert isinstance(table, kind)
    table = pa.table(table)
    assert table.column_names == HEADER
    assert table["group"].to_pylist() == np.repeat(flights.group.unique(), 4).tolist()
    assert table["estimate"].to_numpy() == pytest.approx(expected.estimate.ravel())


def test_a_seed_repeats_a_coded_run(flights):
    first, again, other = (fs.fit(flights, "group", bits=3, seed=seed).estimate for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_round_in_which_every_group_is_in_the_pilot_says_so():
    result = fs.fit([1, 2, 4, 7], by=list("aabb"), bits=3)
    assert (result.traffic.pilot_clients, result.traffic.coded_clients) == (2, 0)
    assert "every client of the fit was in the pilot" in repr(result)


def test_users_text_stays_text_in_print():
    table = {
        "g": ["<b>", "<b>", "\x1b[2J", "\x1b[2J"],
        "<x>": [1, 2, 3, 5],
        "note": list("abcd"),
        "empty": [np.nan] * 4,
    }
    result = fs.fit(table, by="g")
    assert result.left_out == ("note", "empty")
    assert "'note', 'empty'" in repr(result)
    assert "\x1b" not in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<x>" not in result._repr_html_() + result.population._repr_html_()


@pytest.mark.parametrize(
    ("table", "options", "error", "words"),
    [
        ({"g": [1, 1], "x": [1, 2]}, {"by": "h"}, ValueError, "no column 'h'; its columns are 'g', 'x'"),
        ({"g": [1, 1], "x": [1, 2]}, {}, TypeError, "by must name"),
        ({"g": [1, None], "x": [1, 2]}, {"by": "g"}, ValueError, "no group id in row 1"),
        ({"g": [1, 1], "x": [1, np.inf]}, {"by": "g"}, ValueError, "value inf for group 1 in column 'x'"),
        ({"g": [1, 1], "x": ["1", "two"]}, {"by": "g"}, ValueError, "no column of numbers"),
        (pd.DataFrame({"g": [1, 1], "x": [1, "two"]}), {"by": "g"}, TypeError, "'x' holds 'two' in row 1"),
        ({"g": [1, 1], "x": [1, 2]}, {"by": "g", "values": ["x", "x"]}, ValueError, "more than once"),
        ({"g": [1, 1], "x": [np.nan] * 2}, {"by": "g"}, ValueError, "no values in column 'x'"),
        (pd.DataFrame({"g": [1], "x": [1.0]})[:0], {"by": "g"}, ValueError, "no rows"),
        ({"g": [1, 1], "x": [1, 2]}, {"by": "g", "estimator": "ml"}, ValueError, "estimator must be one of"),
        ({"g": [1, 1], "x": [1, 2]}, {"by": "g", "bits": 0}, ValueError, "bits must be at least"),
        ({"g": [1, 1], "x": [1, 2]}, {"by": "g", "noise_var": -1}, ValueError, "noise_var is -1"),
        ([1.0, 2.0], {"by": [1, 1, 2]}, ValueError, "an id for each of the 2 rows"),
        ("file.csv", {"by": "g"}, TypeError, "not a table"),
    ],
)
def test_bad_input(table, options, error, words):
    with pytest.raises(error, match=words):
        fs.fit(table, **options)
