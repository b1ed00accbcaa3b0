"""The fitted population: what the server publishes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fedshrink import _documents
from fedshrink._base.arrays import Floats
from fedshrink._base.text import Printed, Table, counted, listing
from fedshrink.population._estimates import Estimates
from fedshrink.population._fitting import ESTIMATORS
from fedshrink.population._model import Joint, Model
from fedshrink.population._noise import Noise
from fedshrink.population._screen import Screen
from fedshrink.population._summaries import MAX_JOINT_COLUMNS, Summaries, as_summaries
from fedshrink.population._traffic import Traffic

_PRINTED_COLUMNS = 20


class Population(Printed):
    """Where clients' true means lie, and how noisy their records are.

    Attributes:
        columns: The names of the columns. Arrays have an entry for each.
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
        self.columns, self._model, self.round = columns, model, round
        self.traffic, self.rejected = traffic, dict(rejected or {})

    @property
    def mean(self) -> Floats:
        """The centre of the clients' true means."""
        return self._model.mean

    @property
    def between_var(self) -> Floats:
        """The variance of the clients' true means."""
        return self._model.between_var

    @property
    def noise_var(self) -> Floats | None:
        """The variance of a client's only record, or None if clients gave standard errors."""
        return None if self._model.noise is None else self._model.noise.of_means(np.ones(len(self.columns)))

    @property
    def clients(self) -> int:
        """How many clients the fit used, in the column that most of them have."""
        return int(self._model.clients.max())

    def personalize(self, records: Any = None, by: Any = None) -> Estimates:
        """Shrink one client's exact means, or those of each group if `by` is given.

        `records` is a table, an array with a column for each of `columns`, or `Summaries`.
        A client with no records gets the population's estimate.
        """
        summaries = as_summaries(records, by, self.columns)
        single = by is None and (len(summaries) == 1 or not isinstance(records, Summaries))
        return Estimates(self, summaries, single=single)

    def to_json(self) -> str:
        """The population as text that any later release reads. It names no client."""
        model, noise, joint = self._model, self._model.noise, self._model.joint
        return _documents.dumps(
            "population",
            {
                "columns": self.columns,
                "estimator": "auto" if model.caution else "reml",
                "round": self.round,
                "mean": model.mean,
                "between_var": model.between_var,
                "between_se": model.between_se,
                "typical_var": model.typical_var,
                "clients": model.clients,
                "noise_var": noise and noise.variance,
                "noise_exponent": noise and noise.exponent,
                "noise_counts": noise and noise.counts,
                "noise_dof": model.noise_dof,
                "between_cov": joint and joint.between_cov,
                "between_cov_error_var": joint and joint.error_var,
                "noise_corr": joint and joint.noise_corr,
                "screen_center": model.screen.center,
                "screen_spread_var": model.screen.spread_var,
                "screen_noise_var": model.screen.noise_var,
            },
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = _documents.Document("population", text)
        columns = stored.names("columns")
        each = (len(columns),)

        def variance(name: str, null: float | None = None) -> Floats:
            return stored.array(name, each, 0.0, 1e285, null=null)

        def covariance(name: str, most: float) -> Floats:
            matrix = stored.array(name, each * 2, -most, most)
            std = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
            if (
                len(columns) > MAX_JOINT_COLUMNS
                or np.any(np.abs(matrix) > 1.001 * np.outer(std, std))
                or np.linalg.eigvalsh(matrix / np.outer(std, std))[0] < -1e-6
            ):
                raise stored.damaged(f"{name} is not a covariance of at most {MAX_JOINT_COLUMNS} columns")
            return matrix

        noise = joint = None
        if stored.field("noise_var") is not None:
            fewest, most = stored.array("noise_counts", (2,), 1.0, 2.0**53).tolist()
            noise = Noise(
                variance("noise_var"), stored.array("noise_exponent", each, -2.0, 2.0), (fewest, most)
            )
        if stored.field("between_cov") is not None:
            joint = Joint(
                covariance("between_cov", 1e285),
                covariance("noise_corr", 1.001),
                variance("between_cov_error_var"),
            )
        model = Model(
            mean=stored.array("mean", each, -1e141, 1e141),
            between_var=variance("between_var"),
            noise=noise,
            joint=joint,
            screen=Screen(
                stored.array("screen_center", each, -1e141, 1e141),
                variance("screen_spread_var", np.inf),
                variance("screen_noise_var", np.inf),
            ),
            clients=stored.array("clients", each, 1.0, 2.0**53),
            typical_var=variance("typical_var"),
            between_se=variance("between_se"),
            noise_dof=stored.array("noise_dof", each, 0.5, null=np.inf),
            caution=stored.choice("estimator", ESTIMATORS) == "auto",
        )
        return cls(columns, model, round=stored.integer("round", 0, 2**62))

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
