"""Each column's centre and spread, and the wild rows that must not distort them."""

from typing import NamedTuple

import numpy as np

# This share of a column's values may be wild at each end, or this many if that is more.
TAIL_SHARE, TAIL_COUNT = 0.01, 5
# A value is wild beyond a gap of this many times the span of the values before it.
WILD_GAP = 1.5
# The usual values span at most this many scales, so that a rare flag does not outweigh all else.
WIDEST = 10


class Units(NamedTuple):
    """What a run keeps of its table. Without scales, distances are in the table's own units."""

    columns: tuple[str, ...] | None = None
    centre: tuple[float, ...] | None = None
    scales: tuple[float, ...] | None = None


def _usual_range(column: np.ndarray) -> tuple[float, float]:
    """All but the tails. Ties at the median do not count, or rare ones among zeros would be cut."""
    median = np.partition(column, len(column) // 2)[len(column) // 2]
    others = column[column != median]
    if len(others) == 0:
        return median, median
    tail = min(max(round(TAIL_SHARE * len(others)), TAIL_COUNT), len(others) // 10)
    low, high = np.partition(others, [tail, -1 - tail])[[tail, -1 - tail]]
    return min(low, median), max(high, median)


def centre_and_scales(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each column, with its tails pulled in to the usual range."""
    centre, scales = np.empty((2, rows.shape[1]))
    for index, column in enumerate(rows.T):
        low, high = map(float, _usual_range(column))
        span = high - low
        if span == 0:
            centre[index], scales[index] = low, abs(low) or 1.0
            continue
        tamed = (np.clip(column.astype(np.float64), low, high) - low) / span
        centre[index] = low + span * tamed.mean()
        scales[index] = span * max(tamed.std(), 1 / WIDEST)
    return centre, scales


def is_wild(rows: np.ndarray) -> np.ndarray:
    """Which rows hold a value far beyond the rest of its column. A long tail has no such gap."""
    wild = np.zeros(len(rows), bool)
    for column in rows.T:
        low, high = _usual_range(column)
        for values, near, far in ((column, high, low), (-column, -low, -high)):
            tail = np.unique(np.append(values[values > near], near)).astype(np.float64)
            beyond = tail[1:][np.diff(tail) > WILD_GAP * (tail[:-1] - far)]
            wild |= values >= beyond.min(initial=np.inf)
    return wild
