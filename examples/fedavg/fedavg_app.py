"""An ordinary FedAvg app, in which two marked lines compress the updates.

Each node is one neighbourhood of Ames. Together they train a small network to predict a house's price.
"""

import numpy as np
import pyarrow.csv
from fedshrink.federated import flower
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

# Rough values, by which every node scales its columns alike.
TYPICAL = {"Gr_Liv_Area": (1500, 500), "Lot_Area": (10_000, 8000), "Year_Built": (1970, 30)}
PRICE = (180_000, 80_000)
SHAPES = {"first": (len(TYPICAL), 64), "second": (64, 64), "last": (64,)}

client = ClientApp(mods=[flower.compression_mod])  # The first changed line.
server = ServerApp()


def load(context):
    rows = pyarrow.csv.read_csv(context.node_config["data"]).to_pylist()
    houses = [row for row in rows if row["group"] == context.node_config["client"]]
    x = [[(house[name] - mean) / std for name, (mean, std) in TYPICAL.items()] for house in houses]
    return np.array(x), (np.array([house["Sale_Price"] for house in houses]) - PRICE[0]) / PRICE[1]


def descend(weights, x, y, rate=0.02):
    """One step down the mean squared error. Returns that error before the step."""
    first = np.tanh(x @ weights["first"])
    second = np.tanh(first @ weights["second"])
    error = second @ weights["last"] - y
    at_second = np.outer(error, weights["last"]) * (1 - second**2)
    at_first = at_second @ weights["second"].T * (1 - first**2)
    for name, slope in {
        "first": x.T @ at_first,
        "second": first.T @ at_second,
        "last": error @ second,
    }.items():
        weights[name] -= rate * slope / len(y)
    return float(np.mean(error**2))


def as_record(weights):
    return ArrayRecord({name: Array(values.astype(np.float32)) for name, values in weights.items()})


@client.train()
def train(message, context):
    x, y = load(context)
    weights = {name: array.numpy() for name, array in message.content["arrays"].items()}
    losses = [descend(weights, x, y) for _ in range(10)]
    metrics = MetricRecord({"loss": losses[0], "num-examples": len(y)})
    return Message(RecordDict({"arrays": as_record(weights), "metrics": metrics}), reply_to=message)


@server.main()
def main(grid, context):
    config, rng = context.run_config, np.random.default_rng(0)
    start = as_record({name: rng.normal(0, shape[0] ** -0.5, shape) for name, shape in SHAPES.items()})
    strategy = FedAvg(
        fraction_evaluate=0, min_train_nodes=config["nodes"], min_available_nodes=config["nodes"]
    )
    strategy = flower.CompressedUpdates(strategy, bits=config["bits"])  # The second changed line.
    result = strategy.start(grid, start, num_rounds=config["rounds"], timeout=config["timeout"])
    for number, metrics in result.train_metrics_clientapp.items():
        sent, plain = strategy.sent_bytes[number], strategy.plain_bytes[number]
        print(f"Round {number} began at a loss of {metrics['loss']:.4f}, and took {sent} bytes for {plain}")
