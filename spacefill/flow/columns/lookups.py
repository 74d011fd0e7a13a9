"""Finding lookups: columns whose value a key fixes, as a town fixes its region.

Columns are rows of an array here, and a missing cell is NaN.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .atoms import Tally

CONVINCING = 30  # The nats by which a rule must beat chance. That allows for many pairs of columns.
MOST_CODES, ROWS_PER_CODE = 5000, 4  # For a column of numbers to be a key.
FIRST_LOOK = 64  # Pairs of rows that are compared before all of them are.


class Lookup(NamedTuple):
    """A column's value for each of its key's values."""

    key: int
    table: np.ndarray


def can_be_key(found: Tally) -> bool:
    few = len(found.values) <= min(MOST_CODES, found.counts.sum() / ROWS_PER_CODE)
    return few and found.repeats() and not found.is_id()


def find_lookups(
    columns: np.ndarray, keys: Sequence[int], tallies: Mapping[int, Tally], is_label: np.ndarray
) -> dict[int, Lookup]:
    """The columns of `tallies` that one of the `keys` fixes, wherever both are known.

    Earlier keys are preferred. A lookup holds no number that only one row has.
    """
    found: dict[int, Lookup] = {}
    for key in keys:
        values, taken = tallies[key].values, {key, *found, *(known.key for known in found.values())}
        others = [
            j
            for j, other in tallies.items()
            if j not in taken and len(other.values) <= len(values) and other.counts.max() > 1
        ]
        if key in found or not others:
            continue
        for j in _agreeing(columns, key, others):
            table = _table(
                codes_of(columns[key], tallies[key]), len(values), columns[j], tallies[j]
            )
            if table is not None:
                found[j] = Lookup(key, table if is_label[j] else _shared(table, tallies[j]))
    return found


def _shared(table: np.ndarray, found: Tally) -> np.ndarray:
    """The table, with each number that only one row has replaced by the nearest that several do."""
    common = found._replace(values=found.values[found.counts > 1])
    nearest = common.values[codes_of(table, common)] + found.origin
    return np.where(found.counts[codes_of(table, found)] > 1, table, nearest)


def _agreeing(columns: np.ndarray, key: int, others: list[int]) -> list[int]:
    """A quick filter: the columns that are equal in a few pairs of rows whose keys are equal."""
    order = np.argsort(columns[key, : 16 * FIRST_LOOK], kind="stable")
    twins = np.flatnonzero(np.diff(columns[key, order]) == 0)
    twins = twins[:: len(twins) // FIRST_LOOK + 1]
    differences = (columns[:, order[twins]] - columns[:, order[twins + 1]])[others]
    return np.compress(~(np.abs(differences) > 0).any(axis=1), others).tolist()


def codes_of(column: np.ndarray, found: Tally) -> np.ndarray:
    """The index of each cell's value among those `found`, or -1 if it is missing."""
    between = found.values[:-1] / 2 + found.values[1:] / 2
    return np.where(np.isnan(column), -1, np.searchsorted(between, column - found.origin))


def _table(codes: np.ndarray, count: int, column: np.ndarray, found: Tally) -> np.ndarray | None:
    """The column's value for each code, or None if the codes do not clearly fix it."""
    both = (codes >= 0) & ~np.isnan(column)
    codes, column, table = codes[both], column[both], np.full(count, np.nan)
    table[codes] = column
    if not np.array_equal(table[codes], column):
        return None
    # Each row after a code's first had to agree with it by chance.
    repeats, seen = np.bincount(codes, minlength=count) - 1, ~np.isnan(table)
    shares = found.counts[codes_of(table[seen], found)] / len(column)
    if -(repeats[seen] * np.log(np.minimum(shares, 1))).sum() < CONVINCING:
        return None
    return np.where(seen, table, found.values[found.counts.argmax()] + found.origin)
