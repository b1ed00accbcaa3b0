"""Compressed updates in Flower: on real processes, and with the ClientApp called directly."""

import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from fedshrink.federated import flower
from flwr.app import Array, ArrayRecord, Context, Message, Metadata, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg


class Grid:
    """Calls each node's ClientApp directly, and lets `tamper` change the replies of training."""

    def __init__(self, apps, configs=None, tamper=lambda replies: None):
        self.apps, self.configs, self.tamper, self.records = apps, configs or [{}] * len(apps), tamper, []

    def get_node_ids(self):
        return range(len(self.apps))

    def send_and_receive(self, messages, timeout):
        replies = []
        for message in sorted(messages, key=lambda message: message.metadata.dst_node_id):
            node, message.content = message.metadata.dst_node_id, RecordDict(dict(message.content))
            replies.append(self.apps[node](message, Context(1, node, self.configs[node], RecordDict(), {})))
        self.records += [record for reply in replies for record in reply.content.array_records.values()]
        if replies and replies[0].metadata.message_type == "train":
            self.tamper(replies)
        return replies


@pytest.fixture(autouse=True)
def messages_outside_a_run(monkeypatch):
    def message(content, message_type, dst_node_id):
        return Message(
            content=content, metadata=Metadata(1, "id", 99, dst_node_id, "", "", 4e9, 60, message_type)
        )

    monkeypatch.setattr("flwr.serverapp.strategy.fedavg.Message", message)


def record(arrays):
    return ArrayRecord({name: Array(np.asarray(array)) for name, array in arrays.items()})


RNG = np.random.default_rng(0)
START = {
    "weight": RNG.normal(0, 100, (100, 200)).astype("f4"),
    "frozen": RNG.normal(size=50).astype("f2"),
    "norm.running_var": np.full(5, 1e-3, "f4"),
    "steps": np.array(4),
}
STEP = RNG.normal(size=(100, 200)).astype("f4")


def app(mods=(flower.compression_mod,), step=STEP):
    client = ClientApp(mods=list(mods))

    @client.train()
    def train(message, context):
        assert not mods or set(message.content) == {"arrays", "config"}
        model = {name: array.numpy() for name, array in message.content.pop("arrays").items()}
        model |= {"weight": model["weight"] + step, "steps": model["steps"].astype(int) + 1}
        model["norm.running_var"] /= 2
        content = RecordDict({"model": record(model), "metrics": MetricRecord({"num-examples": 1})})
        return Message(content, reply_to=message)

    @client.evaluate()
    def evaluate(message, context):
        return Message(
            RecordDict({"metrics": MetricRecord({"num-examples": 1, "score": 3})}), reply_to=message
        )

    return client


def trained(strategy, grid, rounds=1):
    result = strategy.start(grid, record(START), num_rounds=rounds)
    assert result.evaluate_metrics_clientapp[rounds]["score"] == pytest.approx(3)
    return {name: array.numpy() for name, array in result.arrays.items()}


def test_noise_is_independent_across_clients_and_rounds_and_the_rest_is_exact():
    model = trained(flower.CompressedUpdates(FedAvg(), noise_std=0.5, seed=1), Grid([app()] * 4), rounds=2)
    assert list(model) == list(START)
    # Every client sends the same update in every round, so shared noise would not average out.
    assert np.std(model["weight"] - START["weight"] - 2 * STEP) == pytest.approx(
        0.5 * (2 / 4) ** 0.5, rel=0.02
    )
    assert (model["weight"].dtype, model["steps"]) == (np.float32, 6)
    np.testing.assert_array_equal(model["frozen"], START["frozen"])
    np.testing.assert_array_equal(model["norm.running_var"], START["norm.running_var"] / 4)


def test_the_budget_is_spent_on_the_update_and_not_on_the_model():
    strategy, grid = flower.CompressedUpdates(FedAvg(), bits=2, seed=1), Grid([app()] * 2)
    assert np.var(trained(strategy, grid)["weight"] - START["weight"] - STEP) < 0.2 / 2
    sent = sum(len(array.data) for sent in grid.records for array in sent.values())
    assert strategy.sent_bytes == {1: sent}
    assert 8 * sent / (2 * 20_056) == pytest.approx(2, rel=0.02)
    assert strategy.plain_bytes == {1: 2 * sum(array.nbytes for array in START.values())}


