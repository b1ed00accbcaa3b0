"""The plan of one round, which the server makes and every client holds."""

import math
import secrets
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fedshrink import _documents
from fedshrink._base import checks
from fedshrink._base.arrays import Floats, ratio
from fedshrink._base.text import listing
from fedshrink.channel import Channel
from fedshrink.federated._aggregator import Aggregator, Client, Messages, client_name
from fedshrink.federated._wire import LAST_SEED, Evidence, Wire, count_bits
from fedshrink.population._fitting import Estimator
from fedshrink.population._population import Population
from fedshrink.population._records import LARGEST, SMALLEST, Names, column_names
from fedshrink.population._screen import Screen
from fedshrink.population._summaries import (
    MAX_JOINT_COLUMNS,
    Summaries,
    as_summaries,
    gather,
    known_noise,
    per_column,
)

LEAST_BITS, MOST_BITS = 0.1, 24.0
# In a wide plan, the bits a column that evidence of the noise may take, and that counts may take
# before they come out of the means' share.
_EVIDENCE_BITS, _COUNT_BITS = 0.16, 0.08
# With few clients, each still sends enough evidence for a column to hear from this many.
_EVIDENCE_CLIENTS = 50
# In a narrow plan, evidence from this many clients is ample.
_AMPLE_CLIENTS = 5000


def fresh_or_checked(seed: int | None) -> int:
    return secrets.randbits(128) if seed is None else checks.integer("seed", seed, 0, LAST_SEED)


def _coarse(values: Floats, scale: Floats) -> Floats:
    """To about a thousandth of `scale`, so that the plan's key does not hang on a pilot's rounding errors."""
    step = np.ldexp(1.0, np.frexp(scale)[1] - 11)
    return np.asarray(np.rint(values / step) * step)


def _evidence_for(columns: int, joint: bool) -> Evidence:
    return "contrast" if joint and 1 < columns <= MAX_JOINT_COLUMNS else "std"


