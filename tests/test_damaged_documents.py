"""A reader either refuses a document with a ValueError, or gives something that works."""

import json
import re
from functools import cache
from pathlib import Path

import fedshrink as fs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

GOLDEN = Path(__file__).parent / "data" / "format1"
RECORDS = np.array([[5, -3, 150, 1000], [40, 31, 120, np.nan], [0, 2, 99, 700]])
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=5),
    st.sampled_from([0, 1, 1e-300, 1e284, 10**400]),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=6,
)


def clients(noise, columns=("a", "b", "c"), count=30):
    """Summaries of three columns, whose noise is told in one of the ways that a plan can expect."""
    rng = np.random.default_rng(1)
    each = 6 if noise == "structure" else 4
    ids, size = np.arange(count).repeat(each), rng.integers(5, 30, each * count)
    events = rng.binomial(size[:, None], rng.beta(3, 9, (count, 3))[ids])
    table = {"client": ids, "amount": size} | dict(zip(columns, events.T, strict=True))
    table |= {"size": ids % 7 + 1.0, "kind": np.array(["x", "y"])[ids % 2], "district": ids % 5}
    table |= {"age": rng.normal(size=len(ids)), "shift": np.array(["day", "night"])[size % 2]}
    described = {"covariates": ["size", "kind"], "parent": "district"}
    roles = {
        "structure": described | {"adjust": ["age", "shift"], "weights": "size"},
        "described trials": described | {"trials": "amount"},
        "records": {},
        "known": {"noise_var": 4.0},
        "se": {"se": ["amount"] * 3},
        "trials": {"trials": "amount"},
        "exposure": {"exposure": "amount"},
    }
    return fs.summarize(table, "client", list(columns), **roles[noise])


@cache
def stored(source):
    """Intact documents by name."""
    if source == "format 1":
        files = {"plan": "plan", "population": "population", "aggregator": "aggregator-contrast"}
        return {name: (GOLDEN / f"{file}.json").read_text() for name, file in files.items()}
    summaries = clients(source)
    plan = fs.Plan.from_pilot(summaries, seed=1)
    aggregator = plan.aggregator().update(plan.encode_all(summaries))
    made = {"plan": plan, "population": aggregator.population(), "aggregator": aggregator}
    return {name: each.to_json() for name, each in made.items()}


def one_client(source, columns, factor=1):
    return RECORDS * factor if source == "format 1" else clients(source, columns, count=1)


def use_plan(plan, source):
    assert plan.encode(one_client(source, plan.columns), "a")


def use_population(population, source):
    records = one_client(source, population.columns)
    result = population.personalize(records)
    assert np.isfinite([result.estimate, result.low, result.high]).all()
    assert str(population)
    assert np.array_equal(fs.Population.from_json(population.to_json()).personalize(records), result)


def use_aggregator(aggregator, source):
    # Damaged messages are for the fit to name, so intact ones are added for it to go on with.
    plan = fs.Plan(aggregator._wire, 3)
    for k in (1, 2):
        aggregator.add(f"intact {k}", plan.encode(one_client(source, plan.columns, k), f"intact {k}"))
    use_population(aggregator.population(), source)


def descriptions(fields):
    return [fields.get(name) for name in ("covariates", "adjust", "parent", "weights", "levels")]


def refused_or_usable(kind, use, text, source):
    try:
        loaded = kind.from_json(text)
    except ValueError:
        return
    try:
        use(loaded, source)
    except ValueError as error:
        # With other names or levels, a sound document is for other clients than ours.
        fields, intact = json.loads(text), json.loads(stored(source)[kind.__name__.lower()])
        renamed = descriptions(fields) != descriptions(intact)
        if not (renamed and re.search("was fitted with|this plan is for|knows the levels", str(error))):
            raise


READERS = pytest.mark.parametrize(
    ("name", "kind", "use"),
    [
        ("plan", fs.Plan, use_plan),
        ("population", fs.Population, use_population),
        ("aggregator", fs.Aggregator, use_aggregator),
    ],
)
SOURCES = pytest.mark.parametrize(
    "source", ["format 1", "records", "known", "se", "trials", "exposure", "structure", "described trials"]
)


@pytest.mark.slow
@SOURCES
@READERS
@settings(max_examples=300)
@given(data=st.data())
def test_any_value_in_any_place(source, name, kind, use, data):
    holder = fields = json.loads(stored(source)[name])
    place = data.draw(st.sampled_from(sorted(fields)))
    while isinstance(holder[place], list) and holder[place] and data.draw(st.integers(0, 3)):
        holder, place = holder[place], data.draw(st.integers(0, len(holder[place]) - 1))
    holder[place] = data.draw(SCALARS | VALUES)
    refused_or_usable(kind, use, json.dumps(fields), source)


@pytest.mark.slow
@SOURCES
@READERS
@given(data=st.data())
def test_any_bytes_in_any_place(source, name, kind, use, data):
    text = stored(source)[name].encode()
    start = data.draw(st.integers(0, len(text)))
    refused_or_usable(
        kind,
        use,
        text[:start] + data.draw(st.binary(max_size=3)) + text[start + data.draw(st.integers(0, 3)) :],
        source,
    )


@SOURCES
@READERS
def test_every_field_is_needed(source, name, kind, use):
    fields = json.loads(stored(source)[name])
    use(kind.from_json(json.dumps(fields)), source)
    for dropped in fields:
        with pytest.raises(ValueError, match=r"damaged|not a stored"):
            kind.from_json(json.dumps({key: value for key, value in fields.items() if key != dropped}))
    with pytest.raises(ValueError, match="not JSON"):
        kind.from_json("[" * 200_000)


@given(st.binary(max_size=30), st.integers(0, 2**64 - 1))
def test_a_message_with_a_good_check_and_any_payload_is_used_or_set_aside(payload, count):
    aggregator = fs.Aggregator.from_json((GOLDEN / "aggregator-contrast.json").read_text())
    envelope = fs.channel.Envelope(aggregator._wire.key)
    (message,) = envelope.seal(envelope.streams(["a"]), np.full((1, 4), count >> 11, np.uint64), [payload])
    assert np.isfinite(aggregator.add("a", message).population().between_var).all()
