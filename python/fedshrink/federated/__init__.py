"""The protocol: a plan that all parties share, clients' messages, and the server's fit."""

from fedshrink.federated._aggregator import Aggregator
from fedshrink.federated._pilot import Pilot as Pilot
from fedshrink.federated._pilot import pilot_message
from fedshrink.federated._plan import Plan
from fedshrink.federated._planning import fresh_or_checked as fresh_or_checked
from fedshrink.federated._round import InProcess as InProcess
from fedshrink.federated._round import run_round as run_round

__all__ = ["Aggregator", "Plan", "pilot_message"]
