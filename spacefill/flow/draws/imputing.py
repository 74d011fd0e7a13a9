"""Filling missing cells from the known cells of their rows."""

from collections.abc import Callable, Iterator

import numpy as np

from spacefill.base.seeds import key
from spacefill.flow.maps import ColumnMaps
from spacefill.flow.passes import Passes
from spacefill.kernels.flow.inverse import COMPLETE
from spacefill.kernels.flow.summaries import MEAN, MODE
from spacefill.tables import Schema

from .contexts import contexts_for
from .pools import DRAWS, answers, row_seeds, told_apart

# The effective sample sizes: for a draw, a mean and a median, beyond another quantile, and at most.
FOR_DRAW, FOR_MEAN, FOR_MEDIAN, IN_TAIL, MOST_WANTED = 24, 32, 48, 6, 1000
CHUNK_ROWS, CHUNK_CELLS = 4000, 2**22


def imputed(
    passes: Passes,
    schema: Schema,
    given: np.ndarray,
    statistic: float | None,
    seed: int,
    progress: Callable[[int, int], object] | None = None,
) -> np.ndarray:
    """The rows with each missing number's quantile or MEAN, or with a random draw for None."""
    maps, rows = passes.maps, given.copy()
    labels, groups = np.array([len(column.labels) for column in schema.used]), list(_one_hot(maps))
    needy = np.flatnonzero(np.isnan(rows).any(axis=1))
    seeds = row_seeds(rows[needy], key(seed, "impute"))
    if statistic is None:
        seeds, wanted, statistics = told_apart(seeds), FOR_DRAW, DRAWS
    else:
        tail = 0.5 if statistic == MEAN else min(statistic, 1 - statistic)
        fewest = FOR_MEAN if statistic == MEAN else FOR_MEDIAN
        wanted = int(np.clip(IN_TAIL / max(tail, 1e-9), fewest, MOST_WANTED))
        statistics = np.where(labels > 0, MODE, statistic)
        for group in groups if tail == 0.5 else ():
            statistics[group] = MEAN
    seeds, firsts, copies = np.unique(seeds, return_index=True, return_inverse=True)
    filled = rows[needy[firsts]]
    size = min(CHUNK_ROWS, CHUNK_CELLS // (maps.width + len(maps.rules.lookups)) + 1)
    for start in range(0, len(filled), size):
        cells = filled[start : start + size]
        # A label that was never seen says nothing, but it is not filled either.
        contexts = contexts_for(maps, cells, ~np.isnan(cells) & ((cells < labels) | (labels == 0)))
        job = np.arange(len(cells)), seeds[start : start + size], COMPLETE, wanted, statistics
        found = _in_range(maps, answers(passes, contexts, *job)[0][:, 0])
        for group in groups if statistic in (0.5, MEAN) else ():
            found[:, group] = np.eye(len(group))[
                np.fmax(found[:, group], 2 * cells[:, group]).argmax(axis=1)
            ]
        if statistic == MEAN:
            found = _on_grids(maps, found)
        np.copyto(cells, found, where=np.isnan(cells))
        if progress:
            progress(start + len(cells), len(filled))
    rows[needy] = filled[copies]
    return rows


def _in_range(maps: ColumnMaps, rows: np.ndarray) -> np.ndarray:
    """Clip cells to their columns' ranges. An exact relation outranks a range, but not a sign."""
    rules, is_bound = maps.rules, np.zeros(maps.width, bool)
    for j in rules.derived[rules.is_exact[rules.derived]]:
        is_bound[maps.order[[j, *rules.sources_of(j)[0]]]] = True
    clipped = rows.clip(*rules.bounds[:, maps.positions])
    return np.where(is_bound & (np.sign(rows) == np.sign(clipped)), rows, clipped)


def _on_grids(maps: ColumnMaps, rows: np.ndarray) -> np.ndarray:
    """Round each column to its decimals."""
    scales = maps.rules.raw_grid[maps.positions]
    return np.divide(np.rint(rows * scales), scales, out=rows, where=scales > 0) + 0.0


def _one_hot(maps: ColumnMaps) -> Iterator[np.ndarray]:
    """The groups of flags that sum to 1. Their medians could all be 0, so the likeliest is set."""
    rules, curves = maps.rules, maps.curves
    is_flag = (rules.bounds.T == (0, 1)).all(axis=1) & (rules.raw_grid == 1)
    for j in rules.derived[is_flag[rules.derived]]:
        sources, weights = rules.sources_of(j)
        sums_to_one = rules.is_exact[j] and 1 in curves.value[curves.knots_of(j)] + curves.origin[j]
        is_code = j in rules.keys and curves.level_values(j).min() == 1
        if is_code or (sums_to_one and is_flag[sources].all() and (weights == -1).all()):
            yield maps.order[[j, *sources]]
