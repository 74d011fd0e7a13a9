"""Finding the columns that others depend on in a way that no straight line can follow."""

import numpy as np

from spacefill.kernels.flow.layout import BENDS, ROUNDNESS

MOST_ROWS = 5000
# A chi-squared statistic of three degrees of freedom exceeds this once in about 300 tries.
SIGNIFICANT = 14


def bends_of(scores: np.ndarray) -> np.ndarray:
    """(..., bends). With the score itself, they span smooth curves that end in straight lines."""
    return np.sqrt((scores[..., None] - np.array(BENDS, scores.dtype)) ** 2 + ROUNDNESS)


def bend_evidence(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much the bends of column a explain of what a linear fit leaves of column b.

    `scores` has a row for each of the table's, with NaN where a cell is missing. Returns two arrays
    [a, b]: by how much the test's statistic passes its limit, and the share of the variance.
    """
    is_known = ~np.isnan(scores[:MOST_ROWS])
    scores, width = np.nan_to_num(scores[:MOST_ROWS]).astype(np.float32), scores.shape[1]
    basis: list[np.ndarray] = []
    for values in (is_known.astype(np.float32), scores, *np.moveaxis(bends_of(scores), 2, 0)):
        values = values * is_known
        for earlier in basis:
            values -= earlier * np.einsum("ij,ij->j", earlier, values)
        basis.append(_unit_columns(values))
    linear, penalty = basis[1], width / len(scores) * np.eye(width, dtype=np.float32)
    residuals = _unit_columns(linear @ np.linalg.inv(linear.T @ linear + penalty) * is_known)
    shares = sum(np.square(bend.T @ residuals) for bend in basis[2:]) * (1 - np.eye(width))
    return shares * is_known.sum(axis=0) - SIGNIFICANT - 4 * np.log(width), shares


def _unit_columns(values: np.ndarray) -> np.ndarray:
    """A column that holds only rounding errors becomes 0."""
    norms = np.linalg.norm(values, axis=0)
    return values / np.where(norms > 1e-2, norms, np.inf)
