"""Held-out scores and coverage on public data sets. A score of 1 is no gain over local means.

python bench/score.py [SPLITS]
"""

import sys

import data_sets
import scoring

FITS = {
    "reml": scoring.fitting(estimator="reml"),
    "auto": scoring.fitting(),
    "bits=3": scoring.fitting(bits=3),
}


def main(splits: int = 400) -> None:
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
    counties = data_sets.melanoma()
    rates = scoring.thinned_score(counties.deaths.to_numpy(), counties.expected.to_numpy(), splits)
    print(f"mmmec, with exposure: {rates:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
