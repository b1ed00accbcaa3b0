"""Turns many clients' moments into their messages, and messages back into moments.

A message holds the sizes of the means, the ranges of the records where they are wider than the plan
expects, and one channel payload: the standardised means and, after them, any evidence of the noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.channel import FRAMING_BYTES, Channel, Envelope, Method, Parcel
from fedshrink.formats._contrasts import Streams, contrasts, has_contrast
from fedshrink.formats._digest import digest
from fedshrink.formats._document import Document
from fedshrink.formats._interfaces import Wire
from fedshrink.formats._payloads import decode_payloads
from fedshrink.formats.v2._kinds import KINDS, Kind, Sizes, kind_of
from fedshrink.formats.v2._traits import decode_traits, encode_traits, read_roles, role_texts
from fedshrink.summaries import Counts, Deviations, Moments, Roles, Supports

# The furthest that a value may lie from the plan's centre, in the channel's noise.
_REACH = 2.0**42


def count_bits(moments: Moments, typical: Floats) -> float:
    """The mean bits a column that these clients' sizes would take."""
    codes = np.ascontiguousarray(kind_of(moments).codes(moments, typical), np.uint64)
    sealed = Parcel(0, False).seal(np.zeros(len(codes), np.uint64), codes, [], [], [b""] * len(codes))
    return 8 * (sum(map(len, sealed)) - FRAMING_BYTES * len(sealed)) / codes.size


@dataclass(frozen=True)
class Schedule:
    """Which clients send what evidence of the noise. Each has a lot from 0 to 1, drawn from its stream.

    Attributes:
        senders: Those with a lot under this send evidence.
        contrasts: Those with a lot under this send a contrast of every column, if they have one.
        window: The others send the standard deviations of this many columns.
    """

    senders: float
    contrasts: float
    window: int

    @staticmethod
    def lots(streams: Streams) -> Floats:
        """Each client's lot."""
        return (streams >> np.uint64(11)) / 2.0**53


