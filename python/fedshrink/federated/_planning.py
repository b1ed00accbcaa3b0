"""Chooses a round's centres, scales and channel."""

import secrets
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, ratio
from fedshrink.channel import Channel, Method, expected_bits, least_noisy
from fedshrink.federated._schedule import LEAST_BITS, MOST_BITS, NARROW_COLUMNS, plan_schedule
from fedshrink.formats import Wire
from fedshrink.formats.v2 import Kind, Schedule, Wire2, count_bits, kind_for, kind_of
from fedshrink.model import Model, column_quantile, typical_variance
from fedshrink.summaries import LARGEST, SMALLEST, MeanVariances, Moments, Roles, Support, Supports

# Without a guess at the ranges, about this many clients report theirs, at up to a bit a column.
_NARROW_REPORTERS, _WIDE_REPORTERS = 5000, 20
# A pilot client this many typical distances out, or this many times as spread, sets no scale.
_STRAY = 8.0


def fresh_or_checked(seed: int | None) -> int:
    """The `seed`, or for None a new one from the operating system."""
    return secrets.randbits(128) if seed is None else checks.integer("seed", seed, 0, 2**128 - 1)


def _coarse(values: Floats, scale: Floats) -> Floats:
    """To about a thousandth of `scale`, so that the plan's key does not hang on rounding errors."""
    step = np.ldexp(1.0, np.frexp(scale)[1] - 11)
    return np.asarray(np.rint(values / step) * step)


def _ordinary(pilot: Moments) -> Flags:
    """The cells near the medians. Too small a scale costs only bits, and too large a one costs precision."""
    present, repeated, spread = pilot.counts > 0, pilot.dof > 0, np.sqrt(pilot.sample_var)
    distance = np.abs(pilot.means - column_quantile(pilot.means, 0.5, present))
    usual_spread = column_quantile(spread, 0.5, repeated)
    usual = np.maximum(column_quantile(distance, 0.5, present), usual_spread)
    stray = ((distance > _STRAY * usual) & (usual > 0)) | (
        (spread > _STRAY * usual_spread) & (usual_spread > 0)
    )
    ordinary = present & ~stray
    return np.asarray(ordinary | (present & ~ordinary.any(0)))


@dataclass(frozen=True)
class Scales:
    """A guess at the population, from which a round is planned.

    Attributes:
        noise_var: The variance of one record, or of a typical mean if clients give standard errors.
        typical_size: A typical exposure or standard error.
        counts_cost: The bits a column that clients' counts are expected to take.
    """

    kind: Kind
    center: Floats
    between_var: Floats
    noise_var: Floats
    support: Supports
    typical_size: Floats
    roles: Roles
    counts_cost: float = 0.0

    @classmethod
    def of_pilot(cls, pilot: Moments) -> Self:
        """The scales of the pilot's ordinary clients."""
        used, evidence = _ordinary(pilot), pilot.evidence
        clients = used.sum(0)
        center = np.mean(pilot.means, axis=0, where=used)
        total_var = ratio(np.sum((pilot.means - center) ** 2, axis=0, where=used), clients - 1)
        size, shares = column_quantile(pilot.counts.astype(np.float64), 0.5, used), ratio(1, pilot.counts)
        if isinstance(evidence, MeanVariances):
            noise_var, shares = column_quantile(evidence.variance, 0.5, used), np.ones_like(shares)
            size = np.sqrt(noise_var)
        elif evidence.estimated:
            found = typical_variance(used, pilot.dof, pilot.sample_var)
            noise_var = np.where((pilot.dof * used).any(0), found, total_var / 2)
        else:
            noise_var = evidence.record_variance(pilot.counts * used, pilot.means)
        explained = noise_var * np.mean(shares, axis=0, where=used)
        # The centre's own error adds to every mean's distance from it.
        between_var = np.maximum(total_var - explained, 0.0) + np.maximum(total_var, explained) / clients
        size = np.where(size > 0, size, np.maximum(np.sqrt(between_var), SMALLEST))
        return cls(
            kind_of(pilot),
            center,
            between_var,
            noise_var,
            pilot.column_support,
            size,
            pilot.traits.roles,
            count_bits(pilot, size),
        )

    @classmethod
    def of_model(cls, model: Model, roles: Roles) -> Self:
        """The scales of an earlier fit."""
        ones, between_var = np.ones_like(model.clients), model.prior.between_var
        kind = kind_for(model.noise.source, roles)
        mean_var = np.maximum(model.typical_var - between_var, SMALLEST**2)
        noise_var = model.noise.of_means(ones) + model.noise.hidden_var if model.noise.known else mean_var
        size = ratio(noise_var, mean_var, 1.0) if model.noise.known else np.sqrt(mean_var)
        return cls(
            kind,
            model.center.coefficients[0],
            # Clients send their means whole, not what is left after their covariates and parents.
            between_var + model.center.parent_var + (model.center.coefficients[1:] ** 2).sum(0),
            noise_var,
            model.outcome.support,
            np.clip(size, SMALLEST, LARGEST),
            roles,
        )


