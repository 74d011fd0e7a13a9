"""The forward pass."""

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Floats, OutRows, Rows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, scalars, vectors
from spacefill.kernels.vector.products import Affine, transform
from spacefill.kernels.vector.simd import LANES, fma, splat, total
from spacefill.kernels.vector.tiles import (
    fill,
    first_lanes,
    floats_for,
    poison,
    rows_to_tiles,
    tile_to_rows,
    tiles_for,
    workspace,
)

from .activations import activate
from .topology import ACTIVATION, FAN_IN, FAN_OUT, UNITS, WEIGHTS, ends, parameter_count

# A narrow layer is one short chain of operations, so several tiles must overlap to keep the
# processor busy. A group's trace should still fit the first cache.
MOST_TILES, TRACE_VECTORS = 8, 300
# Multiply-adds that are not worth waking the threads for.
LITTLE_WORK = 200_000


@inline
def group_size(net: Topology) -> int:
    return max(min(TRACE_VECTORS // ends(net)[2], MOST_TILES), 1)


@inline
def trace_size(net: Topology) -> int:
    return group_size(net) * ends(net)[2]


@worker
def forward_from(
    first: int, params: Ptr, net: Topology, x: Ptr, tiles: int, sums: Ptr, values: Ptr
) -> Ptr:
    """`forward_tiles` from the layer `first` on, whose inputs are the tiles `x`."""
    for layer in range(first, len(net)):
        fan_in, fan_out, at = net[layer, FAN_IN], net[layer, FAN_OUT], net[layer, UNITS] * tiles
        weights = params + net[layer, WEIGHTS]
        matrix = Affine(weights, fan_in, 1, weights + fan_in * fan_out, 1, fan_out, fan_in)
        for t in range(tiles):
            transform(matrix, x + t * fan_in, sums + (at + t * fan_out))
        x = values + at
        activate(net[layer, ACTIVATION], sums + at, x, tiles * fan_out)
    return x


@inline
def forward_tiles(params: Ptr, net: Topology, x: Ptr, tiles: int, sums: Ptr, values: Ptr) -> Ptr:
    """Fill the trace `values` from the tiles `x`. Returns where the tiles of outputs are.

    The trace `sums` gets what enters each activation. Pass `values` twice if that is not needed.
    """
    return forward_from(0, params, net, x, tiles, sums, values)


@worker
def forward_to_columns(
    params: Ptr, net: Topology, x: Ptr, tiles: int, trace: Ptr, out: Ptr, stride: int
) -> float:
    """Output k of tile t goes to out[k * stride + t]. Returns 0, or NaN if any is not finite."""
    (inputs, outputs, _), group, faults = ends(net), group_size(net), splat(0.0, 1)
    for first in range(0, tiles, group):
        held = min(group, tiles - first)
        z = forward_tiles(params, net, x + first * inputs, held, trace, trace)
        for t in range(held):
            for k in range(outputs):
                value = out[k * stride + first + t] = z[t * outputs + k]
                faults += value * 0.0
    return total(faults)


@worker
def _forward_rows(
    params: Floats, net: Topology, x: Rows, first: int, stop: int, out: OutRows, scratch: np.ndarray
) -> bool:
    (inputs, outputs, _), rows = ends(net), group_size(net) * LANES
    trace, faults = workspace(scratch), splat(0.0, 1)
    for start in range(first, stop, rows):
        count = min(stop - start, rows)
        rows_to_tiles(scalars(x) + start * inputs, count, inputs, trace)
        z = forward_tiles(scalars(params), net, trace, tiles_for(count), trace, trace)
        for t in range(tiles_for(count)):
            tile, left = z + t * outputs, count - t * LANES
            tile_to_rows(tile, left, outputs, scalars(out) + (start + t * LANES) * outputs)
            faults += first_lanes(poison(tile, outputs), left)
    return total(faults) == 0


@worker
def _forward_one(params: Ptr, net: Topology, x: Ptr, out: Ptr, scratch: np.ndarray) -> bool:
    """One row, with units in the lanes, so that wide layers do not pay for a whole tile."""
    inputs, outputs, units = ends(net)
    current = workspace(scratch)
    following = current + tiles_for(units)
    for i in range(inputs):
        scalars(current)[i] = x[i]
    for layer in range(len(net)):
        fan_in, fan_out = net[layer, FAN_IN], net[layer, FAN_OUT]
        weights, whole = params + net[layer, WEIGHTS], fan_in // LANES
        fill(following, tiles_for(fan_out), 0.0)
        for o in range(fan_out):
            row, products = weights + o * fan_in, splat(0.0, 1)
            for i in range(whole):
                products = fma(vectors(row)[i], current[i], products)
            summed = total(products) + weights[fan_in * fan_out + o]
            for i in range(whole * LANES, fan_in):
                summed += row[i] * scalars(current)[i]
            scalars(following)[o] = summed
        activate(net[layer, ACTIVATION], following, following, tiles_for(fan_out))
        current, following = following, current
    for o in range(outputs):
        out[o] = scalars(current)[o]
    return total(poison(current, tiles_for(outputs))) == 0


@kernel
def forward(params: Floats, net: Topology, x: Rows, out: OutRows) -> bool:
    """out[i] = network(x[i]), for x (rows, inputs). Returns whether all outputs are finite."""
    inputs, outputs, units = ends(net)
    if len(params) != parameter_count(net) or x.shape[1] != inputs:
        raise ValueError("forward: params and x must match the topology")
    if len(out) != len(x) or out.shape[1] != outputs:
        raise ValueError("forward: out must have shape (len(x), outputs)")
    room, work = floats_for(trace_size(net)), len(params) + 20 * units
    if len(x) <= LANES or len(x) * work < LITTLE_WORK:
        alone = np.empty(room, np.float32)
        if len(x) == 1 and len(params) > LANES * units:
            return _forward_one(scalars(params), net, scalars(x), scalars(out), alone)
        return _forward_rows(params, net, x, 0, len(x), out, alone)
    finite, rows = np.empty(1, np.float32), group_size(net) * LANES
    finite[0] = 1
    for task in prange((len(x) + rows - 1) // rows):
        scratch, first = np.empty(room, np.float32), signed(task) * rows
        if not _forward_rows(params, net, x, first, min(first + rows, len(x)), out, scratch):
            scalars(finite)[0] = 0
    return finite[0] == 1
