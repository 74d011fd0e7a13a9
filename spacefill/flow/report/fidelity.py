"""How like a table's rows some generated rows are, judged by rows that were held out."""

import math
from typing import NamedTuple

import numpy as np

from spacefill import kernels
from spacefill.measure.normality import Score, neighbour_score

# A column is wrong if its distance is over this, and over what chance gives once in so many tables.
WRONG_DISTANCE, CHANCE = 0.1, 1e-4
LABEL_DIMENSIONS = 3  # Enough to keep random points for the labels apart.
JITTER = 1e-4  # Breaks ties between equal rows, which would otherwise go to the first of them.


class Fidelity(NamedTuple):
    """`distances` has an entry for each column, and `wrong` lists those that are too far."""

    distances: tuple[float, ...]
    wrong: list[int]
    told_apart: Score
    nearer: float


def compare(
    generated: np.ndarray,
    held_out: np.ndarray,
    training: np.ndarray,
    is_label: np.ndarray,
    rng: np.random.Generator,
) -> Fidelity:
    """There must be as many generated rows as held-out ones, or more."""
    distances, wrong = [], []
    for j, column in enumerate(generated.T):
        distances.append(column_distance(column, held_out[:, j]))
        if distances[j] <= _limit(generated, held_out):
            continue
        # Held-out rows can be unusual themselves, as when they are copies of a few.
        if column_distance(column, training[:, j]) > _limit(generated, training):
            wrong.append(j)
    sets = generated[: len(held_out)], held_out, training
    new, unseen, seen = np.split(
        _embedded(np.vstack(sets), is_label, rng), [len(held_out), 2 * len(held_out)]
    )
    ordered = np.sort(_squared_distances(unseen, seen))
    nearer = 1 - np.searchsorted(ordered, _squared_distances(new, seen)).mean() / len(ordered)
    return Fidelity(tuple(distances), wrong, neighbour_score(new, unseen), float(nearer))


def column_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance, with missing cells as the largest value."""
    # float32 stands for decimals, so values that it cannot tell apart count as equal.
    first, second = np.sort(first), np.sort(second)
    points = np.concatenate([first, second])
    spread = np.nan_to_num(np.ptp(points[~np.isnan(points)])) if (points == points).any() else 0.0
    points = points + np.minimum(2.0**-22 * np.abs(points), 1e-4 * spread or np.inf)
    below = [np.searchsorted(cells, points, "right") / len(cells) for cells in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def _limit(generated: np.ndarray, real: np.ndarray) -> float:
    """The distance beyond which a column of these two tables is wrong."""
    by_chance = math.log(2 * real.shape[1] / CHANCE) / 2 * (1 / len(generated) + 1 / len(real))
    return max(WRONG_DISTANCE, math.sqrt(by_chance))


def _embedded(rows: np.ndarray, is_label: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points in which each column weighs about the same: ranks, or random points for labels."""
    parts = []
    for column, has_labels in zip(rows.T, is_label, strict=True):
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        if has_labels:
            points = rng.random((len(counts), LABEL_DIMENSIONS)) / math.sqrt(LABEL_DIMENSIONS)
        else:
            points = ((np.cumsum(counts) - counts / 2) / len(rows))[:, None]
        parts.append(points.astype(np.float32)[codes])
    points = np.hstack(parts)
    return points + np.float32(JITTER) * rng.random(points.shape, np.float32)


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    squared = np.empty(len(rows), np.float32)
    kernels.nearest(others, rows, squared, np.empty(len(rows), np.int64))
    return squared
