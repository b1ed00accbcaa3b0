"""`fedshrink simulate`."""

import json
import sys
from argparse import Namespace

from fedshrink import simulation
from fedshrink.cli._write import check_outputs, report
from fedshrink.simulation._simulate import table


def setting_of(options: Namespace) -> simulation.Setting:
    if options.samples is None:
        raise ValueError("the personalized problem needs --samples")
    names = ("sample_var", "population_var", "max_population_var", "radius")
    return simulation.Setting(
        options.users, options.samples, options.dim, **{name: getattr(options, name) for name in names}
    )


def simulate(options: Namespace) -> None:
    check_outputs([options.plot], [])
    setting = setting_of(options)
    schemes = [
        simulation.plan_scheme(
            setting, name, bits, known_variance=options.known_variance, block=options.block
        )
        for name in options.scheme
        for bits in options.bits or [None]
    ]
    results = simulation.sweep(
        schemes, trials=options.trials, seed=options.seed, progress=sys.stderr.isatty()
    )
    rows = [result.to_dict() for result in results]
    report(json.dumps(rows if len(rows) > 1 else rows[0], indent=2) if options.json else table(results))
    if options.plot is not None:
        from fedshrink import plot
        from fedshrink.cli._figures import save

        save(plot.regret(results), options.plot)
