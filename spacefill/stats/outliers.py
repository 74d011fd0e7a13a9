"""The rows that lie both far out and alone."""

import numpy as np

from .scales import centre_and_scales, usual_range

# A value is far out beyond a gap of this many times the span of the values before it.
OUTLIER_GAP = 1.5
# Far rows are a group, and so data, if each has this many others nearer than half its distance
# from the centre. Two may lie together by chance.
COMPANIONS = 2
MOST_COMPARED = 2000  # Far rows that each is compared with, so that the time stays linear.
MOST_OUTLIERS = 0.05  # As a share of all rows, or one row.


def is_far_out(rows: np.ndarray) -> np.ndarray:
    """Which rows hold a value far beyond the rest of its column. A long tail has no such gap."""
    far_out = np.zeros(len(rows), bool)
    for column in rows.T:
        low, high = usual_range(column)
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