@dataclass(frozen=True, eq=False)
class Wire2(Wire):
    """The plan of a round in format 2.

    Attributes:
        center: Where a column's means lie.
        between_std: How far true means lie from it. With `noise_std` it sets each mean's unit.
        noise_std: The standard deviation of one record, or a typical standard error.
        typical_size: A typical exposure or standard error, near which those are cheapest to send.
        support: The narrowest range that a column's records may have, or -1 if there is no guess.
        reporters: Clients with a lot over 1 less this say where their records' range is wider.
        channel_std: The channel's noise, in the unit of each number that is sent.
        method: The channel's method.
    """

    version = 2

    columns: tuple[str, ...]
    kind: Kind
    center: Floats
    between_std: Floats
    noise_std: Floats
    typical_size: Floats
    support: Supports
    reporters: float
    channel_std: float
    method: Method
    schedule: Schedule
    seed: int
    round: int
    roles: Roles

    @cached_property
    def key(self) -> int:
        shares = [self.channel_std, self.reporters, self.schedule.senders, self.schedule.contrasts]
        floats = [self.center, self.between_std, self.noise_std, self.typical_size, self.support, shares]
        return digest(
            [*self.columns, self.kind.name, self.method, *role_texts(self.roles)],
            floats,
            [self.schedule.window, self.seed, self.round],
        )

    def fields(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name)
            for name in (
                "columns",
                "center",
                "between_std",
                "noise_std",
                "typical_size",
                "support",
                "reporters",
                "channel_std",
                "method",
                "round",
            )
        }
        return (
            own
            | vars(self.schedule)
            | vars(self.roles)
            | {"kind": self.kind.name, "seed": str(self.seed), "key": f"{self.key:032x}"}
        )

    @classmethod
    def read(cls, stored: Document) -> Self:
        """The plan in a document."""
        columns = stored.names("columns")
        each = (len(columns),)
        wire = cls(
            columns,
            KINDS[stored.choice("kind", tuple(KINDS))],
            center=stored.array("center", each, -1e142, 1e142),
            between_std=stored.array("between_std", each, 1e-142, 1e142),
            noise_std=stored.array("noise_std", each, 0.0, 1e142),
            typical_size=stored.array("typical_size", each, 1e-145, 1e142),
            support=stored.array("support", each, -1, 2).astype(np.int8),
            reporters=float(stored.array("reporters", (), 0, 1)),
            channel_std=float(stored.array("channel_std", (), 1e-9, 1e3)),
            method=stored.choice("method", ("folded", "polar")),
            schedule=Schedule(
                float(stored.array("senders", (), 0, 1)),
                float(stored.array("contrasts", (), 0, 1)),
                stored.integer("window", 1, len(columns)),
            ),
            seed=stored.seed(),
            round=stored.integer("round", 1, 2**62),
            roles=read_roles(stored),
        )
        stored.check_key(wire.key)
        return wire

    def next_round(self, seed: int) -> Self:
        return replace(self, seed=seed, round=self.round + 1)

    def admit(self, pilot: Moments) -> Moments:
        self._refuse_misfits(pilot)
        return (
            pilot
            if self.kind.name == "se"
            else replace(pilot, evidence=self.kind.evidence(self.noise_std**2))
        )

    def summary_numbers(self) -> int:
        width = len(self.columns)
        # Whole cross-products of many columns would be no fair rival.
        products = self.schedule.contrasts > 0 and width <= 32
        terms = len(self.roles.adjust)
        traits = len(self.roles.covariates) + bool(self.roles.parent) + width * terms * (terms + 5) // 2
        return 2 * width + traits + self.kind.sends_spread * (width * (width + 1) // 2 if products else width)

    def _refuse_misfits(self, moments: Moments) -> None:
        if moments.traits.roles != self.roles:
            raise ValueError(
                f"this plan is for summaries with {self.roles.used() or 'no covariates'}, not with "
                f"{moments.traits.roles.used() or 'none'}"
            )
        silent = self.kind.sends_spread and ((moments.counts > 1) & (moments.dof == 0)).any()
        if moments.counts.any() and (silent or not self.kind.takes(moments)):
            raise ValueError(f"this plan is for {self.kind.words}")

    def _channel(self, dim: int) -> Channel:
        return Channel(dim, self.channel_std, seed=self.key, method=self.method, framed=False)

    def _sizes(self, codes: Integers) -> tuple[Sizes, Floats]:
        """What the codes stand for, and how far each mean is expected to lie from the centre."""
        sizes = self.kind.sizes(codes, self.typical_size, self.noise_std**2)
        return sizes, np.sqrt(self.between_std**2 + self.noise_std**2 * sizes.noise_share)

    def _contrast_turn(self, counts: Counts, streams: Streams) -> Flags:
        """For two records a contrast says all that their spread does, so it takes its place."""
        lots, schedule = Schedule.lots(streams), self.schedule
        pairs = (counts.max(1) <= 2) & (schedule.window == len(self.columns)) & (schedule.contrasts > 0)
        return np.asarray(
            (counts.max(1) > 1) & (lots < np.where(pairs, schedule.senders, schedule.contrasts))
        )

    def _layouts(
        self, counts: Counts, streams: Streams, contrast: Flags
    ) -> Iterator[tuple[Integers, Integers]]:
        """Clients whose payloads have one length, and the columns that each sends evidence for."""
        width, window, largest = len(self.columns), self.schedule.window, counts.max(1)
        spread = (
            (largest > 1)
            & (Schedule.lots(streams) < self.schedule.senders)
            & ~contrast
            & self.kind.sends_spread
        )
        yield np.flatnonzero((largest > 0) & ~spread & ~contrast), np.empty((1, 0), np.int64)
        yield np.flatnonzero(contrast | (spread & (window == width))), np.arange(width)[None]
        if window < width:
            first = (streams[spread] % np.uint64(width)).astype(np.int64)
            yield np.flatnonzero(spread), (first[:, None] + np.arange(window)) % width

    def encode(self, moments: Moments, clients: Sequence[str]) -> list[bytes]:
        self._refuse_misfits(moments)
        streams = Envelope(self.key).streams(clients)
        codes = (
            self.kind.codes(moments, self.typical_size)
            if moments.counts.any()
            else np.zeros(moments.counts.shape, np.int64)
        )
        (counts, _, _), scale = self._sizes(codes)
        means = np.where(counts > 0, moments.means - self.center, 0.0) / scale
        turn = self._contrast_turn(counts, streams)
        contrast = turn & has_contrast(moments)
        evidence = np.sqrt(moments.sample_var) - self.noise_std
        if contrast.any():
            evidence[contrast] = contrasts(moments.take(contrast), streams[contrast])
        evidence = ratio(
            evidence, self.noise_std * (counts > 1) * (self.kind.sends_spread | contrast[:, None])
        )
        if (far := np.maximum(np.abs(means), np.abs(evidence)) > _REACH * self.channel_std).any():
            client, column = np.argwhere(far)[0]
            raise ValueError(
                f"column {self.columns[column]!r} of client {clients[client]!r} lies over "
                f"{_REACH * self.channel_std:.1e} times the plan's scale from its centre; make a plan for "
                "values of that size"
            )
        payloads = np.full(len(moments), b"", dtype=object)
        for rows, columns in self._layouts(counts, streams, contrast):
            vectors = np.hstack([means[rows], evidence[rows[:, None], columns]])
            payloads[rows] = np.array(
                self._channel(vectors.shape[1]).encode_batch(vectors, streams[rows]), dtype=object
            )
        reports = (Schedule.lots(streams) >= 1 - self.reporters)[:, None] & (counts > 0)
        wider = np.maximum(moments.support - self.support, 0) * reports
        fields = [
            np.ascontiguousarray(each, np.int64)
            for each in ((turn & ~contrast)[:, None], wider[:, self.support < 2])
        ]
        return Parcel(self.key, False).seal(
            streams, np.ascontiguousarray(codes, np.uint64), fields, encode_traits(moments), payloads.tolist()
        )

    def decode(self, messages: Sequence[bytes], clients: Sequence[str]) -> tuple[Moments, dict[int, str]]:
        streams, width, open_ended = Envelope(self.key).streams(clients), len(self.columns), self.support < 2
        raw_codes = np.empty((len(messages), width), np.uint64)
        no_contrast, wider = (np.empty((len(messages), size), np.int64) for size in (1, open_ended.sum()))
        notes, payloads, refused = Parcel(self.key, False).open(
            streams, messages, raw_codes, [no_contrast, wider]
        )
        damaged, codes = dict(refused), np.asfortranarray(raw_codes.view(np.int64))
        traits, unreadable = decode_traits(notes, self.roles, width)
        codes[unreadable] = 0
        damaged = dict.fromkeys(unreadable, "its covariates cannot be read") | damaged
        (counts, _, told), scale = self._sizes(codes)
        contrast = self._contrast_turn(counts, streams) & (no_contrast[:, 0] == 0)
        means, evidence, sent, failed = decode_payloads(
            payloads, streams, width, self._layouts(counts, streams, contrast), self._channel
        )
        counts[list(failed)] = 0
        damaged |= failed

        dof = np.where(sent & (counts > 1), np.minimum(counts - 1, np.where(contrast, 1, 2**53)[:, None]), 0)
        evidence = (evidence + ~contrast[:, None]) * (dof > 0) * self.noise_std
        added = (self.channel_std * self.noise_std) ** 2 * (dof > 0)
        support = np.tile(self.support, (len(messages), 1))
        support[:, open_ended] = np.minimum(support[:, open_ended] + np.clip(wider, 0, 3), 2)
        owners = np.flatnonzero(contrast)
        moments = Moments(
            counts,
            means=np.where(counts > 0, self.center + scale * means, np.nan),
            sample_var=evidence**2 - added,
            dof=dof,
            support=support,
            channel_var=(self.channel_std * scale) ** 2,
            spread_channel_var=added,
            evidence=told,
            deviations=Deviations(evidence[owners], owners, dof[owners] == 0),
            traits=traits,
        )
        return moments, damaged
