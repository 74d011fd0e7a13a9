"""Which rows train, which tell when to stop, and which are kept for the final score."""

from typing import NamedTuple

import numpy as np

MOST_SET_ASIDE = 5000  # More would narrow the scores' errors beyond any use.
# Equal rows are copies if chance would give another such row less often than this.
CHANCE = 0.05
# Far more equal rows than usual, or a large share of the table, are a common value and not copies.
MOST_OVER_USUAL, MOST_SHARE = 10, 0.05


class Split(NamedTuple):
    """Row numbers from 0, each part in random order."""

    held_out: np.ndarray
    validation: np.ndarray
    training: np.ndarray


def split_rows(rows: np.ndarray, held_out: int, validation: int, rng: np.random.Generator) -> Split:
    """Set about so many rows aside. Copies of a row stay together, or scores would flatter."""
    order = rng.permutation(len(rows))
    cuts = np.cumsum([min(held_out, MOST_SET_ASIDE), min(validation, MOST_SET_ASIDE)])
    original = _originals(rows)
    if original is None:
        return Split(*np.split(order, cuts))
    turns = np.argsort(order)[original]  # Each copy takes the turn of its original.
    ordered = np.sort(turns)
    limits = [ordered[cut - 1] if cut else -1 for cut in cuts]
    parts = np.searchsorted(limits, turns[order])
    return Split(*(order[parts == part] for part in range(3)))


def _originals(rows: np.ndarray) -> np.ndarray | None:
    """For each row, the first of its copies. None if no row has any."""
    cells = np.where(np.isnan(rows), np.inf, rows + 0.0).astype(np.float64)
    # Sorting one hash is many times quicker than sorting rows.
    bits = cells.view(np.uint64)
    multipliers = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64)
    hashes = ((bits ^ (bits >> np.uint64(32))) * (2 * multipliers + 1)).sum(axis=1)
    if np.diff(np.sort(hashes)).all():
        return None
    _, firsts, groups, counts = np.unique(hashes, True, True, True)
    shares, all_dense, most_values = np.ones(len(firsts)), True, 0
    for column in cells.T:
        values, ties = np.unique(column, return_counts=True)
        is_dense = _fills_its_grid(values[np.isfinite(values)])
        alike = ties[np.searchsorted(values, column[firsts])]
        # Among scattered values, a row's own copies are no evidence that its value is common.
        shares *= (alike if is_dense else alike - counts) / len(rows)
        all_dense, most_values = all_dense and is_dense, max(most_values, len(values))
    if all_dense and most_values == len(firsts):  # One code fixes the row, and codes do repeat.
        return None
    most = min(MOST_OVER_USUAL * np.median(counts), MOST_SHARE * len(rows))
    copied = (counts > 1) & (counts <= most) & (shares * len(rows) < CHANCE)
    return np.where(copied[groups], firsts[groups], np.arange(len(rows))) if copied.any() else None


def _fills_its_grid(values: np.ndarray) -> bool:
    """Whether sorted values take half or more of evenly spaced places, as codes and counts do."""
    return len(values) < 3 or bool(np.ptp(values) <= 2 * len(values) * np.diff(values).min())
