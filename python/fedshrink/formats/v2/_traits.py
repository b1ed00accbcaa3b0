"""A client's traits, as the note of its message.

A note is texts parted by the byte 255, then the byte 254, then float32 numbers. UTF-8 has neither byte.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink.formats._document import Document
from fedshrink.summaries import CaseMix, Counts, Moments, Roles, Trait, Traits, as_category

_BETWEEN_TEXTS, _AFTER_TEXTS = b"\xff", b"\xfe"
# Cross-products of fewer records than this, beyond one for each term, would give the records away.
_SPARE_RECORDS = 3
_MOST_TERMS = 1000


def _factor(rows: Floats) -> Floats:
    """The upper triangle of a matrix with the cross-products of these rows."""
    size = rows.shape[1]
    triangle: Any = np.linalg.qr(np.vstack([rows, np.zeros((size, size))]), mode="r")
    return np.asarray(triangle[np.triu_indices(size)])


def _own_mix(
    mix: CaseMix, client: int, rows: Floats, counts: Counts, names: Sequence[str]
) -> tuple[list[str], list[Floats]]:
    """The texts that name the terms which a client has, and its numbers for them."""
    own = [
        place for place, (_, level) in enumerate(mix.terms) if level is None or mix.means[client, place].any()
    ]
    listed = [mix.terms[place] for place in own]
    texts = [str(names.index(name)) + ("" if level is None else f"={level}") for name, level in listed]
    # A category's levels add up to one, so they are worth one term less.
    free = len(own) - len({name for name, level in listed if level is not None})
    numbers = [mix.means[client, own].T.ravel()]
    if counts.max() >= free + _SPARE_RECORDS:
        numbers += [
            _factor(rows[:, [*own, -1], column] * (count >= free + _SPARE_RECORDS))
            for column, count in enumerate(counts)
        ]
    return texts, numbers


def encode_traits(moments: Moments) -> list[bytes]:
    """Each client's note, or an empty list if clients have no traits."""
    traits, mix = moments.traits, moments.traits.mix
    if not (traits.covariates or traits.parents or traits.roles.adjust):
        return []
    clients, order = len(moments), np.argsort(mix.owners, kind="stable")
    ends = np.searchsorted(mix.owners[order], np.arange(clients + 1))
    categories = [
        each.tolist() if each.dtype == object else [""] * clients
        for each in (*traits.covariates, *traits.parents)
    ]
    numeric = (
        np.array([each for each in traits.covariates if each.dtype != object], "<f4").reshape(-1, clients).T
    )
    notes = []
    for client in range(clients):
        texts, numbers = [each[client] for each in categories], numeric[client].tobytes()
        if mix.terms:
            rows = mix.rows[order[ends[client] : ends[client + 1]]]
            terms, own = _own_mix(mix, client, rows, moments.counts[client], traits.roles.adjust)
            if np.abs(flat := np.concatenate(own)).max(initial=0) > 1e38:
                raise ValueError("a coded round can adjust only values under 1e38 in size")
            texts, numbers = texts + terms, numbers + flat.astype("<f4").tobytes()
        notes.append(
            _BETWEEN_TEXTS.join(text.encode(errors="backslashreplace") for text in texts)
            + _AFTER_TEXTS
            + numbers
        )
    return notes


def _read_mix(texts: Sequence[str], numbers: Floats, names: Sequence[str], width: int) -> CaseMix:
    parts = [text.partition("=") for text in texts]
    terms = tuple((names[int(place)], level if sign else None) for place, sign, level in parts)
    if len(set(terms)) < len(terms) or len(terms) > _MOST_TERMS:
        raise ValueError
    size, (means, factors) = len(terms) + 1, np.split(numbers, [len(terms) * width])
    rows = np.zeros((size * (len(factors) > 0), size, width))
    if len(factors):
        rows[np.triu_indices(size)] = factors.reshape(width, -1).T
    return CaseMix(terms, means.reshape(width, len(terms)).T[None], rows, np.zeros(len(rows), np.int64))


def decode_traits(notes: Sequence[bytes], roles: Roles, width: int) -> tuple[Traits, list[int]]:
    """The traits, and the places of the notes that cannot be read, whose rows are of no use."""
    named, count = len(roles.covariates) + bool(roles.parent), len(roles.covariates)
    if not (named or roles.adjust):
        return replace(Traits.none(len(notes), width), roles=roles), []
    rows: list[list[Any]] = []
    mixes, unreadable = [], []
    for place, note in enumerate(notes):
        try:
            head, _, tail = note.partition(_AFTER_TEXTS)
            texts, numbers = (
                [text.decode() for text in head.split(_BETWEEN_TEXTS)],
                struct.unpack(f"<{len(tail) // 4}f", tail),
            )
            rest = iter(numbers)
            row: list[Any] = [text or next(rest) for text in texts[:count]] + texts[count:named]
            if len(row) != named or not math.isfinite(sum(numbers)):
                raise ValueError
            if roles.adjust:
                mixes.append(
                    _read_mix(list(filter(None, texts[named:])), np.array(list(rest)), roles.adjust, width)
                )
        except (ValueError, IndexError, StopIteration, struct.error):
            unreadable.append(place)
            row, mixes = (
                [0.0] * count + [""] * (named - count),
                mixes + [CaseMix.none(1, width)] * bool(roles.adjust),
            )
        rows.append(row)
    columns = [_column([row[place] for row in rows]) for place in range(named)]
    mix = CaseMix.stacked(mixes) if mixes else CaseMix.none(len(notes), width)
    return Traits(roles, tuple(columns[:count]), tuple(columns[count:]), mix), unreadable


def _column(cells: list[Any]) -> Trait:
    numbers = np.array([type(cell) is float for cell in cells], bool)
    if numbers.all():
        return np.array(cells, np.float64)
    column = np.array(cells, object)
    column[numbers] = as_category(column[numbers].astype(np.float64))
    return column


def role_texts(roles: Roles) -> list[str]:
    """What a key covers of the roles."""
    return [
        text
        for role, names in replace(roles, trials=()).used().items()
        for text in (f"{role} {len(names)}", *names)
    ]


def read_roles(stored: Document) -> Roles:
    """The roles in a document."""
    return Roles(**{role: stored.names(role) if stored.strings(role) else () for role in vars(Roles())})
