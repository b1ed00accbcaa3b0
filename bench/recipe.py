"""What each part of the default estimator buys. It switches each off in turn, and writes recipe.md.

python bench/recipe.py
"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import data_sets
import fedshrink as fs
import numpy as np
import scoring
from fedshrink.model import _recipe as recipe
from fedshrink.model._allowance import Allowance
from fedshrink.model._outcome import Outcome
from fedshrink.model._prior import Prior, Tail
from fedshrink.model._screen import Screen

SPLITS, INTERVALS, TRIALS = 40, 3000, 20
_tail_at, _pull = Tail.at, Prior.pull


def _pull_at_best_spread(prior, *arguments):
    one = np.ones((1, len(prior.between_var)))
    return _pull(replace(prior, values=one * prior.between_var + 1e-30, weights=one, growth=one), *arguments)


PARTS = {
    "nothing": nullcontext(),
    "heavy tail": patch.object(
        Tail,
        "at",
        lambda squares, share: _tail_at(squares, 1e-300 + 0 * share)._replace(
            chance=0 * squares, precision=1 + 0 * squares
        ),
    ),
    "tail's allowance": patch.object(Allowance, "squares", lambda _, distances, *rest: distances**2),
    "averaging over the spread": patch.object(Prior, "pull", _pull_at_best_spread),
    "variance follows level": patch.object(
        Outcome, "relative_variance", lambda _, levels: np.ones_like(levels)
    ),
    "its flat share": patch.object(recipe, "FLAT_SHARE", 0.0),
    "own records widen": patch.object(recipe, "POOLED_DOF", 1e12),
    "screen": patch.object(Screen, "fit", lambda moments: Screen.open(moments.width)),
    "size trend": patch.object(recipe, "LEAST_TREND_ODDS", 1e200),
    "covariances": patch.object(recipe, "LEAST_JOINT_EVIDENCE", np.inf),
}
EFFECTS = {
    "sparse": lambda rng: rng.normal(0, 5, 1000) * (rng.random(1000) < 0.03),
    "t(3)": lambda rng: rng.standard_t(3, 2000),
}
INTRODUCTION = f"""# What each part of the estimator buys

`python bench/recipe.py` writes this page. Each column switches one part of
[the estimator](../docs/estimator.md) off. [Benchmarks](../docs/benchmarks.md#accuracy) defines the score and
the coverage. Scores here rest on only {SPLITS} splits, the same in every column, so compare along a row.

The simulations have {TRIALS} trials, and give squared error over the local means'. In "sparse", 3% of 1,000
true means are N(0, 25) and the rest are 0. In "t(3)", 2,000 follow Student's law. Both have standard errors
of 1, and "largest" are the means seen beyond 4. In "wrong unit", one of 100 groups of 5 records is
multiplied by 100, and the others are scored.
"""


def effects(name, draw):
    rng, trials = np.random.default_rng(0), []
    for _ in range(TRIALS):
        truth = draw(rng)
        seen = truth + rng.normal(size=len(truth))
        result = fs.fit(fs.Summaries.from_means(seen, se=np.ones(len(seen))))
        covered = (result.low[:, 0] <= truth) & (truth <= result.high[:, 0])
        trials.append([(result.estimate[:, 0] - truth) ** 2, (seen - truth) ** 2, covered, np.abs(seen) > 4])
    shrunk, local, covered, largest = np.concatenate(trials, axis=1)
    return {
        f"{name}: error": shrunk.sum() / local.sum(),
        f"{name}: error of the largest": shrunk @ largest / (local @ largest),
        f"{name}: coverage of the largest": covered @ largest / largest.sum(),
    }


def wrong_unit():
    rng, groups, errors = np.random.default_rng(0), np.repeat(np.arange(100), 5), 0
    for _ in range(TRIALS):
        truth = rng.normal(10, 0.5, 100)
        result = fs.fit(rng.normal(truth[groups]) * np.where(groups == 0, 100, 1), by=groups)
        errors += np.sum((np.hstack([result.estimate, result.local]) - truth[:, None])[1:] ** 2, 0)
    return errors[0] / errors[1]


def figures():
    fit, found = scoring.fitting(), {}
    for sets, rule in (
        (data_sets.measurements(), scoring.few_records),
        (data_sets.outcomes(), scoring.half_the_records),
    ):
        for name, data in sets.items():
            found[f"score: {name}"] = scoring.score(scoring.split_errors(data, fit, rule, SPLITS))
    shares = np.array([scoring.coverage(data, fit, INTERVALS) for data in data_sets.outcomes().values()])
    for name, column in zip(("coverage", "top tenth"), shares.T, strict=True):
        found |= {f"{name}: mean of the sets": column.mean(), f"{name}: worst set": column.min()}
    for name, draw in EFFECTS.items():
        found |= effects(name, draw)
    return found | {"wrong unit: error": wrong_unit()}


def main():
    columns = []
    for switched_off in PARTS.values():
        with switched_off:
            columns.append(figures())
    rows = [["switched off", *PARTS], ["---"] * (len(PARTS) + 1)]
    rows += [[name, *(f"{column[name]:.3f}" for column in columns)] for name in columns[0]]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    Path(__file__).with_suffix(".md").write_text(f"{INTRODUCTION}\n{table}")


if __name__ == "__main__":
    main()
