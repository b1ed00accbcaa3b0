"""Chooses a round's centres, scales and channel."""

import math
import secrets
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedshrink._base import checks
from fedshrink._base.arrays import Floats, ratio
from fedshrink.channel import Channel
from fedshrink.formats import Wire
from fedshrink.formats.v1 import LAST_SEED, NARROW_COLUMNS, EvidenceName, Wire1, count_bits
from fedshrink.model import Model, Noise, Screen, pooled_variance
from fedshrink.summaries import SMALLEST, MeanVariances, Moments, RecordVariance

LEAST_BITS, MOST_BITS = 0.1, 24.0
# In a wide plan, the bits a column that evidence of the noise may take, and that counts may take
# before they come out of the means' share.
_EVIDENCE_BITS, _COUNT_BITS = 0.16, 0.08
# With few clients, each still sends enough evidence for a column to hear from this many.
_EVIDENCE_CLIENTS = 50
# In a narrow plan, evidence from this many clients is ample.
_AMPLE_CLIENTS = 5000


def fresh_or_checked(seed: int | None) -> int:
    """The `seed`, or for None a new one from the operating system."""
    return secrets.randbits(128) if seed is None else checks.integer("seed", seed, 0, LAST_SEED)


def _coarse(values: Floats, scale: Floats) -> Floats:
    """To about a thousandth of `scale`, so that the plan's key does not hang on a pilot's rounding errors."""
    step = np.ldexp(1.0, np.frexp(scale)[1] - 11)
    return np.asarray(np.rint(values / step) * step)


def evidence_for(columns: int, joint: bool) -> EvidenceName:
    return "contrast" if joint and 1 < columns <= NARROW_COLUMNS else "std"


@dataclass(frozen=True)
class Scales:
    """A guess at the population, from which a round is planned.

    Attributes:
        noise_var: The variance of one record, or of a typical mean if clients give standard errors.
        counts_cost: The bits a column that clients' counts are expected to take.
    """

    center: Floats
    between_var: Floats
    noise_var: Floats
    evidence: EvidenceName
    counts_cost: float = 0.0

    @classmethod
    def of_pilot(cls, pilot: Moments) -> Self:
        present = pilot.counts > 0
        used = present & ~Screen.fit(pilot).flags(pilot)
        used |= present & ~used.any(0)
        center = np.mean(pilot.means, axis=0, where=used)
        total_var = ratio(np.sum((pilot.means - center) ** 2, axis=0, where=used), used.sum(0) - 1)
        evidence: EvidenceName
        if isinstance(pilot.evidence, MeanVariances):
            evidence, noise_var = "se", np.nanmedian(np.where(used, pilot.evidence.variance, np.nan), axis=0)
        elif isinstance(pilot.evidence, RecordVariance):
            evidence, noise_var = "known", pilot.evidence.variance
        else:
            evidence, dof = evidence_for(pilot.width, len(pilot.deviations) > 0), pilot.dof * used
            noise_var = np.where(dof.any(0), pooled_variance(dof, pilot.sample_var), total_var / 2)
        explained = noise_var * np.mean(ratio(1, pilot.counts), axis=0, where=used)
        between_var = np.maximum(total_var - explained, 0.0)
        return cls(center, between_var, noise_var, evidence, count_bits(pilot))

    @classmethod
    def of_model(cls, model: Model) -> Self:
        if not isinstance(model.noise, Noise):
            return cls(
                model.mean, model.between_var, np.maximum(model.typical_var - model.between_var, 0.0), "se"
            )
        width = len(model.mean)
        evidence: EvidenceName = (
            "known" if np.isinf(model.noise_dof).all() else evidence_for(width, joint=True)
        )
        return cls(model.mean, model.between_var, model.noise.of_means(np.ones(width)), evidence)


def plan_wire(
    columns: tuple[str, ...],
    scales: Scales,
    bits: float,
    seed: int | None,
    clients: int | None,
    round: int = 1,
) -> Wire:
    center, between_var, noise_var, evidence = (
        scales.center,
        scales.between_var,
        scales.noise_var,
        scales.evidence,
    )
    bits = checks.number("bits", bits, LEAST_BITS, MOST_BITS)
    seed = fresh_or_checked(seed)
    crowd = math.inf if clients is None else checks.integer("clients", clients)
    rotation, mean_bits = min(math.ceil((clients or 1) / _AMPLE_CLIENTS), 16), bits
    if len(columns) > NARROW_COLUMNS:
        rotation = math.ceil(min(bits / _EVIDENCE_BITS, crowd / _EVIDENCE_CLIENTS))
        mean_bits = max(bits - max(scales.counts_cost - _COUNT_BITS, 0.0), bits / 4, LEAST_BITS)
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
    return Wire1(columns, center, between_std, noise_std, channel_std, evidence, rotation, seed, round)
