"""Reads rows that are means, with what tells their noise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedshrink._base.arrays import Flags, Floats
from fedshrink.summaries import (
    LARGEST,
    Evidence,
    Moments,
    RecordVariance,
    SampleVariances,
    pool_by_counts,
    pool_by_precision,
    pool_events,
    pool_trials,
    pool_with_spread,
)
from fedshrink.tables._labels import Labels
from fedshrink.tables._matching import per_column
from fedshrink.tables._reading import Rows


def noise_evidence(noise_var: Any, columns: Sequence[str]) -> Evidence:
    """How records of these `columns` tell their noise, given the argument `noise_var`."""
    return (
        SampleVariances()
        if noise_var is None
        else RecordVariance(per_column("noise_var", noise_var, columns))
    )


def _set_aside(rows: Rows, lacking: Flags, what: str) -> Rows:
    """Treat as missing, and name, the values that lack `what` they need."""
    if not (lacking := lacking & ~np.isnan(rows.records.values)).any():
        return rows
    places = [
        rows.labels.place(rows.records.owners[row], column) for row, column in np.argwhere(lacking)[:12]
    ]
    more = f"; and {lacking.sum() - len(places):,} more" if lacking.sum() > len(places) else ""
    note = f"A value without {what} was treated as missing {'; '.join(places)}{more}."
    return replace(
        rows,
        labels=replace(rows.labels, notes=(*rows.labels.notes, note)),
        records=replace(rows.records, values=np.where(lacking, np.nan, rows.records.values)),
    )


def _check_size(rows: Rows, name: str, cells: Floats) -> None:
    rows.refuse(name, cells, ~np.isnan(rows.records.values) & (cells < 0), "at least 0")


def with_errors(rows: Rows, name: str, cells: Floats) -> tuple[Labels, Moments]:
    """Means with standard errors if `name` is "se", or else with variances. An infinite one says nothing."""
    _check_size(rows, name, cells)
    rows = _set_aside(rows, np.isnan(cells), "a standard error" if name == "se" else "a variance")
    variance = np.minimum(np.abs(cells), 2 * LARGEST) ** 2 if name == "se" else cells
    known = replace(rows.records, values=np.where(variance <= LARGEST**2, rows.records.values, np.nan))
    return rows.labels, pool_by_precision(known, variance)


def checked_counts(rows: Rows, name: str, counts: Floats) -> Rows:
    """The rows, once each value is known to have a whole count."""
    rows = _set_aside(rows, np.isnan(counts), "a count")
    whole = (counts >= 0) & (counts < 2**53) & (counts == np.floor(counts))
    rows.refuse(name, counts, ~whole & ~np.isnan(rows.records.values), "a whole number from 0 to 2**53 - 1")
    return rows


def with_counts(rows: Rows, counts: Floats, evidence: Evidence) -> tuple[Labels, Moments]:
    """Means of so many records, whose noise is known."""
    rows = checked_counts(rows, "counts", counts)
    return rows.labels, pool_by_counts(rows.records, counts, evidence)


def with_spread(rows: Rows, counts: Floats, name: str, cells: Floats) -> tuple[Labels, Moments]:
    """Means of so many records, with their standard deviations if `name` is "std", or else variances."""
    rows, cells = checked_counts(rows, "counts", counts), np.where(counts > 1, cells, 0.0)
    _check_size(rows, name, cells)
    rows.refuse(name, cells, cells > (LARGEST if name == "std" else LARGEST**2), "finite")
    rows = _set_aside(rows, np.isnan(cells), "a standard deviation" if name == "std" else "a variance")
    return rows.labels, pool_with_spread(
        rows.records, counts, cells**2 if name == "std" else cells, SampleVariances()
    )


def with_trials(rows: Rows, trials: Floats) -> tuple[Labels, Moments]:
    """Numbers of events, out of so many trials."""
    rows = checked_counts(rows, "trials", trials)
    events = rows.records.values
    wrong = (events < 0) | (events > trials) | (np.abs(events - np.rint(events)) > 1e-9 * trials)
    rows.refuse("the number of events", events, wrong, "a whole number from 0 to the trials")
    return rows.labels, pool_trials(rows.records, trials)


def with_exposure(rows: Rows, exposure: Floats) -> tuple[Labels, Moments]:
    """Numbers of events, over so much exposure."""
    rows = _set_aside(rows, np.isnan(exposure), "an exposure")
    events = rows.records.values
    rows.refuse("the number of events", events, events < 0, "at least 0")
    sound = ((exposure >= 1e-60) & (exposure <= 1e60)) | ((exposure == 0) & (events == 0))
    rows.refuse(
        "exposure", exposure, ~sound & ~np.isnan(events), "from 1e-60 to 1e60, or 0 where there is no event"
    )
    return rows.labels, pool_events(rows.records, exposure)
