import json

import fedshrink as fs
import numpy as np
import pytest
from fedshrink.federated import pilot_message


@pytest.fixture
def clients(flights):
    return {client: rows.drop(columns="group") for client, rows in flights.groupby("group", sort=False)}


@pytest.fixture
def pilot(clients):
    return {client: fs.summarize(rows) for client, rows in list(clients.items())[::13]}


@pytest.fixture
def plan(pilot):
    return fs.Plan.from_pilot(pilot, bits=3, seed=1)


def test_the_protocol_nears_the_exact_fit(flights, clients, pilot, plan):
    on_client = fs.Plan.from_json(plan.to_json())
    messages = {client: on_client.encode(rows, client=client) for client, rows in clients.items()}
    assert messages == plan.encode_all(flights, by="group")
    population = fs.Population.from_json(plan.combine(messages, pilot).to_json())
    exact = fs.fit(flights, by="group")
    estimates = np.array([population.personalize(rows) for rows in clients.values()])
    assert np.mean(((estimates - exact.estimate) / exact.se) ** 2) < 0.1
    assert estimates == pytest.approx(population.personalize(flights, by="group").estimate)


def test_every_byte_is_counted(flights, pilot, plan):
    messages = plan.encode_all(flights[~flights.group.isin(pilot)], by="group")
    traffic = plan.combine(messages, pilot).traffic
    assert (traffic.pilot_clients, traffic.coded_clients) == (16, 184)
    assert traffic.payload_bytes + traffic.framing_bytes == sum(map(len, messages.values()))
    assert (traffic.framing_bytes, traffic.float32_bytes) == (184 * 5, 200 * 18 * 4)
    assert traffic.pilot_bytes == sum(len(pilot_message(each, name)) for name, each in pilot.items())


@pytest.mark.slow
@pytest.mark.parametrize("bits", [1, 3, 6])
@pytest.mark.parametrize("missing", [0.0, 0.01])
def test_a_wide_payload_is_within_half_a_bit_of_the_budget(bits, missing):
    rng = np.random.default_rng(0)
    owners = np.repeat(range(1000), rng.integers(2, 9, 1000))
    records = rng.normal(size=(1000, 256))[owners] + rng.normal(size=(len(owners), 256))
    records[rng.random(records.shape) < missing] = np.nan
    plan = fs.Plan.from_pilot(fs.summarize(records[owners < 16], by=owners[owners < 16]), bits, seed=1)
    population = plan.combine(plan.encode_all(records, by=owners))
    assert bits - 0.2 < population.traffic.payload_bits_per_column <= bits + 0.5
    assert [population.between_var.mean(), population.noise_var.mean()] == pytest.approx([1, 1], abs=0.05)


def test_the_server_subtracts_the_channel_noise():
    rng = np.random.default_rng(1)
    owners = np.repeat(range(30_000), 3)
    records = rng.normal(size=(30_000, 3))[owners] + 2 * rng.normal(size=(90_000, 3))
    population = fs.fit(records, by=owners, bits=1, seed=0).population
    assert population.between_var == pytest.approx(1, abs=0.2)
    assert population.noise_var == pytest.approx(4, rel=0.1)


def test_a_plan_and_a_population_name_no_client(flights, pilot, plan):
    population = plan.combine(plan.encode_all(flights, by="group") | {"N999": b"damaged"}, pilot)
    assert not any(client in plan.to_json() + population.to_json() for client in [*pilot, "N999"])


@pytest.mark.parametrize("estimator", ["auto", "reml"])
def test_a_stored_population_gives_the_same_bits(flights, estimator):
    result = fs.fit(flights, by="group", estimator=estimator)
    again = fs.Population.from_json(result.population.to_json()).personalize(flights, by="group")
    assert again.table().equals(result.table())


@pytest.mark.parametrize("nothing", [None, [], np.empty((0, 4)), [np.nan] * 4])
def test_a_client_with_no_records_gets_the_population(flights, plan, nothing):
    population = plan.combine(plan.encode_all(flights, by="group") | {"new": plan.encode(nothing, "new")})
    result = population.personalize(nothing)
    assert population.rejected == {}
    assert np.array_equal(result.estimate, population.mean)
    assert result.se == pytest.approx(np.sqrt(population.between_var), rel=0.1)


def test_columns_are_matched_by_name(clients, plan):
    rows = clients["N11140"]
    assert plan.encode(rows.iloc[:, ::-1].assign(note="x"), "a") == plan.encode(rows.to_numpy(), "a")
    with pytest.raises(ValueError, match="no column 'distance'"):
        plan.encode(rows.iloc[:, :3], "a")
    with pytest.raises(ValueError, match="3 columns, but 4 are expected"):
        plan.encode(rows.to_numpy()[:, :3], "a")


def test_a_new_round_has_new_randomness(flights, pilot, plan):
    assert fs.Plan.from_pilot(pilot) != fs.Plan.from_pilot(pilot)
    first = plan.combine(plan.encode_all(flights, by="group"))
    second_plan = fs.Plan.from_population(first, seed=1)
    second = second_plan.combine(second_plan.encode_all(flights, by="group"))
    assert (first.round, second.round) == (1, 2)
    assert len({plan, second_plan, fs.Plan.from_population(second, seed=1)}) == 3
    assert second.mean == pytest.approx(first.mean, rel=0.1)


def test_a_pilot_that_saw_no_spread_costs_only_bits():
    plan = fs.Plan.from_pilot([np.zeros((3, 1))] * 16, seed=1)
    rng = np.random.default_rng(2)
    owners = np.repeat(range(500), 4)
    records = 1000 * (rng.normal(size=500)[owners] + rng.normal(size=2000))
    coded, exact = plan.combine(plan.encode_all(records, by=owners)), fs.fit(records, by=owners).population
    assert coded.between_var == pytest.approx(exact.between_var, rel=1e-3)


def test_an_edited_plan_is_refused(plan):
    fields = json.loads(plan.to_json())
    fields["center"][0] = np.nextafter(fields["center"][0], 0)
    with pytest.raises(ValueError, match="changed after it was made"):
        fs.Plan.from_json(json.dumps(fields))
