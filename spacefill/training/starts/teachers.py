"""Teachers: good curves and sheets, laid out with no network, for one to start from.

A teacher maps one or two inputs to outputs, and is made of about `pieces` straight pieces.
"""

import math
from collections.abc import Callable

import numpy as np

from spacefill import kernels
from spacefill.spec.problem import Problem

Teacher = Callable[[np.ndarray], np.ndarray]
MOST_INPUTS = 2  # With more, a random start seldom crosses itself, and a map needs too many nodes.
# A self-organising map grows by a few percent in each round, so it has time to settle. A straight
# piece needs two nodes. A few targets for each node are enough, since neighbours pool theirs.
ROUNDS, NODES_PER_PIECE, TARGETS_PER_NODE = 60, 2, 4


def _targets(problem: Problem, count: int, width: int, rng: np.random.Generator) -> np.ndarray:
    no_inputs, targets = np.empty((1, 0, 1), np.float32), np.empty((1, count, width), np.float32)
    law = kernels.target_law(problem, width)
    kernels.draw_sets(law, int(rng.integers(2**62)), 0, no_inputs, targets)
    return targets[0]


def has_spiral(problem: Problem, inputs: int, outputs: int) -> bool:
    return problem.data is None and (inputs, outputs) == (1, 2)


def _normal_cdf(x: np.ndarray) -> np.ndarray:
    """Close to the normal distribution function."""
    return (1 + np.tanh(0.7979 * x * (1 + 0.0447 * x * x))) / 2


def spiral(problem: Problem, pieces: float) -> Teacher:
    """Two arms that wind out from the centre of Gaussian targets in the plane."""
    # The best outputs are spread wider than the targets, and more so at a higher power.
    spread, turns = problem.scale * math.sqrt(1 + problem.power / 2), math.sqrt(pieces) / 1.6
    edge = min(0.97 * (problem.clip or math.inf), 3.2 * problem.scale)

    def teacher(x: np.ndarray) -> np.ndarray:
        u = 2 * _normal_cdf(x[:, :1].astype(np.float64)) - 1
        inside = -math.expm1(-((edge / spread) ** 2) / 2)
        radius = spread * np.sqrt(-2 * np.log1p(-np.abs(u) * inside))
        angle = 2 * math.pi * turns * radius / edge
        return np.sign(u) * radius * np.hstack([np.cos(angle), np.sin(angle)])

    return teacher


def _along(grid: np.ndarray, axis: int, positions: np.ndarray) -> np.ndarray:
    """The grid at `positions` from 0 to 1 along one axis, by straight lines between its nodes."""
    at = positions * (grid.shape[axis] - 1)
    low = np.minimum(at.astype(int), grid.shape[axis] - 2)
    share = (at - low).reshape(-1, *[1] * (grid.ndim - axis - 1))
    return grid.take(low, axis) * (1 - share) + grid.take(low + 1, axis) * share


def _blurred(grid: np.ndarray, axis: int) -> np.ndarray:
    grid = grid.swapaxes(axis, 0)
    blurred = 2 * grid
    blurred[1:] += grid[:-1]
    blurred[:-1] += grid[1:]
    return blurred.swapaxes(0, axis)


def _sums_by_node(index: np.ndarray, targets: np.ndarray, nodes: int) -> np.ndarray:
    """For each node, the sum of the targets that it won, followed by their number."""
    width = targets.shape[1]
    cells = index[:, None] * width + np.arange(width)
    sums = np.bincount(cells.ravel(), targets.ravel(), nodes * width).reshape(nodes, width)
    return np.column_stack([sums, np.bincount(index, minlength=nodes)])


def kohonen(
    problem: Problem, inputs: int, outputs: int, pieces: float, rng: np.random.Generator
) -> Teacher:
    """A self-organising map that grows from a few nodes, so that it folds without crossing.

    Each round moves every node to the mean of the targets that are nearest to it or its neighbours.
    """
    last = max(NODES_PER_PIECE * pieces ** (1 / inputs), 4)
    grid = _targets(problem, 2**inputs, outputs, rng).reshape(*[2] * inputs, outputs)
    for side in np.geomspace(3, 1.3 * last, ROUNDS).clip(max=last).astype(int):
        for axis in range(inputs):
            grid = _along(grid, axis, np.linspace(0, 1, side))
        nodes = np.ascontiguousarray(grid.reshape(-1, outputs), np.float32)
        targets = _targets(problem, TARGETS_PER_NODE * len(nodes) + 500, outputs, rng)
        squared, index = np.empty(len(targets), np.float32), np.empty(len(targets), np.int64)
        kernels.nearest(nodes, targets, squared, index)
        # A node counts itself as one more target, so that one that won none stays put.
        sums = _sums_by_node(index, targets, len(nodes))
        sums[:, :-1] += nodes
        sums[:, -1] += 1
        sums = sums.reshape(*[side] * inputs, -1)
        for axis in list(range(inputs)) * 2:
            sums = _blurred(sums, axis)
        grid = sums[..., :-1] / sums[..., -1:]

    def teacher(x: np.ndarray) -> np.ndarray:
        at = _normal_cdf(x.astype(np.float64)) * (len(grid) - 1)
        low = np.minimum(at.astype(int), len(grid) - 2)
        result = np.zeros((len(x), outputs))
        for corner in np.ndindex(*[2] * inputs):
            values = grid[tuple((low + corner).T)]
            values *= np.prod(1 - np.abs(at - low - corner), axis=1, keepdims=True)
            result += values
        return result

    return teacher
