"""Whole rows drawn from the start, which hold the network to it where the table has no whole rows.

Filling gaps asks the map about rows with no missing cell. If training rows hardly ever look like
that, what the network learns from them is wrong there, while the start is right.
"""

import numpy as np

from spacefill.flow.network import Flow
from spacefill.kernels.flow.inverse import COMPLETE

ANCHORS_PER_ROW, COUNTED_ROWS = 0.2, 20_000
SCARCITY = 4  # The weight is this power of the share of rows that miss an earlier cell.
LEAST_WEIGHT = 0.01


def anchor_rows(start: Flow, rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The anchors for these training rows, and the weight of each column's loss in them."""
    is_missing = np.isnan(rows[:COUNTED_ROWS, start.maps.order])
    weights = np.r_[0, np.logical_or.accumulate(is_missing, axis=1).mean(axis=0)[:-1]] ** SCARCITY
    if weights.max() < LEAST_WEIGHT:
        return rows[:0], weights
    count = int(ANCHORS_PER_ROW * weights.max() * len(rows))
    z = np.random.default_rng(seed).standard_normal((count, start.inputs), np.float32)
    return start.passes.inverse(z, COMPLETE)[0], weights / weights.max()
