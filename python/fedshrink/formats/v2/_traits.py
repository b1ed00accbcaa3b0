"""A client's traits, as the note of its message.

A note is texts parted by the byte 255, then the byte 254, then numbers. UTF-8 has neither byte.
Covariates and means of numbers come first, as float64, since they may lie far from 0, as times do.
Levels' shares and the factors of cross-products follow as float32. A factor of NaN is withheld.
"""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers
from fedshrink.formats._document import Document
from fedshrink.summaries import CaseMix, Moments, Roles, Term, Trait, Traits, as_category

_BETWEEN_TEXTS, _AFTER_TEXTS = b"\xff", b"\xfe"
# Cross-products of fewer records than this, beyond one for each term, would give the records away.
_SPARE_RECORDS = 3
_MOST_TERMS = 1000
_LARGEST_TRAIT, _SMALLEST_FACTOR, _LARGEST_FACTOR = 1e31, 1e-36, 1e38


def _is_number(terms: Sequence[Term]) -> Flags:
    return np.array([level is None for _, level in terms], bool)


def _bytes(numbers: Floats, dtype: str) -> Any:
    """A row of bytes for each client."""
    return np.ascontiguousarray(numbers.reshape(len(numbers), -1), dtype).view(np.uint8)


def _factors(rows: Floats) -> Floats:
    """For each client and column, the upper triangle of a matrix with the cross-products of its rows."""
    size = rows.shape[2]
    triangles = np.zeros((len(rows), rows.shape[3], size, size))
    triangles[:, :, : rows.shape[1]] = np.linalg.qr(rows.transpose(0, 3, 1, 2), mode="r")
    lengths = np.abs(triangles).max(axis=-2)
    if (lengths > _LARGEST_FACTOR).any() or ((lengths > 0) & (lengths < _SMALLEST_FACTOR)).any():
        raise ValueError("a coded round can adjust only values that vary by 1e-36 to 1e38; rescale them")
    return np.asarray(triangles[(..., *np.triu_indices(size))])


def _encode_mix(moments: Moments) -> list[tuple[list[str], bytes]]:
    """For each client, the texts that name the terms which it has, and its numbers for them."""
    mix, names, clients = moments.traits.mix, moments.traits.roles.adjust, len(moments)
    order, sizes = np.argsort(mix.owners, kind="stable"), np.bincount(mix.owners, minlength=clients)
    starts, has = np.cumsum(sizes) - sizes, mix.means.any(2) | _is_number(mix.terms)
    alike = defaultdict(list)
    for client, shape in enumerate(zip(sizes.tolist(), map(bytes, has), strict=True)):
        alike[shape].append(client)
    encoded: list[tuple[list[str], bytes]] = [([], b"")] * clients
    for (size, _), members in alike.items():
        own = np.flatnonzero(has[members[0]])
        terms = [mix.terms[place] for place in own]
        texts = [str(names.index(name)) + ("" if level is None else f"={level}") for name, level in terms]
        # A category's levels add up to one, so they are worth one term less.
        free = len(own) - len({name for name, level in terms if level is not None})
        sent = (moments.counts[members] >= free + _SPARE_RECORDS) & ~mix.withheld_by(members)
        factors = _factors(mix.rows[order[starts[members, None] + np.arange(size)]][:, :, [*own, -1]])
        factors[~sent] = np.nan
        means, number = mix.means[members][:, own], _is_number(terms)
        heads = np.hstack([_bytes(means[:, number], "<f8"), _bytes(means[:, ~number], "<f4")])
        whole = np.hstack([heads, _bytes(factors, "<f4")])
        for client, head, row, sends in zip(
            members, heads, whole, np.count_nonzero(sent, axis=1), strict=True
        ):
            encoded[client] = texts, (row if sends else head).tobytes()
    return encoded


def encode_traits(moments: Moments) -> list[bytes]:
    """Each client's note, or an empty list if clients have no traits."""
    traits, clients = moments.traits, len(moments)
    if not (traits.covariates or traits.parents or traits.roles.adjust):
        return []
    categories = [
        each.tolist() if each.dtype == object else [""] * clients
        for each in (*traits.covariates, *traits.parents)
    ]
    numeric = (
        np.array([each for each in traits.covariates if each.dtype != object], "<f8").reshape(-1, clients).T
    )
    mixes = _encode_mix(moments) if traits.mix.terms else [([], b"")] * clients
    return [
        _BETWEEN_TEXTS.join([text.encode(errors="backslashreplace") for text in texts + terms])
        + _AFTER_TEXTS
        + numbers.tobytes()
        + mixed
        for numbers, (terms, mixed), *texts in zip(numeric, mixes, *categories, strict=True)
    ]


