"""Means of vectors, from one bit about each of a few coordinates."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.protocols._coins import Coins
from fedshrink.protocols._protocol import Protocol, Reports, pack_bits, turns, unpack_bits


class OnVectors(Protocol):
    """Each user holds a row of `dim` numbers, and the truth is their mean."""

    def _checked_values(self, values: ArrayLike) -> NDArray[Any]:
        rows = checks.real_array("values", values)
        rows = rows.reshape(-1, 1) if self.dim == 1 and rows.ndim < 2 else rows
        if rows.shape[1:] != (self.dim,):
            raise ValueError(f"values must have shape (users, {self.dim}), not {rows.shape}")
        self._require_entries(rows)
        return rows

    def _require_entries(self, rows: NDArray[Any]) -> None:
        checks.require("values", rows, np.isfinite(rows), "finite")

    def _checked_truth(self, truth: ArrayLike) -> Floats:
        return np.broadcast_to(checks.one_or_each("truth", truth, self.dim), self.dim)


@dataclass(frozen=True, eq=False, repr=False)
class SendsAnswers(OnVectors):
    """Each user answers yes or no about the next `coordinates` in rotation, by default the best number.

    Under local privacy they share `epsilon`, and each goes through randomized response.
    """

    _: KW_ONLY
    coordinates: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        most = min(self.dim, self.bits or self.dim)
        if self.coordinates is None:
            epsilon = self.epsilon or math.inf
            near = int(min(epsilon / 2.177, most))
            counts = (max(near, 1), min(near + 1, most))
            self._set(
                "coordinates", max(counts, key=lambda count: count * math.tanh(epsilon / (2 * count)) ** 2)
            )
        self._set("coordinates", checks.integer("coordinates", self.coordinates, most=most))

    @property
    def report_bits(self) -> int:
        return self.coordinates or 0

    @property
    def _needs_ids(self) -> bool:  # type: ignore[override]
        return self.report_bits < self.dim

    @property
    def _work_per_user(self) -> int:
        return self.report_bits

    @cached_property
    def _signal(self) -> float:
        """How much of an answer's mean, counted from one half, survives randomized response."""
        return math.tanh((self.epsilon or math.inf) / (2 * self.report_bits))

    def _places(self, ids: Integers) -> Integers:
        return np.asarray(
            (ids[:, None] % self.dim * self.report_bits + np.arange(self.report_bits)) % self.dim
        )

    @abstractmethod
    def _answers(self, entries: NDArray[Any], places: Integers, ids: Integers) -> Flags: ...

    def _encode(self, values: NDArray[Any], ids: Integers, coins: Coins) -> Reports:
        places = self._places(ids)
        answers = self._answers(np.take_along_axis(values, places, 1), places, ids)
        if self.epsilon is not None:
            answers ^= coins.chance(1 / (1 + math.exp(self.epsilon / self.report_bits)), *answers.shape)
        return pack_bits(answers)

    def _tally(self, reports: Reports, ids: Integers) -> NDArray[Any]:
        slots = 2 * self._places(ids) + unpack_bits(reports, self.report_bits)
        return np.bincount(slots.ravel(), minlength=2 * self.dim).reshape(-1, 2).T

    def _sum_over_coordinates(self, users: int, error: Callable[[int], float]) -> float:
        """The sum over coordinates of an error that depends only on how many users send each."""
        fewer, extra = divmod(users * self.report_bits, self.dim)
        return (self.dim - extra) * error(fewer) + (extra * error(fewer + 1) if extra else 0.0)

    def _share(self, no: Floats, yes: Floats) -> Floats:
        """The unbiased share of true answers that are yes, or one half where there are none."""
        return 0.5 + (yes - no) / (2 * self._signal * np.maximum(yes + no, 1))


class CoordinateSampling(SendsAnswers):
    """The probabilities of `dim` bits. With one bit and `epsilon` it is plain randomized response.

    A coordinate that no user sent is estimated as one half.

    Args:
        dim: The number of coordinates, from 1 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.
        coordinates: How many coordinates each user reports, in rotation, at one bit each. They share
            `epsilon`. By default it is the best number.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    def _require_entries(self, rows: NDArray[Any]) -> None:
        if rows.dtype != bool:
            checks.require("values", rows, (rows == 0) | (rows == 1), "0 or 1")

    def _checked_truth(self, truth: ArrayLike) -> Floats:
        chances = super()._checked_truth(truth)
        checks.require("truth", chances, (chances >= 0) & (chances <= 1), "from 0 to 1")
        return chances

    def _answers(self, entries: NDArray[Any], places: Integers, ids: Integers) -> Flags:
        return np.asarray(entries != 0)

    def _estimate(self, tally: Floats, users: int) -> Floats:
        return self._share(*tally)

    def _project(self, estimate: Floats) -> Floats:
        return np.clip(estimate, 0.0, 1.0)

    def _risk(self, users: int, truth: Floats) -> float:
        senders, offsets = turns(users, self.report_bits, self.dim), (truth - 0.5) ** 2
        return float(
            np.where(senders > 0, (0.25 / self._signal**2 - offsets) / np.maximum(senders, 1), offsets).sum()
        )

    def _worst_risk(self, users: int) -> float:
        return self._sum_over_coordinates(
            users, lambda senders: 0.25 / (self._signal**2 * senders) if senders else 0.25
        )
