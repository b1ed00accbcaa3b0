import runpy
from types import SimpleNamespace

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink.federated import flower
from flwr.app import Context, Error, Message, Metadata, RecordDict


@pytest.fixture
def ames(examples):
    return pd.read_csv(examples / "ames.csv")


def in_process(ames, clients):
    return fs.fit(ames[ames.group.isin(clients)], by="group", bits=3, seed=5).table().set_index("group")


@pytest.mark.slow
def test_a_real_federation_equals_the_protocol_and_outlives_a_node(ames, examples, tmp_path):
    example = SimpleNamespace(**runpy.run_path(str(examples / "flower" / "federation.py")))

    def compare(clients):
        expected = in_process(ames, clients)
        for client in clients:
            file = tmp_path / client / f"estimates-{client}.csv"
            np.testing.assert_allclose(pd.read_csv(file).estimate, expected.estimate[client], rtol=1e-9)
            file.unlink()

    with example.federation(tmp_path) as running:
        assert "5 clients personalised; 0 absent, 0 late, 0 failed" in running.run(seed=5, timeout=240)
        compare(example.CLIENTS)
        example.stop(running.nodes[example.CLIENTS[0]])
        printed = running.run(seed=5, timeout=40)
        assert "4 clients personalised" in printed
        assert "0 absent, 0 late, 0 failed" not in printed
        compare(example.CLIENTS[1:])
    assert fs.Population.from_json((tmp_path / "population.json").read_text()).clients == 4


class Grid:
    """Calls the ClientApp directly. `faults` maps a client and a stage to what goes wrong there."""

    def __init__(self, tables, faults=(), **options):
        self.clients, self.faults, self.kept, self.replies = list(tables), dict(faults), {}, []
        self.app = flower.client_app(
            lambda context: self.load(tables[self.clients[context.node_id - 100]]),
            lambda context, estimates: self.kept.update({context.node_config["client"]: estimates}),
            **options,
        )

    def load(self, table):
        if self.fault == "raises":
            raise KeyError("a secret of 123456")
        return table

    def get_node_ids(self):
        return range(100, 100 + len(self.clients))

    def send_and_receive(self, messages, timeout):
        assert timeout > 0
        for message in messages:
            node = message.metadata.dst_node_id
            client = self.clients[node - 100].strip()
            self.fault = self.faults.get((client, message.content["fedshrink"]["stage"]))
            if self.fault == "crashes":
                yield Message(Error(2, "lost"), reply_to=message)
            elif self.fault != "late":
                self.replies.append(self.app(message, Context(1, node, {"client": client}, RecordDict(), {})))
                yield self.replies[-1]


@pytest.fixture
def tables(ames, monkeypatch):
    def outside_a_run(content, dst_node_id, message_type, ttl):
        return Message(
            content=content, metadata=Metadata(1, "id", 1, dst_node_id, "", "", 4e9, ttl, message_type)
        )

    monkeypatch.setattr("fedshrink.federated.flower._server.Message", outside_a_run)
    return {client: rows.drop(columns="group") for client, rows in ames.groupby("group")}


def test_every_neighbourhood_gets_what_fit_gives(ames, tables):
    result, expected = flower.run_round(grid := Grid(tables), seed=5), in_process(ames, tables)
    assert result.personalized == tuple(sorted(tables))
    for client, estimates in grid.kept.items():
        np.testing.assert_allclose(estimates.estimate, expected.estimate[client], rtol=1e-9)
    sent = [reply.content["fedshrink"] for reply in grid.replies]
    assert {name for reply in sent for name in reply} == {
        "client",
        "columns",
        "counts",
        "summary",
        "message",
        "kept",
    }
    assert (
        sum(len(reply.get("summary", reply.get("message", b""))) for reply in sent)
        == result.population.traffic.total_bytes
    )


def test_late_failed_and_absent_clients_are_reported(tables):
    faults = {("Greens", "hello"): "raises", ("Veenker", "publish"): "late", ("Gilbert", "hello"): "crashes"}
    faults |= {(client, stage): "late" for client in ("Sawyer", "Edwards") for stage in ("pilot", "encode")}
    grid = Grid(tables | {"Mitchell ": tables["Mitchell"]}, faults)
    result = flower.run_round(grid, nodes=31, timeout=0.01, seed=5)
    assert (result.absent, set(result.late), len(result.failed)) == (2, {"Veenker", "Sawyer", "Edwards"}, 4)
    assert (result.population.traffic.pilot_clients, len(result.personalized)) == (16, 22)
    assert "shares the id Mitchell" in str(result)
    assert "123456" not in str([reply.content for reply in grid.replies]) + str(result)


