"""The fitted population: what the server publishes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fedshrink import formats
from fedshrink._base.arrays import Floats
from fedshrink._base.text import Printed, Table, counted, listing
from fedshrink.model import Model
from fedshrink.population._describing import columns_table, detail_tables
from fedshrink.population._estimates import Estimates
from fedshrink.population._traffic import Traffic
from fedshrink.structure import Structure, term_name
from fedshrink.summaries import PoissonCounts
from fedshrink.tables import Summaries, as_summaries


class Population(Printed):
    """Where clients' true means lie, and how noisy their records are.

    Attributes:
        columns: The names of the columns. Arrays have an entry for each.
        model: The fitted numbers, without labels. Their layout may change between releases.
        structure: How covariates and parents are coded for `model`. The same holds of it.
        traffic: The bytes that clients sent, if it came from messages.
        rejected: The reason for each client whose message was set aside.
        round: How many coded rounds led to it.

    `traffic` and `rejected` are the server's own, and are not stored.
    """

    def __init__(
        self,
        columns: tuple[str, ...],
        model: Model,
        structure: Structure,
        *,
        round: int = 0,
        traffic: Traffic | None = None,
        rejected: Mapping[str, str] | None = None,
    ) -> None:
        self.columns, self.model, self.structure, self.round = columns, model, structure, round
        self.traffic, self.rejected = traffic, dict(rejected or {})
        self._original: formats.Document | None = None

    @property
    def mean(self) -> Floats:
        """The centre of the clients' true means in each column's unit, at the groups' mean covariates."""
        return np.asarray(self.model.center.coefficients[0])

    @property
    def between_var(self) -> Floats:
        """The variance of the clients' true means about their centres, without any far outliers."""
        return self.model.prior.between_var

    @property
    def mean_se(self) -> Floats:
        """The standard error of `mean`, which counts the doubt about the spread."""
        prior = self.model.prior
        growth = (prior.weights * prior.growth).sum(0) if self.model.doubts_spread else 1.0
        return np.asarray(np.sqrt(self.model.center.covariance[0, 0] * growth))

    def _regression(self) -> tuple[list[str], Floats, Floats]:
        """The terms' names, and their coefficients and standard errors in the terms' own units."""
        center, mix, structure = self.model.center, self.model.adjustment, self.structure
        # The model sees covariates about their means, in units of their standard deviations.
        undo = np.diag(np.append(1.0, 1 / structure.units))
        undo[0, 1:] = -structure.origins / structure.units
        values, variances = (
            undo @ center.coefficients,
            np.einsum("ab,bdc,ad->ac", undo, center.error_cov, undo),
        )
        values[0] -= (mix.overall * mix.coefficients).sum(0)
        variances[0] += np.einsum("ac,abc,bc->c", mix.overall, mix.covariance, mix.overall) - 2 * (
            mix.overall * mix.intercept_cov
        ).sum(0)
        variances[0] += self.mean_se**2 - center.covariance[0, 0]
        names = ["(intercept)", *map(term_name, [*structure.covariates.terms, *structure.adjust.terms])]
        variances = np.vstack([variances, np.einsum("aac->ac", mix.covariance)])
        return names, np.vstack([values, mix.coefficients]), np.sqrt(np.maximum(variances, 0.0))

    @property
    def coefficients(self) -> dict[str, Floats]:
        """The intercept, and the effect on each column of one unit of each covariate and adjuster.

        A category has an entry such as "kind=urban" for each level but its first, which is the reference.
        """
        names, values, _ = self._regression()
        return dict(zip(names, values, strict=True))

    @property
    def coefficient_se(self) -> dict[str, Floats]:
        """The standard errors of `coefficients`."""
        names, _, errors = self._regression()
        return dict(zip(names, errors, strict=True))

    @property
    def parent_var(self) -> Floats:
        """The variance of the parents' effects, in squared units. It is 0 without parents."""
        return self.model.center.parent_var

    @property
    def parent_effects(self) -> dict[str, Floats]:
        """How far each parent's groups lie above what their covariates predict, in each column's unit."""
        return dict(zip(self.structure.parents, self.model.center.effects, strict=False))

    @property
    def between_cov(self) -> Floats:
        """The covariance matrix of the clients' true means. It is diagonal if columns are treated apart."""
        joint, std = self.model.joint, np.sqrt(self.between_var)
        return np.asarray(
            (np.eye(len(std)) if joint is None else joint.between_correlation()) * np.outer(std, std)
        )

    @property
    def noise_cov(self) -> Floats | None:
        """As `between_cov`, for a client's only record. It is None if clients gave standard errors."""
        if (noise_var := self.noise_var) is None:
            return None
        joint, std = self.model.joint, np.sqrt(noise_var)
        return np.asarray(
            (np.eye(len(std)) if joint is None else joint.noise_correlation()) * np.outer(std, std)
        )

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
        or `se`, name further columns as in `fit`. Covariates, case mix, the parent, weights and trials are
        read from the columns that the fit used. A client may give their values instead, as in
        `covariates={"poverty": 0.3}, parent="North"`. The parent may be a new one.

        Raises:
            ValueError: If a column is lacking, or a value is infinite.
        """
        summaries = as_summaries(records, by, self.columns, self.structure.roles, **roles)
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
            formats.StoredPopulation(self.columns, self.model, self.structure, self.round, self._original)
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The population that `to_json` wrote as `text`, in this release or an earlier one.

        Raises:
            ValueError: If the text is not a population, is damaged, or is from a later release.
        """
        stored = formats.read_population(text)
        population = cls(stored.columns, stored.model, stored.structure, round=stored.round)
        population._original = stored.original
        return population

    def _table(self) -> Table:
        notes = list(self.notes)
        for reason in dict.fromkeys(self.rejected.values()):
            clients = listing(client for client, why in self.rejected.items() if why == reason)
            notes.append(f"Set aside {clients}: {reason}.")
        return columns_table(self, notes + ([] if self.traffic is None else str(self.traffic).splitlines()))

    def _tables(self) -> list[Table]:
        return [self._table(), *detail_tables(self)]
