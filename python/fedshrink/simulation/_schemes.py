"""The two schemes, end to end through real bytes, and the planner that sizes them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fedshrink import estimators, regret
from fedshrink._base import checks, solve
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.channel import Channel, Method, expected_bits, least_noisy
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
        method: The channel's method.
    """

    name: ClassVar[SchemeName]
    #: Whether every user sends without hearing from the server first.
    one_round: ClassVar[bool] = True

    setting: Setting
    channel_var: float
    coordinates: int
    block: int | None = None
    known_variance: bool = False
    method: Method = "folded"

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
        """The channel that users send through while nothing is known of mu.

        Args:
            seed: The seed that the users and the server share.

        Returns:
            An unframed channel for `coordinates` entries.

        Raises:
            ValueError: If `Channel` refuses the seed or the scheme's parameters.
        """
        return self._channel(seed, self.setting.signal_var)

    def _channel(self, seed: int, signal_var: float) -> Channel:
        noise_std, signal_std = math.sqrt(self.channel_var), math.sqrt(signal_var)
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
        cells = np.arange(len(x))[:, None], self.schedule()
        y, sent = np.zeros(shape), np.zeros(shape, bool)
        y[cells], messages = self._send(x[cells], seed, threads)
        sent[cells] = True
        return self.estimate(x, y, sent), messages

    def _send(self, x: Floats, seed: int, threads: int | None) -> tuple[Floats, list[bytes]]:
        channel = self.channel(seed)
        messages = channel.encode_batch(x, threads=threads)
        return channel.decode_batch(messages, threads=threads), messages


