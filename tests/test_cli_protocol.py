"""The protocol across machines, through files."""

from pathlib import Path

import fedshrink as fs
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
