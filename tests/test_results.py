"""What a fit tells beyond its estimates: in arrays, in print and in pictures."""

import functools
import io

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink import plot
from fedshrink.cli import main

BETWEEN, NOISE = np.array([[1.0, 0.6], [0.6, 2.0]]), np.array([[4.0, -1.5], [-1.5, 3.0]])


def draw(rng, groups, slope=0.0):
    """A table of two columns whose true means lie about 3 + slope * x, and those means."""
    owners, x = np.repeat(np.arange(groups), rng.choice([2, 4, 9], groups)), rng.normal(2, 1, groups)
    truth = 3 + slope * x[:, None] + rng.multivariate_normal([0, 0], BETWEEN, groups)
    values = truth[owners] + rng.multivariate_normal([0, 0], NOISE, len(owners))
    return pd.DataFrame(values, columns=["a", "b"]).assign(g=owners, x=x[owners]), truth


@pytest.fixture(scope="module", params=[None, 3])
def large(request):
    table, truth = draw(np.random.default_rng(0), 6000, slope=0.5)
    return fs.fit(table, "g", bits=request.param, seed=0, covariates="x"), truth


def test_intervals_cover_at_their_level_and_nest(large):
    result, truth = large
    inner = result.estimate, result.estimate
    for level in (0.5, 0.8, 0.95, 0.99):
        low, high = result.interval(level)
        excess = (np.mean((low <= truth) & (truth <= high)) - level) / np.sqrt(level * (1 - level))
        # Intervals may fall short by chance alone. They may be cautious, by as much as 97% is for 95%.
        assert -3 / np.sqrt(len(truth)) < excess < 0.02 / np.sqrt(0.95 * 0.05)
        assert ((low < inner[0]) & (inner[1] < high)).all()
        inner = low, high


def test_the_chance_of_lying_above_the_centre_is_calibrated(large):
    result, truth = large
    fifths = np.minimum(5 * result.prob_above, 4).astype(int)
    for rows in (fifths == fifth for fifth in range(5)):
        assert (truth > result.center)[rows].mean() == pytest.approx(result.prob_above[rows].mean(), abs=0.04)


def test_the_covariances_are_those_of_the_simulation(large):
    population = large[0].population
    assert population.between_cov == pytest.approx(BETWEEN, abs=0.2)
    assert population.noise_cov == pytest.approx(NOISE, abs=0.25)


@pytest.mark.parametrize(("estimator", "tolerance"), [("reml", 1e-9), ("auto", 0.03)])
def test_shrinkage_is_the_noises_share_of_the_variance(estimator, tolerance):
    result = fs.fit(draw(np.random.default_rng(1), 3000)[0], "g", "a", estimator=estimator)
    noise = result.population.noise_var / result.n
    assert np.median(np.abs(result.shrinkage - noise / (noise + result.population.between_var))) < tolerance
    assert result.estimate == pytest.approx(result.local + result.shrinkage * (result.center - result.local))


@functools.cache
def standardised_errors(estimator):
    """For many tables, the errors of the mean, the intercept and the slope, over their standard errors."""
    rng, scores = np.random.default_rng(2), []
    for _ in range(200):
        table, _ = draw(rng, 80, slope=0.5)
        population = fs.fit(table, "g", "a", estimator=estimator, covariates="x").population
        found = [population.mean, *population.coefficients.values()]
        truth = [3 + 0.5 * table.groupby("g").x.first().mean(), 3, 0.5]
        errors = [population.mean_se, *population.coefficient_se.values()]
        scores.append((np.ravel(found) - truth) / np.ravel(errors))
    return np.array(scores)


@pytest.mark.slow
@pytest.mark.parametrize(("estimator", "terms"), [("auto", [0]), ("reml", [0, 1, 2])])
def test_the_mean_and_remls_coefficients_are_unbiased_with_true_errors(estimator, terms):
    scores = standardised_errors(estimator)[:, terms]
    assert scores.mean(0) == pytest.approx(0, abs=0.25)
    assert scores.std(0) == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_the_defaults_coefficients_have_true_errors():
    assert np.sqrt(np.mean(standardised_errors("auto")[:, 1:] ** 2, 0)) == pytest.approx(1, abs=0.15)


def test_the_command_prints_the_population_first_and_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, _ = draw(np.random.default_rng(3), 12)
    table.assign(g="school " + table.g.astype(str)).to_csv("t.csv", index=False)
    options = "--level 0.8 --details --caterpillar c.svg --funnel f.png -o out.csv"
    assert main(f"estimate t.csv --by g --values a {options}".split()) == 0
    printed = capsys.readouterr().out
    assert printed.lower().index("population") < printed.index("80% intervals") < printed.index("school 0")
    result, written = fs.fit(table, "g", "a"), pd.read_csv("out.csv")
    expected = np.hstack([*result.interval(0.8), result.shrinkage, result.prob_above])
    assert written[["low", "high", "shrinkage", "prob_above"]].to_numpy() == pytest.approx(expected)
    assert all(words in (tmp_path / "c.svg").read_text() for words in ("school 11", "80% interval"))
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert main(["estimate", "t.csv", "--by", "g", "--funnel", "f.txt"]) != 0
    assert "--funnel must name" in capsys.readouterr().err


def test_the_caterpillar_names_the_groups_as_text_in_order():
    names = [r"$\broken{$", "new\nline", "c", "d", "e"]
    table = {"town": ["T"] * 5, "school": names, "y": [5, -1, 2, 0, 3], "se": [1] * 5}
    result = fs.fit(table, ["town", "school"], "y", se="se")
    figure = plot.caterpillar(result, 0.8)
    figure.savefig(io.BytesIO())
    (axes,) = figure.axes
    expected = [f"T / {name}" for name in (r"new\nline", "d", "c", "e", names[0])]
    assert [label.get_text() for label in axes.get_yticklabels()] == expected
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(np.hstack(result.interval(0.8))[[1, 3, 2, 4, 0]])


def test_the_caterpillar_keeps_the_extremes_and_says_so(large):
    figure, order = plot.caterpillar(large[0], most=4), np.argsort(large[0].estimate[:, 1])
    assert [int(label.get_text()) for label in figure.axes[1].get_yticklabels()] == [*order[:2], *order[-2:]]
    assert "2 highest and 2 lowest of 6,000 groups" in figure.get_suptitle()


def test_the_funnels_limits_hold_their_share(large):
    figure = plot.funnel(large[0], 0.9)
    inside, beyond = (len(line.get_xdata()) for line in figure.axes[0].lines[:2])
    assert inside / (inside + beyond) == pytest.approx(0.9, abs=0.02)
    assert "5,000 of 6,000 groups" in figure.get_suptitle()


def test_the_funnel_names_the_group_that_stands_out():
    table = {
        "clinic": [*"abcdefghijklmnopqrs", r"$\odd{$"],
        "died": [9, 10, 11] * 6 + [10, 45],
        "n": [100] * 20,
    }
    figure = plot.funnel(fs.fit(table, "clinic", "died", trials="n"))
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.axes[0].texts] == [r"$\odd{$"]


def test_the_plot_of_estimates_marks_each_groups_own_centre():
    result = fs.fit(draw(np.random.default_rng(4), 30, slope=1)[0], "g", "a", covariates="x")
    assert np.array_equal(plot.estimates(result).axes[0].lines[1].get_ydata(), result.center[:, 0])
