"""What a bound returns. Only a certified bound is a number; a rate must be asked for its value."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Literal, Self

Side = Literal["lower", "upper"]


class ProtocolClass(IntEnum):
    """How users may interact. Each class contains those before it."""

    #: All send at once, and share no randomness.
    PRIVATE_COINS = 1
    #: All send at once, and share randomness with the server.
    PUBLIC_COINS = 2
    #: Each sends once, and sees the earlier messages.
    SEQUENTIAL = 3
    #: Any number of turns, within each user's total budget.
    BLACKBOARD = 4

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")

    def and_simpler(self) -> tuple["ProtocolClass", ...]:
        """This class and those that it contains, with the simplest first."""
        return tuple(each for each in ProtocolClass if each <= self)


class Bound(float):
    """A proved bound, constants included. It is a float, and says what it holds for.

    Args:
        value: The bound, in the units of what it bounds.
        name: The result that it comes from.
        widest: The widest class of protocol that it holds for. The attribute `covers` lists them all.
        over: The set over which the worst case is taken, in words.
        side: "lower" if no method does better in the worst case, and "upper" for a cap or for what some
            method achieves.
    """

    certified: ClassVar[bool] = True
    name: str
    side: Side
    covers: tuple[ProtocolClass, ...]
    over: str

    def __new__(cls, value: float, name: str, widest: ProtocolClass, over: str, side: Side = "lower") -> Self:
        bound = super().__new__(cls, value)
        bound.name, bound.side, bound.covers, bound.over = name, side, widest.and_simpler(), over
        return bound

    @property
    def value(self) -> float:
        """The bound as a plain float."""
        return float(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bound, (self.value, self.name, self.covers[-1], self.over, self.side)

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        scope = f"{self.name}, up to {self.covers[-1]}, over {self.over}"
        return f"<certified {self.side} bound {self.value:.6g}: {scope}>"


@dataclass(frozen=True)
class Rate:
    """An order of growth with its constant set to 1. It bounds nothing, so it is not a float.

    Attributes:
        value: The formula's value.
        name: The result that it comes from.
        widest: The widest class of protocol that it holds for.
        over: The set over which the worst case is taken, in words.
    """

    certified: ClassVar[bool] = False
    value: float
    name: str
    widest: ProtocolClass
    over: str

    @property
    def covers(self) -> tuple[ProtocolClass, ...]:
        """The classes of protocol that the rate holds for, with the simplest first."""
        return self.widest.and_simpler()

    def __repr__(self) -> str:
        return (
            f"<rate only, not a bound, {self.value:.6g}: {self.name}, up to {self.widest}, over {self.over}>"
        )
