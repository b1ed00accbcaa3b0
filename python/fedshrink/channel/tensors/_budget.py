"""Chooses among the offers of scales, and finds the noise that spends a budget.

Every choice is a function of the tensors alone. One that looked at the message's own randomness, or at its
length, would bend the noise's law.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fedshrink._base.arrays import Floats, Integers
from fedshrink.channel.tensors import _message, _scales
from fedshrink.channel.tensors._fit import Offer
from fedshrink.channel.tensors._scales import Levels, Noise, ShapedNoise

# About what the channel spends on a value beyond its information. Rehearsals measure the true figure.
_OVERHEAD = 0.045
# A rehearsal takes runs as long as the channel's chunks, whose bits a value vary by about this much.
_RUN, _RUN_LUCK = 2**17, 0.005
# It takes enough of them to know the size to this share.
_PRECISION = 0.004
# For values far from normal the overhead moves in small jumps, so a larger correction is rehearsed again.
_SMALL_CORRECTION = 0.008
_FEWEST_TRIALS, _MOST_TRIALS, _MOST_REHEARSALS = 2, 32, 8
# A short message cannot cover its overhead at a low budget, and more noise would then save next to nothing.
_LEAST_INFORMATION_SHARE = 0.25
# The search for the noise ends when it is known to this share of an octave.
_OCTAVE_SHARE = 2**-11


def _information(snr: Floats, counts: Floats | float, squares: Floats) -> Floats:
    """The bits that an ideal code takes for values with these sums of `squares`, in units of the noise."""
    return np.asarray((counts * np.log1p(snr) + (squares - counts * snr) / (1 + snr)) / math.log(4))


class Tally(NamedTuple):
    """Groups of values: each one's scale, its count, and its sum of squares over the scale's square."""

    scales: Floats
    counts: Floats
    energies: Floats

    def information(self, noise: Noise) -> Floats:
        """The bits that each group takes in an ideal code, with this `noise`."""
        snr = _scales.signal_over_noise(self.scales, noise.at(self.scales)) ** 2
        return _information(snr, self.counts, self.energies * snr)


def _tally(offers: Sequence[Offer]) -> Tally:
    return Tally(
        _scales.scale_of(np.concatenate([offer.levels for offer in offers])),
        np.concatenate([offer.counts for offer in offers]),
        np.concatenate([offer.energies for offer in offers]),
    )


def _least_noise(tally: Tally, fits: Callable[[ShapedNoise], bool]) -> ShapedNoise:
    low = math.log2(tally.scales.min() * _scales.FINEST_SHARE)
    high = math.log2(tally.scales.max()) + 16
    while high - low > _OCTAVE_SHARE:
        middle = (low + high) / 2
        low, high = (low, middle) if fits(ShapedNoise(2**middle)) else (middle, high)
    return ShapedNoise(2**high)


def _noise_with(tally: Tally, information: float) -> ShapedNoise:
    return _least_noise(tally, lambda noise: bool(tally.information(noise).sum() <= information))


def _log_error(chosen: Sequence[Offer], bits: float) -> float:
    """The logarithm of the squared error that these offers leave with `bits` in all."""
    tally, payload = _tally(chosen), bits - sum(offer.side_bits for offer in chosen)
    if (information := payload - _OVERHEAD * tally.counts.sum()) <= _LEAST_INFORMATION_SHARE * abs(payload):
        return math.inf
    stds = _noise_with(tally, information).at(tally.scales)
    return float(np.logaddexp.reduce(np.log(tally.counts) + 2 * np.log(stds)))


class Menu:
    """Each tensor's `offers`."""

    def __init__(self, offers: Sequence[Sequence[Offer]]) -> None:
        self._offers = [offer for each in offers for offer in each]
        self._tally, self._side_bits = _tally(self._offers), [offer.side_bits for offer in self._offers]
        self._offer_of_group = np.repeat(
            range(len(self._offers)), [len(each.levels) for each in self._offers]
        )
        sizes = np.array([len(each) for each in offers])[:, None]
        # A row for each tensor, filled up with its last offer.
        self._table = np.cumsum(sizes)[:, None] - sizes + np.minimum(np.arange(sizes.max()), sizes - 1)

    def _best(self, noise: Noise) -> tuple[Integers, float]:
        scales, counts, _ = self._tally
        spent = self._tally.information(noise) + _OVERHEAD * counts
        bits = np.bincount(self._offer_of_group, spent) + self._side_bits
        # At the best noise, one bit buys this much squared error. The cap is for noise at the format's floor.
        errors = counts * (np.minimum(noise.at(scales), noise.std) / noise.std) ** 2 / math.log(4)
        costs = bits + np.bincount(self._offer_of_group, errors) * isinstance(noise, ShapedNoise)
        chosen = self._table[np.arange(len(self._table)), costs[self._table].argmin(1)]
        return chosen, float(bits[chosen].sum())

    def best_at(self, noise: Noise) -> list[Offer]:
        """The offer for each tensor that does best at this `noise`."""
        return [self._offers[place] for place in self._best(noise)[0]]

    def best_within(self, bits: float) -> list[Offer]:
        """The offers that leave the least error when factors and payload take `bits` in all."""
        noise = _least_noise(self._tally, lambda noise: self._best(noise)[1] <= bits)
        # The best offers change in jumps. Those just past the budget may win once their noise is raised.
        either = (self.best_at(ShapedNoise(noise.std * factor)) for factor in (1, 2 ** (-2 * _OCTAVE_SHARE)))
        return min(either, key=lambda chosen: _log_error(chosen, bits))


