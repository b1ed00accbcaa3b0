"""Held-out scores and coverage on public data sets. A score of 1 is no gain over local means.

python bench/score.py [SPLITS]
"""

import sys

import data_sets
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
    print(f"mmmec, with exposure: {scoring.thinned_score(data_sets.melanoma(), 0.5, splits):.3f}")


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


def main(splits: int = 400) -> None:
    plain(splits)
    structured(max(splits // 2, 1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
