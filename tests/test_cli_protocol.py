"""The protocol across machines, through files."""

from pathlib import Path

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink.cli import main


@pytest.fixture
def run(flights, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flights.to_csv("all.csv", index=False)
    flights[flights.group.isin(flights.group.unique()[::13])].to_csv("pilot.csv", index=False)
    flights[flights.group == "N11140"].drop(columns="group").rename(columns=str.upper).to_csv(
        "mine.csv", index=False, sep=";", decimal=","
    )

    def run(command, status=0):
        assert main(command.split()) == status
        return "".join(capsys.readouterr())

    run("plan pilot.csv --by group --bits 3 --seed 1 -o plan.json")
    return run


def test_files_give_what_the_library_gives(run, flights):
    run("encode all.csv --by group --plan plan.json -o inbox")
    run("encode mine.csv --client N11140 --plan plan.json -o own")
    assert Path("own/N11140.msg").read_bytes() == Path("inbox/N11140.msg").read_bytes()
    assert "float32" in run(
        "combine inbox own --plan plan.json --pilot pilot.csv --by group -o population.json"
    )
    run("personalize mine.csv --population population.json -o mine.out.csv")

    plan = fs.Plan.from_json(Path("plan.json").read_text())
    population = plan.combine(
        plan.encode_all(flights, by="group"), fs.summarize(pd.read_csv("pilot.csv"), by="group")
    )
    expected = population.personalize(flights[flights.group == "N11140"]).estimate
    assert pd.read_csv("mine.out.csv").estimate.to_numpy() == pytest.approx(expected)
    assert "round 2" in run("plan --population population.json -o next.json")


def test_any_client_id_stays_inside_the_folder_and_comes_back(run):
    for client in ("../up", ".", "a/b", "é%41"):
        run(f"encode mine.csv --client {client} --plan plan.json -o inbox")
    assert len(list(Path("inbox").iterdir())) == 4
    assert "A population of 4 clients" in run("combine inbox --plan plan.json -o population.json")


def test_a_damaged_message_is_named(run):
    run("encode all.csv --by group --plan plan.json -o inbox")
    Path("inbox/N11140.msg").write_bytes(b"\x1f damaged")
    assert "Set aside 'N11140'" in run("combine inbox --plan plan.json -o population.json")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("plan -o p.json", "exactly one of"),
        ("plan pilot.csv -o p.json", "needs --by"),
        ("plan --scale 1 -o p.json", "needs --center"),
        ("encode mine.csv --plan plan.json -o inbox", "--client"),
        ("encode mine.csv --client a --plan all.csv -o inbox", "all.csv: this is not a stored plan"),
        ("personalize mine.csv --population plan.json", "it is a 'plan'"),
        ("combine nowhere --plan plan.json -o p.json", "No such file"),
        ("combine . --plan plan.json -o plan.json", "also an input"),
    ],
)
def test_mistakes_are_named(run, command, words):
    assert words in run(command, status=1)


def test_ids_that_look_alike_are_named(run):
    Path("alike.csv").write_text("id,x\nOak,1\nOak,2\nOAK,3\nElm,4\n")
    assert "kept apart as typed: 'Oak', 'OAK'." in run("estimate alike.csv --by id")


@pytest.fixture
def events(run):
    """Deaths out of patients in 120 wards, saved whole and as a pilot."""
    rng = np.random.default_rng(3)
    patients, truth = rng.integers(5, 60, 120), rng.beta(4, 36, 120)
    table = pd.DataFrame(
        {"ward": [f"w{k}" for k in range(120)], "died": rng.binomial(patients, truth), "patients": patients}
    )
    table.to_csv("wards.csv", index=False)
    table[:16].to_csv("few.csv", index=False)
    return table.assign(truth=truth)


def assert_beats_the_local_rates(file, events):
    written = pd.read_csv(file)
    assert list(written.group) == list(events.ward)
    assert written.local.to_numpy() == pytest.approx(events.died / events.patients)
    assert ((written.low >= 0) & (written.low < written.high)).all()
    assert events.truth.between(written.low, written.high).mean() > 0.88
    assert ((written.estimate - events.truth) ** 2).sum() < 0.7 * ((written.local - events.truth) ** 2).sum()


def test_trials_give_what_a_record_for_each_trial_gives(run, events):
    rows = [(w.ward, int(k < w.died)) for w in events.itertuples() for k in range(w.patients)]
    pd.DataFrame(rows, columns=["ward", "died"]).to_csv("records.csv", index=False)
    run("estimate records.csv --by ward -o long.csv")
    run("estimate wards.csv --by ward --trials patients -o short.csv")
    pd.testing.assert_frame_equal(pd.read_csv("short.csv"), pd.read_csv("long.csv"))


@pytest.mark.parametrize("role", ["trials", "exposure"])
def test_events_are_estimated_and_checked(run, events, role):
    printed = run(f"estimate wards.csv --by ward --{role} patients --check -o out.csv")
    assert_beats_the_local_rates("out.csv", events)
    assert str(fs.check(events, "ward", "died", **{role: "patients"})) in printed


@pytest.mark.parametrize("role", ["trials", "exposure"])
@pytest.mark.parametrize("source", ["few.csv --by ward", "--values died --center 0.1 --scale 0.3"])
def test_events_go_through_a_coded_round(run, events, role, source):
    reading = f"--by ward --{role} patients"
    run(f"plan {source} --{role} patients --seed 2 -o events.json")
    run(f"encode wards.csv {reading} --plan events.json -o inbox")
    run("combine inbox --plan events.json -o population.json")
    run(f"personalize wards.csv {reading} --population population.json -o apart.csv")
    assert_beats_the_local_rates("apart.csv", events)
    run(f"estimate wards.csv {reading} --plan events.json -o together.csv")
    pd.testing.assert_frame_equal(pd.read_csv("together.csv"), pd.read_csv("apart.csv"))


def test_estimate_takes_its_columns_and_bits_from_a_plan(run, flights):
    run("plan --values arr_delay --center 10 --scale 40 --bits 2 --seed 1 -o one.json")
    run("estimate all.csv --by group --plan one.json -o out.csv")
    plan = fs.Plan.from_json(Path("one.json").read_text())
    population = plan.combine(plan.encode_all(flights, by="group"))
    expected = population.personalize(flights, by="group").estimate.ravel()
    assert pd.read_csv("out.csv").estimate.to_numpy() == pytest.approx(expected)
    assert "the plan is for 2 bits" in run("estimate all.csv --by group --plan one.json --bits 5", status=1)
    assert "also an input" in run("estimate all.csv --by group --plan one.json -o one.json", status=1)
