"""Pruning: boxes round the leaves, boxes round each LANES of those, and so on.

A *node* is a vector of low ends and one of high ends for each coordinate, with a box in each lane.
The distance to a box is summed just as that to a point is, so rounding never makes it the larger.
"""

import math

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, integers, scalars
from spacefill.kernels.vector.simd import (
    LANES,
    Vec,
    as_bits,
    at_least,
    fma,
    greatest,
    lane_numbers,
    lanes_set,
    least,
    least_bits,
    splat,
    trailing_zeros,
    where,
)  # fmt: skip
from spacefill.kernels.vector.tiles import fill, tiles_for

from .leaves import LAST, LEVELS, Points, best_match, leaf_of, leaves_size

MOST_LEVELS = 6
# What a walk keeps for each level: every target's least key and node, then a vector of keys each.
NEXT, NODE, KEYS = range(3)
_LEVEL = KEYS + LANES
WALKING_SPARE = 1 + MOST_LEVELS * _LEVEL


@inline
def tree_size(n: int, width: int) -> int:
    return (tiles_for(n) // (LANES - 1) + MOST_LEVELS) * 2 * width


@worker
def lay_out_tree(points: Points) -> None:
    """Spare lanes hold NaN, whose bits count as further than any distance."""
    header, start = integers(points.room), leaves_size(points.n, points.width)
    fill(points.room + start, tree_size(points.n, points.width), math.nan)
    boxes, level = tiles_for(points.n), 0
    while boxes > 1 or level == 0:
        boxes, level = tiles_for(boxes), level + 1
        header[LEVELS], header[LEVELS + level] = level, start
        start += boxes * 2 * points.width


@worker
def fill_boxes(points: Points, level: int, first: int, stop: int) -> None:
    """Box leaves first .. stop - 1 at level 1, or those nodes of the level below."""
    header, width = integers(points.room), points.width
    for box in range(first, stop):
        lows = highs = leaf_of(points, box)
        if level > 1:
            lows = points.room + (header[LEVELS + level - 1] + box * 2 * width)
            highs = lows + width
        node = points.room + (header[LEVELS + level] + box // LANES * 2 * width)
        out = scalars(node) + box % LANES
        for k in range(width):
            out[k * LANES], out[(width + k) * LANES] = least(lows[k]), greatest(highs[k])


@inline
def _box_keys(lows: Ptr, width: int, target: Ptr) -> Vec:
    """The squared distance to each box of a node, as bits. The lowest five name the box's lane."""
    bound = splat(0.0, 1)
    for k in range(width):
        gap = at_least(lows[k] - target[k * LANES], target[k * LANES] - lows[width + k])
        gap = at_least(gap, 0.0)
        bound = fma(gap, gap, bound)
    return as_bits(bound) & -LANES | lane_numbers()


@inline
def _take_nearest(level: Ptr, lane: int) -> int:
    """The number of the nearest box that a target has left at this level."""
    key, keys = scalars(level + NEXT)[lane], level[KEYS + lane]
    keys = level[KEYS + lane] = where(keys > key, keys, LAST)
    scalars(level + NEXT)[lane] = least_bits(keys)
    return scalars(level + NODE)[lane] * LANES + (key & LANES - 1)


@inline
def _enter(points: Points, height: int, node: int, tile: Ptr, lane: int, level: Ptr) -> None:
    lows = points.room + (integers(points.room)[LEVELS + height] + node * 2 * points.width)
    keys = level[KEYS + lane] = _box_keys(lows, points.width, scalars(tile) + lane)
    scalars(level + NEXT)[lane], scalars(level + NODE)[lane] = least_bits(keys), node


@worker
def walk(
    points: Points, tile: Ptr, own: int, first: int, stop: int, visits: int, matches: Ptr,
    spare: Ptr,
) -> int:  # fmt: skip
    """Match the targets in lanes first .. stop - 1, each going to its nearest box first.

    One target's visits wait on each other, so the targets take turns, and the processor overlaps
    theirs. Returns what is left of the allowed visits, which is negative if the walk was given up.
    """
    top, width, leaves = integers(points.room)[LEVELS], points.width, leaf_of(points, 0)
    best, levels = bit_vectors(spare), bit_vectors(spare + 1)
    best[0] = as_bits(splat(math.inf, 1))
    for height in range(top):
        levels[height * _LEVEL + NEXT] = best[0] | LAST
    for lane in range(first, stop):
        _enter(points, top, 0, tile, lane, levels + (top - 1) * _LEVEL)
    while visits >= 0:
        moved, limit = 0, best[0] + 1
        for height in range(top):
            level = levels + height * _LEVEL
            # A target goes on from the lowest level that has a box near enough.
            ready = lanes_set(level[NEXT] & -LANES < limit) & ~moved
            moved |= ready
            while ready:
                lane, ready, visits = trailing_zeros(ready), ready & ready - 1, visits - 1
                box = _take_nearest(level, lane)
                if height > 0:
                    _enter(points, height, box, tile, lane, level + -_LEVEL)
                    continue
                match = best_match(leaves + box * (width + 1), width, tile, lane, own)
                match = matches[lane] = min(matches[lane], match)
                scalars(best)[lane] = match >> 32
        if not moved:
            break
    return visits
