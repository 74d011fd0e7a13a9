"""Each column's centre and spread, taken so that outliers do not distort them."""

import numpy as np

# This share of a column's values may be outliers at each end, or this many if that is more.
TAIL_SHARE, TAIL_COUNT = 0.01, 5
# The usual values span at most this many scales, so that a rare flag does not outweigh all else.
WIDEST = 10


def usual_range(column: np.ndarray) -> tuple[float, float]:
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
        low, high = map(float, usual_range(column))
        span = high - low
        if span == 0:
            centre[index], scales[index] = low, abs(low) or 1.0
            continue
        clipped = (np.clip(column.astype(np.float64), low, high) - low) / span
        centre[index] = low + span * clipped.mean()
        scales[index] = span * max(clipped.std(), 1 / WIDEST)
    return centre, scales
