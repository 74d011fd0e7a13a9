"""A family's search distribution, and how it learns from the order of its mutants' losses.

This is the matrix adaptation evolution strategy (Beyer and Sendhoff, 2017), with the constants and
the cumulative step-size adaptation of CMA-ES (Hansen, 2016). A mutant is

    parent + size * shaped(matrix @ draw),    draw ~ N(0, I),

where `shaped` and the matrix each leave a draw's mean square as it is.
"""

import math
from typing import NamedTuple

import numpy as np

from spacefill import kernels
from spacefill.model.network import Network, normal_draws

# With more parameters than this, a matrix would take most of a run's time and still not be learnt.
LARGEST_MATRIX = 400
# CMA-ES's rates are safe on any function. These multiples of them suit networks better.
MATRIX_HASTE, STEP_HASTE, FASTEST_RATE = 2.0, 1.15, 0.5
# The caller's inputs need not be N(0, I), so mutations are shaped to those only mildly.
RIDGE = 0.7
AVERAGED = 300  # A family's mean looks back over about this many mutants.
# Steps under this share of the largest weight would be lost to rounding, and could never regrow.
RESOLUTION, LARGEST_SIZE = 1e-6, 1e6


class Family(NamedTuple):
    """A search distribution, centred on `parent`.

    `mean` is a running mean of the parent, which averages out the losses' noise. `path` is CMA-ES's
    evolution path, a running sum of the selected draws. `shapes` are from `measure_shapes`.
    """

    parent: np.ndarray
    mean: np.ndarray
    size: np.ndarray
    path: np.ndarray
    matrix: np.ndarray
    shapes: np.ndarray


def new_family(net: Network, size: float) -> Family:
    count = len(net.params)
    matrix = np.eye(count if count <= LARGEST_MATRIX else 0, dtype=np.float32)
    shapes = kernels.new_shapes(net.topology)
    return Family(net.params, net.params, np.array(size), np.zeros(count), matrix, shapes)


def reshaped(family: Family, net: Network, seed: int) -> Family:
    """The family with shapes that suit its parent as it is now."""
    shapes = np.empty_like(family.shapes)
    kernels.measure_shapes(family.parent, net.topology, net.bias, RIDGE, seed, shapes)
    return family._replace(shapes=shapes) if np.isfinite(shapes).all() else family


def mutate(family: Family, net: Network, seed: int, out: np.ndarray) -> np.ndarray:
    """Fill the rows of `out` with mutants, and return their draws."""
    draws = normal_draws(seed, *out.shape)
    noise = draws @ family.matrix.T if len(family.matrix) else draws
    start, shapes = 0, family.shapes
    for fan_in, fan_out in net.topology[:, :2].tolist():
        side, biases = fan_in + 1, start + fan_in * fan_out
        shape, shapes = shapes[: side**2].reshape(side, side), shapes[side**2 :]
        shape = shape * np.float32(family.size * math.sqrt(side / np.sum(shape**2)))
        changes = noise[:, start : biases + fan_out].reshape(len(out), fan_out, side) @ shape
        out[:, start:biases] = changes[:, :, :fan_in].reshape(len(out), -1)
        out[:, biases : biases + fan_out] = changes[:, :, fan_in]
        start = biases + fan_out
    out += family.parent
    return draws


def rank_weights(losses: np.ndarray, least_fitness: float) -> tuple[np.ndarray, np.ndarray]:
    """Each mutant's weight among the better half and among the worse. Each set sums to 1.

    Equal losses share their weights, and NaN ranks last. Fitness runs from 1 down to -1 by rank,
    and a mutant under `least_fitness` has no part in the better half.
    """
    count = len(losses)
    by_rank = math.log((count + 1) / 2) - np.log(np.arange(1, count + 1))
    better = by_rank.clip(min=0) * (1 - 2 * np.arange(count) / count >= min(least_fitness, 1))
    ordered = np.sort(losses)
    first, stop = (np.searchsorted(ordered, losses, side) for side in ("left", "right"))
    sums = np.cumsum(np.pad([better, by_rank.clip(max=0)], ((0, 0), (1, 0))), axis=1)
    return tuple((sums[:, stop] - sums[:, first]) / (stop - first) / sums[:, -1:])


def adapted(
    family: Family,
    age: int,
    mutants: np.ndarray,
    draws: np.ndarray,
    weights: tuple[np.ndarray, np.ndarray],
) -> Family:
    """The family after its generation number `age`, in which `mutants` earned these weights."""
    (better, worse), genes = weights, len(family.parent)
    selected = 1 / (better @ better)  # The effective number of parents, CMA-ES's mu_eff.
    parent = family.parent + (STEP_HASTE * better).astype(np.float32) @ (mutants - family.parent)
    memory = min(1 + age / 4, max(AVERAGED / len(mutants), 1))
    mean = family.mean + (parent - family.mean) / np.float32(memory)

    # Steps that agree make the path longer than random steps would, and then the size grows.
    fading = (selected + 2) / (genes + selected + 5)
    step = math.sqrt(fading * (2 - fading) * selected) * (better.astype(np.float32) @ draws)
    path = (1 - fading) * family.path + step
    if_random = math.sqrt((genes - 0.5) * (1 - (1 - fading) ** (2 * age + 2)))
    damping = 1 + fading + 2 * max(math.sqrt((selected - 1) / (genes + 1)) - 1, 0)
    growth = fading / damping * (math.sqrt(path @ path) / if_random - 1)
    size = family.size * math.exp(min(growth, 1))

    matrix = family.matrix
    if len(matrix):
        path_rate = min(MATRIX_HASTE * 2 / ((genes + 1.3) ** 2 + selected), FASTEST_RATE / genes)
        rank_rate = 2 * (selected - 1.75 + 1 / selected) / ((genes + 2) ** 2 + selected)
        rank_rate = min(MATRIX_HASTE * rank_rate, FASTEST_RATE)
        vectors = np.vstack([draws, path], dtype=np.float32)
        rates = np.append(rank_rate * (better - worse), path_rate).astype(np.float32) / 2
        matrix = matrix * np.float32(1 - path_rate / 2) + (matrix @ vectors.T * rates) @ vectors
        spread = math.sqrt(np.vdot(matrix, matrix) / genes)
        matrix, size = matrix / np.float32(spread), size * spread
    size = min(max(size, RESOLUTION * np.abs(parent).max(), 1e-30), LARGEST_SIZE)
    return Family(parent, mean, np.array(size, np.float64), path, matrix, family.shapes)
