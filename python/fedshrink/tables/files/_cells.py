"""Reads columns of text as numbers, spelled as people and spreadsheets spell them."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

_MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "<na>",
    "nan",
    "null",
    "none",
    "nil",
    "missing",
    "\\n",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    ".",
    "?",
)
MISSING = sorted({spelling for word in _MISSING for spelling in (word, word.upper(), word.title())} | {"NaN"})
OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"


def _number_pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{OTHER_MARK[decimal]}{_SPACES}]\d{{3}})+"
    return rf"^[-+]?(((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


@dataclass(frozen=True)
class Cells:
    """One column's cells, trimmed, and null where they are missing."""

    text: pa.ChunkedArray

    @classmethod
    def clean(cls, column: pa.ChunkedArray) -> "Cells":
        text = pc.replace_substring(pc.utf8_trim_whitespace(column), "\N{MINUS SIGN}", "-")
        if pc.any(pc.or_(pc.ends_with(text, ")"), pc.ends_with(text, "-"))).as_py():
            # Accountants' negatives: (5) and 5-.
            text = pc.replace_substring_regex(text, r"^\((\d[\d., ]*)\)$|^(\d[\d., ]*)-$", r"-\1\2")
        return cls(pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_MISSING)), None, text))

    @cached_property
    def _distinct(self) -> pa.Array:
        return self.text.unique().drop_null()

    @cached_property
    def _fits(self) -> dict[str, pa.Array]:
        """For each decimal mark, which distinct cells are numbers under it."""
        return {mark: pc.match_substring_regex(self._distinct, _number_pattern(mark)) for mark in OTHER_MARK}

    def _first(self, chosen: pa.Array) -> int | None:
        if not chosen.true_count:
            return None
        return int(pc.index(self.text, self._distinct.filter(chosen)[0]).as_py())

    def holds_numbers(self) -> bool:
        """Whether at least half of the filled cells are numbers, so that the others are mistakes."""
        numbers = pc.is_in(self.text, self._distinct.filter(pc.or_(*self._fits.values())))
        return bool(0 < len(self.text) - self.text.null_count <= 2 * pc.sum(numbers).as_py())

    def evidence(self) -> str | None:
        """The decimal mark under which more of the cells are numbers, if there is one."""
        dot, comma = (self._fits[mark].true_count for mark in OTHER_MARK)
        return None if dot == comma else "." if dot > comma else ","

    def first_misfit(self, decimal: str) -> int | None:
        """The first row that is no number under a decimal mark."""
        return self._first(pc.invert(self._fits[decimal]))

    def first_with(self, mark: str) -> int | None:
        return self._first(pc.match_substring(self._distinct, mark))

    def numbers(self, decimal: str) -> pa.ChunkedArray:
        digits = pc.replace_substring_regex(self._distinct, f"^[+]|[{OTHER_MARK[decimal]}{_SPACES}]", "")
        return (
            pc.replace_substring(digits, ",", ".")
            .cast(pa.float64())
            .take(pc.index_in(self.text, self._distinct))
        )
