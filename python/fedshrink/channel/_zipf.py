"""The Zipf prefix code, on its own."""

from collections.abc import Iterable
from typing import Any

from fedshrink import _core
from fedshrink._base import checks
from fedshrink.channel import _arguments


class ZipfCode:
    """A prefix code for the law P(k) proportional to k**-exponent, on 1 <= k < 2**127.

    Its mean length is within 0.1 bit of the best prefix code's, for exponents up to 2.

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
        return self._exponent

    def length(self, value: int) -> int:
        """The bits in one integer's codeword."""
        return self.encode([value])[1]

    def encode(self, values: Iterable[int]) -> tuple[bytes, int]:
        """The codewords end to end, first bit highest and padded with zeros, and their length in bits."""
        return self._core.encode(_arguments.index_list("values", values))

    def decode(self, data: _arguments.Message, count: int = 1, start: int = 0) -> tuple[list[int], int]:
        """`count` integers from bit `start` on, and the bits consumed. Short data raises `DecodeError`."""
        counted = checks.integer("count", count, 0), checks.integer("start", start, 0)
        return self._core.decode(_arguments.message_bytes("data", data), *counted)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._exponent,)

    def __repr__(self) -> str:
        return f"ZipfCode({self._exponent!r})"
