"""Whatever the plan, pilot or mix of clients, a round covers and is no worse than the local means."""

from pathlib import Path

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink.federated import pilot_message

GOLDEN = Path(__file__).parent / "data" / "format1"


def draw(rng, groups, columns=1, sizes=(2, 3, 5, 8), between_std=0.7):
    owners, truth = (
        np.repeat(np.arange(groups), rng.choice(sizes, groups)),
        rng.normal(0, between_std, (groups, columns)),
    )
    return rng.normal(truth[owners]), owners, truth


def judge(results, truths, among=slice(None)):
    """Each run's coverage, and its squared error over the local means'."""
    return np.transpose(
        [
            (
                np.mean(((result.low <= truth) & (truth <= result.high))[among]),
                np.sum((result.estimate - truth)[among] ** 2) / np.sum((result.local - truth)[among] ** 2),
            )
            for result, truth in zip(results, truths, strict=True)
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("bits", [0.5, 3])
@pytest.mark.parametrize(("groups", "columns"), [(12, 3), (200, 1), (200, 40)])
@pytest.mark.parametrize("scale", [0.01, 1, 5, 10, 30, 1000])
def test_any_scale(scale, groups, columns, bits, known):
    rng, results, truths = np.random.default_rng(0), [], []
    for seed in range(4 if columns > 32 else 40):
        records, owners, truth = draw(rng, groups, columns)
        names = list(map(str, range(columns)))
        plan = fs.Plan.from_scale(
            names, scale / 2, scale, bits, seed=seed, clients=groups, noise_var=1 if known else None
        )
        results.append(fs.fit(records, by=owners, plan=plan, noise_var=1 if known else None))
        truths.append(truth)
    coverage, error = judge(results, truths)
    assert coverage.mean() >= 0.93
    # A column that is hardly shrunk has the local means' error, to within chance.
    assert error.mean() <= 1 + 2 * error.std() / np.sqrt(len(error))
    assert groups < 100 or coverage.min() > 0.8


def test_a_scale_far_too_large_gives_wide_intervals_and_a_scale_to_use():
    rng = np.random.default_rng(1)
    owners, truth = np.repeat(np.arange(200), 10), rng.beta(2, 5, (200, 1))
    records = rng.random((2000, 1)) < truth[owners]
    result = fs.fit(records, by=owners, plan=fs.Plan.from_scale("0", 10, 40, seed=1))
    assert np.array_equal(result.estimate, result.local)
    assert judge([result], [truth])[0] >= 0.93
    assert "with a smaller scale: '0' (at most" in repr(result)
    for seed in range(2):
        result = fs.fit(records, by=owners, plan=fs.Plan.from_population(result.population, seed=seed))
    assert (result.notes, judge([result], [truth])[1] < 0.7) == ((), True)


def test_a_plan_of_format_1_with_a_scale_far_too_large():
    records, owners, truth = draw(np.random.default_rng(2), 200, 4)
    plan = fs.Plan.from_json((GOLDEN / "plan.json").read_text())
    result = fs.fit(records / 100, by=owners, plan=plan)
    coverage, error = judge([result], [truth / 100])
    assert coverage >= 0.93
    assert error <= 1


def test_a_column_that_is_nearly_always_the_same():
    rng = np.random.default_rng(3)
    for seed in range(40):
        records, owners = 2024.0 + (rng.random(2000) < 0.01), np.arange(2000) // 10
        coded, exact = fs.fit(records, by=owners, bits=3, seed=seed), fs.fit(records, by=owners)
        assert 0.5 < np.median(coded.se / exact.se) < 2.5
        assert np.abs(coded.estimate - exact.estimate).mean() < exact.se.mean()


def test_one_huge_quiet_client_does_not_set_the_noise():
    rng, results, truths = np.random.default_rng(4), [], []
    for seed in range(40):
        records, owners, truth = draw(rng, 200)
        grouped = pd.Series(records[:, 0]).groupby(owners)
        summaries = fs.Summaries.from_means(
            [*grouped.mean(), 0.0], [*grouped.size(), 100_000], sample_var=[*grouped.var(), 1e-4]
        )
        results.append(fs.fit(summaries, bits=3, seed=seed))
        truths.append(np.vstack([truth, 0.0]))
    coverage, error = judge(results, truths)
    assert (coverage.min() > 0.85, coverage.mean() >= 0.93, error.max() < 1) == (True, True, True)


def test_a_pilot_with_three_clients_in_the_wrong_unit():
    rng = np.random.default_rng(5)
    for seed in range(20):
        records, owners, truth = draw(rng, 200)
        records = (records + 5) * np.where(owners < 3, 1000, 1)[:, None]
        pilot = fs.summarize(records[owners < 16], by=owners[owners < 16])
        plan = fs.Plan.from_pilot(pilot, seed=seed)
        result = plan.combine(plan.encode_all(records, by=owners), pilot).personalize(records, by=owners)
        assert judge([result], [truth + 5], slice(3, None))[1] < 0.9


@pytest.mark.parametrize(("groups", "columns"), [(136, 384), (70, 40), (400, 64)])
def test_a_wide_round_keeps_to_its_bits_and_its_pilot_is_small(groups, columns):
    rng = np.random.default_rng(6)
    for seed in range(5):
        records, owners, _ = draw(rng, groups, columns)
        traffic = fs.fit(records, by=owners, bits=3, seed=seed).traffic
        assert traffic.payload_bits_per_column < 3.5
        assert traffic.pilot_bytes <= traffic.total_bytes / 3


def test_the_pilot_is_small_and_counted_in_the_comparison(flights):
    traffic = fs.fit(flights, "group", bits=3, seed=0).traffic
    assert traffic.pilot_bytes < traffic.total_bytes / 5
    assert f"those {traffic.total_bytes:,} bytes would be {200 * 18 * 4:,}" in str(traffic)


def test_a_pilot_is_the_same_as_messages_and_as_records(flights):
    clients = dict(list(flights.drop(columns="group").groupby(flights.group))[:16])
    sent, columns = {name: pilot_message(rows, name) for name, rows in clients.items()}, flights.columns[1:]
    plan = fs.Plan.from_pilot(sent, seed=1, columns=columns)
    assert plan == fs.Plan.from_pilot(clients, seed=1)
    messages = plan.encode_all(flights, by="group")
    assert plan.combine(messages, sent).to_json() == plan.combine(messages, clients).to_json()
    assert plan.combine(messages, clients).traffic.pilot_bytes == sum(map(len, sent.values()))
    with pytest.raises(ValueError, match="cannot be read"):
        fs.Plan.from_pilot(sent, columns=columns[::-1])


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_a_pilots_summary_is_within_a_fraction_of_its_noise(unit):
    from fedshrink.federated import Pilot

    records, owners, _ = draw(np.random.default_rng(7), 9, 5, sizes=(1, 2, 40))
    exact = fs.summarize((records + 1e6) * unit, by=owners)
    rounded = Pilot.of(exact).moments
    assert (np.abs(rounded.means - exact.means) <= np.sqrt(exact.sample_var / exact.counts) / 3).all()
    np.testing.assert_allclose(rounded.sample_var, exact.sample_var, rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["auto", "reml"])
@pytest.mark.parametrize("scale", [1, 30, 1000])
@pytest.mark.parametrize("told_by", ["exposure", "noise_var"])
def test_any_scale_when_no_spread_is_sent(told_by, scale, estimator):
    rng, results, truths = np.random.default_rng(8), [], []
    for seed in range(30):
        truth = 0.5 * np.exp(rng.normal(size=(100, 1)) / 6)
        counted = told_by == "exposure"
        table = {
            "g": range(100),
            "y": rng.poisson(30 * truth[:, 0]) if counted else rng.normal(truth[:, 0], 0.1),
            "n": [30] * 100,
        }
        plan = fs.Plan.from_scale("y", 0.5, scale / 10, seed=seed, **{told_by: 30 if counted else 0.01})
        results.append(
            fs.fit(table, "g", plan=plan, estimator=estimator, **{told_by: "n" if counted else 0.01})
        )
        truths.append(truth)
    coverage, error = judge(results, truths)
    assert coverage.mean() >= 0.93
    assert error.mean() <= 1.005


def test_a_wide_plan_from_a_scale_learns_the_ranges():
    rng = np.random.default_rng(9)
    records = np.hstack([rng.random((2000, 40)) < 0.1, rng.normal(0.1, 0.3, (2000, 10))])
    result = fs.fit(records, by=np.arange(2000) // 10, plan=fs.Plan.from_scale(range(50), 0.1, 0.3, seed=1))
    assert result.population.model.outcome.support.tolist() == [0] * 40 + [2] * 10
    assert result.traffic.payload_bits_per_column < 3.5


def test_reml_takes_a_constant_column():
    for seed in range(10):
        result = fs.fit(np.full(500, 7.0), by=np.arange(500) // 5, estimator="reml", bits=3, seed=seed)
        assert result.estimate == pytest.approx(7)
