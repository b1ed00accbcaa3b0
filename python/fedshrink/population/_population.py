"""The fitted population: what the server publishes."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, Literal, Self

import numpy as np

from fedshrink import formats
from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats
from fedshrink._base.text import Printed, Table, counted, listing
from fedshrink.model import ESTIMATORS, Design, Model, TiedExactValues
from fedshrink.population._estimates import Estimates
from fedshrink.population._traffic import Traffic
from fedshrink.summaries import Moments, PoissonCounts
from fedshrink.tables import Summaries, as_summaries

EstimatorName = Literal["auto", "reml"]

_PRINTED_COLUMNS = 20


def fit_model(
    moments: Moments,
    columns: Sequence[str],
    estimator: EstimatorName,
    clients: Callable[[], Sequence[object]],
) -> Model:
    """Fit `moments` by the named `estimator`. An error names the `columns` or `clients` at fault."""

    def refuse(lacking: Flags, problem: str) -> None:
        if lacking.any():
            raise ValueError(problem.format(listing(compress(columns, lacking))))

    method = ESTIMATORS[checks.choice("estimator", estimator, ESTIMATORS)]
    refuse(moments.counts.max(0) == 0, "there are no values in column {}")
    refuse(
        (moments.dof.max(0) == 0) & moments.evidence.estimated,
        "no group has two values in column {}, so the noise cannot be told from the spread between groups; "
        "supply one record's variance as noise_var (--noise-var), or each mean's standard error as se (--se)",
    )
    try:
        return method(moments, Design.plain(len(moments)))
    except TiedExactValues:
        exact = (moments.evidence.of_means(moments.counts, np.zeros_like) == 0) & (moments.counts > 0)
        names = listing(compress(clients(), np.count_nonzero(exact, axis=1)))
        raise ValueError(
            f"groups {names} have equal values with a standard error of 0, so REML has no best fit; give "
            f"them "
            "a positive error, or use the default estimator"
        ) from None


class Population(Printed):
    """Where clients' true means lie, and how noisy their records are.

    Attributes:
        columns: The names of the columns. Arrays have an entry for each.
        model: The fitted numbers, without labels. Their layout may change between releases.
        traffic: The bytes that clients sent, if it came from messages.
        rejected: The reason for each client whose message was set aside.
        round: How many coded rounds led to it.

    `traffic` and `rejected` are the server's own, and are not stored.
    """

    def __init__(
        self,
        columns: tuple[str, ...],
        model: Model,
        *,
        round: int = 0,
        traffic: Traffic | None = None,
        rejected: Mapping[str, str] | None = None,
    ) -> None:
        self.columns, self.model, self.round = columns, model, round
        self.traffic, self.rejected = traffic, dict(rejected or {})
        self._original: formats.Document | None = None

    @property
    def mean(self) -> Floats:
        """The centre of the clients' true means, in each column's unit."""
        return np.asarray(self.model.center.coefficients[0])

    @property
    def between_var(self) -> Floats:
        """The variance of the clients' true means, in squared units, without any far outliers."""
        return self.model.prior.between_var

    @property
    def noise_var(self) -> Floats | None:
        """The variance of a client's only record, or None if clients gave standard errors."""
        noise = self.model.noise
        return noise.of_means(np.ones(len(self.columns))) if noise.known else None

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what went wrong in a coded round, and what to change."""
        hidden = np.flatnonzero(self.model.noise.trust < 0.5)
        if not hidden.size:
            return ()
        scales = np.sqrt(self.model.noise.variance + self.model.noise.hidden_var + self.between_var)
        places = ", ".join(
            f"{self.columns[column]!r} (at most {scales[column]:.2g})" for column in hidden[:5]
        )
        return (
            f"In {counted(hidden.size, 'column')}, coding hid how much the records vary, so means are hardly "
            "shrunk and intervals are wide. Use more bits, or plan the next round from this population or "
            "with "
            f"a smaller scale: {places}.",
        )

    @property
    def clients(self) -> int:
        """How many clients the fit used, in the column that most of them have."""
        return int(self.model.clients.max())

    def personalize(self, records: Any = None, by: Any = None, **roles: Any) -> Estimates:
        """Shrink one client's exact means, or those of each group if `by` is given.

        `records` is a table, an array with a column for each of `columns`, or `Summaries`.
        A client with no records gets the population's estimate. The `roles`, such as `trials`
        or `se`, name further columns as in `fit`.

        Raises:
            ValueError: If a column is lacking, or a value is infinite.
        """
        summaries = as_summaries(records, by, self.columns, **roles)
        rates = self.model.noise.source == PoissonCounts.name
        evidence = summaries.moments.evidence
        if summaries.counts.any() and evidence.follows_counts and evidence.counts_events != rates:
            raise ValueError(
                f"this population "
                f"{'is of rates, so it needs' if rates else 'is not of rates, so it takes no'} exposure"
            )
        single = by is None and (len(summaries) == 1 or not isinstance(records, Summaries))
        return Estimates(self, summaries, single=single)

    def to_json(self) -> str:
        """The population as JSON text that any later release reads. It names no client."""
        return formats.write_population(
            formats.StoredPopulation(self.columns, self.model, self.round, self._original)
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The population that `to_json` wrote as `text`, in this release or an earlier one.

        Raises:
            ValueError: If the text is not a population, is damaged, or is from a later release.
        """
        stored = formats.read_population(text)
        population = cls(stored.columns, stored.model, round=stored.round)
        population._original = stored.original
        return population

    def _table(self) -> Table:
        noise_var = np.full(len(self.columns), np.nan) if self.noise_var is None else self.noise_var
        numbers = np.column_stack([self.mean, np.sqrt(self.between_var), np.sqrt(noise_var)])
        rows = [
            [name, *row] for name, row in zip(self.columns, numbers[:_PRINTED_COLUMNS].tolist(), strict=False)
        ]
        notes = (
            [f"... and {counted(len(self.columns) - len(rows), 'more column')}."]
            if len(rows) < len(self.columns)
            else []
        )
        notes += self.notes
        for reason in dict.fromkeys(self.rejected.values()):
            notes.append(
                "Set aside "
                f"{listing(client for client, why in self.rejected.items() if why == reason)}: {reason}."
            )
        if self.traffic is not None:
            notes += str(self.traffic).splitlines()
        return Table(
            f"A population of {counted(self.clients, 'client')}",
            ["column", "mean", "between std", "noise std"],
            rows,
            notes,
        )
