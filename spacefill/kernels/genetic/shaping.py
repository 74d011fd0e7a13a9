"""Gaussian mutations that are shaped to the network, so that every direction counts alike.

A layer's bias is treated as one more column of its weights. With A the second moments of the
layer's inputs, its *shape* is the lower triangular S for which S' S is the inverse of A. A mutation
is E S, for a matrix E of normal draws. A network's shapes lie end to end in one flat array.
"""

import math

from spacefill.kernels.mlp.feedforward import forward_tiles, group_size, trace_size
from spacefill.kernels.mlp.outer_products import add_outer_products
from spacefill.kernels.mlp.topology import FAN_IN, FAN_OUT, ends, inputs_at, parameter_count
from spacefill.kernels.runtime.jit import Topology
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, doubles, scalars, vectors
from spacefill.kernels.vector.products import multiply
from spacefill.kernels.vector.rng import STATE, draw_normals, seed_lanes
from spacefill.kernels.vector.simd import LANES, splat, total
from spacefill.kernels.vector.tiles import fill, first_lanes, rows_to_tiles, tile_to_rows, tiles_for

# The moments come from inputs this much wider than N(0, I), or a unit that switches only in the
# tails would look idle.
WIDENING = 1.25
# Moments need several rows for each input: 512 rows, and 8 more for each.
PILOT_TILES, INPUTS_PER_TILE = 16, 4


@worker
def shape_at(net: Topology, layer: int) -> int:
    """Where a layer's shape starts. For `len(net)`, the length of them all."""
    start = 0
    for earlier in range(layer):
        side = net[earlier, FAN_IN] + 1
        start += side * side
    return start


@worker
def _longest_side(net: Topology) -> int:
    side = 0
    for layer in range(len(net)):
        side = max(side, net[layer, FAN_IN] + 1)
    return side


@inline
def shaping_size(net: Topology) -> int:
    """The vectors of scratch that `shaped` needs, a generator's state included."""
    return STATE + 1 + 2 * _longest_side(net)


@inline
def padded(net: Topology) -> int:
    """The vectors for a network's parameters, with room for a tile of units to overhang."""
    return tiles_for(parameter_count(net)) + _longest_side(net)


@worker
def shaped(net: Topology, layer: int, shapes: Ptr, source: Ptr, out: Ptr, state: Ptr) -> float:
    """Write E S to `out`, in the layout of a layer. `out` must be as long as `padded` says.

    If `source` is None, E is drawn, which gives a mutation. Otherwise E is `source` S', which
    gives `source` times the inverse of A, and the squared norm of E is returned.
    """
    fan_in, fan_out = net[layer, FAN_IN], net[layer, FAN_OUT]
    side, shape, biases = fan_in + 1, shapes + shape_at(net, layer), fan_in * fan_out
    zero, white = state + STATE, state + (STATE + 1)
    tile, squares = white + side, splat(0.0, 1)
    fill(zero, 1, 0.0)
    for first in range(0, fan_out, LANES):  # Each lane holds one unit's row.
        if source is None:
            draw_normals(state, side, white)
        else:
            rows_to_tiles(source + first * fan_in, LANES, fan_in, tile)
            tile[fan_in] = vectors(source + (biases + first))[0]
            multiply(shape, side, 1, side, side, scalars(zero), tile, white)
            for k in range(side):
                squares += first_lanes(white[k] * white[k], fan_out - first)
        multiply(shape, 1, side, side, side, scalars(zero), white, tile)
        # A whole tile is quicker to write. Only the first may run over, as no bias is written yet.
        count = LANES if first == 0 else fan_out - first
        tile_to_rows(tile, count, fan_in, out + first * fan_in)
        vectors(out + (biases + first))[0] = tile[fan_in]
    return total(squares)


@worker
def add_scaled(base: Ptr, change: Ptr, factor: float, count: int, out: Ptr) -> None:
    """out = base + factor * change, for `count` scalars."""
    whole = count // LANES
    for i in range(whole):
        vectors(out)[i] = vectors(base)[i] + vectors(change)[i] * factor
    for i in range(whole * LANES, count):
        out[i] = base[i] + change[i] * factor


@worker
def _invert_root(moments: Ptr, side: int, ridge: float, row: Ptr, shape: Ptr) -> None:
    """Replace the lower triangle of `moments` by Cholesky's factor, and invert that to `shape`."""
    for i in range(side):
        factor = moments + i * side  # Row i of Cholesky's factor.
        for j in range(i + 1):
            other, rest = moments + j * side, factor[j]
            for k in range(j):
                rest -= factor[k] * other[k]
            factor[j] = rest / other[j] if j < i else math.sqrt(max(rest, 0.0) + ridge)
        for j in range(side):
            row[j] = 1.0 if j == i else 0.0
        for k in range(i):
            for j in range(k + 1):
                row[j] -= factor[k] * shape[k * side + j]
        for j in range(side):
            shape[i * side + j] = row[j] / factor[i]


@worker
def fitting_size(net: Topology) -> int:
    """The vectors of scratch for `fit_shape`."""
    side = _longest_side(net)
    return STATE + 2 + trace_size(net) + 8 + 3 * tiles_for(side * (side + 1))


@worker
def fit_shape(
    params: Ptr, net: Topology, layer: int, bias: bool, ridge: float, seed: int, shapes: Ptr,
    state: Ptr,
) -> None:  # fmt: skip
    """Measure a layer's shape. Without `bias`, its mutations leave the biases alone.

    `ridge` times the mean of the moments' diagonal is added to it.
    """
    fan_in, group = net[layer, FAN_IN], group_size(net)
    side, shape = fan_in + 1, shapes + shape_at(net, layer)
    spare, trace = state + STATE, state + (STATE + 2)
    sums, inputs = trace + (trace_size(net) + 8), trace + inputs_at(net, layer, group)
    passes = (PILOT_TILES + fan_in // INPUTS_PER_TILE) // group + 1
    seed_lanes(state, seed)
    fill(spare, 2, 0.0)
    fill(sums, tiles_for(side * side), 0.0)
    for _ in range(passes):
        draw_normals(state, group * ends(net)[0], trace)
        for i in range(group * ends(net)[0]):
            trace[i] = trace[i] * WIDENING
        forward_tiles(params, net, trace, group, trace, trace)
        add_outer_products(inputs, inputs, fan_in, fan_in, group, scalars(sums), spare)
    moments, rows = doubles(sums + tiles_for(side * side)), passes * group * LANES
    diagonal = moments[side * side - 1] = 1.0
    for j in range(fan_in):
        for i in range(fan_in):
            moments[i * side + j] = scalars(sums)[i * fan_in + j] / rows
        moments[fan_in * side + j] = scalars(sums)[fan_in * fan_in + j] / rows if bias else 0.0
        diagonal += moments[j * side + j]
    _invert_root(moments, side, ridge * diagonal / side, moments + side * side, shape)
    if not bias:
        shape[side * side - 1] = 0.0
