"""Columns inform each other at any width."""

import json
import tracemalloc
from unittest.mock import patch

import fedshrink as fs
import numpy as np
import pytest
from fedshrink.federated._schedule import plan_schedule
from fedshrink.model import Factors, Joint


def draw(groups, columns, between=0.8, noise=0.0, seed=0):
    """Records, their groups and the true means, with these correlations between any two columns."""
    rng = np.random.default_rng(seed)

    def normal(rows, shared):
        own, common = rng.normal(size=(rows, columns)), rng.normal(size=(rows, 1))
        return np.sqrt(1 - shared) * own + np.sqrt(shared) * common

    owners, truth = (
        np.repeat(np.arange(groups), rng.choice([1, 2, 3, 5, 10], groups)),
        normal(groups, between),
    )
    return truth[owners] + 2 * normal(len(owners), noise), owners, truth


def error(result, truth):
    return np.mean((result.estimate - truth) ** 2)


def error_apart(records, owners, truth):
    with patch("fedshrink.model._auto.fit_joint", return_value=None):
        return error(fs.fit(records, by=owners), truth)


def coverage(result, truth):
    return np.mean((result.low <= truth) & (truth <= result.high))


def dense(factors):
    return factors.loadings @ factors.loadings.T + np.diag(factors.rest)


@pytest.mark.parametrize("counts", ["equal", "whole", "fractions"])
def test_the_correction_is_the_normal_posterior_of_the_full_matrices(counts):
    rng, shape = np.random.default_rng(0), (1500, 7)
    loadings = rng.uniform(-0.6, 0.6, (7, 2))
    between = Factors(rng.normal(size=(7, 2)), rng.uniform(0.1, 1, 7))
    noise, unit = Factors(loadings, 1 - (loadings**2).sum(1)), 10.0 ** rng.integers(-5, 5, 7)
    counts = {
        "equal": np.full(shape, 3),
        "whole": np.where(rng.random((1500, 1)) < 0.9, 2, rng.integers(0, 4, shape)),
        "fractions": rng.uniform(1, 9, shape) * (rng.random(shape) < 0.8),
    }[counts]
    seen, between_var = counts > 0, between.variance()
    noise_var, values = seen * 2 / np.maximum(counts, 1), rng.normal(size=shape) * seen
    pull = np.where(seen, noise_var / (between_var + noise_var), 1.0)
    move, factor = Joint(unit, between, noise, np.zeros(7), 1.0).correction(
        counts, values * unit, noise_var * unit**2, pull, between_var * unit**2, unit**2
    )
    for row in range(0, 1500, 7):
        has, shared = seen[row], np.sqrt(noise_var[row] * counts[row] / counts[row].max())
        within = dense(noise) * np.outer(shared, shared)
        np.fill_diagonal(within, noise_var[row])
        gain = dense(between)[:, has] @ np.linalg.inv((dense(between) + within)[np.ix_(has, has)])
        mean, variance = gain @ values[row, has], np.diag(dense(between) - gain @ dense(between)[has])
        assert (1 - pull[row]) * values[row] + move[row] / unit == pytest.approx(mean, abs=1e-6)
        assert factor[row] * pull[row] * between_var == pytest.approx(variance, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [8, 32, 33, 65, 256])