class Plan:
    """The centres, scales and shared seed of one round.

    Make one with `from_pilot`, `from_scale` or `from_population`, and send `to_json()` to every
    client. A wrong centre or scale costs bits or precision; it never clips or biases a value.

    These arguments are common to all three:
        bits: The payload bits for each mean, from 0.1 to 24. Up to 32 columns, evidence of the
            noise takes as many again. Past that, it and the counts add under half a bit a column.
        seed: Fixes the shared randomness, for a repeatable run. By default it is fresh.
        clients: About how many will send. The more there are, the less evidence each sends.
    """

    def __init__(self, wire: Wire, bits: float) -> None:
        self._wire, self._bits = wire, bits

    @classmethod
    def _make(
        cls,
        columns: tuple[str, ...],
        center: Floats,
        between_var: Floats,
        noise_var: Floats,
        evidence: Evidence,
        *,
        bits: float,
        seed: int | None,
        clients: int | None,
        round: int = 1,
        counts_cost: float = 0.0,
    ) -> Self:
        bits = checks.number("bits", bits, LEAST_BITS, MOST_BITS)
        seed = fresh_or_checked(seed)
        crowd = math.inf if clients is None else checks.integer("clients", clients)
        rotation, mean_bits = min(math.ceil((clients or 1) / _AMPLE_CLIENTS), 16), bits
        if len(columns) > MAX_JOINT_COLUMNS:
            rotation = math.ceil(min(bits / _EVIDENCE_BITS, crowd / _EVIDENCE_CLIENTS))
            mean_bits = max(bits - max(counts_cost - _COUNT_BITS, 0.0), bits / 4, LEAST_BITS)
        # Where no spread was seen, a small scale is the safe guess: it can only cost bits.
        spread = np.sqrt(between_var + noise_var)
        spread = np.where(
            spread > np.maximum(1e-14 * np.abs(center), SMALLEST),
            spread,
            1e-3 * np.maximum(np.abs(center), center == 0),
        )
        spread = np.maximum(spread, SMALLEST)
        noise_std = (
            np.sqrt(noise_var)
            if evidence == "known"
            else np.where(noise_var > 0, np.sqrt(noise_var), spread / 256)
        )
        # A few clients can show no spread where there is some.
        between_std = np.maximum(np.sqrt(between_var), spread / 8)
        center, between_std = _coarse(center, between_std), _coarse(between_std, between_std)
        noise_std = noise_std if evidence == "known" else _coarse(noise_std, noise_std)
        channel_std = float(Channel.for_bits(4096, mean_bits, seed=0).noise_std)
        return cls(
            Wire(columns, center, between_std, noise_std, channel_std, evidence, rotation, seed, round), bits
        )

    @classmethod
    def from_pilot(
        cls, summaries: Any, bits: float = 3, *, seed: int | None = None, clients: int | None = None
    ) -> Self:
        """A plan from the exact summaries of about 16 random clients.

        `summaries` comes from `summarize`, or is a mapping or list of each client's records or
        summary. The plan keeps none of them: pass them to `combine` for them to count in the fit.
        """
        pilot = gather(summaries)
        columns, present = pilot.labels.columns, pilot.counts > 0
        if not present.any(0).all():
            empty = listing(columns[column] for column in np.flatnonzero(~present.any(0)))
            raise ValueError(f"the pilot has no values in column {empty}; add a client that has some")
        used = present & ~Screen.fit(pilot).flags(pilot)
        used |= present & ~used.any(0)
        center = np.mean(pilot.means, axis=0, where=used)
        total_var = ratio(np.sum((pilot.means - center) ** 2, axis=0, where=used), used.sum(0) - 1)
        evidence: Evidence
        if pilot.mean_var is not None:
            evidence, noise_var = "se", np.nanmedian(np.where(used, pilot.mean_var, np.nan), axis=0)
        elif pilot.noise_var is not None:
            evidence, noise_var = "known", pilot.noise_var
        else:
            evidence, dof = _evidence_for(len(columns), pilot.deviations is not None), pilot.dof * used
            noise_var = np.where(
                dof.any(0), ratio((dof * pilot.sample_var).sum(0), dof.sum(0)), total_var / 2
            )
        explained = noise_var * np.mean(ratio(1, pilot.counts), axis=0, where=used)
        between_var = np.maximum(total_var - explained, 0.0)
        return cls._make(
            columns,
            center,
            between_var,
            noise_var,
            evidence,
            bits=bits,
            seed=seed,
            clients=clients,
            counts_cost=count_bits(pilot),
        )

    @classmethod
    def from_scale(
        cls,
        columns: Names,
        center: ArrayLike,
        scale: ArrayLike,
        bits: float = 3,
        *,
        noise_var: ArrayLike | None = None,
        seed: int | None = None,
        clients: int | None = None,
    ) -> Self:
        """A plan without a pilot, for records that lie about `scale` from `center`.

        Both are a number or one for each of `columns`. `noise_var` is one record's variance, if
        it is known; clients then send no evidence of it.
        """
        names = column_names(columns)
        middle, spread = (
            per_column("center", center, len(names), -LARGEST),
            per_column("scale", scale, len(names), SMALLEST),
        )
        for name, values in (("center", middle), ("scale", spread)):
            checks.require(name, values, values <= LARGEST, f"at most {LARGEST}")
        known = known_noise(noise_var, len(names))
        evidence: Evidence = _evidence_for(len(names), joint=True) if known is None else "known"
        return cls._make(
            names,
            middle,
            spread**2 / 2,
            spread**2 / 2 if known is None else known,
            evidence,
            bits=bits,
            seed=seed,
            clients=clients,
        )

    @classmethod
    def from_population(
        cls, population: Population, bits: float = 3, *, seed: int | None = None, clients: int | None = None
    ) -> Self:
        """The next round's plan, from an earlier fit. Even with the same seed, its randomness is new."""
        if not isinstance(population, Population):
            raise TypeError(
                "population must be a Population, such as a fit's .population, not "
                f"{type(population).__name__}"
            )
        model, noise_var = population._model, population.noise_var
        evidence: Evidence = (
            "known" if np.isinf(model.noise_dof).all() else _evidence_for(len(population.columns), joint=True)
        )
        if noise_var is None:
            evidence, noise_var = "se", np.maximum(model.typical_var - model.between_var, 0.0)
        return cls._make(
            population.columns,
            model.mean,
            model.between_var,
            noise_var,
            evidence,
            bits=bits,
            seed=seed,
            clients=clients,
            round=population.round + 1,
        )

    def next_round(self, seed: int | None = None) -> Self:
        """The same centres and scales, with new randomness."""
        return type(self)(
            replace(self._wire, seed=fresh_or_checked(seed), round=self._wire.round + 1), self._bits
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return self._wire.columns

    @property
    def bits(self) -> float:
        return self._bits

    def encode(self, records: Any, client: Client) -> bytes:
        """One client's message, from a table or array of its records, or from its summary.

        `client` is its id, unique in the round. The message is compressed, not private.
        """
        summaries = as_summaries(records, columns=self.columns)
        if len(summaries) != 1:
            raise ValueError(f"encode takes one client's summary, not {len(summaries)}; use encode_all")
        return self._wire.encode(summaries, [client_name(client)])[0]

    def encode_all(self, table: Any, by: Any = None) -> dict[str, bytes]:
        """The message that each group of a table, or each of some `Summaries`, would send."""
        if by is None and not isinstance(table, Summaries):
            raise TypeError("encode_all needs by, to tell the clients apart")
        summaries = as_summaries(table, by, self.columns)
        clients = summaries.labels.clients()
        return dict(zip(clients, self._wire.encode(summaries, clients), strict=True))

    def aggregator(self) -> Aggregator:
        """An empty collection of this round's messages, which can be filled, merged and stored."""
        return Aggregator(self._wire)

    def combine(
        self, messages: Messages, pilot: Any = None, *, estimator: Estimator = "auto", min_clients: int = 2
    ) -> Population:
        """Fit the population to the clients' messages, and to the `pilot`'s summaries if given.

        `messages` maps each client's id to its message, or is a stream of such pairs. A message
        that cannot be trusted is set aside, and named in the population's `rejected`. The round
        fails if none can be used, or if with the pilot there are fewer than `min_clients`.
        """
        return (
            self.aggregator().update(messages).population(pilot, estimator=estimator, min_clients=min_clients)
        )

    def to_json(self) -> str:
        """The plan as text that any later release reads. It holds no client's summary."""
        return _documents.dumps("plan", self._wire.fields() | {"bits": self._bits})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = _documents.Document("plan", text)
        return cls(Wire.read(stored), float(stored.array("bits", (), LEAST_BITS, MOST_BITS)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._wire.key == other._wire.key

    def __hash__(self) -> int:
        return hash(self._wire.key)

    def __repr__(self) -> str:
        return f"<Plan of round {self._wire.round}, {self._bits:g} bits a mean: {listing(self.columns)}>"
