"""What each step of the covariance model buys, and what the model costs. It prints two tables.

python bench/covariance.py
"""

import timeit
from contextlib import nullcontext
from unittest.mock import patch

import data_sets
import fedshrink as fs
import numpy as np
import scoring
from fedshrink.model import _recipe as recipe

SPLITS, TRIALS = 20, 5
APART = patch.object(recipe, "LEAST_JOINT_EVIDENCE", np.inf)
STEPS = {
    "nothing": nullcontext(),
    "covariances": APART,
    "noise leads the axes": patch.object(recipe, "NOISE_WEIGHT", 0.0),
    "pull for few groups": patch.object(recipe, "FEW_JOINT_CLIENTS", 1e-3),
    "floors": patch.multiple(recipe, BETWEEN_FLOOR=0.0, NOISE_FLOOR=0.0, CHANNEL_FLOOR=0.0),
    "weight under 1": patch.object(recipe, "CHANCE_GAIN", 0.0),
    "least weight": patch.object(recipe, "COLUMN_DOUBT", np.inf),
    "error of the axes": patch.object(recipe, "AXIS_ERROR", 0.0),
}
#: Groups, columns, the correlation of true means, that of the noise, and bits.
SIMULATIONS = [
    (200, 8, 0.0, 0.0, None),
    (200, 256, 0.0, 0.0, None),
    (10, 256, 0.0, 0.0, None),
    (200, 8, 0.8, 0.0, None),
    (200, 33, 0.8, 0.0, None),
    (200, 256, 0.8, 0.0, None),
    (200, 33, 0.0, 0.8, None),
    (200, 256, 0.8, 0.0, 3),
    (200, 48, 0.99, 0.9, 3),
]
#: Groups, columns, and the share of cells that are missing.
TIMED = [(200, 4, 0.0), (100_000, 8, 0.0), (100_000, 8, 0.2), (2000, 200, 0.05), (50, 100_000, 0.0)]


def draw(rng, groups, columns, between, noise, sizes=(1, 2, 3, 5, 10)):
    """Records of variance 4, their groups, and true means of variance 1."""

    def normal(rows, shared):
        own, common = rng.normal(size=(rows, columns)), rng.normal(size=(rows, 1))
        return np.sqrt(1 - shared) * own + np.sqrt(shared) * common

    owners, truth = np.repeat(np.arange(groups), rng.choice(sizes, groups)), normal(groups, between)
    return truth[owners] + 2 * normal(len(owners), noise), owners, truth


def simulated(*shape, bits):
    """The squared error over the local means', and the coverage."""
    rng, trials = np.random.default_rng(0), []
    for seed in range(TRIALS):
        records, owners, truth = draw(rng, *shape)
        result = fs.fit(records, by=owners, bits=bits, seed=seed)
        covered = (result.low <= truth) & (truth <= result.high)
        trials.append([(result.estimate - truth) ** 2, (result.local - truth) ** 2, covered])
    shrunk, local, covered = np.mean(trials, (0, 2, 3))
    return f"{shrunk / local:.3f} ({covered:.0%})"


def figures():
    found = {}
    for name, data in data_sets.measurements().items():
        if len(data.values) > 1:
            errors = scoring.split_errors(data, scoring.fitting(), scoring.few_records, SPLITS)
            found[name] = f"{scoring.score(errors):.3f}"
    for *shape, bits in SIMULATIONS:
        name = "{} by {}; {}, {}".format(*shape) + (f"; {bits} bits" if bits else "")
        found[name] = simulated(*shape, bits=bits)
    return found


def milliseconds(groups, columns, missing):
    """The time of a fit apart, and with covariances."""
    rng = np.random.default_rng(0)
    records, owners, _ = draw(rng, groups, columns, 0.8, 0.0, sizes=(1, 2, 3))
    records[rng.random(records.shape) < missing] = np.nan
    for setting in (patch("fedshrink.model._auto.fit_joint", return_value=None), nullcontext()):
        with setting:
            yield f"{1000 * min(timeit.repeat(lambda: fs.fit(records, by=owners), number=1, repeat=2)):,.0f}"


def show(header, rows):
    print("".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows]), flush=True)


def main():
    columns = []
    for switched_off in STEPS.values():
        with switched_off:
            columns.append(figures())
    show(["switched off", *STEPS], [[name, *(column[name] for column in columns)] for name in columns[0]])
    rows = [["{:,} by {:,}, {:.0%} missing".format(*shape), *milliseconds(*shape)] for shape in TIMED]
    show(["groups by columns", "apart, ms", "with covariances, ms"], rows)


if __name__ == "__main__":
    main()
