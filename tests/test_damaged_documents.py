"""A reader either refuses a document with a ValueError, or gives something that works."""

import json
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


def use_plan(plan):
    assert plan.encode(RECORDS, "a")


def use_population(population):
    result = population.personalize(RECORDS)
    assert np.isfinite([result.estimate, result.low, result.high]).all()
    assert str(population)
    assert np.array_equal(fs.Population.from_json(population.to_json()).personalize(RECORDS), result)


def use_aggregator(aggregator):
    # Damaged messages are for the fit to name, so intact ones are added for it to go on with.
    plan = fs.Plan(aggregator._wire, 3)
    aggregator.update({f"intact {k}": plan.encode(RECORDS * k, f"intact {k}") for k in (1, 2)})
    use_population(aggregator.population())


def refused_or_usable(kind, use, text):
    try:
        loaded = kind.from_json(text)
    except ValueError:
        return
    use(loaded)


READERS = pytest.mark.parametrize(
    ("name", "kind", "use"),
    [
        ("plan", fs.Plan, use_plan),
        ("population", fs.Population, use_population),
        ("aggregator-contrast", fs.Aggregator, use_aggregator),
    ],
)


@pytest.mark.slow
@READERS
@settings(max_examples=300)
@given(data=st.data())
def test_any_value_in_any_place(name, kind, use, data):
    holder = fields = json.loads((GOLDEN / f"{name}.json").read_text())
    place = data.draw(st.sampled_from(sorted(fields)))
    while isinstance(holder[place], list) and data.draw(st.integers(0, 3)):
        holder, place = holder[place], data.draw(st.integers(0, len(holder[place]) - 1))
    holder[place] = data.draw(SCALARS | VALUES)
    refused_or_usable(kind, use, json.dumps(fields))


@READERS
@given(data=st.data())
def test_any_bytes_in_any_place(name, kind, use, data):
    text = (GOLDEN / f"{name}.json").read_bytes()
    start = data.draw(st.integers(0, len(text)))
    refused_or_usable(
        kind,
        use,
        text[:start] + data.draw(st.binary(max_size=3)) + text[start + data.draw(st.integers(0, 3)) :],
    )


@READERS
def test_every_field_is_needed(name, kind, use):
    fields = json.loads((GOLDEN / f"{name}.json").read_text())
    use(kind.from_json(json.dumps(fields)))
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
