"""A Gaussian mean from signs: about a fixed centre, or about one that a first batch of users finds."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from fedshrink._base import checks, quadrature, solve
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.bounds import ProtocolClass
from fedshrink.protocols._coins import Rng
from fedshrink.protocols._coordinates import OnVectors, SendsAnswers
from fedshrink.protocols._protocol import MAX_USERS, Reports, turns, unpack_bits

# In standard deviations: the first stage's shortest period, and the second stage's reach.
_SHORTEST_PERIOD, _REACH = 8.0, 3.0


@dataclass(frozen=True, eq=False, repr=False)
class OnGaussians(OnVectors):
    """Rows are N(theta, noise_var I), and each coordinate of theta is known to lie within `radius`."""

    _: KW_ONLY
    radius: float = 1.0
    noise_var: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("noise_var", checks.positive("noise_var", self.noise_var, 1e200))
        self._set("radius", checks.positive("radius", self.radius, 1e12 * self._std))

    @property
    def _std(self) -> float:
        return math.sqrt(self.noise_var)


@dataclass(frozen=True, eq=False, repr=False)
class GaussianSigns(SendsAnswers, OnGaussians):
    """A Gaussian mean, from whether each coordinate sent is above `center`.

    The risk grows fast once the mean is over a standard deviation away: then use `SequentialSigns`.

    Args:
        dim: The number of coordinates, from 1 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        radius: How far a coordinate of the mean may lie from `center`. The estimate stays within it.
        noise_var: The variance of each coordinate of a user's row.
        coordinates: How many coordinates each user reports, in rotation, at one bit each. They share
            `epsilon`. By default it is the best number.
        center: The point of comparison, as one number or one for each coordinate.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    _: KW_ONLY
    center: ArrayLike = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_or_each("center", self.center, self.dim)

    @cached_property
    def _cuts(self) -> Floats:
        return np.broadcast_to(np.asarray(self.center, np.float64), self.dim)

    def _answers(self, entries: NDArray[Any], places: Integers, ids: Integers) -> Flags:
        return np.asarray(entries > self._cuts[places])

    def _offset(self, no: Floats, yes: Floats) -> Floats:
        scores = special.ndtri(np.clip(self._share(no, yes), 0.0, 1.0))
        return np.asarray(np.clip(self._std * scores, -self.radius, self.radius))

    def _estimate(self, tally: Floats, users: int) -> Floats:
        return self._cuts + self._offset(*tally)

    def _error(self, senders: int, offset: float) -> float:
        """The mean squared error in one coordinate, as a binomial sum."""
        # By symmetry, count the rarer answer.
        chance = (1 - self._signal) / 2 + self._signal * float(special.ndtr(-abs(offset) / self._std))
        rare, weights = quadrature.binomial(senders, chance)
        return float(weights @ (self._offset(rare, senders - rare) - abs(offset)) ** 2)

    def _risk(self, users: int, truth: Floats) -> float:
        cases = np.column_stack([turns(users, self.report_bits, self.dim), np.abs(truth - self._cuts)])
        distinct, counts = np.unique(cases, axis=0, return_counts=True)
        return float(counts @ [self._error(int(senders), offset) for senders, offset in distinct])

    @cached_property
    def _worst_errors(self) -> dict[int, float]:
        """By the number of senders. A search over users asks for the same few many times."""
        return {}

    def _worst_error(self, senders: int) -> float:
        if senders not in self._worst_errors:
            # The worst is within a few standard deviations, where answers begin to agree, or at the edge.
            near = solve.maximum(
                lambda offset: self._error(senders, offset), 0, min(self.radius, 9 * self._std)
            )
            self._worst_errors[senders] = max(near, self._error(senders, self.radius))
        return self._worst_errors[senders]

    def _worst_risk(self, users: int) -> float:
        return self._sum_over_coordinates(users, self._worst_error)