@pytest.mark.parametrize(("between", "noise"), [(0.8, 0.0), (0.0, 0.8)])
def test_there_is_no_cliff_and_intervals_cover(columns, between, noise):
    errors, covered = [], []
    for seed in range(max(4, 200 // columns)):
        records, owners, truth = draw(200, columns, between, noise, seed)
        result = fs.fit(records, by=owners)
        errors.append(error(result, truth) / error_apart(records, owners, truth))
        covered.append(coverage(result, truth))
    assert np.mean(errors) < (0.7 if columns == 8 else 0.56)
    assert 0.93 < np.mean(covered) < 0.97


@pytest.mark.parametrize(("groups", "columns"), [(12, 300), (30, 8), (200, 8), (200, 100)])
def test_independent_columns_lose_little(groups, columns):
    tables = [draw(groups, columns, 0.0, seed=seed) for seed in range(8)]
    joint = sum(error(fs.fit(records, by=owners), truth) for records, owners, truth in tables)
    assert joint < 1.04 * sum(error_apart(*table) for table in tables)


@pytest.mark.parametrize("options", [{"noise_var": 4.0}, {"bits": 3}, {"noise_var": 4.0, "bits": 3}], ids=str)
@pytest.mark.parametrize("columns", [16, 100])
def test_a_known_noise_and_a_coded_round_gain_too(columns, options):
    records, owners, truth = draw(200, columns)
    result = fs.fit(records, by=owners, seed=0, **options)
    assert error(result, truth) < 0.65 * error_apart(records, owners, truth)
    assert coverage(result, truth) > 0.93


def test_means_without_records_stay_apart():
    records, owners, _ = draw(200, 5)
    means = fs.summarize(records, by=owners).means
    together = fs.fit(fs.Summaries.from_means(means, se=np.ones(means.shape)))
    alone = fs.fit(fs.Summaries.from_means(means[:, 0], se=np.ones(200)))
    assert together.estimate[:, 0] == pytest.approx(alone.estimate[:, 0])


def test_the_correlations_are_recovered():
    records, owners, _ = draw(5000, 4, between=0.7, noise=0.4)
    joint, pairs = fs.fit(records, by=owners).population.model.joint, ~np.eye(4, dtype=bool)
    assert joint.noise_correlation()[pairs] == pytest.approx(0.4, abs=0.06)
    assert joint.between_correlation()[pairs] == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize(("between", "noise", "most"), [(0.8, 0.0, 0.55), (0.0, 0.8, 0.95), (0.8, 0.8, 1.03)])
def test_missing_cells(between, noise, most):
    errors, covered = [], []
    for seed in range(6):
        records, owners, truth = draw(200, 40, between, noise, seed)
        records[np.random.default_rng(seed + 9).random(records.shape) < 0.3] = np.nan
        result = fs.fit(records, by=owners)
        errors.append(error(result, truth) / error_apart(records, owners, truth))
        covered.append(coverage(result, truth))
    assert np.mean(errors) < most
    assert 0.93 < np.mean(covered) < 0.97


# A change of sign moves each column's own fit a little, within the tolerance at which it stops.
@pytest.mark.parametrize(("sign", "tolerance"), [(1, 1e-8), (-1, 3e-3)])
@pytest.mark.parametrize(("groups", "columns"), [(60, 5), (60, 150), (12, 70)])
def test_the_fit_follows_any_order_unit_and_sign(groups, columns, sign, tolerance):
    records, owners, _ = draw(groups, columns, noise=0.3)
    rng, first = np.random.default_rng(1), fs.fit(records, by=owners)
    assert first.population.model.joint is not None
    clients, places = rng.permutation(groups), rng.permutation(columns)
    unit = rng.choice([sign * 1e40, sign, 1e-40, 3.0], columns)
    rows = np.argsort(clients[owners], kind="stable")
    second = fs.fit((records * unit)[rows][:, places], by=clients[owners][rows])
    assert second.estimate[clients] / unit[places] == pytest.approx(first.estimate[:, places], abs=tolerance)
    assert second.se[clients] / np.abs(unit[places]) == pytest.approx(first.se[:, places], abs=tolerance)


@pytest.mark.parametrize("columns", [10, 100])
def test_copies_constants_and_noiseless_columns_do_no_harm(columns):
    records, owners, truth = draw(100, columns)
    clean = fs.fit(records, by=owners)
    odd = np.column_stack([records, records[:, 0], np.ones(len(owners)), owners % 7])
    result = fs.fit(odd, by=owners)
    assert np.mean((result.estimate[:, :columns] - truth) ** 2) < 1.1 * error(clean, truth)
    assert result.estimate[:, -2:] == pytest.approx(result.local[:, -2:])


def test_a_wild_cell_of_a_new_client_leaves_its_other_columns():
    records, owners, _ = draw(200, 40)
    population, own = fs.fit(records, by=owners).population, records[owners == 0]
    usual, wild = population.personalize(own), population.personalize(own + 1e6 * np.eye(40)[0])
    assert np.abs(wild.estimate - usual.estimate)[1:].max() < usual.se.min()


def test_bounded_columns_stay_in_range():
    records, owners, _ = draw(200, 40)
    result = fs.fit((records > 2.5).astype(float), by=owners)
    assert result.population.model.joint is not None
    assert 0 <= result.low.min() <= result.estimate.min() <= result.estimate.max() <= result.high.max() <= 1


def test_memory_is_linear_in_the_columns():
    records, owners, _ = draw(40, 6000)
    tracemalloc.start()
    joint = fs.fit(records, by=owners).population.model.joint
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert joint is not None
    assert peak < 8 * 6000**2 / 3


@pytest.mark.parametrize("value", [0.0, 1e-300, 1e-146, 1e24, -1e24, 1e49, 1e145])
def test_stored_covariances_are_refused_or_usable(value):
    records, owners, _ = draw(60, 4)
    population = fs.fit(records, by=owners).population
    fields, used = json.loads(population.to_json()), 0
    for name in (
        name for name in fields if name.startswith("joint_") or name.endswith(("_loadings", "_rest"))
    ):
        text = json.dumps(fields | {name: np.full(np.shape(fields[name]), value).tolist()})
        try:
            damaged = fs.Population.from_json(text)
        except ValueError:
            continue
        result, used = damaged.personalize(records, by=owners), used + 1
        assert np.isfinite([result.estimate, result.low, result.high]).all()
    assert used


@pytest.mark.parametrize("width", [4, 100])
def test_a_known_noise_asks_for_contrasts_only_of_records(width):
    silent, _ = plan_schedule(width, False, 0.0, 3.0, 200)
    asking, _ = plan_schedule(width, False, 0.0, 3.0, 200, True)
    assert silent.contrasts == 0 < asking.contrasts
