"""Block Hadamard: a few bits a user, without public coins."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from fedshrink._base.arrays import Floats, Integers
from fedshrink.protocols._cells import SendsCell
from fedshrink.protocols._protocol import Reports, turns


def _transform(blocks: Floats) -> Floats:
    """The fast Walsh-Hadamard transform of each row."""
    for stage in range(blocks.shape[1].bit_length() - 1):
        halves = blocks.reshape(-1, 2, 1 << stage)
        blocks = np.stack([halves[:, 0] + halves[:, 1], halves[:, 0] - halves[:, 1]], 1).reshape(blocks.shape)
    return blocks


def _squared_row_sums(rows: int, columns: int) -> int:
    """The sum of the squared row sums of the top left corner of a Hadamard matrix."""
    total = columns**2 if rows else 0
    # A row whose lowest set bit is `half` cancels over each whole period of twice that many columns.
    for half in (1 << bit for bit in range(rows.bit_length())):
        left = columns % (2 * half)
        total += (rows - 1 + half) // (2 * half) * min(left, 2 * half - left) ** 2
    return total


class InGroups(SendsCell):
    """Users take `groups` groups in rotation. All of one group cut the symbols into the same cells."""

    _work_per_user = 1

    @property
    @abstractmethod
    def groups(self) -> int:
        """The number of groups. A user's group is its id modulo this."""

    def _tally(self, reports: Reports, ids: Integers) -> Integers:
        slots = ids % self.groups * self.cells + self._sent_cells(reports)
        return np.bincount(slots, minlength=self.groups * self.cells).reshape(self.groups, self.cells)


class SendsHadamardSign(InGroups):
    """Symbols lie in blocks of `groups`. A user sends its block, and its offset's sign in one row of H."""

    @cached_property
    def groups(self) -> int:
        """The number of groups of users, which is also the number of symbols in a block.

        It is the least that `bits` allow, or the one with the least variance under `epsilon`.
        """
        lengths = [2 << power for power in range((self.dim - 1).bit_length())]
        if self.epsilon is None:
            return next(length for length in lengths if self._cells_at(length) <= self._cell_budget(2**31))
        return min(lengths, key=self._variance_at)

    def _cells_at(self, length: int) -> int:
        return 2 * -(-self.dim // length)

    def _variance_at(self, length: int) -> float:
        return 1 / self._cells_at(length) / self._keep_chance(self._cells_at(length)) ** 2

    @property
    def cells(self) -> int:
        return self._cells_at(self.groups)

    def _cell_of(self, symbols: Integers, ids: Integers) -> Integers:
        return np.asarray(
            symbols // self.groups * 2 + (np.bitwise_count(symbols & ids & self.groups - 1) & 1)
        )

    def _blocks(self, law: Floats) -> Floats:
        return np.append(law, np.zeros(-self.dim % self.groups)).reshape(-1, self.groups)

    def _cell_laws(self, law: Floats) -> Floats:
        """Each group's law of the report."""
        signed, truthful = _transform(self._blocks(law)).T, self._keep_chance(self.cells)
        exact = np.stack([signed[0] + signed, signed[0] - signed], -1).reshape(self.groups, -1) / 2
        return np.asarray(truthful * np.maximum(exact, 0.0) + (1 - truthful) / self.cells)


class BlockHadamard(SendsHadamardSign):
    """An estimate of the law from block Hadamard reports. It needs a user in each of `groups`.

    Args:
        dim: The number of symbols, from 2 to 2**24.
        epsilon: The level of local privacy of a report, in nats, from 1e-50 to 500.
        bits: In place of `epsilon`, the most bits in a report. This gives no privacy.

    Raises:
        ValueError: If an argument is outside its range.
        TypeError: Unless exactly one of `epsilon` and `bits` is given.
    """

    def _lacking(self, group: int) -> ValueError:
        return ValueError(f"{self!r} needs a user with each id modulo {self.groups}, and lacks {group}")

    def _need_users(self, counts: Integers | Floats) -> None:
        if not counts.all():
            raise self._lacking(int(np.argmin(counts)))

    def _estimate(self, tally: Floats, users: int) -> Floats:
        self._need_users(counts := tally.sum(1))
        signed = (tally[:, 0::2] - tally[:, 1::2]).T / (counts * self._keep_chance(self.cells))
        return _transform(signed).ravel()[: self.dim] / self.groups

    def _risk(self, users: int, truth: Floats) -> float:
        self._need_users(counts := turns(users, 1, self.groups))
        laws, sizes = self._cell_laws(truth), self._blocks(np.ones(self.dim)).sum(1)
        plus, minus = laws[:, 0::2], laws[:, 1::2]
        variances = (1 / counts) @ (plus + minus - (plus - minus) ** 2)
        return float(variances @ sizes) / (self.groups * self._keep_chance(self.cells)) ** 2

    def _block_risk(self, users: int, size: int, mass: float) -> float:
        """The risk in one block of `size` symbols that share `mass` evenly, without listing the groups."""
        (rounds, extra), truthful = divmod(users, self.groups), self._keep_chance(self.cells)
        sent = truthful * mass + 2 * (1 - truthful) / self.cells

        def variances(rows: int) -> float:
            return rows * sent - (truthful * mass / size) ** 2 * _squared_row_sums(rows, size)

        total = variances(extra) / (rounds + 1) + (variances(self.groups) - variances(extra)) / rounds
        return size * total / (self.groups * truthful) ** 2

    def _worst_risk(self, users: int) -> float:
        """Among laws that are uniform within blocks, the risk is a parabola in a short last block's mass."""
        if users < self.groups:
            raise self._lacking(users)
        full, rest = divmod(self.dim, self.groups)
        if not full or not rest:
            return (full or 1) * self._block_risk(users, rest or self.groups, 1 / (full or 1))

        def at(mass: float) -> float:
            in_full = self._block_risk(users, self.groups, (1 - mass) / full)
            return full * in_full + self._block_risk(users, rest, mass)

        low, middle, high = map(at, (0.0, 0.5, 1.0))
        bend = low - 2 * middle + high
        return max(low, high, at(min(max(0.5 + (low - high) / (4 * bend), 0.0), 1.0)) if bend < 0 else middle)

    def _planning_risk(self, users: int) -> float:
        return self._worst_risk(users) if users >= self.groups else np.inf
