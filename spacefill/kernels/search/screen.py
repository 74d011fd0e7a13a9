"""Screening: rough distances from 16-bit dot products, at half a multiply-add a coordinate.

Points and targets are centred, scaled and rounded. That moves a distance by at most the root of the
width, so only leaves that come within twice that of the nearest need an exact look.
"""

import math

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import ROUNDER
from spacefill.kernels.vector.pointers import Ptr, integers, scalars, stack
from spacefill.kernels.vector.simd import (
    BLOCK,
    LANES,
    Vec,
    add_pair_products,
    as_bits,
    as_floats,
    at_least,
    at_most,
    fma,
    greatest,
    lanes_set,
    lowest,
    signed_to_floats,
    splat,
    sqrt,
    trailing_zeros,
)  # fmt: skip
from spacefill.kernels.vector.tiles import squared_distance, tiles_for

from .leaves import SCREEN, Points, best_match, leaf_of

# The longest that a rounded point and a rounded target may be. Their sums then stay positive
# beside BIAS and clear of NaN's bits, so that they can be compared as floats.
POINT_REACH, TARGET_REACH, BIAS = 16_000, 30_000, 2**30
MOST_REACHES = 100  # From further off, rounding hides which of the points is nearest.
CHUNK = 64  # Leaves that are screened before any is looked at.
SAMPLE = 64
_STACKED = 2 * BLOCK if BLOCK == 4 else BLOCK


@inline
def screen_size(n: int, width: int) -> int:
    """The squared reach of each branch, the centre, and the rounded leaves."""
    return 1 + tiles_for(width) + tiles_for(n) * ((width + 1) // 2 + 1)


@inline
def _part(points: Points) -> Ptr:
    return points.room + integers(points.room)[SCREEN]


@worker
def find_centre(points: Points) -> None:
    _part(points)[0] = splat(0.0, 1)
    for k in range(points.width):
        summed = 0.0
        for i in range(SAMPLE):
            summed += points.at[i * points.n // SAMPLE * points.point_step + k * points.step]
        scalars(_part(points) + 1)[k] = summed / SAMPLE


@worker
def measure_reach(points: Points, branch: int, first: int, stop: int) -> None:
    part, most = _part(points), splat(0.0, 1)
    for leaf in range(first, stop):
        most = at_least(
            most, squared_distance(leaf_of(points, leaf), scalars(part + 1), points.width)
        )
    scalars(part)[branch] = greatest(most)


@worker
def _round(tile: Ptr, width: int, centre: Ptr, scale: float, out: Ptr) -> Vec:
    """Two coordinates to a lane. Returns the squared lengths, as bits."""
    lengths = splat(0.0, 1)
    for k in range(0, width, 2):
        packed = as_bits(fma(tile[k] - centre[k], scale, ROUNDER)) & 0xFFFF
        if k + 1 < width:
            packed = packed | as_bits(fma(tile[k + 1] - centre[k + 1], scale, ROUNDER)) << 16
        pair = out[k // 2] = as_floats(packed)
        lengths = add_pair_products(lengths, pair, pair)
    return as_bits(lengths)


@worker
def round_leaves(points: Points, first: int, stop: int) -> None:
    part, pairs = _part(points), (points.width + 1) // 2
    scale = POINT_REACH / math.sqrt(greatest(part[0]))
    for leaf in range(first, stop):
        out = part + (1 + tiles_for(points.width) + leaf * (pairs + 1))
        lengths = _round(leaf_of(points, leaf), points.width, scalars(part + 1), scale, out)
        out[pairs] = as_floats((lengths >> 1) + BIAS)


@worker
def screen(points: Points, tile: Ptr, own: int, matches: Ptr, spare: Ptr) -> bool:
    """Lower the matches of a tile of targets. Gives up where rounding would hide too much."""
    part, width, count = _part(points), points.width, tiles_for(points.n)
    pairs, reach, centre = (width + 1) // 2, math.sqrt(greatest(part[0])), scalars(part + 1)
    furthest = math.sqrt(greatest(squared_distance(tile, centre, width)))
    # At extreme sizes, exact distances underflow or overflow into ties.
    if not (1e-11 < reach < 1e15 and furthest < MOST_REACHES * reach):
        return False
    # Targets far outside the points take a coarser scale, which rough distances are then in.
    scale, halvings = POINT_REACH / reach, 0
    while furthest * scale > TARGET_REACH:
        scale, halvings = scale / 2, halvings + 1
    rough, coarser, negated = spare, spare + CHUNK, spare + (CHUNK + 1)
    rounded, unit = part + (1 + tiles_for(width)), 2 / (1 << halvings)
    lengths = signed_to_floats(_round(tile, width, centre, -scale, negated))
    nearest, looks, others = splat(math.inf, 1), 0, splat(math.inf, 1)
    for first in range(0, count, CHUNK):
        held = min(CHUNK, count - first)
        for leaf in range(held):
            heads, least = rounded + (first + leaf) * (pairs + 1), splat(math.inf, 1)
            starts = heads + pairs
            if halvings:
                coarser[0] = ((as_bits(starts[0]) - BIAS) >> halvings) + BIAS
                starts = coarser
            for lane in range(0, LANES, _STACKED):
                block = stack(scalars(starts) + lane, 1, _STACKED)
                for k in range(pairs):
                    pair = stack(scalars(heads + k) + lane, 1, _STACKED)
                    block = add_pair_products(block, pair, negated[k])
                least = lowest(block, least)
            squared = rough[leaf] = fma(signed_to_floats(as_bits(least) - BIAS), unit, lengths)
            # A row is its own nearest, so among rows the second nearest leaf sets the limit.
            others = at_most(others, at_least(squared, nearest))
            nearest = at_most(nearest, squared)
        limit = sqrt((nearest if own < 0 else others) + 1024.0) + 2.1 * math.sqrt(width)
        limit = fma(limit * limit, 1.00001 + width * 3e-7, 1024.0)
        for leaf in range(held):
            close = lanes_set(rough[leaf] < limit)
            while close:
                lane, close, looks = trailing_zeros(close), close & close - 1, looks + 1
                match = best_match(leaf_of(points, first + leaf), width, tile, lane, own)
                matches[lane] = min(matches[lane], match)
        if looks > 4 * LANES + 8 * (first + held):
            return False
    return True
