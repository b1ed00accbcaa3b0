"""Covariates, case mix, parents and weights."""

import json
from pathlib import Path

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink.cli import main

REFERENCE = json.loads((Path(__file__).parent / "data/structure.json").read_text())
both_ways = pytest.mark.parametrize("bits", [None, 3])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pastes_nested", {"parent": "parent"}),
        ("pastes_unbalanced", {"parent": "parent"}),
        ("bcg_latitude", {"mean_var": "mean_var", "covariates": "x"}),
        ("schools_nested_known", {"mean_var": "mean_var", "parent": "parent"}),
        ("sleep_record_covariate", {"adjust": "x"}),
        ("sleep_survey_weights", {"weights": "weight"}),
        ("tied_exact_values", {"mean_var": "mean_var"}),
    ],
)
def test_reml_equals_lme4_and_metafor(name, options):
    expected = REFERENCE[name]
    result = fs.fit(
        {key: expected.get(key, range(len(expected["y"]))) for key in ("group", "y", *options.values())},
        "group",
        "y",
        estimator="reml",
        **options,
    )
    population, order = result.population, np.argsort(result.groups)
    found = {
        "estimate": result.estimate[order, 0],
        "se": result.se[order, 0],
        "beta": [each[0] for each in population.coefficients.values()],
        "beta_se": [each[0] for each in population.coefficient_se.values()],
        "between_var": population.between_var[0],
        "parent_var": population.parent_var[0],
        "noise_var": population.noise_var and population.noise_var[0],
    }
    for key in found.keys() & expected.keys():
        assert found[key] == pytest.approx(np.array(expected[key]), rel=1e-5, abs=1e-7), key


def draw(rng, groups, effect=1.0, columns=1, parents=None):
    """A table with every kind of structure, and each group's true means at the overall mix."""
    owners = np.repeat(np.arange(groups), rng.choice([2, 5, 8, 12], groups))
    district, kind, poverty = (
        rng.integers(parents or groups // 6, size=groups),
        rng.integers(4, size=groups),
        rng.normal(30, 10, groups),
    )
    age, sex = rng.normal(50 + 5 * rng.normal(size=groups)[owners], 8), rng.random(len(owners)) < 0.4
    explained = 0.07 * (poverty - 30) + 0.4 * kind + 0.7 * rng.normal(size=groups)[district]
    truth = effect * explained[:, None] + 0.4 * rng.normal(size=(groups, columns))
    values = (
        truth[owners]
        + effect * (0.08 * (age - age.mean()) + 0.5 * (sex - sex.mean()))[:, None]
        + rng.normal(size=(len(owners), columns))
    )
    table = (
        pd.DataFrame(values)
        .add_prefix("y")
        .assign(
            g=owners,
            district=district[owners],
            kind=np.array(list("wxyz"))[kind[owners]],
            poverty=poverty[owners],
            age=age,
            sex=np.where(sex, "f", "m"),
            weight=rng.lognormal(0, 0.4, len(owners)),
        )
    )
    return table, truth


EVERYTHING = {
    "covariates": ["poverty", "kind"],
    "adjust": ["age", "sex"],
    "parent": "district",
    "weights": "weight",
}


def error(result, truth):
    return np.mean((result.estimate - truth) ** 2)


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("estimator", ["auto", "reml"])
@pytest.mark.parametrize("groups", [40, 300])
@pytest.mark.parametrize("roles", [["adjust"], ["adjust", "covariates"], ["adjust", "parent"], EVERYTHING])
def test_intervals_cover(roles, groups, estimator, bits):
    rng, covered = np.random.default_rng(0), []
    for seed in range(2400 // groups):
        table, truth = draw(rng, groups)
        result = fs.fit(table, "g", "y0", bits, seed, estimator, **{role: EVERYTHING[role] for role in roles})
        covered.append((result.low <= truth) & (truth <= result.high))
    assert 0.93 <= np.mean(covered) <= 0.97


@both_ways
@pytest.mark.parametrize("columns", [1, 3])
def test_each_kind_of_structure_cuts_the_error(columns, bits):
    table, truth = draw(np.random.default_rng(1), 900, columns=columns)
    table.iloc[::7, columns - 1] = np.nan
    options, errors = {}, []
    for role in ("adjust", "covariates", "parent", None):
        errors.append(error(fs.fit(table, "g", list(table.columns[:columns]), bits, 0, **options), truth))
        options[role] = EVERYTHING.get(role)
    assert (np.array(errors[1:]) < 0.97 * np.array(errors[:-1])).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"covariates": "poverty"},
        {"covariates": ["poverty", "kind"]},
        {"covariates": "many"},
        {"parent": "district"},
    ],
)
def test_what_tells_nothing_costs_little(options):
    rng, costs = np.random.default_rng(2), []
    for _ in range(100):
        table, truth = draw(rng, 50, effect=0)
        plain = fs.fit(table, "g", "y0")
        told = fs.fit(table.assign(many=table.district.astype(str)), "g", "y0", **options)
        costs.append([error(told, truth) - error(plain, truth), np.mean((plain.local - truth) ** 2)])
    assert np.divide(*np.sum(costs, axis=0)) < 0.03