@dataclass(frozen=True, eq=False, repr=False)
class SequentialSigns(SendsAnswers, OnGaussians):
    """Signs in two stages, for a mean that may lie many standard deviations from zero.

    Users with ids under `first_users` send signs of waves of halving periods, whose phases locate the mean.
    Their number grows as the logarithm of `radius`. Later users run `second_stage`. `encode` runs both
    stages if it is given the first.

    Args:
        dim: The number of coordinates, from 1 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        radius: The largest size of a coordinate of the mean, in the units of the data.
        noise_var: The variance of each coordinate of a user's row.
        coordinates: How many coordinates each user reports, in rotation, at one bit each. They share
            `epsilon`. By default it is the best number.
        first_users: The number of users in the first stage. It must give each period of each coordinate 8
            answers. The default makes a wrong phase too rare to matter.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    protocol_class = ProtocolClass.SEQUENTIAL
    _needs_ids = True

    _: KW_ONLY
    first_users: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # Under 8 answers a wave, the phase is a guess. The default makes a wrong turn too rare to matter.
        answers = (
            8
            if self.first_users is not None
            else 3 * math.log(1e7 * (1 + self.radius / self._std) ** 2) / self._signal**2
        )
        least = min(math.ceil(answers * len(self._periods) * self.dim / self.report_bits), MAX_USERS)
        self._set(
            "first_users",
            least if self.first_users is None else checks.integer("first_users", self.first_users, least),
        )

    @cached_property
    def _periods(self) -> Floats:
        halvings = max(math.ceil(math.log2(4 * self.radius / (_SHORTEST_PERIOD * self._std))), 0)
        return _SHORTEST_PERIOD * self._std * 2.0 ** np.arange(halvings, -1, -1)

    def _waves(self, ids: Integers) -> tuple[Integers, Floats]:
        """Each answer's period, by number, and its phase. Golden-ratio steps spread the phases evenly."""
        laps = (ids[:, None] * self.report_bits + np.arange(self.report_bits)) // self.dim
        turn, level = np.divmod(laps, len(self._periods))
        return level, math.tau * (turn * (math.sqrt(5) - 1) / 2 % 1)

    def _answers(self, entries: NDArray[Any], places: Integers, ids: Integers) -> Flags:
        level, phase = self._waves(ids)
        return np.asarray(np.cos(math.tau * (entries / self._periods[level] % 1) - phase) > 0)

    def _tally(self, reports: Reports, ids: Integers) -> NDArray[Any]:
        (level, phase), signs = self._waves(ids), 2.0 * unpack_bits(reports, self.report_bits) - 1
        slots, size = (level * self.dim + self._places(ids)).ravel(), len(self._periods) * self.dim
        return np.array(
            [np.bincount(slots, (signs * part(phase)).ravel(), size) for part in (np.sin, np.cos)]
        )

    def _estimate(self, tally: Floats, users: int) -> Floats:
        """The first stage's estimate: each phase corrects the last by under half a period."""
        located = np.zeros(self.dim)
        for period, phase in zip(
            self._periods, np.arctan2(*tally).reshape(-1, self.dim) / math.tau, strict=True
        ):
            located += period * ((phase - located / period + 0.5) % 1 - 0.5)
        return np.clip(located, -self.radius, self.radius)

    def _signs_about(self, center: ArrayLike) -> GaussianSigns:
        shared: dict[str, Any] = {
            name: getattr(self, name) for name in ("epsilon", "bits", "coordinates", "noise_var")
        }
        return GaussianSigns(self.dim, **shared, center=center, radius=_REACH * self._std)

    def second_stage(
        self, reports: Reports | Iterable[bytes], users: ArrayLike | None = None
    ) -> GaussianSigns:
        """The protocol for the later users, from the first stage's reports.

        Args:
            reports: The array that `encode` returned, or each report as bytes.
            users: The ids of those who sent them, all under `first_users`. They may be left out as for
                `estimate`.

        Returns:
            Signs about the first stage's estimate of the mean.

        Raises:
            ValueError: If a report or an id is not of the first stage, or under half of its users reported.
        """
        rows, ids = self._received(reports, users)
        checks.require("users", ids, self._in_first(ids), f"under first_users, {self.first_users:,}")
        return self._second_stage_from(rows, ids)

    def _second_stage_from(self, rows: Reports, ids: Integers) -> GaussianSigns:
        if 2 * len(ids) < (self.first_users or 0):
            raise ValueError(
                f"the first stage needs at least half of users 0 to {(self.first_users or 0) - 1:,}, and has "
                f"{len(ids):,}; later users encode with the protocol from second_stage"
            )
        return self._signs_about(super().estimate(rows, ids))

    def _in_first(self, ids: Integers) -> Flags:
        return ids < (self.first_users or 0)

    def encode(self, values: ArrayLike, users: ArrayLike | None = None, *, rng: Rng = None) -> Reports:
        """The client step, for the first stage or for both. Later users alone use `second_stage`.

        Args:
            values: A row of `dim` numbers for each user.
            users: The users' distinct ids, from 0 to 2**53. By default they are 0, 1, and so on.
            rng: A NumPy generator for the private coins. Pass one only to simulate.

        Returns:
            The reports, as uint8 of shape (users, report_bytes).

        Raises:
            ValueError: If a value or an id is not allowed, a lone user gives no id, or later users come
                with under half of the first stage.
            TypeError: If `rng` is not a NumPy generator.
        """
        rows = self._checked_values(values)
        if (first := self._in_first(ids := self._checked_ids(users, len(rows)))).all():
            return super().encode(rows, users, rng=rng)
        reports = np.empty((len(rows), self.report_bytes), np.uint8)
        reports[first] = super().encode(rows[first], ids[first], rng=rng)
        reports[~first] = self._second_stage_from(reports[first], ids[first]).encode(
            rows[~first], ids[~first], rng=rng
        )
        return self._noted(reports, ids)

    def estimate(
        self, reports: Reports | Iterable[bytes], users: ArrayLike | None = None, *, project: bool = False
    ) -> Any:
        """The server step. It must be given the same first-stage reports as `second_stage` was.

        Args:
            reports: The array that `encode` returned, or each report as bytes.
            users: The ids that `encode` was given, in the order of `reports`.
            project: It has no effect, since the estimate is always within `radius`.

        Returns:
            An array of `dim` means.

        Raises:
            ValueError: If under half of the first stage reported, a report is not one that this protocol
                sends, or the ids repeat, do not match the reports, or are needed and not given.
        """
        rows, ids = self._received(reports, users)
        first = self._in_first(ids)
        later = self._second_stage_from(rows[first], ids[first])
        return (
            later.center
            if first.all()
            else np.clip(later.estimate(rows[~first], ids[~first]), -self.radius, self.radius)
        )

    def _planning_risk(self, users: int) -> float:
        later, second = users - (self.first_users or 0), self._signs_about(0.0)
        return (
            second._sum_over_coordinates(later, lambda senders: second._error(senders, 0.4 * self._std))
            if later > 0
            else math.inf
        )
