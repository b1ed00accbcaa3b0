"""The Zipf prefix code, on its own."""

from collections.abc import Iterable
from typing import Any

from fedshrink import _core
from fedshrink._base import checks
from fedshrink.channel import _arguments


class ZipfCode:
    """A prefix code for the law P(k) proportional to k**-exponent, on 1 <= k < 2**127.

    Its mean length is within 0.1 bit of the best prefix code's, for exponents up to 2.

    Args:
        exponent: How fast the law falls, above 1.

    Raises:
        ValueError: If `exponent` is not a finite number above 1.
        TypeError: If it is not a number.

    >>> code = ZipfCode(1.2)
    >>> data, bits = code.encode([1, 5, 10**30])
    >>> bits == code.length(1) + code.length(5) + code.length(10**30)
    True
    >>> code.decode(data, count=2)
    ([1, 5], 8)
    """

    def __init__(self, exponent: float) -> None:
        self._exponent = checks.number("exponent", exponent)
        self._core = _core.Zipf(self._exponent)

    @property
    def exponent(self) -> float:
        """How fast the law falls."""
        return self._exponent

    def length(self, value: int) -> int:
        """The bits in one integer's codeword.

        Raises:
            ValueError: Unless `value` is from 1 to 2**127 - 1.
            TypeError: If it is not an integer.
        """
        return self.encode([value])[1]

    def encode(self, values: Iterable[int]) -> tuple[bytes, int]:
        """The codewords end to end, first bit highest and padded with zeros, and their length in bits.

        Raises:
            ValueError: Unless each of `values` is from 1 to 2**127 - 1.
            TypeError: If one is not an integer.
        """
        return self._core.encode(_arguments.index_list("values", values))

    def decode(self, data: _arguments.Message, count: int = 1, start: int = 0) -> tuple[list[int], int]:
        """The integers that codewords stand for, and the bits consumed.

        Args:
            data: Codewords end to end, as `encode` gives them.
            count: How many integers to read.
            start: The bit at which the first codeword starts, from 0.

        Raises:
            DecodeError: If the data ends before `count` codewords do.
            ValueError: If `count` or `start` is negative.
            TypeError: If an argument has the wrong type.
        """
        counted = checks.integer("count", count, 0), checks.integer("start", start, 0)
        return self._core.decode(_arguments.message_bytes("data", data), *counted)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._exponent,)

    def __repr__(self) -> str:
        return f"ZipfCode({self._exponent!r})"
