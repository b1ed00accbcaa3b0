"""The two schemes, end to end through real bytes, and the planner that sizes them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fedshrink import estimators, regret
from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.channel import Channel, Method, expected_bits
from fedshrink.simulation._setting import Setting

SchemeName = Literal["own-sample", "paper"]
SCHEMES: tuple[SchemeName, ...] = ("own-sample", "paper")
MOST_BITS = 30.0
# A message is whole bytes, so a smaller budget for a user could not be kept.
LEAST_MESSAGE_BITS = 14


@dataclass(frozen=True)
class Scheme(ABC):
    """Users send their means through a channel, and each gets an estimate. `plan_scheme` makes one.

    Attributes:
        setting: The model and its sizes.
        channel_var: The variance of the noise that the channel adds to each entry sent.
        coordinates: How many coordinates each user sends, in rotation.
        block: The coordinates that the channel searches at once. None leaves it to the channel.
        known_variance: Whether the estimator is given the population's variance.
    """

    name: ClassVar[SchemeName]
    method: ClassVar[Method]

    setting: Setting
    channel_var: float
    coordinates: int
    block: int | None = None
    known_variance: bool = False

    @property
    def bits(self) -> float:
        """The expected payload bits for each of the `dim` coordinates."""
        snr = self.setting.signal_var / self.channel_var
        sent = self.coordinates * expected_bits(self.coordinates, snr, method=self.method, block=self.block)
        return sent / self.setting.dim

    @property
    @abstractmethod
    def regret(self) -> regret.Regret:
        """The users' predicted total regret at the setting's mean."""

    @abstractmethod
    def estimate(self, x: Floats, y: Floats, sent: Flags) -> Floats:
        """Apply the scheme's estimator.

        Args:
            x: Each user's exact mean, of shape (users, dim).
            y: The decoded means, in the same shape.
            sent: Which entries of `y` were sent.

        Returns:
            Every user's estimate, of shape (users, dim).

        Raises:
            ValueError: If the scheme's function in `estimators` refuses the arrays.
        """

    def channel(self, seed: int) -> Channel:
        """The channel that every user sends through.

        Args:
            seed: The seed that the users and the server share.

        Returns:
            An unframed channel for `coordinates` entries.

        Raises:
            ValueError: If `Channel` refuses the seed or the scheme's parameters.
        """
        noise_std, signal_std = math.sqrt(self.channel_var), math.sqrt(self.setting.signal_var)
        return Channel(
            self.coordinates,
            noise_std,
            signal_std,
            seed=seed,
            method=self.method,
            block=self.block,
            framed=False,
        )

    def schedule(self) -> Integers:
        """The coordinates that each user sends, in rotation, as indices of shape (users, coordinates)."""
        users = self.setting.users
        return np.arange(users * self.coordinates).reshape(users, -1) % self.setting.dim

    def run(self, x: Floats, seed: int, threads: int | None = None) -> tuple[Floats, list[bytes]]:
        """Encode, decode and estimate.

        Args:
            x: Each user's exact mean, of shape (users, dim).
            seed: The seed that the users and the server share.
            threads: The threads for the channel's `encode_batch` and `decode_batch`.

        Returns:
            The estimates, of shape (users, dim), and each user's message.

        Raises:
            ValueError: If `x` is not finite or has another shape, or the channel refuses it.
        """
        x = checks.finite_array("x", x)
        if x.shape != (shape := (self.setting.users, self.setting.dim)):
            raise ValueError(f"x must have shape {shape}, not {x.shape}")
        channel, cells = self.channel(seed), (np.arange(len(x))[:, None], self.schedule())
        messages = channel.encode_batch(x[cells], threads=threads)
        y, sent = np.zeros(shape), np.zeros(shape, bool)
        y[cells], sent[cells] = channel.decode_batch(messages, threads=threads), True
        return self.estimate(x, y, sent), messages


class PaperScheme(Scheme):
    """Theorem IV.3 as published: everyone applies eq. 8, or eq. 7, as printed to the decoded means.

    Attributes:
        setting: The model and its sizes.
        channel_var: The variance of the noise that the channel adds to each entry sent.
        coordinates: How many coordinates each user sends, which must be all of them.
        block: The coordinates that the channel searches at once. None leaves it to the channel.
        known_variance: Whether the estimator is given the population's variance.
    """

    name, method = "paper", "paper"

    @property
    def regret(self) -> regret.Regret:
        return regret.hierarchical_james_stein(
            **self.setting.sizes,
            mean=self.setting.mean,
            known_variance=self.known_variance,
            positive_part=False,
            channel_var=self.channel_var,
        )

    def estimate(self, x: Floats, y: Floats, sent: Flags) -> Floats:
        known = self.setting.population_var if self.known_variance else None
        return estimators.hierarchical_james_stein(
            y, self.setting.noise_var + self.channel_var, known, positive_part=False
        )


class OwnSampleScheme(Scheme):
    """Each user keeps its exact mean, and uses the others' messages only to learn the population.

    Attributes:
        setting: The model and its sizes.
        channel_var: The variance of the noise that the channel adds to each entry sent.
        coordinates: How many coordinates each user sends, in rotation.
        block: The coordinates that the channel searches at once. None leaves it to the channel.
        known_variance: Whether the estimator is given the population's variance.
    """

    name, method = "own-sample", "folded"

    @property
    def regret(self) -> regret.Regret:
        return regret.own_sample(
            **self.setting.sizes,
            channel_var=self.channel_var,
            known_variance=self.known_variance,
            coordinates=self.coordinates,
        )

    def estimate(self, x: Floats, y: Floats, sent: Flags) -> Floats:
        known = self.setting.population_var if self.known_variance else None
        return estimators.own_sample(x, y, self.setting.noise_var, self.channel_var, known, sent=sent)


def _subset_sizes(setting: Setting, bits: float, known_variance: bool) -> Iterator[int]:
    """The numbers of coordinates worth trying: the best subset gives each from 0.3 to 12 bits."""
    fewest = math.ceil((2 if known_variance else 3) * setting.dim / setting.users)
    sizes = np.ceil(bits * setting.dim / np.geomspace(0.3, 12, 28)).astype(int)
    # Whole blocks cost the fewest bits.
    for size in sorted({setting.dim, fewest, *np.where(sizes > 32, sizes // 16 * 16, sizes).tolist()}):
        if size == setting.dim or (fewest <= size < setting.dim and bits * setting.dim <= MOST_BITS * size):
            yield size


def plan_scheme(
    setting: Setting,
    scheme: SchemeName = "own-sample",
    bits: float | None = None,
    *,
    known_variance: bool = False,
    block: int | None = None,
) -> Scheme:
    """Plan the scheme with the least regret at a budget of bits.

    Args:
        setting: The model and its sizes.
        scheme: "own-sample" or "paper".
        bits: The payload bits a coordinate, at most 30. Without it, the paper's scheme has the parameters
            of Theorem IV.3, and the own-sample scheme has the fewest bits that match that regret.
        known_variance: Whether the estimator is given the population's variance.
        block: The coordinates that the channel searches at once. By default the own-sample scheme takes 16,
            and the paper's leaves it to the channel.

    Returns:
        The scheme, with its predicted `regret` and `bits`.

    Raises:
        ValueError: If `scheme` is unknown, `bits` is over 30 or leaves a user under 14 bits, or the channel
            or the estimator cannot run at these sizes.

    >>> setting = Setting(users=1000, samples=10, dim=64)
    >>> round(plan_scheme(setting, "paper").bits, 1), round(plan_scheme(setting, "own-sample").bits, 1)
    (9.6, 1.2)
    """
    kind = PaperScheme if checks.choice("scheme", scheme, SCHEMES) == "paper" else OwnSampleScheme
    if bits is None:
        paper = setting.paper()
        if kind is PaperScheme:
            return PaperScheme(setting, paper.channel_var, setting.dim, block, known_variance)
        return plan_bits(setting, paper.regret, scheme, known_variance=known_variance, block=block)
    bits = checks.positive("bits", bits, MOST_BITS)
    if bits * setting.dim < LEAST_MESSAGE_BITS * (1 - 1e-12):
        raise ValueError(
            f"bits must be at least {LEAST_MESSAGE_BITS / setting.dim:.3g} at this dim, since a message "
            "is whole bytes"
        )
    sizes = [setting.dim] if kind is PaperScheme else list(_subset_sizes(setting, bits, known_variance))
    size_of_block = block if kind is PaperScheme or block is not None else 16
    schemes: list[Scheme] = []
    for size in sizes:
        try:
            channel = Channel.for_bits(
                size, bits * setting.dim / size, seed=0, method=kind.method, block=size_of_block
            )
        except ValueError:
            if schemes:  # The rate is too low for this many coordinates, and fewer will do.
                break
            raise
        schemes.append(
            kind(
                setting,
                float(channel.noise_std) ** 2 * setting.signal_var,
                size,
                size_of_block,
                known_variance,
            )
        )
    return min(schemes, key=lambda each: each.regret)


def plan_bits(
    setting: Setting,
    regret: float,
    scheme: SchemeName = "own-sample",
    *,
    known_variance: bool = False,
    block: int | None = None,
) -> Scheme:
    """Plan the scheme with the fewest payload bits, to within 0.1%, that reaches a regret.

    Args:
        setting: The model and its sizes.
        regret: The most that the users' predicted total regret may be.
        scheme: "own-sample" or "paper".
        known_variance: Whether the estimator is given the population's variance.
        block: The coordinates that the channel searches at once. By default the own-sample scheme takes 16,
            and the paper's leaves it to the channel.

    Returns:
        The scheme, whose `bits` are the answer.

    Raises:
        ValueError: If `regret` is not positive, no number of bits reaches it, or `plan_scheme` refuses the
            other arguments.
    """
    target = checks.positive("regret", regret)

    def at(bits: float) -> Scheme:
        return plan_scheme(setting, scheme, bits, known_variance=known_variance, block=block)

    low = max(LEAST_MESSAGE_BITS / setting.dim, 1e-3 if scheme == "own-sample" else 0.5)
    high = MOST_BITS if block is None or scheme == "own-sample" else min(MOST_BITS, 100 / block)
    if (best := at(high)).regret > target:
        raise ValueError(
            f"no number of bits gives the {scheme} scheme a regret of {target:g} here; its least is "
            f"{best.regret:.6g}"
        )
    while high > 1.001 * low:
        if (trial := at(middle := math.sqrt(low * high))).regret <= target:
            best, high = trial, middle
        else:
            low = middle
    return best
