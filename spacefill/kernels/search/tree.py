"""Pruning: boxes round the leaves, boxes round each LANES of those, and so on.

A *node* is a vector of low ends and one of high ends for each coordinate, with a box in each lane.
The distance to a box is summed just as that to a point is, so rounding never makes it the larger.
"""

import math

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, integers, scalars
from spacefill.kernels.vector.simd import (
    LANES,
    as_bits,
    at_least,
    fma,
    greatest,
    lane_numbers,
    least,
    least_bits,
    splat,
    where,
)  # fmt: skip
from spacefill.kernels.vector.tiles import fill, tiles_for

from .leaves import LAST, LEVELS, NO_MATCH, Points, best_match, leaf_of, leaves_size

MOST_LEVELS = 6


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


@worker
def walk(points: Points, target: Ptr, own: int, visits: int, spare: Ptr) -> tuple[int, int]:
    """A target's best match, nearest box first, and what is left of the allowed visits.

    If that is negative, the walk was given up.
    """
    header, width, keys = integers(points.room), points.width, bit_vectors(spare)
    top, leaves = header[LEVELS], leaf_of(points, 0)
    best, level, node = NO_MATCH, top, 0
    while visits >= 0:
        visits -= 1
        if level == 0:
            best = min(best, best_match(leaves + node * (width + 1), width, target, own))
            level, node = 1, node >> 5
        else:
            lows, bound = points.room + (header[LEVELS + level] + node * 2 * width), splat(0.0, 1)
            for k in range(width):
                gap = at_least(lows[k] - target[k * LANES], target[k * LANES] - lows[width + k])
                gap = at_least(gap, 0.0)
                bound = fma(gap, gap, bound)
            # A key's lowest bits name its lane, so that one minimum finds both.
            keys[level] = as_bits(bound) & -LANES | lane_numbers()
        key = least_bits(keys[level])
        while key & -LANES > best >> 32:
            if level == top:
                return best, max(visits, 0)
            level, node = level + 1, node >> 5
            key = least_bits(keys[level])
        keys[level] = where(keys[level] > key, keys[level], LAST)
        level, node = level - 1, node * LANES + (key & LANES - 1)
    return best, visits
