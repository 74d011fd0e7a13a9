"""The forward pass."""

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Floats, OutRows, Rows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, borrowed, on_stack, scalars, vectors
from spacefill.kernels.vector.products import Affine, transform
from spacefill.kernels.vector.simd import LANES, fma, scalar_fma, splat, total
from spacefill.kernels.vector.tiles import (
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
STACK_VECTORS = 24  # They fit in one page of memory, so the stack needs no probing.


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


@inline
def _row_sums(weights: Ptr, fan_in: int, fan_out: int, x: Ptr, sums: Ptr) -> None:
    """sums = W x + b for one row. A narrow layer rounds exactly as it does in a tile."""
    biases, whole, first = weights + fan_in * fan_out, fan_in // LANES, 0
    # Four units side by side hide the latency of each one's chain of additions.
    while whole == 0 and first + 4 <= fan_out:
        row = weights + first * fan_in
        a, b, c, d = biases[first], biases[first + 1], biases[first + 2], biases[first + 3]
        for i in range(fan_in):
            a = scalar_fma(row[i], x[i], a)
            b = scalar_fma(row[fan_in + i], x[i], b)
            c = scalar_fma(row[2 * fan_in + i], x[i], c)
            d = scalar_fma(row[3 * fan_in + i], x[i], d)
        sums[first], sums[first + 1], sums[first + 2], sums[first + 3] = a, b, c, d
        first += 4
    for unit in range(first, fan_out):
        row, summed = weights + unit * fan_in, biases[unit]
        if whole:
            products = splat(0.0, 1)
            for i in range(whole):
                products = fma(vectors(row)[i], vectors(x)[i], products)
            summed += np.float32(total(products))
        for i in range(whole * LANES, fan_in):
            summed = scalar_fma(row[i], x[i], summed)
        sums[unit] = summed


@inline
def _forward_one(params: Ptr, net: Topology, x: Ptr, out: Ptr, room: Ptr) -> bool:
    """One row, with units in the lanes. `room` has whole vectors for each layer's units."""
    for layer in range(len(net)):
        fan_out = net[layer, FAN_OUT]
        room[tiles_for(fan_out) - 1] = splat(0.0, 1)  # Spare lanes must hold no slow subnormals.
        _row_sums(params + net[layer, WEIGHTS], net[layer, FAN_IN], fan_out, x, scalars(room))
        activate(net[layer, ACTIVATION], room, room, tiles_for(fan_out))
        x, room = scalars(room), room + tiles_for(fan_out)
    is_finite = True
    for unit in range(ends(net)[1]):
        out[unit] = x[unit]
        is_finite &= abs(x[unit]) < np.inf
    return is_finite


@worker
def _forward_small(params: Ptr, net: Topology, x: Ptr, out: Ptr) -> bool:
    """One row with no allocation, since a controller asks for one at every time step."""
    return _forward_one(params, net, x, out, on_stack(STACK_VECTORS))


@worker
def _forward_large(params: Ptr, net: Topology, x: Ptr, out: Ptr, scratch: np.ndarray) -> bool:
    return _forward_one(params, net, x, out, workspace(scratch))


@kernel
def forward(params: Floats, net: Topology, x: Rows, out: OutRows) -> bool:
    """out[i] = network(x[i]), for x (rows, inputs). Returns whether all outputs are finite."""
    params, net, x, out = borrowed(params), borrowed(net), borrowed(x), borrowed(out)
    inputs, outputs, units = ends(net)
    if len(params) != parameter_count(net) or x.shape[1] != inputs:
        raise ValueError("forward: params and x must match the topology")
    if len(out) != len(x) or out.shape[1] != outputs:
        raise ValueError("forward: out must have shape (len(x), outputs)")
    if len(x) == 1 and units // LANES + len(net) <= STACK_VECTORS:
        return _forward_small(scalars(params), net, scalars(x), scalars(out))
    room, work = floats_for(trace_size(net)), len(params) + 20 * units
    if len(x) <= LANES or len(x) * work < LITTLE_WORK:
        alone = np.empty(room, np.float32)
        if len(x) == 1:
            return _forward_large(scalars(params), net, scalars(x), scalars(out), alone)
        return _forward_rows(params, net, x, 0, len(x), out, alone)
    finite, rows = np.empty(1, np.float32), group_size(net) * LANES
    finite[0] = 1
    for task in prange((len(x) + rows - 1) // rows):
        scratch, first = np.empty(room, np.float32), signed(task) * rows
        if not _forward_rows(params, net, x, first, min(first + rows, len(x)), out, scratch):
            scalars(finite)[0] = 0
    return finite[0] == 1
