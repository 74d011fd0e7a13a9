"""How a column's variance grows in rows whose earlier columns lay far from their forecasts.

In most real tables, a row that is unusual in some columns is unusual in others too. This gives the
start the heavy tails of a multivariate t law, where the rows show them.
"""

import numpy as np

from spacefill.kernels.flow.network import MOST_SURPRISE

MOST_ROWS = 5000
GAP_DISCOUNT = 4  # A cell's weight is this power of the share of its variance not due to gaps.
STRENGTHS = 0.0, 0.1, 0.25, 0.4, 0.55, 0.7, 0.85  # The share of a variance that surprises set.
CLEAR_GAIN = 3.0  # In nats, over a constant variance.


def fit_spreads(
    squares: np.ndarray, is_smooth: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes [k, j] and biases [j], for what column j's variance is multiplied by.

    `squares` are the cells' squared misses, over their usual variances. Each half of the rows
    judges the slopes that the other half gives. `shares` says how much of each usual variance is
    not due to gaps. Rows with gaps miss in many columns at once, even if the tails are normal.
    """
    squares, is_smooth = squares[:MOST_ROWS] * is_smooth[:MOST_ROWS], is_smooth[:MOST_ROWS]
    counts = np.maximum(is_smooth.sum(axis=0), 1)
    squares /= squares.sum(axis=0) / counts + 1e-30
    surprises = np.where(is_smooth, np.minimum(squares, MOST_SURPRISE), 1.0)
    first, second = np.array_split(surprises, 2)
    excess = np.vstack([(first - 1) @ _weights(second), (second - 1) @ _weights(first)])
    losses, factors = [], []
    weights = is_smooth * shares[:MOST_ROWS] ** GAP_DISCOUNT
    counts = weights.sum(axis=0) + 1e-30
    for strength in STRENGTHS:
        spreads = 1 + strength * excess
        factors.append((weights * squares / spreads).sum(axis=0) / counts + 1e-30)
        losses.append((counts * np.log(factors[-1]) + (np.log(spreads) * weights).sum(axis=0)) / 2)
    best = np.argmin(losses, axis=0) * (losses[0] - np.min(losses, axis=0) > CLEAR_GAIN)
    factor = np.where(best > 0, np.array(factors)[best, np.arange(len(best))], 1.0)
    slopes = _weights(surprises) * np.take(STRENGTHS, best)
    return slopes * factor, (1 - slopes.sum(axis=0)) * factor


def _weights(surprises: np.ndarray) -> np.ndarray:
    """Each column's weights on earlier ones sum to 1 or 0. They follow the misses' correlations."""
    sizes = np.sqrt(surprises)
    sizes -= sizes.mean(axis=0)
    sizes /= np.linalg.norm(sizes, axis=0) + 1e-9
    weights = np.triu(np.maximum(sizes.T @ sizes, 0) ** 2, 1)
    return weights / (weights.sum(axis=0) + 1e-30)
