"""Finding the columns that a code fixes: groups of one-hot columns, and lookups.

Columns are rows of an array here, and a gap is NaN.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .atoms import Tally

CONVINCING = 30  # The nats by which a rule must beat chance. That allows for many pairs of columns.
MOST_CODES, ROWS_PER_CODE = 5000, 4
FIRST_LOOK = 64  # Pairs of rows that are compared before all of them are.


class Lookup(NamedTuple):
    """A column's value for each of its key's values."""

    key: int
    table: np.ndarray


def find_one_hot(columns: np.ndarray, candidates: Sequence[int]) -> list[list[int]]:
    """Groups of flags of which no row has two. A group may lack one, as with `drop_first`."""
    flags = [j for j in candidates if np.isin(columns[j, :FIRST_LOOK], (0, 1)).all()]
    flags = [j for j in flags if ((columns[j] == 0) | (columns[j] == 1)).all()]
    ones, rows = columns[flags].astype(np.float32), columns.shape[1]
    together = ones @ ones.T
    counts, free, groups = np.diag(together), np.ones(len(flags), bool), []
    # An encoder puts a whole group side by side. Any others are gathered from their commonest flag.
    for order, is_whole in (
        (np.arange(len(flags)), True),
        (np.argsort(-counts, kind="stable"), False),
    ):
        for start in range(len(order)):
            group = _gathered(together, order[start:][free[order[start:]]], is_whole)
            covered = counts[group].sum(dtype=np.float64)
            by_chance = (covered**2 - (counts[group].astype(float) ** 2).sum()) / 2 / rows
            if len(group) > 1 and (covered == rows or (not is_whole and by_chance > CONVINCING)):
                groups.append(sorted(flags[i] for i in group))
                free[group] = False
    return groups


def _gathered(together: np.ndarray, order: np.ndarray, adjacent: bool) -> list[int]:
    group, clashes = [], np.zeros(len(together), bool)
    for i in order:
        if not clashes[i]:
            group.append(i)
            clashes |= together[i] > 0
        elif adjacent:
            break
    return group


def can_be_key(found: Tally) -> bool:
    few = len(found.values) <= min(MOST_CODES, found.counts.sum() / ROWS_PER_CODE)
    return few and found.repeats()


def find_lookups(
    columns: np.ndarray, keys: Sequence[int], tallies: Mapping[int, Tally], is_label: np.ndarray
) -> dict[int, Lookup]:
    """The columns of `tallies` that one of the `keys` fixes, wherever both are known.

    Earlier keys are preferred. A lookup holds no number that only one row has.
    """
    found: dict[int, Lookup] = {}
    for key in keys:
        values = tallies[key].values
        others = [
            j for j, own in tallies.items()
            if j != key and j not in found and len(own.values) <= len(values)
            and all(j != lookup.key for lookup in found.values())
            and own.counts.max() > 1
        ]  # fmt: skip
        if key in found or not others:
            continue
        for j in _agreeing(columns, key, others):
            table = _table(
                codes_of(columns[key], tallies[key]), len(values), columns[j], tallies[j]
            )
            if table is not None:
                found[j] = Lookup(key, table if is_label[j] else _shared(table, tallies[j]))
    return found


def _shared(table: np.ndarray, own: Tally) -> np.ndarray:
    """The table, with each number that only one row has replaced by the nearest that several do."""
    common = own._replace(values=own.values[own.counts > 1])
    nearest = common.values[codes_of(table, common)] + own.origin
    return np.where(own.counts[codes_of(table, own)] > 1, table, nearest)


def _agreeing(columns: np.ndarray, key: int, others: list[int]) -> list[int]:
    """Those that are equal in a few pairs of rows whose keys are equal."""
    order = np.argsort(columns[key, : 16 * FIRST_LOOK], kind="stable")
    twins = np.flatnonzero(np.diff(columns[key, order]) == 0)
    twins = twins[:: len(twins) // FIRST_LOOK + 1]
    differences = (columns[:, order[twins]] - columns[:, order[twins + 1]])[others]
    return [j for j, own in zip(others, differences, strict=True) if not (np.abs(own) > 0).any()]


def codes_of(column: np.ndarray, found: Tally) -> np.ndarray:
    """The place of each cell's value among those `found`, or -1 for a gap."""
    between = found.values[:-1] / 2 + found.values[1:] / 2
    return np.where(np.isnan(column), -1, np.searchsorted(between, column - found.origin))


def _table(codes: np.ndarray, count: int, column: np.ndarray, own: Tally) -> np.ndarray | None:
    both = (codes >= 0) & ~np.isnan(column)
    codes, column, table = codes[both], column[both], np.full(count, np.nan)
    table[codes] = column
    if not np.array_equal(table[codes], column):
        return None
    # Each row after a code's first had to agree with it by chance.
    repeats, seen = np.bincount(codes, minlength=count) - 1, ~np.isnan(table)
    shares = own.counts[codes_of(table[seen], own)] / len(column)
    if -(repeats[seen] * np.log(np.minimum(shares, 1))).sum() < CONVINCING:
        return None
    return np.where(seen, table, own.values[own.counts.argmax()] + own.origin)
