"""A pilot's message: a client's summary, rounded to a fraction of its own noise. It needs no plan."""

from collections.abc import Sequence

import numpy as np

from fedshrink._base.arrays import Floats, Integers, ratio
from fedshrink.channel import Envelope, Parcel
from fedshrink.formats._contrasts import contrasts, has_contrast
from fedshrink.formats._digest import digest
from fedshrink.formats.v2._kinds import KINDS, kind_of
from fedshrink.formats.v2._traits import decode_traits, encode_traits, role_texts
from fedshrink.summaries import Counts, Deviations, Moments, Roles

# A mean is a whole number of steps. This says where the step comes from.
_FROM_SPREAD, _ROUNDED, _EXACT = range(3)
# A standard deviation is sent to the nearest of this many steps an octave, and a contrast to this
# fraction of it.
_STEPS = 4
# A contrast of fewer records, with their mean and spread, would give the records away.
_CONTRAST_RECORDS = 5


def _key(columns: Sequence[str], roles: Roles) -> int:
    return digest([*columns, *role_texts(roles), "pilot"], [], [])


def _exponents(levels: Integers, modes: Integers, counts: Counts) -> Integers:
    """The power of two that is each mean's step. From a spread, it is under half the standard error."""
    return np.where(modes == _FROM_SPREAD, (levels - 2 * np.frexp(counts)[1]) // _STEPS - 1, levels)


def _exact_exponents(means: Floats) -> Integers:
    """The largest power of two of which each mean is a whole multiple."""
    fraction, exponent = np.frexp(means)
    digits = np.ldexp(fraction, 53).astype(np.int64)
    return np.asarray((exponent - 54 + np.frexp(digits & -digits)[1]) * (digits != 0), np.int64)


def encode_pilot(moments: Moments, clients: Sequence[str], columns: Sequence[str]) -> list[bytes]:
    """Each client's message."""
    kind, ones = kind_of(moments), np.ones(moments.width)
    kind = KINDS[kind.name.replace("known", "records")]
    codes, streams = (
        kind.codes(moments, ones),
        Envelope(key := _key(columns, moments.traits.roles)).streams(clients),
    )
    counts, means = kind.sizes(codes, ones, ones).counts, np.nan_to_num(moments.means)
    # No step may be so fine that a mean's number of steps overflows.
    finest = 1e-15 * np.abs(means) * np.sqrt(counts)
    spread = np.where(moments.sample_var > 0, np.maximum(np.sqrt(np.abs(moments.sample_var)), finest), 0.0)
    given = np.sqrt(
        moments.evidence.of_means(
            moments.counts, lambda counts: ratio(np.abs(means) * moments.evidence.counts_events, counts)
        )
    )
    modes = np.where(spread > 0, _FROM_SPREAD, np.where(given > finest, _ROUNDED, _EXACT))
    levels = np.choose(
        modes,
        [
            np.rint(_STEPS * np.log2(spread + (spread == 0))).astype(np.int64),
            np.frexp(given)[1] - 2,
            _exact_exponents(means),
        ],
    )
    steps = np.rint(np.ldexp(means, -_exponents(levels, modes, counts)))
    sends = has_contrast(moments) & (counts.max(1) >= _CONTRAST_RECORDS)
    contrast = np.zeros_like(means)
    if sends.any():
        contrast = np.rint(_STEPS * ratio(contrasts(moments, streams), spread)) * (
            counts >= _CONTRAST_RECORDS
        )
    head = np.column_stack(
        [
            np.full(len(moments), list(KINDS).index(kind.name)),
            sends,
            moments.dof.any(1) != (counts > 1).any(1),
        ]
    )
    fields = [head, modes, np.diff(levels, prepend=0), steps, contrast, moments.support]
    return Parcel(key, True).seal(
        streams,
        np.ascontiguousarray(codes, np.uint64),
        [np.ascontiguousarray(each, np.int64) for each in fields],
        encode_traits(moments),
        [b""] * len(moments),
    )


def decode_pilot(message: bytes, client: str, columns: Sequence[str], roles: Roles) -> Moments:
    """One client's moments.

    Raises:
        ValueError: If the message is damaged, or is of other columns or another client.
    """
    key, width = _key(columns, roles), len(columns)
    codes, fields = (
        np.empty((1, width), np.uint64),
        [np.empty((1, size), np.int64) for size in (3, *[width] * 5)],
    )
    notes, _, damaged = Parcel(key, True).open(Envelope(key).streams([client]), [message], codes, fields)
    ((kind_number, sends, no_spread),), modes, rises, steps, contrast, support = fields
    levels = np.cumsum(np.clip(rises, -(10**4), 10**4), axis=1)
    sound = 0 <= kind_number < len(KINDS) and all(
        ((each >= 0) & (each <= 2)).all() for each in (modes, support)
    )
    traits, unreadable = decode_traits(notes, roles, width)
    if damaged or unreadable or not sound:
        raise ValueError(
            f"the pilot's message of {client!r} cannot be read: "
            f"{damaged[0][1] if damaged else 'it is damaged'}"
        )
    kind, ones = list(KINDS.values())[kind_number], np.ones(width)
    counts, _, evidence = kind.sizes(codes.view(np.int64), ones, ones)
    with np.errstate(over="ignore", invalid="ignore"):
        step = np.ldexp(1.0, np.clip(_exponents(levels, modes, counts), -2000, 2000))
        spread = np.where(modes == _FROM_SPREAD, np.exp2(levels / _STEPS), 0.0)
        means, rows = steps * step, contrast * spread / _STEPS
    if not (np.abs([means, spread, step, rows]) <= 1e142).all():
        raise ValueError(f"the pilot's message of {client!r} cannot be read: it holds values out of range")
    dof = np.maximum(counts - 1, 0) * (kind.sends_spread and not no_spread)
    has = counts >= _CONTRAST_RECORDS
    return Moments(
        counts,
        np.where(counts > 0, means, np.nan),
        spread**2 * (dof > 0),
        dof,
        support.astype(np.int8),
        step**2 / 12 * (modes != _EXACT),
        np.zeros((1, width)),
        evidence,
        Deviations(rows * has, np.zeros(1, np.int64), ~has) if sends else Deviations.none(width),
        traits,
    )
