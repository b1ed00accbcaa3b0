"""The pilot: the few clients whose exact summaries set a round's centres and scales."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedshrink._base.arrays import Flags, Integers, ratio
from fedshrink.channel import Envelope
from fedshrink.formats.v1 import NARROW_COLUMNS
from fedshrink.summaries import Deviations
from fedshrink.tables import Summaries

PILOT_CLIENTS = 16
# The summary of two records is those records, and that of three or four leaves few to try.
FEWEST_RECORDS = 5


def has_enough(counts: Integers, fewest: int = FEWEST_RECORDS) -> Flags:
    """The clients that have so many records in each column that they have at all."""
    return np.asarray(((counts == 0) | (counts >= fewest)).all(1) & counts.any(1))


def choose_pilot(clients: Sequence[str], counts: Integers, reachable: Flags, seed: int) -> Flags:
    """Random `reachable` clients: 16, or all but two, and the first two with any column that those lack.

    Those with enough records come first. The choice does not depend on the clients' order.
    """
    order = np.argsort(Envelope(seed).streams(clients) >> 1 | (~has_enough(counts)).astype(np.uint64) << 63)
    order = order[reachable[order]]
    size = min(PILOT_CLIENTS, max(len(order) - 2, 2))
    chosen = np.zeros(len(clients), bool)
    chosen[order[:size]] = True
    if (rare := np.count_nonzero(counts[chosen], axis=0) < 2).any():
        present = counts[:, rare][order] > 0
        chosen[order] |= (present & (present.cumsum(0) <= 2)).any(1)
    return chosen


def _product_cells(width: int) -> tuple[Integers, ...]:
    return np.triu_indices(width) if width <= NARROW_COLUMNS else (np.arange(width),) * 2


def pack_summary(summary: Summaries) -> bytes:
    """One client's counts, means and within cross-products, as float64. It holds no row of a record."""
    products = (summary.sample_var * summary.moments.dof)[0]
    if 1 < len(products) <= NARROW_COLUMNS and len(rows := summary.moments.deviations.rows):
        products = (rows.T @ rows)[_product_cells(len(products))]
    return np.concatenate([summary.counts[0], summary.means[0], products]).astype("<f8").tobytes()


def unpack_summary(data: bytes, columns: Sequence[str]) -> Summaries:
    width, (first, second) = len(columns), _product_cells(len(columns))
    if len(data) != 8 * (2 * width + len(first)):
        raise ValueError("the summary has the wrong length")
    counts, means, products = np.split(np.frombuffer(data, "<f8"), [width, 2 * width])
    squares = products[first == second]
    sample_var = ratio(squares, counts - 1)
    summary = Summaries.from_means([means], [counts], sample_var=[sample_var], columns=columns)
    if not 1 < width <= NARROW_COLUMNS:
        return summary
    # Any rows with these cross-products serve the fit as well as the records' own.
    std, correlation = np.sqrt(np.abs(squares)), np.zeros((width, width))
    correlation[second, first] = ratio(products, std[first] * std[second])
    if not (np.isfinite(std).all() and (np.abs(correlation) <= 1.001).all()):
        raise ValueError("the summary's cross-products are not those of any records")
    values, vectors = np.linalg.eigh(correlation)
    rows = (vectors * np.sqrt(np.maximum(values, 0.0))).T * std
    return replace(
        summary,
        moments=replace(summary.moments, deviations=Deviations.complete(rows, np.zeros(width, np.int64))),
    )
