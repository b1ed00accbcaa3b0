"""A round, and compressed model updates, on Flower's message API. They need the 'flower' extra."""

try:
    import flwr  # noqa: F401
except ImportError:
    raise ImportError("this needs Flower: install fedshrink's 'flower' extra") from None

from fedshrink.federated.flower._client import client_app
from fedshrink.federated.flower._server import Round, run_round, server_app
from fedshrink.federated.flower._updates import CompressedUpdates, compression_mod

__all__ = ["CompressedUpdates", "Round", "client_app", "compression_mod", "run_round", "server_app"]
