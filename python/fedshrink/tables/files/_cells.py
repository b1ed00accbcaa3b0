"""Reads columns of text as numbers, spelled as people and spreadsheets spell them."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_WORDS = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "none", "nil", "missing", "\\n", "(x)")
_SIGNS = ("", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", ":", "?", "*", "**", "***")
MISSING = frozenset(
    {"NaN", *_SIGNS, *(spelling for word in _WORDS for spelling in (word, word.upper(), word.title()))}
)
_YES = ("1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui")
_NO = ("0", "false", "f", "no", "n", "falsch", "nein", "faux", "non")
_FIGURE = re.compile(r"\W*\d[\W\deE]*")
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_UNIT = r"%|[A-Z]{0,2}\$|\p{Sc}|USD|EUR|GBP|CHF"


def is_missing(cell: str) -> bool:
    return cell.strip() in MISSING


def is_data(cell: str) -> bool:
    """Whether a cell looks like a number, a date or an answer, at a glance."""
    return bool(_FIGURE.fullmatch(cell)) or (len(cell) > 1 and cell.lower() in _YES + _NO)


def is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.string():
        column = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), pa.array(MISSING)), None, column)
    return pc.invert(column.is_null(nan_is_null=True))


def shown_mark(cells: Iterable[str]) -> str | None:
    return Cells(pa.chunked_array([list(cells)], pa.string())).evidence()


def _number_pattern(decimal: str) -> str:
    part = f"[{_OTHER_MARK[decimal]}{_SPACES}]"
    grouped = rf"[1-9]\d{{0,2}}({part}\d{{3}})+|[1-9]\d?({part}\d\d)+{part}\d{{3}}"
    return rf"^[-+]?(((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


class Cells:
    """One column's cells. Each distinct cell is looked at once."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        self._column, self._typed = column, column.unique()
        text = pc.replace_substring(pc.utf8_trim_whitespace(self._typed), "\N{MINUS SIGN}", "-")
        # A unit stands before or after the digits, and perhaps inside a sign or brackets.
        bare = pc.replace_substring_regex(text, rf"^([-+(]?)(?:{_UNIT})\pZ*|\pZ*(?:{_UNIT})(\)?)$", r"\1\2")
        # Accountants' negatives: (5) and 5-.
        bare = pc.replace_substring_regex(bare, r"^\((\d[\d., ]*)\)$|^(\d[\d., ]*)-$", r"-\1\2")
        lower = pc.utf8_lower(bare)
        bare = pc.if_else(pc.is_in(lower, pa.array(MISSING)), None, bare)
        if pc.all(pc.is_in(lower.filter(bare.is_valid()), pa.array(_YES + _NO))).as_py():
            bare = pc.if_else(bare.is_valid(), pc.if_else(pc.is_in(lower, pa.array(_YES)), "1", "0"), None)
        self._bare = bare
        # For each decimal mark, which distinct cells are numbers under it. Missing cells are null.
        self._fits = {mark: pc.match_substring_regex(bare, _number_pattern(mark)) for mark in _OTHER_MARK}

    def _by_row(self, distinct: pa.Array) -> pa.ChunkedArray:
        return distinct.take(pc.index_in(self._column, self._typed))

    def _first(self, chosen: pa.Array) -> int | None:
        return int(pc.index(self._by_row(chosen), True).as_py()) if chosen.true_count else None

    def share_of_numbers(self) -> float | None:
        """Among the filled cells, if there are any."""
        share: float | None = pc.mean(self._by_row(pc.or_(*self._fits.values()))).as_py()
        return share

    def evidence(self) -> str | None:
        """The decimal mark under which more of the cells are numbers, if there is one."""
        dot, comma = (self._fits[mark].true_count for mark in _OTHER_MARK)
        return None if dot == comma else "." if dot > comma else ","

    def first_misfit(self, decimal: str) -> int | None:
        """The first row that is no number under a decimal mark."""
        return self._first(pc.invert(self._fits[decimal]))

    def first_grouped(self, decimal: str) -> int | None:
        """The first row that would be another number under the other decimal mark."""
        return self._first(pc.match_substring(self._bare, _OTHER_MARK[decimal]))

    def unit(self) -> tuple[str, int | None]:
        """The first unit, and the first row in another. A bare 0.5 among percentages is in another."""
        units = pc.struct_field(pc.extract_regex(self._typed, f"(?P<unit>{_UNIT})"), 0)
        if not (unit := next(iter(units.drop_null()), None)):
            return "", None
        others = pc.not_equal(units.fill_null("") if unit.as_py() == "%" else units, unit)
        return unit.as_py(), self._first(pc.and_(others, pc.match_substring_regex(self._bare, "[1-9]")))

    def numbers(self, decimal: str) -> pa.ChunkedArray:
        digits = pc.replace_substring_regex(self._bare, f"^[+]|[{_OTHER_MARK[decimal]}{_SPACES}]", "")
        return self._by_row(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
