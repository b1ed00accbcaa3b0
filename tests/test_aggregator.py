import json
import pickle

import fedshrink as fs
import numpy as np
import pytest


@pytest.fixture
def plan(flights):
    return fs.Plan.from_pilot(fs.summarize(flights, by="group"), seed=1)


@pytest.fixture
def messages(plan, flights):
    return plan.encode_all(flights, by="group")


def assert_same(population, other):
    for name, value in json.loads(other.to_json()).items():
        found = json.loads(population.to_json())[name]
        assert found == value or np.allclose(found, value, rtol=1e-9, atol=0), name


def test_order_shards_repeats_and_resumption_change_nothing(plan, messages):
    pairs = list(messages.items())
    shuffled = [pairs[row] for row in np.random.default_rng(0).permutation(len(pairs))]
    first, second = plan.aggregator(), plan.aggregator().update(iter(shuffled[80:]))
    for client, message in shuffled[:120] + shuffled[:5]:
        first.add(client, bytearray(message))
    merged = fs.Aggregator.from_json(first.to_json()).merge(pickle.loads(pickle.dumps(second)))
    population, whole = merged.merge(merged).population(), plan.combine(messages)
    assert (len(merged), population.rejected, population.traffic) == (200, {}, whole.traffic)
    assert_same(population, whole)


@pytest.mark.parametrize("order", [1, -1])
def test_what_cannot_be_trusted_is_named_and_the_round_goes_on(plan, messages, flights, order):
    damaged, foreign, torn, retried, swapped, *rest = messages
    other_plan = fs.Plan.from_pilot(fs.summarize(flights, by="group"), seed=2)
    pairs = [
        (damaged, messages[damaged][:-1]),
        (foreign, other_plan.encode_all(flights, by="group")[foreign]),
        (torn, messages[torn]),
        (retried, b""),
        (swapped, messages[torn]),
        *((client, messages[client]) for client in rest),
        (retried, messages[retried]),
        (torn, plan.encode(flights[:9], torn)),
    ][::order]
    shards = [
        fs.Aggregator.from_json(plan.aggregator().update(part).to_json()) for part in (pairs[:50], pairs[50:])
    ]
    population = fs.Aggregator.from_json(shards[0].merge(shards[1]).to_json()).population()
    assert set(population.rejected) == {damaged, foreign, torn, retried, swapped}
    assert population.rejected[torn] == "it sent two different messages"
    assert population.rejected[retried].endswith("its other message was used")
    assert_same(population, plan.combine({client: messages[client] for client in [retried, *rest]}))


def test_a_pilot_client_that_also_sends_counts_once(plan, messages, flights):
    pilot = fs.summarize(flights[flights.group.isin(list(messages)[:16])], by="group")
    rest = dict(list(messages.items())[16:])
    assert plan.combine(messages, pilot).to_json() == plan.combine(rest, pilot).to_json()


def test_too_few_usable_messages(plan, messages, flights):
    with pytest.raises(ValueError, match="too few usable messages: 0 of 0"):
        plan.combine({})
    with pytest.raises(ValueError, match="1 of 1"):
        plan.combine(list(messages.items())[:1])
    with pytest.raises(ValueError, match=r"200 of 200.*500 clients"):
        plan.combine(messages, min_clients=500)
    with pytest.raises(ValueError, match=r"0 of 200, with a pilot of 200.*Set aside 'N"):
        plan.combine(dict.fromkeys(messages, b"damaged"), fs.summarize(flights, by="group"))


def test_a_new_round_has_new_randomness_even_with_the_same_seed(plan, messages):
    population = plan.combine(messages)
    second = fs.Plan.from_population(population, seed=1)
    population.round += 1
    third = fs.Plan.from_population(population, seed=1)
    assert len({plan, second, third, plan.next_round(seed=1)}) == 4
    with pytest.raises(ValueError, match="0 of 200"):
        second.combine(messages)
    with pytest.raises(ValueError, match="different plans or rounds"):
        second.aggregator().merge(third.aggregator())


def test_many_batches_give_the_fit_of_one(plan, messages, monkeypatch):
    messages[sorted(messages)[150]] = b"damaged"
    whole = plan.combine(messages)
    monkeypatch.setattr("fedshrink.federated._aggregator._BATCH_CELLS", 1)
    assert (plan.combine(messages).to_json(), plan.combine(messages).rejected) == (
        whole.to_json(),
        whole.rejected,
    )


def test_odd_ids_and_messages(plan, messages):
    assert list(plan.combine(messages | {"\udc80": b"damaged"}).rejected) == ["\\udc80"]
    with pytest.raises(TypeError, match="pairs"):
        plan.combine(list(messages.values()))
    with pytest.raises(TypeError, match="the message of 'a' must be bytes, not int"):
        plan.aggregator().add("a", 10**12)
