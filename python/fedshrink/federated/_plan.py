"""The plan of one round, which the server makes and every client holds."""

from typing import Any, Self

import numpy as np

from fedshrink import formats
from fedshrink._base.text import listing
from fedshrink.federated._aggregator import Aggregator, Messages
from fedshrink.federated._clients import Client, client_name
from fedshrink.federated._pilot import Pilot
from fedshrink.federated._planning import Scales, fresh_or_checked, plan_wire
from fedshrink.formats import Wire
from fedshrink.formats.v2 import kind_for
from fedshrink.population import Population
from fedshrink.structure import EstimatorName
from fedshrink.summaries import LARGEST, SMALLEST, Roles, Support
from fedshrink.tables import Names, Summaries, as_summaries, column_names, noise_evidence, per_column


def _named(roles: dict[str, Names]) -> Roles:
    return Roles(**{role: column_names(names) for role, names in roles.items()})


class Plan:
    """The centres, scales and shared seed of one round.

    Make one with `from_pilot`, `from_scale` or `from_population`, and send `to_json()` to every
    client. A wrong centre or scale costs bits or precision; it never clips or biases a value.

    These arguments are common to all three:
        bits: The payload bits for each mean, from 0.1 to 24. Up to 32 columns, evidence of the
            noise takes as many again. Past that, the means share their bits with the evidence and
            the counts, and all together take under half a bit a column more than this.
        seed: Fixes the shared randomness, for a repeatable run. By default it is fresh.
        clients: About how many will send. The more there are, the less evidence each sends.
    """

    def __init__(self, _wire: Wire, bits: float) -> None:
        self._wire, self._bits = _wire, float(bits)

    @classmethod
    def from_pilot(
        cls,
        summaries: Any,
        bits: float = 3,
        *,
        seed: int | None = None,
        clients: int | None = None,
        columns: Names = None,
        noise_var: Any = None,
        **roles: Names,
    ) -> Self:
        """A plan from the summaries of 5 to 16 random clients.

        `summaries` comes from `summarize`, or is a mapping or list of each client's records or
        summary. The plan keeps none of them: pass them to `combine` for them to count in the fit.
        It may also map each client's id to its `pilot_message`. Then give the `columns`, and
        `noise_var` if one record's variance is known. The `roles` name the columns of `covariates`,
        `adjust`, `parent` and `weights`, unless `summarize` was given them.
        `bits`, `seed` and `clients` are described under `Plan`.

        Raises:
            ValueError: If some column has no value in the pilot.
        """
        pilot = Pilot.of(summaries, columns, _named(roles))
        columns, present = pilot.columns, pilot.moments.counts > 0
        pilot = pilot.knowing(noise_evidence(noise_var, columns))
        if not present.any(0).all():
            empty = listing(columns[column] for column in np.flatnonzero(~present.any(0)))
            raise ValueError(f"the pilot has no values in column {empty}; add a client that has some")
        return cls(plan_wire(columns, Scales.of_pilot(pilot.moments), bits, seed, clients), bits)

    @classmethod
    def from_scale(
        cls,
        columns: Names,
        center: Any,
        scale: Any,
        bits: float = 3,
        *,
        noise_var: Any = None,
        exposure: Any = None,
        seed: int | None = None,
        clients: int | None = None,
        **roles: Names,
    ) -> Self:
        """A plan without a pilot, for records that lie about `scale` from `center`.

        Both are a number or one for each of `columns`; a dict or a Series is matched by name.
        `noise_var` is one record's variance, if
        it is known; clients then send no evidence of it. For counts of events, `exposure` is a
        typical client's, and `center` and `scale` are those of the rates. The `roles` name
        the columns of `covariates`, `adjust`, `parent` and `weights`. `bits`, `seed` and `clients`
        are described under `Plan`.

        Raises:
            ValueError: If a scale is not positive, or there is not one for each column.
        """
        names = column_names(columns)
        middle = per_column("center", center, names, -LARGEST, LARGEST)
        half_var = per_column("scale", scale, names, SMALLEST, LARGEST) ** 2 / 2
        kind, record_var = (
            ("records", half_var)
            if noise_var is None
            else ("known", per_column("noise_var", noise_var, names))
        )
        size, named = np.ones(len(names)), _named(roles)
        if exposure is not None and (named.adjust or named.weights):
            raise ValueError("adjust and weights need a row for each record, so they do not go with exposure")
        if exposure is not None:
            kind, record_var, size = (
                "exposure",
                per_column("center", center, names, 0.0, LARGEST),
                per_column("exposure", exposure, names, SMALLEST, LARGEST),
            )
        support = np.full(len(names), Support.UNKNOWN if exposure is None else Support.NON_NEGATIVE, np.int8)
        scales = Scales(
            kind_for(kind, named),
            middle,
            half_var,
            record_var,
            support,
            size,
            named,
        )
        return cls(plan_wire(names, scales, bits, seed, clients), bits)

    @classmethod
    def from_population(
        cls, population: Population, bits: float = 3, *, seed: int | None = None, clients: int | None = None
    ) -> Self:
        """The next round's plan, from an earlier `population`.

        `bits`, `seed` and `clients` are described under `Plan`. Even with the same seed, its
        randomness is new.
        """
        if not isinstance(population, Population):
            raise TypeError(
                "population must be a Population, such as a fit's .population, not "
                f"{type(population).__name__}"
            )
        scales = Scales.of_model(population.model, population.structure.roles)
        return cls(plan_wire(population.columns, scales, bits, seed, clients, population.round + 1), bits)

    def next_round(self, seed: int | None = None) -> Self:
        """A plan with the same centres and scales, and new randomness even for the same `seed`."""
        return type(self)(self._wire.next_round(fresh_or_checked(seed)), self._bits)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that clients send."""
        return self._wire.columns

    @property
    def roles(self) -> Roles:
        """The names of the columns of covariates, case mix, parent and weights that clients must have."""
        return self._wire.roles

    @property
    def bits(self) -> float:
        """The payload bits for each mean that the plan was made for."""
        return self._bits

    @property
    def float32_bytes(self) -> int:
        """What one client's summary would take without coding, as float32."""
        return 4 * self._wire.summary_numbers()

    def encode(self, records: Any, client: Client, **roles: Any) -> bytes:
        """One client's message, from a table or array of its `records`, or from its summary.

        `client` is its id, unique in the round. The `roles`, such as `trials` or `se`, name further
        columns as in `fit`; those in `self.roles` need no naming. The message is compressed, not private.

        Raises:
            ValueError: If a column is lacking, or the records are not of the kind that was planned for.
        """
        summaries = as_summaries(records, columns=self.columns, expected=self.roles, **roles)
        if len(summaries) != 1:
            raise ValueError(f"encode takes one client's summary, not {len(summaries)}; use encode_all")
        return self._wire.encode(summaries.moments, [client_name(client)])[0]

    def encode_all(self, table: Any, by: Any = None, **roles: Any) -> dict[str, bytes]:
        """As `encode` with these `roles`, for each group `by` of a `table` or of `Summaries`, by id."""
        if by is None and not isinstance(table, Summaries):
            raise TypeError("encode_all needs by, to tell the clients apart")
        summaries = as_summaries(table, by, self.columns, self.roles, **roles)
        clients = summaries.labels.clients
        return dict(zip(clients, self._wire.encode(summaries.moments, clients), strict=True))

    def aggregator(self) -> Aggregator:
        """An empty collection of this round's messages, which can be filled, merged and stored."""
        return Aggregator(self._wire)

    def combine(
        self,
        messages: Messages,
        pilot: Any = None,
        *,
        estimator: EstimatorName = "auto",
        min_clients: int = 2,
    ) -> Population:
        """Fit the population to the clients' messages, and to the `pilot`'s summaries if given.

        `messages` maps each client's id to its message, or is a stream of such pairs. A message
        that cannot be trusted is set aside, and named in the population's `rejected`. `estimator`
        is as in `fit`.

        Raises:
            ValueError: If no message can be used, or if with the pilot there are under `min_clients`.
        """
        return (
            self.aggregator().update(messages).population(pilot, estimator=estimator, min_clients=min_clients)
        )

    def to_json(self) -> str:
        """The plan as text that any later release reads. It holds no client's summary."""
        return formats.write_plan(self._wire, self._bits)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The plan that `to_json` wrote as `text`, in this release or an earlier one.

        Raises:
            ValueError: If the text is not a plan, is damaged, or is from a later release.
        """
        return cls(*formats.read_plan(text))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._wire.key == other._wire.key

    def __hash__(self) -> int:
        return hash(self._wire.key)

    def __repr__(self) -> str:
        return f"<Plan of round {self._wire.round}, {self._bits:g} bits a mean: {listing(self.columns)}>"