def test_a_client_with_two_records_never_sends_an_exact_summary(tables):
    grid = Grid({client: rows[:2] for client, rows in tables.items()})
    with pytest.raises(ValueError, match="give the round a plan"):
        flower.run_round(grid)
    plan = fs.Plan.from_pilot(tables)
    assert flower.run_round(grid, plan=plan).population.traffic.pilot_bytes == 0
    assert not any("summary" in reply.content["fedshrink"] for reply in grid.replies)


def test_a_round_without_clients_fails_with_the_count(tables):
    with pytest.raises(ValueError, match="0 clients answered, and the round needs 2; 4 absent"):
        flower.run_round(Grid({}), nodes=4, timeout=0.01)


def test_small_clients_can_keep_their_means_to_themselves(tables):
    result = flower.run_round(Grid(tables, min_records=9), seed=5)
    assert set(result.failed) == {"Landmark", "Green_Hills", "Greens"}
    assert (result.population.clients <= 25, len(result.personalized)) == (True, 28)


def test_a_rare_column_adds_only_its_holders_to_the_pilot(tables):
    rare = {
        client: rows.assign(rare=rows.Lot_Area if client in ("Veenker", "Sawyer") else np.nan)
        for client, rows in tables.items()
    }
    assert 16 <= flower.run_round(Grid(rare), seed=5).population.traffic.pilot_clients <= 18


def test_the_pilot_alone_serves_when_no_message_comes(ames, tables):
    pair = {client: tables[client] for client in ("Gilbert", "Sawyer")}
    result, expected = flower.run_round(grid := Grid(pair), seed=5), in_process(ames, pair)
    np.testing.assert_allclose(grid.kept["Sawyer"].estimate, expected.estimate["Sawyer"])
    assert "Nothing was coded" in str(result)


def test_the_estimates_file_carries_the_clients_id(tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = Grid(tables)
    grid.app = flower.client_app(lambda context: tables[context.node_config["client"]])
    flower.run_round(grid, seed=5)
    for client, rows in tables.items():
        written = pd.read_csv(f"estimates-{client}.csv")
        assert list(written.group) == [client] * rows.shape[1]


class PollingGrid(Grid):
    """Looks for replies every 3 seconds of a fake clock, and not at its timeout, as Flower's grid does."""

    def __init__(self, tables, delays):
        super().__init__(tables)
        self.delays = delays

    def send_and_receive(self, messages, timeout):
        pending = list(super().send_and_receive(messages, timeout))
        clock, pulled = 0.0, []
        while pending and clock < timeout:
            due = [self.delays.get(self.clients[each.metadata.src_node_id - 100], 0) for each in pending]
            pulled += [reply for reply, time in zip(pending, due, strict=True) if time <= clock]
            pending = [reply for reply, time in zip(pending, due, strict=True) if time > clock]
            clock += 3.01
        return pulled


@pytest.mark.parametrize("timeout", [1, 9, 9.1, 11, 120])
def test_a_reply_just_before_the_timeout_is_counted(tables, timeout):
    few = {client: tables[client] for client in ("Gilbert", "Sawyer", "Edwards", "Veenker")}
    grid = PollingGrid(few, {"Sawyer": timeout - 0.01, "Veenker": timeout + 10})
    result = flower.run_round(grid, timeout=timeout, seed=5)
    assert result.personalized == ("Edwards", "Gilbert", "Sawyer")
    assert list(result.late.values()) == ["hello"]


@pytest.mark.usefixtures("tables")
def test_a_round_uses_every_kind_of_structure():
    rng, owners = np.random.default_rng(1), np.arange(60).repeat(8)
    size, age = rng.normal(size=60)[owners], rng.normal(size=480)
    table = pd.DataFrame({"size": size, "age": age, "district": owners % 6, "weight": rng.uniform(1, 2, 480)})
    table["y"] = 2 * size + age + rng.normal(size=6)[owners % 6] + rng.normal(size=480)
    roles = {"covariates": "size", "adjust": "age", "parent": "district", "weights": "weight"}
    grid = Grid(
        {str(client): fs.summarize(rows, None, "y", **roles) for client, rows in table.groupby(owners)}
    )
    flower.run_round(grid, seed=5)
    expected = fs.fit(table, owners, "y", bits=3, seed=5, **roles)
    coded = np.array([grid.kept[str(client)].estimate for client in range(60)]).reshape(60, 1)
    assert coded == pytest.approx(expected.estimate, abs=1e-6)
