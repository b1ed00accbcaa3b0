"""Fits treat columns in blocks. Every array in their results has a column's entries on its last axis."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.summaries import Moments

Part = TypeVar("Part")


def _map_arrays(function: Callable[[list[Any]], Any], parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, np.ndarray):
        return function(parts)
    if is_dataclass(first) and not isinstance(first, type):
        names = [each.name for each in fields(first)]
        return replace(
            first, **{name: _map_arrays(function, [getattr(part, name) for part in parts]) for name in names}
        )
    return first


def join_columns(parts: Sequence[Part]) -> Part:
    """One result for the columns of all the parts."""
    return cast(Part, _map_arrays(partial(np.concatenate, axis=-1), list(parts)))


def take_columns(whole: Part, columns: Flags | Integers) -> Part:
    """The result for some columns."""
    return cast(Part, _map_arrays(lambda arrays: arrays[0][..., columns], [whole]))


def quantile(ordered: Floats, share: float, among: Flags) -> Floats:
    """Each sorted column's lower quantile among its first entries, or 0 if there are none."""
    last = np.maximum(among.sum(0) - 1, 0)
    return np.asarray(np.nan_to_num(ordered[(share * last).astype(int), np.arange(ordered.shape[1])]))


def column_quantile(values: Floats, share: float, among: Flags) -> Floats:
    """Each column's lower quantile `among` some of its cells, or 0 if there are none."""
    return quantile(np.sort(np.where(among, values, np.nan), axis=0), share, among)


def standardised(moments: Moments, used: Flags, origin: Floats) -> tuple[Floats, Floats]:
    """The `used` means about `origin`, in a unit in which no variance's square overflows, and the unit."""
    values = np.where(used, moments.means - origin, 0.0)
    square = column_mean(values**2 + np.abs(moments.sample_var), used)
    if not moments.evidence.fitted:
        square += column_quantile(moments.evidence.of_means(moments.counts, np.zeros_like), 0.5, used)
    unit = np.sqrt(square + column_mean(moments.channel_var, used) if moments.coded else square)
    unit[unit == 0] = 1.0
    return values / unit, unit


def column_mean(values: Floats, weights: Floats | Flags) -> Floats:
    """Each column's weighted mean, or 0 if it has no weight. Every value must be finite."""
    return ratio((weights * values).sum(0), weights.sum(0))
