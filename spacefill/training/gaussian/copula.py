"""The rows that likelihood training draws from, and the Gaussian copula that it starts at."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from spacefill.kernels.flow.passes import FARTHEST_LEVEL, LIFT, flow_intervals
from spacefill.model.flow.fitting import fit_column_maps
from spacefill.model.flow.maps import ColumnMaps
from spacefill.model.flow.ranges import with_ranges
from spacefill.model.flow.wiring import tables_for, wire
from spacefill.tables import Schema

MOST_MAPPED_ROWS = 100_000  # More would refine the curves by less than the network can.
FOLDS, MOST_WHITENED_ROWS = 5, 20_000
SHRINKAGES = np.geomspace(1e-6, 1, 31)


def cell_intervals(maps: ColumnMaps, rows: np.ndarray) -> np.ndarray:
    """(rows, columns, 3), as `flow_intervals` fills it."""
    intervals = np.empty((*rows.shape, 3), np.uint32)
    tables = tables_for(maps, wire(maps, (maps.width, maps.width)))
    flow_intervals(*tables, np.ascontiguousarray(rows), intervals)
    return intervals


def levels_in(intervals: np.ndarray) -> np.ndarray:
    return intervals[..., 2].astype(np.int64) - LIFT


def fit_maps(
    rows: np.ndarray, schema: Schema, given: Sequence[int], rng: np.random.Generator
) -> ColumnMaps:
    """Column maps and their whitening, for rows in random order."""
    from scipy.special import ndtri

    rows = rows[:MOST_MAPPED_ROWS]
    maps = fit_column_maps(rows, schema, given)
    intervals = cell_intervals(maps, rows if maps.all_levels.any() else rows[:MOST_WHITENED_ROWS])
    maps, intervals = with_ranges(maps, rows, levels_in(intervals)), intervals[:MOST_WHITENED_ROWS]
    low, length, levels = intervals[..., 0].T, intervals[..., 1].T, levels_in(intervals).T
    scores = ndtri((low + 0.5 + length * rng.random(low.shape)) / 2**32)
    atoms, free = maps.atoms[:, None], ~maps.fixed
    is_atom, is_gap = (levels >= 0) & (levels < atoms), levels > atoms
    scores = np.where(is_atom, scores.clip(-FARTHEST_LEVEL, FARTHEST_LEVEL), scores)
    is_fitted = ~is_gap & (~is_atom | maps.all_levels[:, None])
    matrix = np.eye(maps.width)
    matrix[np.ix_(free, free)] = whitening(scores[free], is_fitted[free], is_gap[free])
    return dataclasses.replace(maps, whitening=matrix)


def whitening(scores: np.ndarray, is_fitted: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """The lower triangular matrix that whitens centred columns.

    Each of its rows suits the cells that are fitted. As in the kernels, a gap counts as what the
    earlier columns predict.
    """
    scores, lacking = scores * ~is_gap, np.flatnonzero(~is_fitted.all(axis=1))
    shrinkage, own_rows = _best_shrinkage(scores), []
    for j in lacking:
        known = scores[: j + 1, is_fitted[j]]
        own_rows.append(
            row := _whitening(known, max(shrinkage, (j + 1) / (j + 1 + len(known.T))))[j]
        )
        scores[j, is_gap[j]] = row[:j] @ scores[:j, is_gap[j]] / -row[j]
    matrix = _whitening(scores, _best_shrinkage(scores) if len(lacking) else shrinkage)
    for j, row in zip(lacking, own_rows, strict=True):
        matrix[j, : j + 1] = row
    return matrix


def _whitening(scores: np.ndarray, shrinkage: float) -> np.ndarray:
    products = scores @ scores.T / max(scores.shape[1], 1)
    covariance = (1 - shrinkage) * products + shrinkage * np.eye(len(scores))
    return np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))


def _best_shrinkage(scores: np.ndarray) -> float:
    """How far toward I cross-validation likes their covariance best."""
    products, losses = scores @ scores.T, np.zeros(len(SHRINKAGES))
    for fold in np.array_split(scores, FOLDS, axis=1):
        own, count = fold @ fold.T, fold.shape[1]
        variances, axes = np.linalg.eigh((products - own) / (scores.shape[1] - count))
        shrunk = np.outer(1 - SHRINKAGES, variances) + SHRINKAGES[:, None]
        squares = (axes * (own @ axes)).sum(axis=0)
        losses += (squares / shrunk + count * np.log(shrunk)).sum(axis=1)
    return float(SHRINKAGES[losses.argmin()])