def _rehearsed_overhead(values: Floats, levels: Levels, noise: Noise, trials: int) -> float:
    """The bits a value beyond the information, in trials on a fixed seed that no real message has."""
    whole = math.ceil(len(values) / _RUN)
    runs = min(whole, max(trials, whole // 8))
    repeats = min(round(trials * _RUN * whole / (runs * len(values))) or 1, _MOST_TRIALS)
    excess, count = 0.0, 0
    for run in range(runs):
        place = (2 * run + 1) * whole // (2 * runs)
        part = slice(place * len(values) // whole, (place + 1) * len(values) // whole)
        channel, noise_std = _scales.unit_channel(levels[part], noise, seed=0)
        x = values[part] / noise_std
        ideal = float(_information(np.square(channel.signal_std), 1.0, x * x).sum())
        payloads = channel.encode_batch(
            np.broadcast_to(x, (repeats, len(x))), run * repeats + np.arange(repeats)
        )
        excess, count = excess + 8 * sum(map(len, payloads)) / repeats - ideal, count + len(x)
    return excess / count


def noise_for(bits: float, chosen: Sequence[Offer], values: Floats, levels: Levels) -> ShapedNoise:
    """The noise at which the payload of these centred `values` takes `bits` on average."""
    tally, least = _tally(chosen), _LEAST_INFORMATION_SHARE * bits
    trials = min(
        max(math.ceil((_RUN_LUCK * len(values) / (_PRECISION * bits)) ** 2), _FEWEST_TRIALS), _MOST_TRIALS
    )

    information = max(bits - _OVERHEAD * len(values), least)
    tried: list[tuple[float, float]] = []
    for _ in range(_MOST_REHEARSALS):
        overhead = _rehearsed_overhead(values, levels, _noise_with(tally, information), trials)
        tried.append((information, miss := information + overhead * len(values) - bits))
        before, miss_before = tried[-2:][0]
        slope = (miss - miss_before) / (information - before) if information != before else 1.0
        information = max(information - miss / min(max(slope, 0.25), 2.0), least)
        if abs(information - tried[-1][0]) <= _SMALL_CORRECTION * bits:
            break
    else:
        information = min(tried, key=lambda trial: abs(trial[1]))[0]
    return _message.storable(_noise_with(tally, information).std)
