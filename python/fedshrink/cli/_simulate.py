"""`fedshrink simulate`."""

import multiprocessing
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager

from fedshrink import simulation
from fedshrink._base import checks
from fedshrink.cli import _figures
from fedshrink.cli._theory import as_json, problem_of, scheme_options, setting_of, users_of
from fedshrink.cli._write import check_outputs, report


@contextmanager
def _executor(options: Namespace) -> Iterator[Executor | None]:
    if options.scheduler is not None:
        from fedshrink.cli._dask import cluster

        with cluster(options.scheduler) as executor:
            yield executor
    elif checks.integer("--workers", options.workers, most=1024) > 1:
        ignore_ctrl_c = signal.SIGINT, signal.SIG_IGN
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(options.workers, context, signal.signal, ignore_ctrl_c) as pool:
            try:
                yield pool
            except BrokenExecutor:
                raise OSError("a worker process was killed, perhaps for lack of memory") from None
            except BaseException:
                # Leaving the pool would otherwise wait for the trials that are running.
                for worker in multiprocessing.active_children():
                    worker.terminate()
                raise
    else:
        yield None


def _personalized(options: Namespace) -> None:
    if options.target is not None and options.bits is not None:
        raise ValueError("give --bits or --target, not both")
    setting, shared = setting_of(options), scheme_options(options)
    schemes = [
        simulation.plan_scheme(setting, name, bits, **shared)
        if options.target is None
        else simulation.plan_bits(setting, options.target, name, **shared)
        for name in options.scheme or ["own-sample"]
        for bits in options.bits or [None]
    ]
    with _executor(options) as executor:
        results = simulation.sweep(
            schemes, trials=options.trials, seed=options.seed, executor=executor, progress=sys.stderr.isatty()
        )
    report(
        as_json([result.to_dict() for result in results]) if options.json else simulation.sweep_table(results)
    )
    _figures.save(options.plot, lambda plot: plot.regret(results))


def _lecture(options: Namespace) -> None:
    problem, constraint, within = problem_of(options)
    sizes, needed = users_of(options, problem, constraint, within)
    with _executor(options) as executor:
        curve = simulation.simulate_risk(
            problem,
            constraint,
            sizes,
            within=within,
            trials=options.trials,
            seed=options.seed,
            executor=executor,
            progress=sys.stderr.isatty(),
        )
    if options.json:
        report(as_json([row | (needed.to_dict() if needed else {}) for row in curve.to_dicts()]))
    else:
        report(f"{curve}\n{needed}" if needed else curve)
    _figures.save(
        options.plot,
        lambda plot: plot.risk(problem, constraint, sizes, within=within, measured=curve, needed=needed),
    )


def simulate(options: Namespace) -> None:
    check_outputs([options.plot], [])
    _figures.check(options.plot)
    (_personalized if options.problem == "personalized" else _lecture)(options)
