"""The Gaussian copula that likelihood training starts from, and the rows that it trains on."""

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


def copula_whitening(maps: ColumnMaps, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The lower triangular matrix that whitens the maps' outputs, for rows in a random order.

    Their covariance is shrunk toward I by the amount that cross-validation likes best.
    """
    free = ~maps.fixed
    u = maps.spread(rows[:MOST_ROWS].T, rng)[free]
    products, losses = u @ u.T, np.zeros(len(SHRINKAGES))
    for fold in np.array_split(u, FOLDS, axis=1):
        variances, axes = np.linalg.eigh((products - fold @ fold.T) / (u.shape[1] - fold.shape[1]))
        shrunk = np.outer(1 - SHRINKAGES, variances) + SHRINKAGES[:, None]
        squares = np.square(axes.T @ fold).sum(axis=1)
        losses += (squares / shrunk + fold.shape[1] * np.log(shrunk)).sum(axis=1)
    shrinkage, matrix = SHRINKAGES[losses.argmin()], np.eye(len(free))
    covariance = (1 - shrinkage) * products / u.shape[1] + shrinkage * np.eye(len(u))
    matrix[np.ix_(free, free)] = np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))
    return matrix