def test_weights_give_the_weighted_mean_and_kishs_count():
    summary = fs.summarize({"y": [1.0, 2.0, 4.0, 9.0], "w": [1, 1, 2, 0]}, weights="w")
    assert [summary.means[0, 0], summary.counts[0, 0]] == pytest.approx([11 / 4, 16 / 6])


@pytest.mark.parametrize("estimator", ["auto", "reml"])
def test_a_stored_population_serves_new_clients(estimator):
    table, _ = draw(np.random.default_rng(3), 200, columns=2)
    result = fs.fit(table, "g", ["y0", "y1"], estimator=estimator, **EVERYTHING)
    population, mine = fs.Population.from_json(result.population.to_json()), table[table.g == 3]
    assert population.personalize(table, "g").table().equals(result.table())
    known, new = population.personalize(mine), population.personalize(mine.assign(district="new"))
    assert known.estimate == pytest.approx(result.estimate[3])
    assert (new.se > known.se).all()
    assert (new.shrinkage < known.shrinkage).all()
    with pytest.raises(ValueError, match="knows the levels 'w', 'x', 'y', 'z', not 'v'"):
        population.personalize(mine.assign(kind="v"))
    with pytest.raises(ValueError, match="no column 'poverty'"):
        population.personalize(mine.drop(columns="poverty"))


def test_a_client_without_records_gets_the_regression():
    table, _ = draw(np.random.default_rng(4), 200)
    population = fs.fit(table, "g", "y0", covariates=["poverty", "kind"], parent="district").population
    result = population.personalize(covariates={"kind": "y", "poverty": 45}, parent="new")
    coefficients = population.coefficients
    assert result.estimate == pytest.approx(
        coefficients["(intercept)"] + 45 * coefficients["poverty"] + coefficients["kind=y"]
    )
    assert result.se**2 > population.between_var + population.parent_var


@pytest.mark.slow
def test_a_round_across_machines_and_through_files(tmp_path, monkeypatch):
    table, _ = draw(np.random.default_rng(5), 80)
    monkeypatch.chdir(tmp_path)
    table.to_csv("all.csv", index=False)
    table[table.g < 16].to_csv("pilot.csv", index=False)
    clients = dict(list(table.groupby("g")))
    pilot = {client: clients[client] for client in range(16)}
    plan = fs.Plan.from_json(fs.Plan.from_pilot(pilot, seed=1, columns="y0", **EVERYTHING).to_json())
    population = plan.combine({client: plan.encode(rows, client) for client, rows in clients.items()}, pilot)
    roles = "--covariates poverty,kind --adjust age,sex --parent district --weights weight"
    for command in (
        f"plan pilot.csv --by g --values y0 {roles} --seed 1 -o plan.json",
        "encode all.csv --by g --plan plan.json -o inbox",
        "combine inbox --plan plan.json --pilot pilot.csv --by g -o population.json",
        "personalize all.csv --by g --population population.json -o coded.csv",
        f"estimate all.csv --by g {roles} --check -o exact.csv",
    ):
        assert main(command.split()) == 0
    exact = fs.fit(table, "g", **EVERYTHING)
    assert pd.read_csv("exact.csv").estimate.to_numpy() == pytest.approx(exact.estimate[:, 0])
    coded = pd.read_csv("coded.csv").estimate.to_numpy()
    assert coded == pytest.approx(population.personalize(table, "g").estimate[:, 0], abs=1e-5)
    assert np.mean(((coded - exact.estimate[:, 0]) / exact.se[:, 0]) ** 2) < 0.1


def test_a_client_of_few_records_sends_no_cross_products():
    plan = fs.Plan.from_scale("y", 0, 1, seed=1, adjust="x")
    few, more = (plan.encode({"y": np.arange(size) % 2, "x": np.arange(size)}, "a") for size in (3, 4))
    # Cross-products of a value and one covariate are three numbers of four bytes.
    assert 11 <= len(more) - len(few) <= 14


