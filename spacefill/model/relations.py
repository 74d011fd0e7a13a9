"""Finding the columns that carry no information: constants, and linear functions of others."""

import numpy as np

MOST_ROWS = 5000
# A relation must hold on this many more rows than it has terms, or it could be chance.
SPARE_ROWS = 10
# What is left of a derived column, for its spread: before a close look, and after it.
SUSPECT, EXACT = 1e-4, 1e-6


def robust_spread(column: np.ndarray) -> float:
    """The median distance from the median among the values that differ from it, or 0."""
    distances = np.abs(column - np.median(column))
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


def rounding(column: np.ndarray) -> float:
    """The relative error that a little arithmetic leaves in values like these."""
    with np.errstate(over="ignore"):
        single = np.array_equal(column, column.astype(np.float32))
    return 4e-7 if single and (column != np.rint(column)).any() else 1e-14


def is_constant(column: np.ndarray) -> bool:
    return bool(np.ptp(column) <= rounding(column) * np.abs(column).max())


def find_relations(columns: np.ndarray) -> dict[int, np.ndarray]:
    """For each derived column, the weights on underived ones that give it, up to a constant.

    Of the columns in a relation, the largest counts as derived, which picks a total over its parts.
    """
    varying = [j for j, column in enumerate(columns) if not is_constant(column)]
    order = np.array(sorted(varying, key=lambda j: np.abs(columns[j]).mean()), np.int64)
    sample = columns[order, :MOST_ROWS]
    spreads = np.array([robust_spread(columns[j]) for j in order])
    scaled = (sample - np.median(sample, axis=1, keepdims=True)) / spreads[:, None]
    scaled = np.vstack([np.ones(sample.shape[1]), scaled])
    scaled /= np.abs(scaled).max(axis=0)  # Or a wild row would make all columns look alike.
    left = np.abs(np.diag(np.linalg.qr(scaled.T, "r")))[: max(sample.shape[1] - SPARE_ROWS, 0)]
    found: dict[int, np.ndarray] = {}
    for place in np.flatnonzero(left[1:] < SUSPECT * np.linalg.norm(scaled[1 : len(left)], axis=1)):
        basis = np.array([i for i in range(place) if order[i] not in found], np.int64)
        fitted = np.linalg.lstsq(scaled[[0, *(basis + 1)]].T, scaled[place + 1], rcond=None)[0][1:]
        weights = np.zeros(len(columns))
        weights[order[basis]] = fitted * (np.abs(fitted) > EXACT) * spreads[place] / spreads[basis]
        neat = np.array([float(f"{weight:.5g}") for weight in weights])
        for candidate in (neat, weights):
            if _holds(columns, order[place], candidate, spreads[place]):
                found[int(order[place])] = candidate
                break
    return dict(sorted(found.items()))


def _holds(columns: np.ndarray, derived: int, weights: np.ndarray, spread: float) -> bool:
    used = np.flatnonzero(weights)
    rest = columns[derived] - weights[used] @ columns[used]
    noise = sum(rounding(columns[j]) * np.abs(weights[j] * columns[j]) for j in used)
    noise = noise + rounding(columns[derived]) * np.abs(columns[derived])
    return bool((np.abs(rest - np.median(rest)) <= EXACT * spread + noise).all())
