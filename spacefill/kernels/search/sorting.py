"""Ordering points as a k-d tree would, so that every aligned run of 2^k leaves is compact.

Each pass cuts a run into up to 32 slabs by one counting sort, where a k-d tree would take five
rounds of medians.
"""

import math

import numpy as np

from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, doubles, integers, scalars
from spacefill.kernels.vector.simd import LANES
from spacefill.kernels.vector.tiles import tiles_for

from .leaves import Points

BINS, SAMPLE, MOST_CUTS = 1024, 16, 5
# Spare vectors: for the bins' counts, and for 512 waiting runs. One for each coordinate follows.
_COUNTS, _WAITING = BINS // LANES + 1, 128
SORTING_SPARE = _COUNTS + _WAITING


@worker
def _widest(points: Points, order: Ptr, count: int, halvings: int, spreads: Ptr) -> tuple[int, int]:
    """The axis of most spread, and how many of the halvings to come should be across it."""
    axis = 0
    for k in range(points.width):
        column, summed, squares = points.at + k * points.step, 0.0, 0.0
        for i in range(SAMPLE):
            value = np.float64(column[order[i * count // SAMPLE] * points.point_step])
            summed, squares = summed + value, squares + value * value
        spreads[k] = squares - summed * summed / SAMPLE
        axis = k if spreads[k] > spreads[axis] else axis
    cuts = 0
    for _ in range(halvings):
        widest = axis
        for k in range(points.width):
            widest = k if spreads[k] > spreads[widest] else widest
        spreads[widest] /= 4
        cuts += widest == axis
    return axis, min(cuts, MOST_CUTS)


@worker
def _sort_roughly(points: Points, start: int, count: int, axis: int, ends: Ptr) -> int:
    """Sort a run into equal bins along an axis. Returns their number, and leaves their ends."""
    run, whole = points.room + 1, tiles_for(points.n)
    order, old = scalars(bit_vectors(run)) + start, scalars(bit_vectors(run + whole)) + start
    values, bins = scalars(run + 2 * whole) + start, scalars(bit_vectors(run + 2 * whole)) + start
    column, low, high = points.at + axis * points.step, np.float32(math.inf), np.float32(-math.inf)
    for i in range(count):
        old[i] = order[i]
        value = values[i] = column[order[i] * points.point_step]
        low, high = value if value < low else low, value if value > high else high
    span, used = np.float64(high) - low, min(count // 2 + 2, BINS)
    if not 0 < span < math.inf:
        return 0
    scale = (used - 0.5) / span
    for b in range(used + 1):
        ends[b] = 0
    for i in range(count):
        place = (np.float64(values[i]) - low) * scale
        bins[i] = np.int32(place if place > 0 else 0.0)
    for i in range(count):
        ends[bins[i] + 1] += 1
    for b in range(used):
        ends[b + 1] += ends[b]
    for i in range(count):
        at = ends[bins[i]]
        order[at], ends[bins[i]] = old[i], at + 1
    return used


@worker
def arrange(points: Points, start: int, size: int, finest: int, spare: Ptr) -> None:
    """Order the points from `start` on, `size` at most, into compact runs of `finest`."""
    order, ends = scalars(bit_vectors(points.room + 1)), scalars(bit_vectors(spare))
    waiting, depth = integers(spare + _COUNTS), 4
    # A run waits with the size of its slabs and their axis, or with its own size and -1.
    waiting[0], waiting[1], waiting[2], waiting[3] = start, min(size, points.n - start), size, -1
    while depth > 0:
        depth -= 4
        run = waiting + depth
        start, count, slab, axis = run[0], run[1], run[2], run[3]
        if axis < 0:
            while slab >= 2 * count and slab > finest:
                slab //= 2
            if slab <= finest:
                continue
            halvings = 0
            while LANES << halvings < slab:
                halvings += 1
            spreads = doubles(spare + SORTING_SPARE)
            axis, cuts = _widest(points, order + start, count, halvings, spreads)
            slab = max(slab >> cuts, finest)
            for first in range(0, count if slab > finest else 0, slab):
                run, depth = waiting + depth, depth + 4
                run[0], run[1], run[2], run[3] = start + first, min(slab, count - first), slab, -1
        first = start
        for b in range(_sort_roughly(points, start, count, axis, ends)):
            stop = start + ends[b]
            # A crowded bin that a cut goes through is sorted again, before the slabs are.
            if 4 * (stop - first) > slab and (first ^ (stop - 1)) >= slab:
                run, depth = waiting + depth, depth + 4
                run[0], run[1], run[2], run[3] = first, stop - first, slab, axis
            first = stop
