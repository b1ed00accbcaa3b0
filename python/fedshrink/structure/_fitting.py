"""Fits a population, and says in the user's own names why one cannot be fitted."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Literal

import numpy as np

from fedshrink._base import checks
from fedshrink._base.arrays import Flags
from fedshrink._base.text import counted, listing
from fedshrink.model import ESTIMATORS, Model, TiedExactValues, within_dof
from fedshrink.structure._structure import Structure
from fedshrink.summaries import Moments

EstimatorName = Literal["auto", "reml"]


def fit_population(
    moments: Moments,
    columns: Sequence[str],
    estimator: EstimatorName,
    clients: Callable[[], Sequence[object]],
) -> tuple[Model, Structure]:
    """Fit `moments` by the named `estimator`. An error names the `columns` or `clients` at fault."""

    def refuse(lacking: Flags, problem: str) -> None:
        if lacking.any():
            raise ValueError(problem.format(listing(compress(columns, lacking))))

    method = ESTIMATORS[checks.choice("estimator", estimator, ESTIMATORS)]
    refuse(moments.counts.max(0) == 0, "there are no values in column {}")
    unheard = (moments.dof.max(0) == 0) & moments.evidence.estimated
    refuse(
        unheard & (moments.counts.max(0) <= 1),
        "no group has two values in column {}, so the noise cannot be told from the spread between groups; "
        "supply one record's variance as noise_var (--noise-var), or each mean's standard error as se (--se)",
    )
    refuse(
        unheard,
        "too few clients sent evidence of the noise in column {}; tell the plan how many will send, with "
        "clients (--clients), or give it noise_var",
    )
    structure = Structure.of(moments, columns)
    design = structure.design(moments)
    if design.mix.terms and moments.evidence.estimated:
        terms = len(design.mix.terms)
        refuse(
            within_dof(moments, design.mix).sum(0) <= terms,
            f"in column {{}} the groups have too few records to adjust for {counted(terms, 'term')}; in a "
            f"coded round only those with {terms + 3} or more count",
        )
    try:
        return method(moments, design), structure
    except TiedExactValues:
        exact = (moments.evidence.of_means(moments.counts, np.zeros_like) == 0) & (moments.counts > 0)
        names = listing(compress(clients(), np.count_nonzero(exact, axis=1)))
        raise ValueError(
            f"groups {names} have equal values with a standard error of 0, so REML has no best fit; give "
            "them a positive error, or use the default estimator"
        ) from None
