"""The linear map to zero mean and unit covariance, and the tables that defeat it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .network import Network

# Directions with less than this share of a standardised column's variance hold only rounding.
FLAT = 1e-9
# Beyond this ratio of a column's offset to the detail in it, float32 inputs would lose the detail.
LARGEST_FOLDED_OFFSET = 2000
SMALLEST_SPREAD, LARGEST_SPREAD = 1e-30, 1e30


def column_label(names: Sequence[str] | None, index: Any) -> str:
    return f"column {names[index]!r}" if names else f"column {index + 1}"


def check_columns(rows: np.ndarray, names: Sequence[str] | None) -> None:
    seen: dict[int, int] = {}
    for index, column in enumerate(rows.T):
        label, span = column_label(names, index), float(column.max()) - float(column.min())
        if span == 0:
            raise ValueError(f"{label} is constant (always {column[0]:g}); leave it out")
        if not SMALLEST_SPREAD < span < LARGEST_SPREAD:
            raise ValueError(f"{label} spans {span:.3g}, beyond what float32 weights can rescale")
        twin = seen.setdefault(hash((column + 0.0).tobytes()), index)
        if twin != index and np.array_equal(column, rows[:, twin]):
            raise ValueError(f"{label} duplicates {column_label(names, twin)}; leave one out")


def fit_whitening(
    rows: np.ndarray, rank: int, names: Sequence[str] | None
) -> tuple[np.ndarray, np.ndarray]:
    """(mean, matrix) such that (rows - mean) @ matrix is white, in `rank` or more directions."""
    mean = rows[0] + (rows - rows[0]).mean(axis=0)
    centred = rows - mean
    spread = np.sqrt(np.mean(centred**2, axis=0))
    for index in np.flatnonzero(spread == 0):
        raise ValueError(
            f"{column_label(names, index)} is constant but for a few rows; leave it out"
        )
    centred /= spread
    variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    kept = variances > FLAT
    if kept.sum() < rank:
        involved = np.flatnonzero(np.abs(axes[:, ~kept]).max(axis=1) > 0.01)
        raise ValueError(
            f"{', '.join(column_label(names, i) for i in involved)} are linearly dependent, so "
            f"the data has {kept.sum()} dimensions and cannot fill {rank}; leave one out"
        )
    # The symmetric root moves each column least, so the network still sees its own shape.
    root = (axes[:, kept] / np.sqrt(variances[kept])) @ axes[:, kept].T
    return mean, root / spread[:, None]


def fold_whitening(net: Network, mean: np.ndarray, matrix: np.ndarray) -> Network:
    """A network that takes raw rows, from one that takes whitened rows."""
    folded = net.copy()
    distant = np.abs(mean) * np.abs(matrix).max(axis=1) > LARGEST_FOLDED_OFFSET
    folded.input_offset = np.where(distant, mean, 0.0) if distant.any() else None
    weights, biases = folded.split(folded.params)[0]
    weights[:] = np.einsum("oj,ij->oi", weights.astype(np.float64), matrix)
    biases[:] = biases - (weights * np.where(distant, 0.0, mean)).sum(axis=1)
    return folded
