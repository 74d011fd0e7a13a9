"""Finding the numbers whose range depends on a code."""

import dataclasses

import numpy as np

from .atoms import tally
from .grids import widened
from .maps import LARGEST, ColumnMaps

# A level gets a range of its own if it has this many rows, and they keep clear of this share of the
# column. With fewer rows a range would cut off real tails, and a wider one is no rule.
FEWEST_ROWS, CLEAR_SHARE = 40, 0.6
FIRST_LOOK, FEWEST_SEEN = 2000, 8  # Rows that are tried first, and those a level needs among them.


def with_ranges(maps: ColumnMaps, rows: np.ndarray, levels: np.ndarray) -> ColumnMaps:
    """`levels` has each cell's level, in the network's order. Rows are in random order."""
    numbers = np.flatnonzero(~maps.all_levels & ~maps.fixed & (maps.keys < 0))
    keys = np.flatnonzero(maps.all_levels & (maps.keys < 0))
    if not (len(keys) and len(numbers)):
        return maps
    columns, pairs, ranges = rows.T[maps.order[numbers]], [], [np.empty((0, 2))]
    first = columns[:, :FIRST_LOOK]
    ranks = np.array(
        [np.searchsorted(np.sort(own), own) / max(np.sum(own == own), 1) for own in first]
    )
    ranks[np.isnan(first)] = np.nan
    for key in keys:
        codes = levels[:, key]
        is_common = np.bincount(codes[codes >= 0], minlength=maps.levels[key]) >= FEWEST_ROWS
        narrow = _narrow(ranks, codes[:FIRST_LOOK], is_common)
        if not narrow.any():
            continue
        order = np.argsort(codes)
        groups = np.split(order, np.searchsorted(codes[order], np.arange(len(is_common))))[1:]
        for i in np.flatnonzero(narrow.any(axis=1)):
            own, column = np.tile([-LARGEST, LARGEST], (len(is_common), 1)), widened(columns[i])
            for level in np.flatnonzero(narrow[i]):
                if np.sum(~np.isnan(values := column[groups[level]])) >= FEWEST_ROWS:
                    own[level] = tally(values).bounds()
            pairs.append((key, numbers[i]))
            ranges.append(own)
    coded = np.array(pairs, np.int64).reshape(-1, 2)
    return dataclasses.replace(maps, coded=coded, ranges=np.concatenate(ranges))


def _narrow(ranks: np.ndarray, codes: np.ndarray, is_common: np.ndarray) -> np.ndarray:
    """(columns, levels): whether a common level's rows span few of the column's ranks."""
    order = np.argsort(codes)
    seen, starts, counts = np.unique(codes[order], return_index=True, return_counts=True)
    spans = np.fmax.reduceat(ranks[:, order], starts, 1) - np.fmin.reduceat(
        ranks[:, order], starts, 1
    )
    narrow, is_telling = (
        np.zeros((len(ranks), len(is_common)), bool),
        (seen >= 0) & (counts >= FEWEST_SEEN),
    )
    narrow[:, seen[is_telling]] = spans[:, is_telling] <= 1 - CLEAR_SHARE
    return narrow & is_common