@dataclass(frozen=True)
class PaperScheme(Scheme):
    """Theorem IV.3 as published: everyone applies eq. 8, or eq. 7, as printed to the decoded means.

    Attributes:
        setting: The model and its sizes.
        channel_var: The variance of the noise that the channel adds to each entry sent.
        coordinates: How many coordinates each user sends, which must be all of them.
        block: The coordinates that the channel searches at once. None leaves it to the channel.
        known_variance: Whether the estimator is given the population's variance.
        method: The channel's method.
    """

    name = "paper"
    method: Method = "paper"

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
        method: The channel's method.
    """

    name = "own-sample"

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


class StagedScheme(OwnSampleScheme):
    """The own-sample scheme, with users in stages of doubling size.

    Each stage codes its means about the server's estimate of mu so far, so only the first few users
    pay bits for not knowing mu. The channel's noise is the same for all, and so is the estimator.

    Attributes:
        setting: The model and its sizes.
        channel_var: The variance of the noise that the channel adds to each entry sent.
        coordinates: How many coordinates each user sends, which must be all of them.
        block: The coordinates that the channel searches at once. None leaves it to the channel.
        known_variance: Whether the estimator is given the population's variance.
        method: The channel's method.
    """

    one_round = False

    def _stages(self) -> Iterator[tuple[slice, float, float]]:
        """Each stage's users, the weight of earlier users' mean in its centre, and its signal variance."""
        setting, start = self.setting, 0
        unknown_var = setting.radius**2
        own_var = setting.noise_var + (setting.max_population_var or setting.population_var)
        while start < setting.users:
            weight = start * unknown_var / (start * unknown_var + own_var + self.channel_var)
            stop = min(2 * start + 1, setting.users)
            yield slice(start, stop), weight, own_var + (1 - weight) * unknown_var
            start = stop

    @property
    def bits(self) -> float:
        """The expected payload bits for each coordinate, on average over the users."""
        costs = (
            (users.stop - users.start)
            * expected_bits(
                self.coordinates, signal_var / self.channel_var, method=self.method, block=self.block
            )
            for users, _, signal_var in self._stages()
        )
        return sum(costs) / self.setting.users

    def _send(self, x: Floats, seed: int, threads: int | None) -> tuple[Floats, list[bytes]]:
        y, messages = np.empty_like(x), []
        for users, weight, signal_var in self._stages():
            center = weight * y[: users.start].sum(0) / max(users.start, 1)
            channel = self._channel(seed, signal_var)
            streams = np.arange(users.start, users.stop)
            messages += channel.encode_batch(x[users] - center, streams, threads)
            y[users] = center + channel.decode_batch(messages[users], streams, threads)
        return y, messages

    @classmethod
    def within(
        cls, setting: Setting, bits: float, known_variance: bool, noisiest: float
    ) -> "StagedScheme | None":
        """The scheme that spends `bits`, or None if its channel's variance would be over `noisiest`.

        `setting` and `known_variance` are as in `plan_scheme`.
        """

        def at(log_var: float) -> "StagedScheme":
            return cls(setting, math.exp(log_var), setting.dim, None, known_variance, "polar")

        # At this variance the information alone is over the budget.
        least = math.log((setting.noise_var + setting.population_var) * 4.0 ** -(bits + 1))
        if not at(least).bits > bits > at(math.log(noisiest)).bits:
            return None
        return at(solve.root(lambda log_var: at(log_var).bits - bits, least, math.log(noisiest), 1e-9))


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
    one_round: bool = False,
) -> Scheme:
    """Plan the scheme with the least regret at a budget of bits.

    Args:
        setting: The model and its sizes.
        scheme: "own-sample" or "paper".
        bits: The payload bits a coordinate, at most 30. Without it, the paper's scheme has the parameters
            of Theorem IV.3, and the own-sample scheme has the fewest bits that match that regret in
            one round.
        known_variance: Whether the estimator is given the population's variance.
        block: The coordinates that the channel searches at once. By default the own-sample scheme takes
            whichever is cheaper of blocks of 16 and the polar method, and the paper's leaves it to the
            channel.
        one_round: Whether all users must send at once. Otherwise the own-sample scheme runs in
            stages where that is better, and `bits` is the users' average.

    Returns:
        The scheme, with its predicted `regret` and `bits`.

    Raises:
        ValueError: If `scheme` is unknown, `bits` is over 30 or leaves a user under 14 bits, or the channel
            or the estimator cannot run at these sizes.

    >>> setting = Setting(users=1000, samples=10, dim=64)
    >>> round(plan_scheme(setting, "paper").bits, 1), round(plan_scheme(setting, "own-sample").bits, 1)
    (9.6, 1.1)
    """
    kind = PaperScheme if checks.choice("scheme", scheme, SCHEMES) == "paper" else OwnSampleScheme
    if bits is None:
        paper = setting.paper()
        if kind is PaperScheme:
            return PaperScheme(setting, paper.channel_var, setting.dim, block, known_variance)
        return plan_bits(
            setting, paper.regret, scheme, known_variance=known_variance, block=block, one_round=True
        )
    bits = checks.positive("bits", bits, MOST_BITS)
    if bits * setting.dim < LEAST_MESSAGE_BITS * (1 - 1e-12):
        raise ValueError(
            f"bits must be at least {LEAST_MESSAGE_BITS / setting.dim:.3g} at this dim, since a message "
            "is whole bytes"
        )
    sizes = [setting.dim] if kind is PaperScheme else list(_subset_sizes(setting, bits, known_variance))
    codes: list[tuple[Method, int | None]] = [("paper" if kind is PaperScheme else "folded", block)]
    if kind is OwnSampleScheme and block is None:
        codes = [("folded", 16), ("polar", None)]
    schemes: list[Scheme] = []
    for size in sizes:
        try:
            channel = least_noisy(size, bits * setting.dim / size, codes)
        except ValueError:
            if schemes:  # The rate is too low for this many coordinates, and fewer will do.
                break
            raise
        channel_var = float(channel.noise_std) ** 2 * setting.signal_var
        schemes.append(kind(setting, channel_var, size, channel.block, known_variance, channel.method))
    if len(codes) > 1 and not one_round:
        noisiest = 2 * max(each.channel_var for each in schemes)
        schemes += filter(None, [StagedScheme.within(setting, bits, known_variance, noisiest)])
    return min(schemes, key=lambda each: each.regret)


def plan_bits(
    setting: Setting,
    regret: float,
    scheme: SchemeName = "own-sample",
    *,
    known_variance: bool = False,
    block: int | None = None,
    one_round: bool = False,
) -> Scheme:
    """Plan the scheme with the fewest payload bits, to within 0.1%, that reaches a regret.

    Args:
        setting: The model and its sizes.
        regret: The most that the users' predicted total regret may be.
        scheme: "own-sample" or "paper".
        known_variance: Whether the estimator is given the population's variance.
        block: The coordinates that the channel searches at once. By default the own-sample scheme takes
            whichever is cheaper of blocks of 16 and the polar method, and the paper's leaves it to the
            channel.
        one_round: Whether all users must send at once. Otherwise the own-sample scheme runs in
            stages where that is better, and `bits` is the users' average.

    Returns:
        The scheme, whose `bits` are the answer.

    Raises:
        ValueError: If `regret` is not positive, no number of bits reaches it, or `plan_scheme` refuses the
            other arguments.
    """
    target = checks.positive("regret", regret)

    def at(bits: float) -> Scheme:
        return plan_scheme(
            setting, scheme, bits, known_variance=known_variance, block=block, one_round=one_round
        )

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
