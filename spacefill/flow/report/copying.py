"""Finding the columns whose values samples take together from a few real rows."""

import numpy as np

from spacefill.tables.column import FEWEST_ROWS_PER_LABEL

MOST_ROWS, MOST_ANCHORS = 200_000, 50
CLEAR_EXCESS = 0.1  # Of the share of samples that match, over the share that match a neighbour.


def copied_together(generated: np.ndarray, training: np.ndarray) -> list[int]:
    """An *anchor* is a column whose values each have few rows. Another column is copied with it if
    samples share its value with their anchor's row more often than with the next value's row."""
    training, copied = training[:MOST_ROWS], set[int]()
    anchors = []
    for j, column in enumerate(training.T):
        values, firsts, counts = np.unique(column, return_index=True, return_counts=True)
        found = np.searchsorted(values, generated[:, j]).clip(max=len(values) - 1)
        is_rare = (values[found] == generated[:, j]) & (counts[found] < FEWEST_ROWS_PER_LABEL)
        if is_rare.mean() > CLEAR_EXCESS:
            anchors.append((j, is_rare, firsts[found[is_rare]], np.roll(firsts, 1)[found[is_rare]]))
    for j, is_rare, rows, neighbours in sorted(anchors, key=lambda a: -a[1].sum())[:MOST_ANCHORS]:
        matches = [(generated[is_rare] == training[own]).sum(axis=0) for own in (rows, neighbours)]
        # With few anchor values, some excess comes by chance.
        limit = CLEAR_EXCESS * len(generated) + 2 * len(rows) / np.sqrt(len(set(rows)))
        others = set(np.flatnonzero(matches[0] - matches[1] > limit).tolist()) - {j}
        if others:
            copied |= {j, *others}
    return sorted(copied)
