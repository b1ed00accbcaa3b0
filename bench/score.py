"""Held-out scores and coverage on public data sets. A score of 1 is no gain over local means.

python bench/score.py [SPLITS]
"""

import sys

import data_sets
import fedshrink as fs
import numpy as np
import scoring

OPTIONS = {"reml": {"estimator": "reml"}, "auto": {}, "bits=3": {"bits": 3}}
FITS = {name: scoring.fitting(**options) for name, options in OPTIONS.items()}


def plain(splits: int) -> None:
    print("| data (groups, columns) | " + " | ".join(FITS) + " | auto's coverage | in the top tenth |")
    for sets, rule in (
        (data_sets.measurements(), scoring.few_records),
        (data_sets.outcomes(), scoring.half_the_records),
    ):
        for name, data in sets.items():
            cells = [
                f"{scoring.score(scoring.split_errors(data, fit, rule, splits)):.3f}" for fit in FITS.values()
            ]
            cells += (
                [f"{share:.3f}" for share in scoring.coverage(data, FITS["auto"])]
                if data.population_size
                else ["", ""]
            )
            print(
                f"| {name} ({data.groups.max() + 1}, {len(data.values)}) | {' | '.join(cells)} |", flush=True
            )
    print(f"mmmec, with exposure: {scoring.thinned_score(data_sets.melanoma(), 0.2, splits):.3f}")


def structured(splits: int) -> None:
    def row(name: str, scores: list[float]) -> None:
        print(f"| {name} | {' | '.join(f'{score:.3f}' for score in scores)} |", flush=True)

    def contenders(roles: dict) -> list[dict]:
        return [{}, *(roles | options for options in OPTIONS.values())]

    print("| data (groups) | auto, without structure | " + " | ".join(OPTIONS) + " |")
    for name, (data, roles) in data_sets.structured().items():
        target = scoring.at_overall_mix(data, roles["adjust"]) if "adjust" in roles else data
        fits = [scoring.fitting_table(**options) for options in contenders(roles)]
        errors = [scoring.split_errors(data, fit, scoring.half_the_records, splits, target) for fit in fits]
        row(f"{name} ({data.groups.max() + 1})", list(map(scoring.score, errors)))
    counties, roles = data_sets.melanoma(), {"covariates": "uvb", "parent": "region"}
    scores = [scoring.thinned_score(counties, 0.2, splits, **options) for options in contenders(roles)]
    row(f"mmmec ({len(counties)})", scores)


def check(tables: int = 40, groups: int = 200) -> None:
    """`check` beside the true ratio of errors, on simulated tables whose groups have 1 to 29 records."""
    rng = np.random.default_rng(0)
    kinds = {
        "normal": (lambda: rng.normal(0, 0.5, groups), rng.normal),
        "binary, with a mean of 0.1": (lambda: rng.beta(2, 18, groups), lambda means: rng.binomial(1, means)),
        "exponential": (lambda: rng.lognormal(0, 0.5, groups), rng.exponential),
        "lognormal": (
            lambda: rng.lognormal(0, 0.5, groups),
            lambda means: rng.lognormal(np.log(means) - 0.5),
        ),
    }
    print("| records | true ratio | mean score | its standard deviation | mean `score_se` |")
    for name, (draw_means, draw_records) in kinds.items():
        rows = []
        for _ in range(tables):
            means, owners = draw_means(), np.repeat(np.arange(groups), rng.integers(1, 30, groups))
            result, checked = (
                fs.fit(records := draw_records(means[owners]), owners),
                fs.check(records, owners, splits=5),
            )
            errors = [np.sum((each[:, 0] - means) ** 2) for each in (result.estimate, result.local)]
            rows.append([*errors, checked.score, checked.score_se])
        shrunk, local, scores, errors = np.transpose(rows)
        cells = (shrunk.sum() / local.sum(), scores.mean(), scores.std(), errors.mean())
        print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |")


def main(splits: int = 400) -> None:
    plain(splits)
    structured(max(splits // 2, 1))
    check()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
