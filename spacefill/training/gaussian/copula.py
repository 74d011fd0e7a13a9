"""The rows that likelihood training draws from, and the whitening that starts and ends it."""

import numpy as np

from spacefill.model.column_maps import ColumnMaps

FOLDS, MOST_ROWS = 5, 50_000
SHRINKAGES = np.geomspace(1e-6, 1, 31)
CHUNK_VALUES = 2**16


def tie_intervals(maps: ColumnMaps, rows: np.ndarray) -> np.ndarray:
    """(rows, columns, 2): where each value's probability starts, and its length, in 2^-32."""
    from scipy.special import ndtr

    ties = np.empty((*rows.shape, 2), np.uint32)
    size = max(CHUNK_VALUES // rows.shape[1], 256)
    for start in range(0, len(rows), size):
        part = rows[start : start + size].T
        low, high = ndtr(maps.places(part, 0.0).low), ndtr(maps.places(part, 1.0).high)
        ties[start : start + size] = np.array([low, np.maximum(high - low, 0)]).T * (2**32 - 1)
    return ties


def spread_ties(ties: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(columns, rows) on the normal scale, from the first MOST_ROWS of `tie_intervals`."""
    from scipy.special import ndtri

    low, length = ties[:MOST_ROWS].T
    return ndtri((low + 0.5 + length * rng.random(low.shape)) / 2**32)


def whitening(columns: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The lower triangular matrix that whitens the centred `columns` that are not `fixed`.

    Their covariance is shrunk toward I by the amount that cross-validation likes best.
    """
    u, matrix = columns[~fixed], np.eye(len(fixed))
    products, losses = u @ u.T, np.zeros(len(SHRINKAGES))
    for fold in np.array_split(u, FOLDS, axis=1):
        variances, axes = np.linalg.eigh((products - fold @ fold.T) / (u.shape[1] - fold.shape[1]))
        shrunk = np.outer(1 - SHRINKAGES, variances) + SHRINKAGES[:, None]
        squares = np.square(axes.T @ fold).sum(axis=1)
        losses += (squares / shrunk + fold.shape[1] * np.log(shrunk)).sum(axis=1)
    shrinkage = SHRINKAGES[losses.argmin()]
    covariance = (1 - shrinkage) * products / u.shape[1] + shrinkage * np.eye(len(u))
    matrix[np.ix_(~fixed, ~fixed)] = np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))
    return matrix