def test_a_second_start_has_noise_of_its_own():
    strategy, grid = flower.CompressedUpdates(FedAvg(), noise_std=0.5, seed=1), Grid([app()] * 2)
    first, second = ((trained(strategy, grid)["weight"] - START["weight"] - STEP).ravel() for _ in range(2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_two_messages_for_one_node_are_refused():
    class Twice(FedAvg):
        def configure_train(self, *arguments):
            return [*super().configure_train(*arguments), *super().configure_train(*arguments)]

    with pytest.raises(ValueError, match="two messages in a round"):
        trained(flower.CompressedUpdates(Twice(), bits=2), Grid([app()] * 2))


def test_a_record_beside_the_model_is_not_taken_for_an_update_of_it():
    step = np.random.default_rng(1).normal(size=400_000)
    client, seen = ClientApp(mods=[flower.compression_mod]), []

    @client.train()
    def train(message, context):
        content = {"arrays": message.content["arrays"], "variates": record({"weight": step})}
        return Message(RecordDict(content), reply_to=message)

    class Watching(FedAvg):
        def aggregate_train(self, server_round, replies):
            seen.extend(reply.content["variates"]["weight"].numpy() for reply in replies)
            return None, None

    strategy = flower.CompressedUpdates(Watching(fraction_evaluate=0), bits=4, seed=1)
    strategy.start(Grid([client] * 2), record({"weight": 100 * step[::-1]}), num_rounds=1)
    assert np.std(seen - step) < 0.1


def cut_short(replies):
    ((name, array),) = replies[0].content["model"].items()
    replies[0].content["model"][name] = Array(array.dtype, array.shape, array.stype, array.data[:-1])


def from_another_node(replies):
    replies[0].content = RecordDict(dict(replies[1].content))


@pytest.mark.parametrize("tamper", [cut_short, from_another_node])
def test_a_reply_that_cannot_be_trusted_is_one_failure(tamper, caplog):
    grid = Grid([app(step=1000 * STEP), app(), app()], tamper=tamper)
    model = trained(flower.CompressedUpdates(FedAvg(), noise_std=0.1, seed=1), grid)
    assert np.std(model["weight"] - START["weight"] - STEP) == pytest.approx(0.1 / 2**0.5, rel=0.02)
    assert "its compressed update was refused" in caplog.text


def test_an_update_far_larger_than_the_model_is_refused(caplog):
    def padding(message, context, call_next):
        reply = call_next(message, context)
        if "model" in reply.content:
            reply.content["model"]["extra"] = Array(np.zeros(10**6, "f4"))
        return reply

    grid = Grid([app([flower.compression_mod, padding]), app(), app()])
    assert list(trained(flower.CompressedUpdates(FedAvg(), bits=2), grid)) == list(START)
    assert "max_memory" in caplog.text


def test_either_half_alone_leaves_the_app_as_it_was(caplog):
    for strategy, client in [(FedAvg(), app()), (flower.CompressedUpdates(FedAvg(), bits=1), app(mods=()))]:
        np.testing.assert_array_equal(trained(strategy, Grid([client] * 2))["weight"], START["weight"] + STEP)
    assert "lacks compression_mod" in caplog.text


def test_an_update_with_nan_is_refused_by_name():
    with pytest.raises(ValueError, match=r"tensors\['weight'\]\[0, 0\] is nan"):
        trained(flower.CompressedUpdates(FedAvg(), bits=1), Grid([app(step=STEP * np.nan)] * 2))


def test_bad_settings_are_refused_before_the_run():
    with pytest.raises(ValueError, match="either bits or noise_std"):
        flower.CompressedUpdates(FedAvg())
    with pytest.raises(TypeError, match="strategy must be"):
        flower.CompressedUpdates(FedAvg, bits=2)
    with pytest.raises(TypeError, match="exact must"):
        flower.CompressedUpdates(FedAvg(), bits=2, exact=[3])


@pytest.mark.slow
def test_a_real_federation_learns_as_it_does_without_compression(examples, tmp_path, monkeypatch, capsys):
    def rounds(printed):
        return np.array(re.findall(r"loss of ([\d.]+), and took (\d+) bytes for (\d+)", printed), float).T

    launcher = SimpleNamespace(**runpy.run_path(str(examples / "flower" / "federation.py")))
    clients = launcher.CLIENTS[:2]
    with launcher.federation(tmp_path, clients) as running:
        losses, sent, plain = rounds(running.run_app(examples / "fedavg", rounds=2))
    assert list(plain) == [2 * 4 * 4352] * 2
    assert sent == pytest.approx(plain / 16, rel=0.05)

    monkeypatch.setattr(
        flower, "compression_mod", lambda message, context, call_next: call_next(message, context)
    )
    example = runpy.run_path(str(examples / "fedavg" / "fedavg_app.py"))
    configs = [{"client": client, "data": str(launcher.DATA)} for client in clients]
    context = Context(1, 99, {}, RecordDict(), {"nodes": 2, "rounds": 2, "bits": 2, "timeout": 1})
    example["main"](Grid([example["client"]] * 2, configs), context)
    expected, nothing, _ = rounds(capsys.readouterr().out)
    assert not nothing.any()
    assert expected[1] < 0.7 * expected[0]
    assert losses == pytest.approx(expected, abs=0.05 * (expected[0] - expected[1]))
