"""Turns many clients' moments into their messages, and messages back into moments.

A message holds the counts, then one channel payload: the standardised means and, after them, the
client's evidence of the noise. All clients of a batch are handled at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.channel import Channel, Envelope
from fedshrink.formats._contrasts import Streams, contrasts
from fedshrink.formats._digest import digest
from fedshrink.formats._document import Document
from fedshrink.formats._interfaces import Wire
from fedshrink.formats._payloads import decode_payloads
from fedshrink.summaries import (
    NO_ROLES,
    Deviations,
    Evidence,
    MeanVariances,
    Moments,
    RecordVariance,
    SampleVariances,
    Support,
    Traits,
)

# What a client sends of its noise: a random contrast of its records, their standard deviations,
# nothing because the plan knows it, or its means' standard errors in place of the counts.
EvidenceName = Literal["contrast", "std", "known", "se"]
EVIDENCE = ("contrast", "std", "known", "se")

# A standard error is sent to the nearest of this many steps an octave.
_SE_STEPS = 8
# The furthest that a value may lie from the plan's centre, in the channel's noise.
_REACH = 2.0**42

# Up to this many columns, a client that sends evidence sends it for all of them.
_NARROW_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class Wire1(Wire):
    """The plan of a round in format 1.

    Attributes:
        center: Where a column's means lie.
        between_std: How far true means lie from it. With `noise_std` it sets each mean's unit.
        noise_std: The standard deviation of one record, or a typical standard error.
        channel_std: The channel's noise, in the unit of each number that is sent.
        rotation: One in this many clients sends evidence. Past 32 columns every client does, for
            one in this many columns.
    """

    version = 1

    columns: tuple[str, ...]
    center: Floats
    between_std: Floats
    noise_std: Floats
    channel_std: float
    evidence: EvidenceName
    rotation: int
    seed: int
    round: int

    @cached_property
    def key(self) -> int:
        floats = [self.center, self.between_std, self.noise_std, [self.channel_std]]
        return digest([*self.columns, self.evidence], floats, [self.rotation, self.seed, self.round])

    def fields(self) -> dict[str, Any]:
        # As text, the seed and key survive readers that know only floats.
        stored = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return stored | {"seed": str(self.seed), "key": f"{self.key:032x}"}

    @classmethod
    def read(cls, stored: Document) -> Self:
        columns = stored.names("columns")
        each, most = (len(columns),), 10 * 1e140
        wire = cls(
            columns,
            center=stored.array("center", each, -most, most),
            between_std=stored.array("between_std", each, 1e-140 / 100, most),
            noise_std=stored.array("noise_std", each, 0.0, most),
            channel_std=float(stored.array("channel_std", (), 1e-9, 1e3)),
            evidence=stored.choice("evidence", EVIDENCE),
            rotation=stored.integer("rotation", 1, 1000),
            seed=stored.seed(),
            round=stored.integer("round", 1, 2**62),
        )
        stored.check_key(wire.key)
        return wire

    def next_round(self, seed: int) -> Self:
        return replace(self, seed=seed, round=self.round + 1)

    def admit(self, pilot: Moments) -> Moments:
        known = self.evidence == "known" and pilot.evidence.follows_counts
        return replace(pilot, evidence=RecordVariance(self.noise_std**2)) if known else pilot

    def _told_noise(self, codes: Integers) -> Evidence:
        if self.evidence == "se":
            return MeanVariances(self._errors(codes) ** 2)
        return RecordVariance(self.noise_std**2) if self.evidence == "known" else SampleVariances()

    def _channel(self, dim: int) -> Channel:
        return Channel(dim, self.channel_std, seed=self.key, framed=False)

    def _scale(self, counts: Integers) -> Floats:
        """How far a mean of so many records is expected to lie from the centre."""
        if self.evidence == "se":
            return np.hypot(self.between_std, np.minimum(self._errors(counts), self.noise_std))
        return np.sqrt(self.between_std**2 + self.noise_std**2 / np.maximum(counts, 1))

    def _error_codes(self, moments: Moments, variance: Floats) -> Integers:
        """0 for no mean, 1 for an exact one, then standard errors by distance from the plan's."""
        steps = np.rint(
            _SE_STEPS * np.log2(np.where(variance > 0, np.sqrt(variance) / self.noise_std, 1.0))
        ).astype(np.int64)
        return np.where(variance > 0, 2 + 2 * np.abs(steps) - (steps < 0), 1) * (moments.counts > 0)

    def _errors(self, codes: Integers) -> Floats:
        steps = np.where(codes % 2, -1, 1) * np.minimum((codes - 1) // 2, 1000 * _SE_STEPS)
        with np.errstate(over="ignore"):
            return np.where(codes > 1, np.minimum(self.noise_std * np.exp2(steps / _SE_STEPS), 1e140), 0.0)

    def _layouts(self, counts: Integers, streams: Streams) -> Iterator[tuple[Integers, Integers]]:
        """Clients whose payloads have one length, and the columns that each sends evidence for."""
        width = share = len(self.columns)
        largest, first = counts.max(1), np.zeros(1, np.int64)
        sends = (largest > 1) & (self.evidence in ("contrast", "std"))
        if width <= _NARROW_COLUMNS:
            sends &= streams % np.uint64(self.rotation) == 0
        elif self.rotation > 1:
            share, first = -(-width // self.rotation), (streams[sends] % np.uint64(width)).astype(np.int64)
        yield np.flatnonzero((largest > 0) & ~sends), np.empty((1, 0), np.int64)
        yield np.flatnonzero(sends), (first[:, None] + np.arange(share)) % width

    def _sends_contrast(self, counts: Integers, streams: Streams) -> Flags:
        """A contrast has one degree of freedom, so half of the larger clients send their spread."""
        return np.asarray((self.evidence == "contrast") & ((counts.max(1) <= 2) | (streams >> 63 == 0)))[
            :, None
        ]

    def _evidence(self, moments: Moments, streams: Streams) -> Floats:
        """Numbers that centre on 0, in the unit of one record's standard deviation."""
        evidence = np.sqrt(moments.sample_var) - self.noise_std
        if self.evidence == "contrast" and len(moments.deviations):
            evidence = np.where(
                self._sends_contrast(moments.counts.astype(np.int64), streams),
                contrasts(moments, streams),
                evidence,
            )
        return ratio(evidence, self.noise_std * (moments.dof > 0))

    def _refuse_misfits(self, moments: Moments) -> None:
        if (self.evidence == "se") != isinstance(moments.evidence, MeanVariances) and moments.counts.any():
            raise ValueError(
                f"this plan is {'only' if self.evidence == 'se' else 'not'} for means with standard errors"
            )
        if moments.counts.dtype.kind != "i" or moments.traits.roles != NO_ROLES:
            raise ValueError(
                "this plan is of format 1, which takes no exposure, weights or covariates; make a new plan"
            )
        silent = (moments.counts > 1) & (moments.dof == 0)
        if self.evidence in ("contrast", "std") and silent.any():
            raise ValueError("this plan needs evidence of the noise: give records, or means with sample_var")
        if self.evidence == "contrast" and not len(moments.deviations) and moments.dof.any():
            raise ValueError("this plan needs the client's records, to tell how its columns vary together")

    def encode(self, moments: Moments, clients: Sequence[str]) -> list[bytes]:
        self._refuse_misfits(moments)
        envelope = Envelope(self.key)
        streams = envelope.streams(clients)
        counts = moments.counts.astype(np.int64, copy=False)
        if isinstance(moments.evidence, MeanVariances):
            counts = self._error_codes(moments, moments.evidence.variance)
        means = np.where(counts > 0, moments.means - self.center, 0.0) / self._scale(counts)
        evidence = self._evidence(moments, streams)
        if (far := np.maximum(np.abs(means), np.abs(evidence)) > _REACH * self.channel_std).any():
            client, column = np.argwhere(far)[0]
            raise ValueError(
                f"column {self.columns[column]!r} of client {clients[client]!r} lies over "
                f"{_REACH * self.channel_std:.1e} "
                "times the plan's scale from its centre; make a plan for values of that size"
            )
        payloads = np.full(len(moments), b"", dtype=object)
        for rows, columns in self._layouts(counts, streams):
            vectors = np.hstack([means[rows], evidence[rows[:, None], columns]])
            payloads[rows] = np.array(
                self._channel(vectors.shape[1]).encode_batch(vectors, streams[rows]), dtype=object
            )
        return envelope.seal(streams, np.ascontiguousarray(counts, np.uint64), payloads.tolist())

    def decode(self, messages: Sequence[bytes], clients: Sequence[str]) -> tuple[Moments, dict[int, str]]:
        envelope, width = Envelope(self.key), len(self.columns)
        streams, codes = envelope.streams(clients), np.empty((len(messages), width), np.uint64)
        payloads, refused = envelope.open(streams, messages, codes)
        damaged = dict(refused)
        counts = np.asfortranarray(codes.view(np.int64))
        means, evidence, sent, failed = decode_payloads(
            payloads, streams, width, self._layouts(counts, streams), self._channel
        )
        counts[list(failed)] = 0
        damaged |= failed

        scale, by_errors = self._scale(counts), self.evidence == "se"
        contrast = self._sends_contrast(counts, streams)
        dof = np.where(sent & (counts > 1), np.where(contrast, 1, counts - 1), 0)
        evidence = (evidence + ~contrast) * (dof > 0) * self.noise_std
        owners = np.flatnonzero(contrast)
        moments = Moments(
            counts=np.minimum(counts, 1) if by_errors else counts,
            means=np.where(counts > 0, self.center + scale * means, np.nan),
            sample_var=(evidence**2 - (self.channel_std * self.noise_std) ** 2) * (dof > 0),
            dof=dof,
            support=np.full(counts.shape, Support.REAL, np.int8),
            spread_channel_var=(self.channel_std * self.noise_std) ** 2 * (dof > 0),
            deviations=Deviations(evidence[owners], owners, dof[owners] == 0),
            traits=Traits.none(*counts.shape),
            evidence=self._told_noise(counts),
            channel_var=(self.channel_std * scale) ** 2,
        )
        return moments, damaged

    def summary_numbers(self) -> int:
        width = len(self.columns)
        return 2 * width + {"contrast": width * (width + 1) // 2, "std": width}.get(self.evidence, 0)