def _channel(width: int, schedule: Schedule, bits: float) -> tuple[float, Method]:
    """The channel's noise at `bits` for each number, and the method that is cheapest at this width."""
    if width > NARROW_COLUMNS:
        channel = least_noisy(width, bits, [("folded", None), ("polar", None)])
        return float(channel.noise_std), channel.method
    # A short message's last byte is not charged to its means, or small budgets could not be kept.
    noise_std = float(Channel.for_bits(4096, bits, seed=0).noise_std)
    length = width * (2 if schedule.senders > 0.5 else 1)
    methods: tuple[Method, ...] = ("folded", "polar")
    return noise_std, min(methods, key=lambda method: expected_bits(length, noise_std**-2, method=method))


def plan_wire(
    columns: tuple[str, ...],
    scales: Scales,
    bits: float,
    seed: int | None,
    clients: int | None,
    round: int = 1,
) -> Wire:
    """The wire of a round with these `scales`."""
    bits = checks.number("bits", bits, LEAST_BITS, MOST_BITS)
    crowd = None if clients is None else checks.integer("clients", clients)
    # Where there is a guess at the ranges, few clients have anything to say, so all may say it.
    blank, wide = (scales.support == Support.UNKNOWN).any(), len(columns) > NARROW_COLUMNS
    reporters = min((_WIDE_REPORTERS if wide else _NARROW_REPORTERS) / (crowd or 200), 1.0) if blank else 1.0
    side_cost = scales.counts_cost + reporters * blank
    schedule, number_bits = plan_schedule(
        len(columns), scales.kind.sends_spread, side_cost, bits, crowd, correlates=scales.kind.name == "known"
    )
    center, known = scales.center, scales.kind.name.endswith("known")
    # Where no spread was seen, a small scale is the safe guess: it can only cost bits.
    spread = np.sqrt(scales.between_var + scales.noise_var / np.maximum(scales.typical_size, 1.0))
    unseen = spread <= np.maximum(1e-14 * np.abs(center), SMALLEST)
    spread = np.maximum(np.where(unseen, 1e-6 * np.abs(center) + 1e-3 * (center == 0), spread), SMALLEST)
    noise_std = np.sqrt(scales.noise_var)
    if not known:
        noise_std = np.where(noise_std > 0, noise_std, np.where(unseen, spread, spread / 256))
    # A few clients can show no spread where there is some.
    between_std = np.maximum(np.sqrt(scales.between_var), spread / 8)
    return Wire2(
        columns,
        scales.kind,
        _coarse(center, between_std),
        _coarse(between_std, between_std),
        noise_std if known else _coarse(noise_std, noise_std),
        _coarse(scales.typical_size, scales.typical_size),
        scales.support,
        reporters,
        *_channel(len(columns), schedule, number_bits),
        schedule,
        fresh_or_checked(seed),
        round,
        scales.roles,
    )
