"""Which rows train, which tell when to stop, and which are kept for the final score."""

from typing import NamedTuple

import numpy as np

MOST_SET_ASIDE = 5000  # This many rows already make a score as precise as anyone needs.
# Equal rows are copies if independent columns would repeat the row with under this probability.
COINCIDENCE = 0.05
# A row is a common value, and not a copied one, if it repeats far more than the median row does,
# or often enough to fill much of a part that is set aside.
MOST_OVER_USUAL, MOST_SHARE, MOST_COPIES = 10, 0.05, MOST_SET_ASIDE // 10
# If distinct rows repeat unevenly and CODE_ROWS times on average, they may be codes. If the median
# one repeats over MOST_USUAL times, the table has few values, and setting one aside would lose it.
CODE_ROWS, MOST_USUAL = 3, 20


class Split(NamedTuple):
    """Row numbers from 0, each part in random order."""

    held_out: np.ndarray
    validation: np.ndarray
    training: np.ndarray


def split_rows(rows: np.ndarray, held_out: int, validation: int, rng: np.random.Generator) -> Split:
    """Set about so many rows aside. Copies of a row stay together, or scores would flatter."""
    return cut_rows(find_originals(rows), held_out, validation, rng)


def cut_rows(
    originals: np.ndarray, held_out: int, validation: int, rng: np.random.Generator,
    rare: np.ndarray | None = None,
) -> Split:  # fmt: skip
    """The split of rows with these `originals`. A part grows to take in its last row's copies.

    The rows with the indices `rare` are stratified, so that each part gets its share of them.
    """
    order, turns = rng.permutation(len(originals)), np.empty(len(originals))
    turns[order] = np.arange(len(order))
    if rare is not None and len(rare):
        turns[rare] = (rng.permutation(len(rare)) + rng.random()) * len(turns) / len(rare)
    shared_turns = turns[originals]  # Each copy takes the turn of its original.
    ordered, last_turns, end = np.sort(shared_turns), [], 0
    for size in (held_out, validation):
        end = min(end + min(size, MOST_SET_ASIDE), len(ordered))
        last_turns.append(ordered[end - 1] if end else -1)
        end = int(np.searchsorted(ordered, last_turns[-1], "right"))
    parts = np.searchsorted(last_turns, shared_turns[order])
    return Split(*(order[parts == part] for part in range(3)))


def find_originals(rows: np.ndarray) -> np.ndarray:
    """For each row, the index of its first copy, or its own index if it is not a copy."""
    indices = np.arange(len(rows))
    cells = np.add(rows, 0.0, dtype=np.float64)  # Adding turns -0 into 0.
    cells[np.isnan(cells)] = np.inf
    # Sorting one hash is many times quicker than sorting rows.
    bits = cells.view(np.uint64)
    multipliers = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64)
    hashes = ((bits ^ (bits >> np.uint64(32))) * (2 * multipliers + 1)).sum(axis=1)
    if np.diff(np.sort(hashes)).all():
        return indices
    _, firsts, groups, counts = np.unique(hashes, True, True, True)
    # Each distinct row's probability, if the columns were independent.
    probabilities, all_dense, has_code = np.ones(len(firsts)), True, False
    for column in cells.T:
        values, ties = np.unique(column, return_counts=True)
        is_dense = _fills_its_grid(values[np.isfinite(values)])
        alike = ties[np.searchsorted(values, column[firsts])]
        # Among scattered values, a row's own copies are no evidence that its value is common.
        probabilities *= (alike if is_dense else alike - counts) / len(rows)
        all_dense &= is_dense
        has_code |= is_dense and len(values) == len(firsts)
    # If a column of codes determines the whole row, rows repeat as its codes do, and are no copies.
    is_uneven = counts.mean() >= CODE_ROWS and counts.min() < counts.max()
    is_common = has_code or np.median(counts) > MOST_USUAL
    if (has_code and all_dense) or (is_uneven and is_common):
        return indices
    most = min(MOST_OVER_USUAL * np.median(counts), MOST_SHARE * len(rows), MOST_COPIES)
    copied = (counts > 1) & (counts <= most) & (probabilities * len(rows) < COINCIDENCE)
    return np.where(copied[groups], firsts[groups], indices)


def _fills_its_grid(values: np.ndarray) -> bool:
    """Whether sorted values fill half or more of an even grid, as codes and counts do."""
    return len(values) < 3 or bool(np.ptp(values) <= 2 * len(values) * np.diff(values).min())
