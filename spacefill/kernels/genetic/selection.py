"""Ranking and two-factor selection: who has children, and how many."""

import numpy as np

from spacefill.kernels.runtime.jit import Doubles, Ints, OutDoubles, OutInts, serial_kernel
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.rng import item_seed, unit_interval


@serial_kernel
def rank(order: Ints, height: float, stretch: float, exponent: float, fitness: OutDoubles) -> None:
    """Fitness from rank, given the specimens best first, as `np.argsort(losses)` lists them.

    Place i of N, worst first, gets height * x^exponent, with x = stretch * (2i - N) / N and the
    sign of x kept.
    """
    size = len(order)
    if len(fitness) != size:
        raise ValueError("rank: order and fitness must be equally long")
    for place in range(size):
        specimen = order[size - 1 - place]
        if not 0 <= specimen < size:
            raise ValueError("rank: order must hold indices of specimens")
        x = stretch * (2 * place - size) / size
        bend = x * x if exponent == 3 else abs(x) ** (exponent - 1) if x != 0 else 0.0
        fitness[specimen] = height * x * bend


@worker
def _first_above(rising: np.ndarray, value: float) -> int:
    low, span = 0, len(rising)
    while span > 1:
        half = span // 2
        low += half * (rising[low + half - 1] <= value)
        span -= half
    return low


@serial_kernel
def select(
    fitness: Doubles, survival: float, roulette: float, seed: int, stream: int, first_child: OutInts
) -> None:
    """Give specimen s the children first_child[s] .. first_child[s + 1] - 1, N in all.

    Each gets one with probability (f - survival) / (f_max - survival). The free places go by
    roulette with weights max(f - roulette, 0), or to the fittest if no weight is positive.
    """
    size = len(fitness)
    if size == 0 or len(first_child) != size + 1:
        raise ValueError("select: first_child must have one entry more than fitness")
    key, fittest = item_seed(seed, stream, 0), 0
    wheel, turned = np.empty(size), 0.0
    for s in range(size):
        turned += max(fitness[s] - roulette, 0.0)
        wheel[s] = turned
        if fitness[s] > fitness[fittest]:
            fittest = s
    free, span = size, max(fitness[fittest] - survival, 0.0)
    for s in range(size):
        first_child[s + 1] = unit_interval(key, s) * span < fitness[s] - survival
        free -= first_child[s + 1]
    for place in range(free):
        spin = unit_interval(key, size + place) * turned
        first_child[1 + (_first_above(wheel, spin) if turned > 0 else fittest)] += 1
    first_child[0] = 0
    for s in range(size):
        first_child[s + 1] += first_child[s]
