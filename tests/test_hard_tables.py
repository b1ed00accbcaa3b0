"""Inputs that break other tools, each fitted from exact summaries and through the protocol."""

import fedshrink as fs
import numpy as np
import pytest

PAIRS = list("aabbcc")


@pytest.fixture(params=[None, 3], ids=["exact", "coded"])
def fit(request):
    def run(data, by=PAIRS, seed=1, **options):
        summaries = isinstance(data, fs.Summaries)
        result = fs.fit(data, None if summaries else by, bits=request.param, seed=seed, **options)
        assert np.isfinite([result.estimate, result.se, result.low, result.high]).all()
        return result

    return run


def never_reversed(result):
    """Each estimate lies between the local mean and the centre."""
    center = result.population.mean
    return ((result.estimate - center) * (result.local - result.estimate) >= -1e-12).all()


@pytest.mark.parametrize("groups", [3, 12])
def test_no_spread_between_groups(fit, groups):
    result = fit([9, 11] * groups, by=np.repeat(range(groups), 2))
    assert result.estimate == pytest.approx(10, abs=0.02)
    assert (result.high > result.low).all()


def test_far_groups_stay_apart(fit):
    assert fit([1, 2, 11, 12, 21, 22]).estimate.ravel() == pytest.approx([1.5, 11.5, 21.5], abs=0.1)


def test_an_empty_cell(fit):
    assert fit([1, None, 11, 12, 21, 22]).n.ravel().tolist() == [1, 2, 2]


@pytest.mark.parametrize("groups", [3, 40])
def test_constant_and_empty_columns(fit, groups):
    owners = np.repeat(range(groups), 3)
    values = np.column_stack(
        [np.full(len(owners), 0.1), owners * 0.1, np.random.default_rng(0).normal(size=len(owners))]
    )
    values[owners == 1, 2] = np.nan
    result = fit(values, by=owners)
    assert result.estimate[:, :2] == pytest.approx(result.local[:, :2], abs=1e-3)
    assert result.estimate[1, 2] == pytest.approx(result.population.mean[2], abs=0.1)
    assert not result.flagged.any()


def test_one_record_in_every_group(fit):
    with pytest.raises(ValueError, match=r"noise cannot be told from the spread.*noise_var"):
        fit([1, 5, 2, 8, 4], by=list("abcde"))
    assert never_reversed(fit([1, 5, 2, 8, 4], by=list("abcde"), noise_var=2.0))


@pytest.mark.parametrize("groups", [1, 2, 3])
@pytest.mark.parametrize("estimator", ["auto", "reml"])
def test_very_few_groups(fit, groups, estimator):
    assert never_reversed(fit([1, 4, 2, 7, 3, 4][: 2 * groups], by=PAIRS[: 2 * groups], estimator=estimator))


@pytest.mark.parametrize("noise", [{"noise_var": 4.0}, {"sample_var": [3, 5, 4, 4]}])
def test_means_with_counts(fit, noise):
    result = fit(fs.Summaries.from_means([1, 5, 9, 4], [2, 3, 5, 9], **noise))
    assert never_reversed(result)
    assert 1 < result.estimate[0, 0] < 2


def test_variances_on_which_fisher_scoring_fails(fit):
    result = fit(
        fs.Summaries.from_means([0.8, -0.5, -0.7, 0.4, -0.3, 0.1], mean_var=[0.05, 0.6, 0.5, 1, 0.6, 1])
    )
    assert never_reversed(result)
    assert result.population.between_var[0] == pytest.approx(0.3, abs=0.1)


def test_standard_errors_of_zero_and_infinity(fit):
    exact = fit(fs.Summaries.from_means([5, 6, 7, 8], se=[0, 1, 1, 1]))
    assert (exact.estimate[0, 0], exact.se[0, 0]) == (5, 0)
    unknown = fit(fs.Summaries.from_means([5, 6, 7, 8], se=[np.inf, 1, 1, 1]))
    assert unknown.estimate[0] == unknown.population.mean == pytest.approx(7, abs=0.2)


def test_a_very_noisy_client_is_shrunk_nearly_all_the_way(fit):
    assert fit(fs.Summaries.from_means([5, 6, 7, 8, 900], se=[1, 1, 1, 1, 1000])).estimate[
        4, 0
    ] == pytest.approx(6.5, abs=0.5)


def test_a_client_with_no_records(fit):
    values, owners = np.random.default_rng(1).normal(size=(60, 2)), np.repeat(range(20), 3)
    result = fit(np.vstack([values, [np.nan, np.nan]]), by=[*owners, 20])
    assert np.array_equal(result.estimate[20], result.population.mean)
    assert result.estimate[:20] == pytest.approx(
        fit(values, by=owners).estimate, abs=0.15 if result.traffic else 1e-12
    )


def test_means_far_outside_the_plan():
    plan = fs.Plan.from_scale("x", center=0, scale=1, seed=1)
    records = {client: [mean - 1, mean + 1] for client, mean in zip("abc", (3, 120, 250), strict=True)}
    messages = {client: plan.encode(rows, client) for client, rows in records.items()}
    assert plan.combine(messages).mean[0] == pytest.approx(373 / 3, abs=0.3)
    assert len(messages["c"]) > len(messages["a"])


@pytest.mark.parametrize(
    ("means", "se"),
    [
        # The eight schools of Rubin (1981).
        (
            [28.39, 7.94, -2.75, 6.82, -0.64, 0.63, 18.01, 12.16],
            [14.9, 10.2, 16.3, 11, 9.4, 11.4, 10.4, 17.6],
        ),
        ([9.9, 10, 10, 10, 10.1], 1),
    ],
)
def test_the_order_is_never_reversed(fit, means, se):
    result = fit(fs.Summaries.from_means(means, se=se))
    assert never_reversed(result)
    # A noisier mean is shrunk further, so only means of equal precision must keep their order.
    assert np.ndim(se) or (np.diff(result.estimate[np.argsort(means), 0]) >= 0).all()


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-100), (-3e100, 1e100), (7, -2)])
def test_estimates_follow_a_shift_or_rescaling(fit, shift, scale):
    rng = np.random.default_rng(2)
    owners = np.repeat(range(300), 4)
    values = rng.normal(size=(300, 2))[owners] + rng.normal(size=(1200, 2))
    moved = [fit(values * [scale, 1] + [shift, 0], by=owners, seed=seed) for seed in range(4)]
    restored = (np.mean([each.estimate for each in moved], axis=0) - [shift, 0]) / [scale, 1]
    # A plan's randomness changes with its scales, so coded fits agree with the exact one on average.
    assert restored == pytest.approx(
        fs.fit(values, by=owners).estimate, abs=0.1 if moved[0].traffic else 1e-5
    )


def test_ids_stay_as_typed(fit):
    assert fit([1, 2, 3, 4, 5, 6], by=["007", "007", "7", "7", "NA", "NA"]).groups == ["007", "7", "NA"]
