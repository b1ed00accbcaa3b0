"""The protocol: a plan that all parties share, clients' messages, and the server's fit."""

from fedshrink.federated._aggregator import Aggregator
from fedshrink.federated._plan import Plan

__all__ = ["Aggregator", "Plan"]
