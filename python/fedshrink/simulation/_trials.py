"""Runs seeded trials, here or on any executor, with the same numbers either way."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fedshrink._base import checks
from fedshrink._base.arrays import Floats

MAX_TRIALS = 10**7
# A batch is long enough to be worth sending to a worker, and short enough to share and to stop.
_BATCH_SECONDS = 0.2
# The most batches that wait on the executor at once.
_WINDOW = 512


@dataclass(frozen=True)
class Experiment:
    """A picklable trial that returns a few numbers, and a rough guess at its time."""

    trial: Callable[[np.random.Generator], Sequence[float]]
    seconds: float


def _run_batch(experiment: Experiment, seed: int, trials: range) -> Floats:
    """Each trial has its own generator, so the numbers do not depend on the batches."""
    generators = (np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(trial,))) for trial in trials)
    return np.array([experiment.trial(rng) for rng in generators], np.float64)


Batch = tuple[int, range]


def _on_executor(
    executor: Executor, experiments: Sequence[Experiment], seed: int, batches: Iterator[Batch]
) -> Generator[tuple[Batch, Floats], None, None]:
    waiting: dict[Future[Floats], Batch] = {}
    try:
        while True:
            for which, trials in islice(batches, _WINDOW - len(waiting)):
                waiting[executor.submit(_run_batch, experiments[which], seed, trials)] = which, trials
            if not waiting:
                return
            for future in wait(waiting, return_when=FIRST_COMPLETED).done:
                yield waiting.pop(future), future.result()
    finally:
        for future in waiting:
            future.cancel()


@contextmanager
def _each_second(action: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(1):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def run_trials(
    experiments: Sequence[Experiment], trials: int, seed: int, executor: Executor | None, progress: bool
) -> list[Floats]:
    """For each experiment, an array with a row for each trial."""
    from tqdm import tqdm

    trials, seed = (
        checks.integer("trials", trials, 2, MAX_TRIALS),
        checks.integer("seed", seed, 0, 2**128 - 1),
    )
    steps = [max(1, min(int(_BATCH_SECONDS / each.seconds), trials // 8)) for each in experiments]
    batches = (
        (which, range(trials)[first : first + step])
        for which, step in enumerate(steps)
        for first in range(0, trials, step)
    )
    if executor is None:
        results = ((batch, _run_batch(experiments[batch[0]], seed, batch[1])) for batch in batches)
    else:
        results = _on_executor(executor, experiments, seed, batches)
    parts: list[dict[int, Floats]] = [{} for _ in experiments]
    with (
        closing(results),
        tqdm(total=trials * len(experiments), unit="trial", leave=False, disable=not progress) as bar,
        # The bar's clock runs on through a long trial.
        _each_second(bar.refresh) if progress else nullcontext(),
    ):
        for (which, batch), numbers in results:
            parts[which][batch.start] = numbers
            bar.update(len(batch))
    return [np.concatenate([part[first] for first in sorted(part)]) for part in parts]


def mean_and_se(values: Floats) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
