"""A Dask cluster as an executor whose work fails, with the reason, once the cluster is gone."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

try:
    import distributed
except ImportError:
    raise ImportError("--scheduler needs Dask: install fedshrink's 'dask' extra") from None

T = TypeVar("T")

_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 60
# Long enough for Dask to restart a worker that died.
_RESTART_SECONDS = 10
_POLL_SECONDS = 0.5


class _Watched(Executor):
    """Dask's own futures wait for ever once no worker is left."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._executor = client.get_executor(pure=False)
        self._waiting: set[Future[Any]] = set()
        self._done = threading.Event()
        self._loss: OSError | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        outer: Future[T] = Future()
        self._waiting.add(outer)
        outer.add_done_callback(self._waiting.discard)
        if self._loss is not None:
            raise self._loss

        def relay(inner: Future[T]) -> None:
            with suppress(InvalidStateError):
                if inner.cancelled() or self._client.status != "running":
                    outer.set_exception(self._closed())
                elif isinstance(error := inner.exception(), distributed.KilledWorker):
                    outer.set_exception(OSError("Dask workers were killed, perhaps for lack of memory"))
                elif error is not None:
                    outer.set_exception(error)
                else:
                    outer.set_result(inner.result())

        try:
            self._executor.submit(fn, *args, **kwargs).add_done_callback(relay)
        except Exception:
            if self._client.status == "running":
                raise
            raise self._closed() from None
        return outer

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._done.set()

    def _closed(self) -> OSError:
        return OSError(f"the Dask scheduler at {self._address} closed before the trials were done")

    def _watch(self) -> None:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        absence = f"no worker joined the Dask scheduler at {self._address} in {_FIRST_WORKER_SECONDS} s"
        while self._loss is None and not self._done.is_set():
            try:
                workers = self._client.nthreads()
            except Exception:  # Dask's error depends on how far its client has got with closing.
                self._loss = self._closed()
                break
            if workers:
                deadline = time.monotonic() + _RESTART_SECONDS
                absence = f"the last worker left the Dask scheduler at {self._address}"
            elif time.monotonic() > deadline:
                self._loss = OSError(absence)
            self._done.wait(_POLL_SECONDS)
        for future in self._waiting.copy() if self._loss else ():
            with suppress(InvalidStateError):
                future.set_exception(self._loss)


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    # Dask logs a traceback for each connection that it loses.
    logging.disable(logging.CRITICAL)
    try:
        with (
            distributed.Client(address, timeout=_CONNECT_SECONDS) as client,  # type: ignore[no-untyped-call]
            _Watched(client, address) as executor,
        ):
            yield executor
    finally:
        logging.disable(logging.NOTSET)