def _read_mix(
    texts: Sequence[bytes], tails: Sequence[bytes], names: Sequence[str], width: int
) -> tuple[CaseMix, Flags]:
    """The mix of clients whose notes have the same terms and length, and which of the notes are sound."""
    parts = [text.decode().partition("=") for text in texts if text]
    terms = tuple((names[int(place)], level if sign else None) for place, sign, level in parts)
    if len(set(terms)) < len(terms) or len(terms) > _MOST_TERMS:
        raise ValueError
    clients, size, number = len(tails), len(terms) + 1, _is_number(terms)
    raw = np.frombuffer(b"".join(tails), np.uint8).reshape(clients, -1)
    wide, shares, rest = np.split(raw, np.cumsum([8 * number.sum(), 4 * (~number).sum()]) * width, axis=1)

    def numbers(part: Any, dtype: str, *shape: int) -> Floats:
        with np.errstate(invalid="ignore"):  # Damage can make a signalling NaN.
            return np.array(part.copy().view(dtype).reshape(clients, *shape), np.float64)

    means = np.empty((clients, len(terms), width))
    means[:, number] = numbers(wide, "<f8", number.sum(), width)
    means[:, ~number] = numbers(shares, "<f4", (~number).sum(), width)
    sound = np.asarray((np.abs(means) <= _LARGEST_TRAIT).all((1, 2)))
    withheld: Flags = np.ones((clients, width), bool)
    rows = np.zeros((clients, size * (rest.size > 0), size, width))
    if rest.size:
        factors = numbers(rest, "<f4", width, size * (size + 1) // 2)
        withheld = np.asarray(np.isnan(factors).all(2))
        factors[withheld] = 0.0
        sound &= np.isfinite(factors).all((1, 2))
        rows[(slice(None), *np.triu_indices(size))] = factors.transpose(0, 2, 1)
    means[~sound], rows[~sound] = 0.0, 0.0
    owners = np.arange(clients).repeat(rows.shape[1])
    return CaseMix(terms, means, rows.reshape(-1, size, width), owners, withheld), sound


def decode_traits(notes: Sequence[bytes], roles: Roles, width: int) -> tuple[Traits, list[int]]:
    """The traits, and the places of the notes that cannot be read, whose rows are of no use."""
    named, count = len(roles.covariates) + bool(roles.parent), len(roles.covariates)
    if not (named or roles.adjust):
        return replace(Traits.none(len(notes), width), roles=roles), []
    rows: list[list[Any]] = []
    alike: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
    tails, sound = [], np.ones(len(notes), bool)
    for place, note in enumerate(notes):
        head, _, tail = note.partition(_AFTER_TEXTS)
        texts = head.split(_BETWEEN_TEXTS)
        try:
            numbers = struct.unpack_from(f"<{texts[:count].count(b'')}d", tail)
            rest = iter(numbers)
            row: list[Any] = [text.decode() or next(rest) for text in texts[:count]]
            row += map(bytes.decode, texts[count:named])
            if len(row) != named or not all(abs(number) <= _LARGEST_TRAIT for number in numbers):
                raise ValueError
        except (ValueError, struct.error):
            sound[place], row, texts, tail = False, [0.0] * count + [""] * (named - count), [], b""
        rows.append(row)
        if roles.adjust:
            tails.append(tail := tail[8 * texts[:count].count(b"") :])
            alike[len(tail), *texts[named:]].append(place)
    mixes = []
    for (_, *texts), members in alike.items():
        try:
            mix, readable = _read_mix(texts, [tails[place] for place in members], roles.adjust, width)
        except (ValueError, IndexError):
            mix, readable = CaseMix.none(len(members), width), np.zeros(len(members), bool)
        mixes.append(mix)
        sound[members] &= readable
    mix = CaseMix.none(len(notes), width)
    if mixes:
        mix = _in_order(CaseMix.stacked(mixes), np.concatenate(list(alike.values())))
    columns = [_column([row[place] for row in rows]) for place in range(named)]
    return Traits(roles, tuple(columns[:count]), tuple(columns[count:]), mix), np.flatnonzero(~sound).tolist()


def _in_order(mix: CaseMix, places: Integers) -> CaseMix:
    """The mix with each client moved to its place."""
    clients, rows = np.argsort(places), np.argsort(owners := places[mix.owners], kind="stable")
    return CaseMix(mix.terms, mix.means[clients], mix.rows[rows], owners[rows], mix.withheld_by(clients))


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
