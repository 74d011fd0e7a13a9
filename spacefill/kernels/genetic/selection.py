"""Ranking and two-factor selection: who has children, and how many."""

import numpy as np

from spacefill.kernels.runtime.jit import Doubles, Ints, OutDoubles, OutInts, serial_kernel
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, doubles, scalars
from spacefill.kernels.vector.rng import item_seed, unit_interval

_LARGEST = 2**63 - 1
# Up to these lengths, a vectorised count of the smaller entries beats merging or bisection.
_COUNTED_RUN, _COUNTED_SPAN = 256, 256


@worker
def sort_losses(losses: Ptr, size: int, order: Ptr, keys: Ptr, spare: Ptr) -> None:
    """Fill `order` as a stable `np.argsort` would. `keys` and `spare` are as long as it is."""
    for s in range(size):
        doubles(keys)[s], order[s] = losses[s] + 0.0, -1
        # Adding turned -0 into 0. With the low bits of negatives flipped, floats sort as integers.
        key = keys[s] ^ (keys[s] >> 63 & _LARGEST)
        keys[s] = key if losses[s] == losses[s] else _LARGEST  # NaN comes last.
    for s in range(size):  # Sort short runs, by counting each key's smaller neighbours.
        index = start = s - s % _COUNTED_RUN
        key, run = keys[s], keys + start
        for other in range(min(size - start, _COUNTED_RUN)):
            index += run[other] < key
        while order[index] >= 0:
            index += 1
        order[index] = s
    span = _COUNTED_RUN
    while span < size:  # Merge them.
        for s in range(size):
            spare[s] = order[s]
        for start in range(0, size - span, 2 * span):
            left, right, middle = start, start + span, start + span
            stop = min(middle + span, size)
            while left < middle:
                a, b = spare[left], spare[min(right, stop - 1)]
                later = (right < stop) & (keys[b] < keys[a])
                order[left + right - middle] = b if later else a
                left, right = left + 1 - later, right + later
        span *= 2


@worker
def fitness_by_rank(
    order: Ptr, size: int, height: float, stretch: float, exponent: float, fitness: Ptr
) -> None:
    for index in range(size):
        x = stretch * (2 * index - size) / size
        bend = x * x  # The usual exponent, 3, needs no call of pow.
        if exponent != 3 and x != 0:
            bend = abs(x) ** (exponent - 1)
        fitness[order[size - 1 - index]] = height * x * bend


@serial_kernel
def rank(order: Ints, height: float, stretch: float, exponent: float, fitness: OutDoubles) -> None:
    """Fitness from rank, given the specimens best first, as `np.argsort(losses)` lists them.

    Rank i of N, worst first, gets height * x^exponent, with x = stretch * (2i - N) / N and the
    sign of x kept.
    """
    if len(fitness) != len(order):
        raise ValueError("rank: order and fitness must be equally long")
    for specimen in order:
        if not 0 <= specimen < len(order):
            raise ValueError("rank: order must hold indices of specimens")
    fitness_by_rank(scalars(order), len(order), height, stretch, exponent, scalars(fitness))


@worker
def allot_children(
    fitness: Ptr,
    size: int,
    survival: float,
    roulette: float,
    key: int,
    first_child: Ptr,
    wheel: Ptr,
) -> None:
    fittest, turned = 0, 0.0
    for s in range(size):
        turned += max(fitness[s] - roulette, 0.0)
        wheel[s] = turned
        if fitness[s] > fitness[fittest]:
            fittest = s
    free, reach = size, max(fitness[fittest] - survival, 0.0)
    for s in range(size):
        first_child[s + 1] = unit_interval(key, s) * reach < fitness[s] - survival
        free -= first_child[s + 1]
    for index in range(free):
        spin, low, span = unit_interval(key, size + index) * turned, 0, size
        while span > _COUNTED_SPAN:
            half = span >> 1
            low += half * (wheel[low + half - 1] <= spin)
            span -= half
        run = wheel + low
        for other in range(span):
            low += run[other] <= spin
        low = min(low, size - 1)
        first_child[1 + (low if turned > 0 else fittest)] += 1
    first_child[0] = 0
    for s in range(size):
        first_child[s + 1] += first_child[s]


@worker
def _select(
    fitness: Doubles, survival: float, roulette: float, key: int, first_child: OutInts,
    wheel: np.ndarray,
) -> None:  # fmt: skip
    size, out = len(fitness), scalars(first_child)
    allot_children(scalars(fitness), size, survival, roulette, key, out, scalars(wheel))


@serial_kernel
def select(
    fitness: Doubles, survival: float, roulette: float, seed: int, stream: int, first_child: OutInts
) -> None:
    """Give specimen s the children first_child[s] .. first_child[s + 1] - 1, N in all.

    Each gets one with probability (f - survival) / (f_max - survival). The other children go by
    roulette with weights max(f - roulette, 0), or to the fittest if no weight is positive.
    """
    size = len(fitness)
    if size == 0 or len(first_child) != size + 1:
        raise ValueError("select: first_child must have one entry more than fitness")
    _select(fitness, survival, roulette, item_seed(seed, stream, 0), first_child, np.empty(size))
