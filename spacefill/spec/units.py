"""Each column's centre and spread, and the outliers that must not distort them."""

from typing import NamedTuple

import numpy as np

# This share of a column's values may be outliers at each end, or this many if that is more.
TAIL_SHARE, TAIL_COUNT = 0.01, 5
# A value is far out beyond a gap of this many times the span of the values before it.
OUTLIER_GAP = 1.5
# The usual values span at most this many scales, so that a rare flag does not outweigh all else.
WIDEST = 10
# Far rows are a group, and so data, if each has this many others nearer than half its distance
# from the centre. Two may lie together by chance.
COMPANIONS = 2
MOST_COMPARED = 2000  # Far rows that each is compared with, so that the time stays linear.
MOST_OUTLIERS = 0.05  # As a share of all rows, or one row.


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
        column = column[~np.isnan(column)]
        low, high = map(float, _usual_range(column))
        span = high - low
        if span == 0:
            centre[index], scales[index] = low, abs(low) or 1.0
            continue
        clipped = (np.clip(column.astype(np.float64), low, high) - low) / span
        centre[index] = low + span * clipped.mean()
        scales[index] = span * max(clipped.std(), 1 / WIDEST)
    return centre, scales


def is_far_out(rows: np.ndarray) -> np.ndarray:
    """Which rows hold a value far beyond the rest of its column. A long tail has no such gap."""
    far_out = np.zeros(len(rows), bool)
    for column in rows.T:
        low, high = _usual_range(column)
        for values, near, far in ((column, high, low), (-column, -low, -high)):
            tail = np.unique(np.append(values[values > near], near)).astype(np.float64)
            beyond = tail[1:][np.diff(tail) > OUTLIER_GAP * (tail[:-1] - far)]
            far_out |= values >= beyond.min(initial=np.inf)
    return far_out


def find_outliers(rows: np.ndarray) -> np.ndarray:
    """Which rows are far out and isolated."""
    far_out, found = np.flatnonzero(is_far_out(rows)), np.zeros(len(rows), bool)
    if len(far_out) == 0:
        return found
    centre, scales = centre_and_scales(rows)
    points = ((rows[far_out] - centre) / scales).clip(-1e100, 1e100)
    others, reaches = points[:: -(-len(points) // MOST_COMPARED)], np.linalg.norm(points, axis=1)
    near = [
        np.count_nonzero(np.linalg.norm(others - point, axis=1) < reach / 2)
        for point, reach in zip(points, reaches, strict=True)
    ]
    isolated = np.flatnonzero(np.array(near) <= COMPANIONS)  # A row is near itself too.
    furthest = isolated[np.argsort(-reaches[isolated])]
    found[far_out[furthest[: max(int(MOST_OUTLIERS * len(rows)), 1)]]] = True
    return found
