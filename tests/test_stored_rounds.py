"""Stored plans, aggregators and populations open for ever. Their files are never made again."""

import base64
import json
from pathlib import Path

import fedshrink as fs
import numpy as np
import pytest
from fedshrink.federated import pilot_message

GOLDEN = Path(__file__).parent / "data" / "format1"
EXPECTED = json.loads((GOLDEN / "expected.json").read_text())
DOCUMENTS = {"plan": fs.Plan, "population": fs.Population, "aggregator-contrast": fs.Aggregator}


def stored(name):
    return (GOLDEN / f"{name}.json").read_text()


def assert_decodes_to(aggregator, expected):
    resumed = fs.Aggregator.from_json(aggregator)
    summaries, damaged = resumed._wire.decode(list(resumed._first.values()), list(resumed._first))
    assert not damaged
    for name, values in expected.items():
        np.testing.assert_allclose(np.nan_to_num(getattr(summaries, name)), values, rtol=1e-14)


def assert_serves(population, records, expected):
    result = fs.Population.from_json(population).personalize(records)
    # The stored numbers are migrated to today's rule, which may move an answer a little.
    assert (np.abs(result.estimate - expected["estimate"]) <= np.array(expected["se"]) / 4 + 1e-9).all()
    return result


@pytest.mark.parametrize("evidence", ["contrast", "std", "known", "se"])
def test_a_stored_round_gives_the_same_summaries(evidence):
    assert_decodes_to(stored(f"aggregator-{evidence}"), EXPECTED[evidence])


def test_a_stored_plan_and_population_serve_a_client():
    client = EXPECTED["client"]
    records = np.array(client["records"], float)
    assert fs.Plan.from_json(stored("plan")).encode(records, "é 7").hex() == client["message"]
    assert assert_serves(stored("population"), records, client).se == pytest.approx(client["se"], rel=0.25)


@pytest.mark.parametrize("width", [32, 33, 200])
def test_rounds_on_both_sides_of_the_change_of_layout(width):
    golden = json.loads(stored(f"round-{width}-columns"))
    records, owners = np.array(golden["records"], float), np.array(golden["owners"])
    messages = fs.Plan.from_json(json.dumps(golden["plan"])).encode_all(records, by=owners)
    assert list(messages.values()) == list(map(base64.b64decode, golden["aggregator"]["messages"]))
    assert_decodes_to(json.dumps(golden["aggregator"]), golden["decoded"])
    client = golden["client"]
    assert_serves(json.dumps(golden["population"]), records[owners == client["owner"]], client)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_documents_come_back_whole_and_a_later_format_is_refused(name):
    fields = json.loads(stored(name))
    assert json.loads(DOCUMENTS[name].from_json(stored(name)).to_json()) == fields
    with pytest.raises(ValueError, match=r"format 9 and this release reads .*: upgrade"):
        DOCUMENTS[name].from_json(json.dumps(fields | {"format": 9}))


FORMAT_2 = json.loads((GOLDEN.with_name("format2") / "rounds.json").read_text())


@pytest.mark.parametrize("golden", FORMAT_2.values(), ids=FORMAT_2)
def test_a_round_of_format_2(golden):
    plan = fs.Plan.from_json(json.dumps(golden["plan"]))
    summaries = fs.summarize(golden["table"], "g", plan.columns, **golden["roles"])
    assert json.loads(plan.to_json()) == golden["plan"]
    assert json.loads(plan.aggregator().update(plan.encode_all(summaries)).to_json()) == golden["aggregator"]
    resumed = fs.Aggregator.from_json(json.dumps(golden["aggregator"]))
    moments, damaged = resumed._wire.decode(list(resumed._first.values()), list(resumed._first))
    assert not damaged
    for name, values in golden["decoded"].items():
        np.testing.assert_allclose(np.nan_to_num(getattr(moments, name))[:6], values, rtol=1e-12)
    client = summaries.take(np.arange(len(summaries)) == golden["pilot"]["client"])
    assert pilot_message(client, "p").hex() == golden["pilot"]["message"]
    population = fs.Population.from_json(json.dumps(golden["population"]))
    assert json.loads(population.to_json()) == golden["population"]
    result = population.personalize(summaries)
    np.testing.assert_allclose(
        [result.estimate[:3], result.se[:3]], [golden["estimate"], golden["se"]], rtol=1e-9
    )
