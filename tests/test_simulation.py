import re
import time

import fedshrink as fs
import numpy as np
import pytest
from fedshrink.simulation import Setting, plan_bits, plan_scheme, sweep, sweep_table
from fedshrink.simulation._trials import Experiment, run_trials

HEADLINE = Setting(users=1000, samples=10, dim=64)


@pytest.mark.slow
@pytest.mark.parametrize("known_variance", [False, True])
@pytest.mark.parametrize(
    ("scheme", "bits", "block"),
    [
        ("paper", None, 4),
        ("paper", 3, 4),
        ("own-sample", 2, 8),
        ("own-sample", 0.5, 8),
        ("own-sample", None, 8),
    ],
)
def test_measured_regret_and_bits_match_the_plan(scheme, bits, block, known_variance):
    planned = plan_scheme(
        Setting(40, 5, 32, population_var=0.2), scheme, bits, known_variance=known_variance, block=block
    )
    (result,) = sweep([planned], trials=200)
    assert abs(result.regret - result.predicted_regret) < 4 * result.regret_se < 0.1 * result.regret
    assert result.lower_bound < result.regret
    assert result.payload_bits_per_coordinate == pytest.approx(bits or planned.bits, abs=0.06)


@pytest.mark.slow
def test_the_own_sample_scheme_needs_under_a_sixth_of_the_papers_bits():
    (own,) = sweep([plan_scheme(HEADLINE)], trials=12)
    paper = HEADLINE.paper()
    assert own.predicted_regret <= paper.regret
    assert own.regret < paper.regret + 3 * own.regret_se
    # The paper's scheme cannot send fewer bits than its mutual information.
    assert 6 * own.payload_bits_per_coordinate < paper.information_bits / HEADLINE.dim


def test_two_bits_come_near_the_lower_bound():
    result = fs.simulate(users=1000, samples=10, dim=64, bits=2, trials=4)
    assert result.payload_bits_per_coordinate == pytest.approx(2, abs=0.01)
    assert result.predicted_regret < 1.18 * result.lower_bound


def test_a_low_budget_goes_to_a_subset():
    scheme = plan_scheme(Setting(200, 10, 256, population_var=0.09), bits=0.25, one_round=True)
    assert scheme.coordinates < 64
    assert np.ptp(np.bincount(scheme.schedule().ravel())) <= 1


@pytest.mark.parametrize(("scheme", "bits"), [("own-sample", 0.4), ("own-sample", 3), ("paper", 6)])
def test_the_planner_answers_both_ways(scheme, bits):
    assert plan_bits(HEADLINE, plan_scheme(HEADLINE, scheme, bits).regret, scheme).bits == pytest.approx(
        bits, rel=0.005
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sweep_table([]), "one or more"),
        (lambda: plan_bits(HEADLINE, 0.1), "its least is"),
        (lambda: plan_scheme(HEADLINE, bits=0.01), "whole bytes"),
        (lambda: plan_scheme(HEADLINE, "best"), "scheme must be one of"),
        (lambda: fs.simulate(users=2, samples=1, dim=16, bits=2), "3 senders"),
        (lambda: fs.simulate(users=9, samples=1, dim=16, bits=2, trials=1), "trials must be at least 2"),
        (lambda: fs.simulate(users=10**6, samples=1, dim=10**4, bits=2), "at most 100,000,000"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.slow
def test_progress_shows_during_a_long_trial(capsys):
    shown = []

    def ticked():
        return re.search(r"0/2 \[00:0[1-9]", "".join(shown))

    def trial(rng):
        deadline = time.monotonic() + 20
        while not ticked() and time.monotonic() < deadline:
            time.sleep(0.05)
            shown.append(capsys.readouterr().err)
        return [0.0]

    run_trials([Experiment(trial, 1.0)], 2, 0, None, progress=True)
    assert ticked()


@pytest.mark.slow
@pytest.mark.parametrize(("bits", "most"), [(2, 1.04), (1, 1.10), (0.5, 1.25)])
def test_long_messages_come_near_the_bound(bits, most):
    result = fs.simulate(users=100, samples=10, dim=4096, bits=bits, trials=6)
    assert result.payload_bits_per_coordinate == pytest.approx(bits, rel=0.02)
    assert result.regret == pytest.approx(result.predicted_regret, rel=0.03)
    assert 1 < result.predicted_regret / float(result.lower_bound) <= most
    at_once = fs.simulation.plan_scheme(result.scheme.setting, bits=bits, one_round=True)
    assert (at_once.method, at_once.one_round, at_once.regret > result.predicted_regret) == (
        "polar",
        True,
        True,
    )
