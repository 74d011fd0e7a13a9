"""Distances between outputs and targets, and the search for each target's nearest output.

Differences are squared directly. Expanding the square would be a little cheaper, but would lose
the small distances that SF is made of.
"""

import math

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import OutFloats, OutInts, Rows, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars, stack
from spacefill.kernels.vector.simd import LANES, REGISTER_LANES, at_most, fma, row, splat, where
from spacefill.kernels.vector.tiles import floats_for, poison, rows_to_tiles, tiles_for, workspace

# Points scanned side by side. With 16 registers, more than one would spill the running sums.
POINTS = 4 if REGISTER_LANES == 16 else 1


@inline
def scan(
    points: Ptr, point_step: int, step: int, count: int,
    targets: Ptr, width: int, best: Ptr, winners: Ptr, first: int,
) -> None:  # fmt: skip
    """Lower best[0] to each lane's least squared distance from a tile of targets to `points`.

    Coordinate k of point i is points[i * point_step + k * step]. Unless `winners` is None, its
    lanes get first + i whenever point i is nearer than all before it.
    """
    least = best[0]
    if winners is not None:
        winner = winners[0]
    blocked = count - count % POINTS
    for i in range(0, blocked, POINTS):
        head = points + i * point_step
        gaps = stack(head, point_step, POINTS) - targets[0]
        block = gaps * gaps
        for k in range(1, width):
            gaps = stack(head + k * step, point_step, POINTS) - targets[k]
            block = fma(gaps, gaps, block)
        for r in range(POINTS):
            if winners is not None:
                winner = where(row(block, r) < least, first + i + r, winner)
            least = at_most(least, row(block, r))
    for i in range(blocked, count):
        single = splat(0.0, 1)
        for k in range(width):
            gap = points[i * point_step + k * step] - targets[k]
            single = fma(gap, gap, single)
        if winners is not None:
            winner = where(single < least, first + i, winner)
        least = at_most(least, single)
    best[0] = least
    if winners is not None:
        winners[0] = winner


@worker
def scan_tiles(points: Ptr, count: int, targets: Ptr, tiles: int, width: int, best: Ptr) -> None:
    """`scan` several tiles of targets against `count` lanes of a tile, starting at `points`."""
    for t in range(tiles):
        scan(points, 1, LANES, count, targets + t * width, width, best + t, None, 0)


@worker
def _any_not_finite(values: Ptr, count: int) -> bool:
    found = False
    for i in range(count):
        found |= not abs(values[i]) < math.inf
    return found


@worker
def _nearest_tile(
    points: Rows, targets: Rows, start: int, squared: OutFloats, index: OutInts, scratch: np.ndarray
) -> None:
    width, count = points.shape[1], min(len(targets) - start, LANES)
    best = workspace(scratch)
    winners, tile = bit_vectors(best + 1), best + 2
    rows_to_tiles(scalars(targets) + start * width, count, width, tile)
    best[0], best[1] = poison(tile, width) + math.inf, splat(0.0, 1)
    scan(scalars(points), width, 1, len(points), tile, width, best, winners, 0)
    for lane in range(count):
        squared[start + lane], index[start + lane] = scalars(best)[lane], scalars(winners)[lane]


@kernel
def nearest(points: Rows, targets: Rows, squared: OutFloats, index: OutInts) -> None:
    """For each row of `targets`, the nearest row of `points` and the squared distance to it.

    Ties go to the lower index. A target that is not finite gets NaN, as do all if a point is not.
    """
    if not 0 < len(points) < 2**32 or points.shape[1] != targets.shape[1] or points.size == 0:
        raise ValueError("nearest: points must be non-empty and as wide as targets")
    if len(squared) != len(targets) or len(index) != len(targets):
        raise ValueError("nearest: squared and index must have an entry for each target")
    room = floats_for(points.shape[1] + 2)
    for tile in prange(tiles_for(len(targets))):
        scratch = np.empty(room, np.float32)
        _nearest_tile(points, targets, signed(tile) * LANES, squared, index, scratch)
    if _any_not_finite(scalars(points), points.size):
        for i in range(len(squared)):
            squared[i] = math.nan


@worker
def _nearest_other_tile(
    rows: Rows, start: int, squared: OutFloats, index: OutInts, scratch: np.ndarray
) -> None:
    width, stop = rows.shape[1], min(start + LANES, len(rows))
    best = workspace(scratch)
    winners, tile = bit_vectors(best + 1), best + 2
    rows_to_tiles(scalars(rows) + start * width, stop - start, width, tile)
    best[0], best[1] = splat(math.inf, 1), splat(0.0, 1)
    # The tile's own rows go one at a time, so that each can skip its own lane.
    first = 0
    while first < len(rows):
        own = start <= first < stop
        count = 1 if own else start if first == 0 else len(rows) - stop
        lane = first - start if own else 0
        before = scalars(best)[lane], scalars(winners)[lane]
        scan(scalars(rows) + first * width, width, 1, count, tile, width, best, winners, first)
        if own:
            scalars(best)[lane], scalars(winners)[lane] = before
        first += count
    for lane in range(stop - start):
        squared[start + lane], index[start + lane] = scalars(best)[lane], scalars(winners)[lane]


@kernel
def nearest_other(rows: Rows, squared: OutFloats, index: OutInts) -> None:
    """For each of the finite `rows`, the nearest other row and the squared distance to it."""
    if rows.shape[1] == 0 or len(squared) != len(rows) or len(index) != len(rows):
        raise ValueError("nearest_other: squared and index must have an entry for each row")
    room = floats_for(rows.shape[1] + 2)
    for tile in prange(tiles_for(len(rows))):
        scratch = np.empty(room, np.float32)
        _nearest_other_tile(rows, signed(tile) * LANES, squared, index, scratch)
