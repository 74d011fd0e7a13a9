"""An index's memory, and its *leaves*: tiles of points, each followed by a vector of their numbers.

A *match* is a squared distance's bits times 2^32, plus a point's number. So the least match is the
nearest point, and the first of equals.
"""

import math
from typing import NamedTuple

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, integers, scalars
from spacefill.kernels.vector.simd import (
    LANES,
    as_bits,
    fma,
    least_bits,
    splat,
    total,
    where,
)  # fmt: skip
from spacefill.kernels.vector.tiles import poison, tiles_for

NO_MATCH = 0x7F800000 << 32  # Infinitely far, from point 0.
LAST = 0xFFFFFFFF
# An index starts with a header of int64: whether any point is not finite, where the screen's part
# begins, the number of levels of boxes, and where each of those begins.
FAULTY, SCREEN, LEVELS = range(3)


class Points(NamedTuple):
    """Coordinate k of point i is at[i * point_step + k * step]. `room` holds their index, which
    is made for `m` targets."""

    at: Ptr
    point_step: int
    step: int
    n: int
    width: int
    m: int
    room: Ptr


@inline
def leaves_size(n: int, width: int) -> int:
    """The header, the points' order with two more such runs for sorting it, and the leaves."""
    return 1 + tiles_for(n) * (width + 4)


@inline
def leaf_of(points: Points, leaf: int) -> Ptr:
    return points.room + (1 + 3 * tiles_for(points.n) + leaf * (points.width + 1))


@worker
def fill_leaf(points: Points, leaf: int) -> None:
    """Spare lanes repeat the last point."""
    order, tile = scalars(bit_vectors(points.room + 1)), leaf_of(points, leaf)
    for lane in range(LANES):
        number = order[min(leaf * LANES + lane, points.n - 1)]
        scalars(bit_vectors(tile + points.width))[lane] = number
        source, out = points.at + number * points.point_step, scalars(tile) + lane
        for k in range(points.width):
            out[k * LANES] = source[k * points.step]
    if not total(poison(tile, points.width)) < math.inf:
        integers(points.room)[FAULTY] = 1


@inline
def best_match(leaf: Ptr, width: int, tile: Ptr, lane: int, own: int) -> int:
    """In one leaf, for one lane of a tile. Unless `own` is -1, it leaves out point own + lane."""
    target, squared = scalars(tile) + lane, splat(0.0, 1)
    for k in range(width):
        gap = leaf[k] - target[k * LANES]
        squared = fma(gap, gap, squared)
    numbers, skipped = bit_vectors(leaf)[width], own + lane if own >= 0 else LAST
    bits = where((numbers ^ skipped) > 0, as_bits(squared), 0x7FFFFFFF)
    least = least_bits(bits)
    return least << 32 | least_bits(where(bits > least, LAST, numbers))
