"""A round of the protocol on Flower's message API. It needs the 'flower' extra."""

try:
    import flwr  # noqa: F401
except ImportError:
    raise ImportError("this needs Flower: install fedshrink's 'flower' extra") from None

from fedshrink.federated.flower._client import client_app
from fedshrink.federated.flower._server import Round, run_round, server_app

__all__ = ["Round", "client_app", "run_round", "server_app"]