@both_ways
@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (
            lambda t: t.assign(twice=2 * t.poverty + 1),
            {"covariates": ["poverty", "twice"]},
            "'twice' is a combination",
        ),
        (lambda t: t.assign(poverty=0.1), {"covariates": "poverty"}, "'poverty' is the same throughout"),
        (lambda t: t.assign(poverty=1e-70 * t.poverty), {"covariates": "poverty"}, "rescale it"),
        (
            lambda t: t.assign(y0=t.y0.where(t.kind != "x")),
            {"covariates": "kind"},
            "no group with a value has the level 'x'",
        ),
        (lambda t: t.assign(kind="x"), {"covariates": "kind"}, "'kind' is the same throughout"),
        (lambda t: t.assign(age=0.1), {"adjust": "age"}, "'age' is the same throughout"),
        (lambda t: t.assign(months=12 * t.age), {"adjust": ["age", "months"]}, "'months' is a combination"),
        (
            lambda t: t.assign(kind=t.g.astype(str)),
            {"covariates": "kind"},
            "29 terms, too many for 30 groups",
        ),
        (
            lambda t: t.assign(poverty=t.poverty.where(t.g != 4)),
            {"covariates": "poverty"},
            "group 4 has no value in 'poverty'",
        ),
        (lambda t: t, {"covariates": "age"}, "group 0 has more than one value in 'age'.*use adjust"),
        (
            lambda t: t.assign(sex=t.sex.where(t.index != 0)),
            {"adjust": "sex"},
            "a record of group 0 has no value in 'sex'",
        ),
        (
            lambda t: t.assign(district=t.index),
            {"parent": "district"},
            "group 0 has more than one value in 'district'",
        ),
        (
            lambda t: t.assign(weight=t.weight.where(t.g != 2, -1)),
            {"weights": "weight"},
            "group 2 has a negative weight",
        ),
        (lambda t: t, {"weights": "weight", "se": "age"}, "need a row for each record"),
    ],
)
def test_what_cannot_be_fitted_is_named(change, options, words, bits):
    with pytest.raises(ValueError, match=words):
        fs.fit(change(draw(np.random.default_rng(6), 30)[0]), "g", "y0", bits, **options)


@pytest.mark.parametrize("estimator", ["auto", "reml"])
@pytest.mark.parametrize("parent", [lambda t: 0 * t.g, lambda t: t.g])
def test_one_parent_for_all_or_one_for_each_changes_little(parent, estimator):
    table, _ = draw(np.random.default_rng(7), 200)
    plain, nested = (
        fs.fit(table, "g", "y0", estimator=estimator),
        fs.fit(table.assign(p=parent(table)), "g", "y0", estimator=estimator, parent="p"),
    )
    assert np.abs((nested.estimate - plain.estimate) / plain.se).max() < 0.2
    assert nested.se == pytest.approx(plain.se, rel=0.15)


@pytest.mark.parametrize("name", ["poverty", "age"])
def test_a_coded_round_is_not_moved_by_a_timestamps_offset(name):
    table, _ = draw(np.random.default_rng(8), 120)
    near, far = (
        fs.fit(table.assign(**{name: table[name] + offset}), "g", "y0", 3, 1, **EVERYTHING)
        for offset in (0, 1.7e9)
    )
    assert far.estimate == pytest.approx(near.estimate, abs=1e-4)


@pytest.mark.parametrize("estimator", ["auto", "reml"])
def test_withheld_cross_products_are_not_taken_for_zero_noise(estimator):
    rng = np.random.default_rng(9)
    owners, x = np.arange(400).repeat(8), rng.normal(size=3200)
    full, sparse = rng.normal(size=(2, 400))[:, owners] + x + rng.normal(size=(2, 3200))
    sparse[(np.arange(3200) % 8 > 2) & (owners % 4 > 0)] = np.nan
    table = {"g": owners, "x": x, "full": full, "sparse": sparse}
    population = fs.fit(table, "g", bits=3, seed=1, estimator=estimator, adjust="x").population
    assert population.noise_var == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize("estimator", ["auto", "reml"])
@pytest.mark.parametrize("lacking", ["w", "x"])
def test_an_adjusted_column_may_lack_a_level_of_a_covariate(lacking, estimator):
    table, truth = draw(np.random.default_rng(10), 200, columns=2)
    table["y1"] = table.y1.where(table.kind != lacking)
    result = fs.fit(table, "g", ["y0", "y1"], estimator=estimator, **EVERYTHING)
    assert ((result.low < truth) & (truth < result.high)).mean() > 0.9


def test_a_long_level_is_known_when_read_as_a_number():
    table, _ = draw(np.random.default_rng(11), 60)
    table["kind"] = table.kind.where(table.kind != table.kind[0], "12345678")
    population, mine = fs.fit(table, "g", "y0", covariates="kind").population, table[table.g == 0]
    assert (
        population.personalize(mine.assign(kind=12345678)).estimate == population.personalize(mine).estimate
    )


def test_values_too_small_for_a_coded_adjustment_are_refused():
    table, _ = draw(np.random.default_rng(8), 30)
    with pytest.raises(ValueError, match="rescale them"):
        fs.fit(table.assign(y0=table.y0 * 1e-70), "g", "y0", 3, adjust="age")
