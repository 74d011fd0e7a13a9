"""The nearest-output search for many sets at once, where a call for each would cost more."""

import math
from typing import Any

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Ints, OutFloats, OutInts, Sets, kernel, signed
from spacefill.kernels.runtime.threads import get_threads
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, gather_quads, scalars
from spacefill.kernels.vector.simd import LANES, splat, transposed
from spacefill.kernels.vector.tiles import fill, floats_for, poison, tiles_for, workspace

from .finder import SmallSize, plan
from .leaves import Points
from .nearest import match_tile, member_size, nearest, spoil_if_not_finite
from .scan import POINTS, scan

# Turning LANES sets into tiles takes as long as scanning them for up to this many targets.
TURNING_COST = 10
# Vectors of points that are turned at a time: 16 kB, half of the first cache.
CHUNK = 128

_parallel: Any = nearest
_nearest = _parallel.serial


def nearest_in_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    """`nearest` for each pair of sets that `point_sets` and `target_sets` list, end to end.

    Parameters
    ----------
    points, targets : ndarray
        Sets of rows, of shapes (sets, n, width) and (sets, m, width).
    point_sets, target_sets : ndarray
        The set of points and the set of targets in each pair. These are not checked.
    squared, index : ndarray
        Get m entries for each pair: the squared distance, and the row in the set of points.
    """
    (_, n, width), m = points.shape, targets.shape[1]
    if plan(n, m, width):
        search = _index_sets
    elif _too_few_targets(len(point_sets), m):
        search = _scan_across_sets
    else:
        search = _scan_sets
    search(points, point_sets, targets, target_sets, squared, index)


def _too_few_targets(pairs: int, m: int) -> bool:
    """Whether a lane for each set would finish sooner than a lane for each target of one set."""
    rounds = math.ceil(pairs / get_threads())
    return math.ceil(rounds / LANES) * (m + TURNING_COST) < rounds


@kernel
def _index_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    count = targets.shape[1]
    for pair in prange(len(point_sets)):
        part = slice(signed(pair) * count, (signed(pair) + 1) * count)
        own, wanted = points[point_sets[pair]], targets[target_sets[pair]]
        _nearest(own, wanted, squared[part], index[part])


@worker
def _scan_pair(
    points: Sets, own: int, targets: Sets, wanted: int, start: int,
    squared: OutFloats, index: OutInts, scratch: np.ndarray,
) -> None:  # fmt: skip
    (_, n, width), m, room = points.shape, targets.shape[1], workspace(scratch)
    rows = Points(scalars(points) + own * n * width, width, 1, n, width, m, room)
    source, out = scalars(targets) + wanted * m * width, scalars(squared) + start
    for tile in range(tiles_for(m)):
        match_tile(SmallSize(0), rows, source, tile, False, out, scalars(index) + start, room)
    spoil_if_not_finite(rows.at, n * width, out, m)


@kernel
def _scan_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    """With no index, which compiles in a fifth of the time."""
    size = floats_for(member_size(points.shape[2]))
    for pair in prange(len(point_sets)):
        start, scratch = signed(pair) * targets.shape[1], np.empty(size, np.float32)
        _scan_pair(
            points, point_sets[pair], targets, target_sets[pair], start, squared, index, scratch
        )


@worker
def _sets_to_tiles(sets: Sets, chosen: Ptr, count: int, start: int, size: int, out: Ptr) -> None:
    """Give each of `count` chosen sets a lane, for `size` of its values from `start` on."""
    values, set_size = scalars(sets) + start, sets.shape[1] * sets.shape[2]
    step = chosen[min(1, count - 1)] - chosen[0]
    is_regular = count == LANES and size >= 4
    for lane in range(count):
        is_regular &= chosen[lane] == chosen[0] + lane * step
    if is_regular:
        first = values + chosen[0] * set_size
        for k in range(0, size, 4):
            column = min(k, size - 4)  # The last four may overlap those before.
            out[column] = transposed(gather_quads(first + column, step * set_size, LANES))
    else:
        fill(out, size, 0.0)
        for lane in range(count):
            for k in range(size):
                scalars(out + k)[lane] = values[chosen[lane] * set_size + k]


@worker
def _chunk_rows(width: int) -> int:
    return max(CHUNK // width, POINTS)


@worker
def _scan_lanes(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints, first_pair: int,
    squared: OutFloats, index: OutInts, scratch: np.ndarray,
) -> None:  # fmt: skip
    (_, n, width), m = points.shape, targets.shape[1]
    count = min(len(point_sets) - first_pair, LANES)
    best = workspace(scratch)
    winners, wanted, chunk = bit_vectors(best + m), best + 2 * m, best + m * (2 + width)
    _sets_to_tiles(targets, scalars(target_sets) + first_pair, count, 0, m * width, wanted)
    fill(best, m, math.inf)
    fill(best + m, m, 0.0)
    spoiled = splat(0.0, 1)
    for first in range(0, n, _chunk_rows(width)):
        rows = min(n - first, _chunk_rows(width))
        chosen = scalars(point_sets) + first_pair
        _sets_to_tiles(points, chosen, count, first * width, rows * width, chunk)
        for row in range(rows):  # One long sum would wait on itself.
            spoiled += poison(chunk + row * width, width)
        for t in range(m):
            scan(chunk, width, 1, rows, wanted + t * width, width, best + t, winners + t, first)
    for t in range(m):
        best[t] += spoiled + poison(wanted + t * width, width)
        for lane in range(count):
            at = (first_pair + lane) * m + t
            squared[at], index[at] = scalars(best + t)[lane], scalars(winners + t)[lane]


@kernel
def _scan_across_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    """With a pair of sets in each lane, so that none is idle however few the targets are."""
    _, m, width = targets.shape
    size = floats_for(m * (2 + width) + _chunk_rows(width) * width)
    for tile in prange(tiles_for(len(point_sets))):
        first, scratch = signed(tile) * LANES, np.empty(size, np.float32)
        _scan_lanes(points, point_sets, targets, target_sets, first, squared, index, scratch)
