"""The whole Flower app. Each node is one neighbourhood, and reads only its own houses."""

import pyarrow.compute as pc
import pyarrow.csv
from fedshrink.federated import flower


def load(context):
    houses = pyarrow.csv.read_csv(context.node_config["data"])
    return houses.filter(pc.field("group") == context.node_config["client"]).drop_columns("group")


client = flower.client_app(load)
server = flower.server_app()
