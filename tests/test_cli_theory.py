import json

import fedshrink as fs
import pytest
from fedshrink.cli import main

MODEL = "--users 40 --samples 10 --dim 16"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status
        printed = "".join(capsys.readouterr())
        return json.loads(printed) if "--json" in command else printed

    return run


@pytest.mark.parametrize("scheme", ["paper", "own-sample"])
def test_simulate_prints_the_librarys_numbers(run, scheme):
    printed = run(f"simulate --scheme {scheme} {MODEL} --bits 3 --block 5 --trials 4 --seed 2 --json")
    result = fs.simulate(scheme, users=40, samples=10, dim=16, bits=3, block=5, trials=4, seed=2)
    for name in ("regret", "regret_se", "predicted_regret", "lower_bound", "payload_bits_per_coordinate"):
        assert printed[name] == getattr(result, name)


def test_bounds_tells_bounds_from_rates(run):
    printed = run("bounds --users 100 --samples 10 --dim 16 --bits 1 --target 0.5 --json")
    assert printed["lower_bound"] == pytest.approx(0.188, abs=5e-4)
    kinds = {row["name"]: row["kind"] for row in printed["results"]}
    assert (kinds["van Trees"], kinds["Theorem IV.4"]) == ("certified lower bound", "rate only")
    assert 4 * printed["bits_needed"]["own-sample"] < printed["bits_needed"]["paper"]


def test_bounds_gives_the_users_for_a_target(run):
    printed = run("bounds --problem distribution --dim 256 --epsilon 1 --target 0.01 --json")
    assert (printed["protocol"], printed["users_enough"]) == ("SubsetSelection", 93_543)
    assert printed["lower_bound"] < printed["risk"] <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize("command", ["bounds", "simulate --trials 4"])
@pytest.mark.parametrize(
    "options",
    [
        f"{MODEL} --bits 2,3",
        "--problem bernoulli --epsilon 1 --users 100,1e3",
        "--problem gaussian --dim 2 --bits 1 --radius 20 --target 0.01",
        "--problem distribution --dim 9 --bits 2 --users 300 --within private-coins",
        "--problem uniformity --dim 16 --epsilon 2 --distance 0.2 --target 0.1",
    ],
)
def test_every_problem_prints_and_draws(run, tmp_path, command, options):
    assert "certified" in run(f"{command} {options} --plot p.svg")
    assert "certified lower bound" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("simulate --users 9 --dim 4", "needs --samples"),
        (f"simulate {MODEL} --epsilon 1", "--epsilon does not apply"),
        (f"simulate {MODEL} --scheme best", "scheme must be one of"),
        (f"simulate {MODEL} --workers 0", "--workers must be at least 1"),
        (f"simulate {MODEL} --plot p.txt", "--plot must name a file"),
        ("bounds --problem gaussian --dim 2 --users 9", "exactly one of --bits and --epsilon"),
        ("bounds --problem gaussian --dim 2 --bits 1.5 --users 9", "whole number of bits"),
        ("bounds --problem bernoulli --epsilon 0 --users 9", "epsilon must be positive"),
        ("bounds --problem bernoulli --epsilon 1", "needs --users"),
    ],
)
def test_mistakes_are_named(run, command, words):
    assert words in run(command, status=1)
