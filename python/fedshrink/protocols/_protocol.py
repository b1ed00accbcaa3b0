"""The interface that every protocol has."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.bounds import ProtocolClass
from fedshrink.constraints import Bits, Constraint, LocalPrivacy
from fedshrink.protocols._coins import Coins, Rng

MAX_DIM = 2**24
# The most users, and the largest id. A float holds every integer up to it.
MAX_USERS = 2**53
# Entries handled at a time, so that memory does not grow as users times symbols.
_BATCH_ENTRIES = 2**17

Reports = NDArray[np.uint8]


def pack_bits(bits: Flags | Reports) -> Reports:
    return np.packbits(bits, axis=-1, bitorder="little")


def unpack_bits(reports: Reports, count: int) -> Reports:
    return np.unpackbits(reports, axis=-1, count=count, bitorder="little")


def _fingerprint(reports: Reports) -> tuple[int, int]:
    return len(reports), zlib.crc32(np.ascontiguousarray(reports).data)


@dataclass(frozen=True, eq=False, repr=False)
class Protocol(ABC):
    """A client step, `encode`, and a server step, `estimate`, under `epsilon` of local privacy or `bits`.

    A report is a row of `report_bytes` bytes, of which the lowest `report_bits` bits are used. Users have
    ids, 0, 1, ... by default, which give each its public coins or its turn. Where a report depends on its
    sender, the server must pass the ids as `users`: one lost report would otherwise shift all the others.
    They may be left out only for the very reports that this object encoded for users 0, 1, ... in one call.

    Args:
        dim: The number of symbols or coordinates, at most 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one constraint is given, of a kind that the protocol takes.
    """

    protocol_class: ClassVar[ProtocolClass] = ProtocolClass.PRIVATE_COINS
    _least_dim: ClassVar[int] = 1
    _constraints: ClassVar[tuple[str, ...]] = ("epsilon", "bits")
    _needs_ids: ClassVar[bool] = True

    dim: int
    epsilon: float | None = None
    _: KW_ONLY
    bits: int | None = None

    def __post_init__(self) -> None:
        self._set("dim", checks.integer("dim", self.dim, self._least_dim, MAX_DIM))
        given = [name for name in ("epsilon", "bits") if getattr(self, name) is not None]
        if len(given) != 1 or given[0] not in self._constraints:
            raise TypeError(f"{type(self).__name__} takes one constraint: {' or '.join(self._constraints)}")
        self._set(given[0], getattr(self.constraint, given[0]))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        shown = ", ".join(f"{name}={value!r}" for name, value in values if value is not None)
        return f"{type(self).__name__}({shown})"

    @cached_property
    def constraint(self) -> Constraint:
        """The limit that each report keeps to, as a `Bits` or a `LocalPrivacy`."""
        return Bits(self.bits or 0) if self.epsilon is None else LocalPrivacy(self.epsilon)

    @property
    @abstractmethod
    def report_bits(self) -> int:
        """The bits in one user's report."""

    @property
    def report_bytes(self) -> int:
        """The whole bytes that hold one user's report."""
        return -(-self.report_bits // 8)

    def encode(self, values: ArrayLike, users: ArrayLike | None = None, *, rng: Rng = None) -> Reports:
        """The client step. The coins that give privacy come from the operating system.

        Args:
            values: A symbol for each user, or for a protocol on vectors a row of `dim` numbers for each.
            users: The users' distinct ids, from 0 to 2**53. By default they are 0, 1, and so on.
            rng: A NumPy generator for the private coins. Pass one only to simulate.

        Returns:
            The reports, as uint8 of shape (users, report_bytes).

        Raises:
            ValueError: If a value or an id is not allowed, or a lone user gives no id where the report
                depends on it.
            TypeError: If `rng` is not a NumPy generator.
        """
        checked, coins = self._checked_values(values), Coins(rng)
        if users is None and len(checked) == 1 and self._needs_ids:
            raise ValueError(f"a {type(self).__name__} report depends on who sends it: pass users=[id]")
        ids, reports = (
            self._checked_ids(users, len(checked)),
            np.empty((len(checked), self.report_bytes), np.uint8),
        )
        for batch in self._batches(len(ids)):
            reports[batch] = self._encode(checked[batch], ids[batch], coins)
        return self._noted(reports, ids)

    @cached_property
    def _whole_rounds(self) -> set[tuple[int, int]]:
        """The count and checksum of each array of reports that was encoded here for users 0, 1, and so on."""
        return set()

    def _noted(self, reports: Reports, ids: Integers) -> Reports:
        if self._needs_ids and np.array_equal(ids, np.arange(len(ids))):
            self._whole_rounds.add(_fingerprint(reports))
        return reports

    def estimate(
        self, reports: Reports | Iterable[bytes], users: ArrayLike | None = None, *, project: bool = False
    ) -> Any:
        """The server step.

        Args:
            reports: The array that `encode` returned, or each report as bytes.
            users: The ids that `encode` was given, in the order of `reports`.
            project: Whether to move the estimate to the nearest possible value. That can only lower the
                error, but it adds a bias.

        Returns:
            An array of `dim` probabilities or means. A tester returns a `Verdict`.

        Raises:
            ValueError: If there are too few reports, one is not a report that this protocol sends, or the
                ids repeat, do not match them, or are needed and not given.
        """
        estimate = self._estimate(*self._tallied(reports, users))
        return self._project(estimate) if project else estimate

    def project(self, estimate: Any) -> Any:
        """The nearest possible value to an estimate, as `estimate` gives with `project=True`.

        Args:
            estimate: What `estimate` returned.

        Returns:
            A value of the same kind, whose error is no larger.
        """
        return self._project(estimate)

    def checked_truth(self, truth: ArrayLike) -> Floats:
        """A truth in the form that `estimate` aims at.

        Args:
            truth: The true law of the symbols, or the true mean of the rows.

        Returns:
            An array of `dim` probabilities or means.

        Raises:
            ValueError: If `truth` is not possible for this protocol.
        """
        return self._checked_truth(truth)

    def risk(self, users: int, truth: ArrayLike) -> float | None:
        """The exact risk of the unprojected estimate.

        Args:
            users: The number of users, whose ids are 0, 1, and so on.
            truth: The true law of the symbols, or the true mean of the rows.

        Returns:
            The mean of the summed squared error, or None if there is no formula.

        Raises:
            ValueError: If the users are too few, or `truth` is not possible for this protocol.
        """
        return self._risk(checks.integer("users", users, most=MAX_USERS), self._checked_truth(truth))

    def worst_risk(self, users: int) -> float | None:
        """The largest `risk` over all truths.

        Args:
            users: The number of users, whose ids are 0, 1, and so on.

        Returns:
            The mean of the summed squared error, or None if there is no formula.

        Raises:
            ValueError: If the users are too few.
        """
        return self._worst_risk(checks.integer("users", users, most=MAX_USERS))

    def pack(self, reports: Reports) -> bytes:
        """Put reports end to end, in `report_bits` bits each.

        Args:
            reports: The array that `encode` returned, or each report as bytes.

        Returns:
            The packed reports. The last byte is padded with zeros.

        Raises:
            ValueError: If a report is not `report_bytes` bytes.
        """
        rows = self._checked_reports(reports)
        return b"".join(
            pack_bits(unpack_bits(rows[batch], self.report_bits).ravel()).tobytes()
            for batch in self._batches(len(rows), multiple=8)
        )

    def unpack(self, data: bytes, count: int) -> Reports:
        """Undo `pack`.

        Args:
            data: The bytes that `pack` returned.
            count: The number of reports in them.

        Returns:
            The reports, as uint8 of shape (count, report_bytes).

        Raises:
            ValueError: If `data` is not the length of `count` reports.
        """
        bits, count = self.report_bits, checks.integer("count", count, 0)
        if len(data) != (size := -(-count * bits // 8)):
            raise ValueError(f"{count:,} reports take {size:,} bytes, not {len(data):,}")
        reports, packed = np.empty((count, self.report_bytes), np.uint8), np.frombuffer(data, np.uint8)
        for batch in self._batches(count, multiple=8):
            stream = unpack_bits(packed[batch.start * bits // 8 :], (batch.stop - batch.start) * bits)
            reports[batch] = pack_bits(stream.reshape(-1, bits))
        return reports

    def _batches(self, count: int, multiple: int = 1) -> Iterator[slice]:
        step = max(_BATCH_ENTRIES // self._work_per_user // multiple, 1) * multiple
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    @property
    def _work_per_user(self) -> int:
        """The size of a step's work for one user."""
        return self.dim

    def _checked_ids(self, users: ArrayLike | None, count: int) -> Integers:
        if users is None:
            return np.arange(count)
        ids = np.atleast_1d(users)
        if ids.shape != (count,) or (count and ids.dtype.kind not in "iu"):
            raise ValueError(
                f"users must be {count:,} integer ids, not {ids.dtype} values of shape {ids.shape}"
            )
        checks.require("users", ids, (ids >= 0) & (ids <= MAX_USERS), "from 0 to 2**53")
        if (repeated := np.flatnonzero(np.diff(ordered := np.sort(ids)) == 0)).size:
            raise ValueError(f"user {ordered[repeated[0]]} is given twice")
        return ids.astype(np.int64)

    def _checked_reports(self, reports: Reports | Iterable[bytes]) -> Reports:
        size = self.report_bytes
        if not isinstance(reports, np.ndarray):
            listed = list(reports)
            for row, report in enumerate(listed):
                if not isinstance(report, bytes | bytearray | np.ndarray) or len(report) != size:
                    raise ValueError(f"reports[{row}] must be {size} bytes, not {report!r:.40}")
            reports = np.frombuffer(b"".join(map(bytes, listed)), np.uint8).reshape(-1, size)
        if reports.dtype != np.uint8 or reports.shape[1:] != (size,):
            raise ValueError(
                f"reports must be uint8 of shape (users, {size}), not {reports.dtype} {reports.shape}"
            )
        return reports

    def _received(
        self, reports: Reports | Iterable[bytes], users: ArrayLike | None
    ) -> tuple[Reports, Integers]:
        if not len(rows := self._checked_reports(reports)):
            raise ValueError("there are no reports")
        if users is None and self._needs_ids and _fingerprint(rows) not in self._whole_rounds:
            raise ValueError(
                f"a {type(self).__name__} report depends on who sent it, and these are not the reports of "
                f"one call of this object's encode: pass users=ids, or users=range({len(rows)}) if none was "
                "lost or moved"
            )
        return rows, self._checked_ids(users, len(rows))

    def _tallied(self, reports: Reports | Iterable[bytes], users: ArrayLike | None) -> tuple[Floats, int]:
        (rows, ids), total = self._received(reports, users), np.zeros(())
        for batch in self._batches(len(rows)):
            possible = self._possible(rows[batch], ids[batch]) & (
                rows[batch, -1] >> (self.report_bits - 1) % 8 <= 1
            )
            if not possible.all():
                raise ValueError(
                    f"reports[{batch.start + np.argmin(possible)}] is not one that {self!r} sends"
                )
            total = total + self._tally(rows[batch], ids[batch])
        return total, len(rows)

    def _possible(self, reports: Reports, ids: Integers) -> Flags:
        return np.ones(len(reports), bool)

    def _project(self, estimate: Any) -> Any:
        return estimate

    def _risk(self, users: int, truth: Floats) -> float | None:
        return None

    def _worst_risk(self, users: int) -> float | None:
        return None

    def _planning_risk(self, users: int) -> float:
        """What ranks it among protocols: the worst risk or a guess at it, and infinity for too few users."""
        risk = self._worst_risk(users)
        return np.inf if risk is None else risk

    @abstractmethod
    def _checked_values(self, values: ArrayLike) -> NDArray[Any]: ...

    @abstractmethod
    def _checked_truth(self, truth: ArrayLike) -> Floats: ...

    @abstractmethod
    def _encode(self, values: NDArray[Any], ids: Integers, coins: Coins) -> Reports: ...

    @abstractmethod
    def _tally(self, reports: Reports, ids: Integers) -> NDArray[Any]:
        """Counts or sums, which add over batches."""

    @abstractmethod
    def _estimate(self, tally: Floats, users: int) -> Any: ...


def turns(users: int, each: int, places: int) -> Integers:
    """How often each place comes up, when users 0, 1, ... each take the next few in rotation."""
    rounds, extra = divmod(users * each, places)
    return rounds + (np.arange(places) < extra)
