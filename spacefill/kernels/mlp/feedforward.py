"""The forward pass."""

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Floats, OutRows, Rows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, scalars, vectors
from spacefill.kernels.vector.products import Affine, transform
from spacefill.kernels.vector.simd import LANES, fma, splat, total
from spacefill.kernels.vector.tiles import (
    copy_vectors,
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

ROWS_PER_TASK = 4 * LANES


@worker
def forward_tile(params: Ptr, net: Topology, sums: Ptr, values: Ptr) -> None:
    """Fill the trace `values` from the inputs at its head.

    The trace `sums` gets what enters each activation. Pass `values` twice if that is not needed.
    """
    for layer in range(len(net)):
        fan_in, fan_out, units = net[layer, FAN_IN], net[layer, FAN_OUT], net[layer, UNITS]
        weights = params + net[layer, WEIGHTS]
        matrix = Affine(weights, fan_in, 1, weights + fan_in * fan_out, 1, fan_out, fan_in)
        x = values + (units - fan_in)
        transform(matrix, x, sums + units)
        activate(net[layer, ACTIVATION], sums + units, values + units, fan_out)


@worker
def forward_to_columns(
    params: Ptr, net: Topology, x: Ptr, tiles: int, trace: Ptr, out: Ptr, stride: int
) -> float:
    """Output k of tile t goes to out[k * stride + t]. Returns 0, or NaN if any is not finite."""
    inputs, outputs, units = ends(net)
    last, faults = trace + (units - outputs), splat(0.0, 1)
    for t in range(tiles):
        copy_vectors(x + t * inputs, inputs, trace)
        forward_tile(params, net, trace, trace)
        for k in range(outputs):
            out[k * stride + t], faults = last[k], fma(last[k], 0.0, faults)
    return total(faults)


@worker
def _forward_rows(
    params: Floats, net: Topology, x: Rows, first: int, out: OutRows, scratch: np.ndarray
) -> bool:
    inputs, outputs, units = ends(net)
    trace, faults = workspace(scratch), splat(0.0, 1)
    for start in range(first, min(first + ROWS_PER_TASK, len(x)), LANES):
        count = min(len(x) - start, LANES)
        rows_to_tiles(scalars(x) + start * inputs, count, inputs, trace)
        forward_tile(scalars(params), net, trace, trace)
        tile_to_rows(trace + (units - outputs), count, outputs, scalars(out) + start * outputs)
        faults += first_lanes(poison(trace + (units - outputs), outputs), count)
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
    if len(x) <= ROWS_PER_TASK:  # One task is not worth waking the threads for.
        alone = np.empty(floats_for(units), np.float32)
        if len(x) == 1 and len(params) > LANES * units:
            return _forward_one(scalars(params), net, scalars(x), scalars(out), alone)
        return _forward_rows(params, net, x, 0, out, alone)
    finite = np.empty(1, np.int64)
    finite[0] = 1
    room = floats_for(units)
    for task in prange((len(x) + ROWS_PER_TASK - 1) // ROWS_PER_TASK):
        scratch = np.empty(room, np.float32)
        if not _forward_rows(params, net, x, signed(task) * ROWS_PER_TASK, out, scratch):
            scalars(finite)[0] = 0
    return finite[0] == 1
