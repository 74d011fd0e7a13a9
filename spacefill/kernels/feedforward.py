"""The forward pass."""

import numpy as np
from numba import prange

from .activations import activate
from .distances import poison
from .jit import Floats, OutRows, Rows, Topology, kernel, signed
from .layout import (
    ACTIVATION,
    FAN_IN,
    FAN_OUT,
    UNITS,
    WEIGHTS,
    ends,
    first_lanes,
    floats_for,
    parameter_count,
    rows_to_tiles,
    tile_to_rows,
    workspace,
)
from .simd import BLOCK, LANES, Ptr, fma, scalars, splat, stack, total
from .workers import inline, worker

ROWS_PER_TASK = 4 * LANES


@inline
def multiply(
    matrix: Ptr, row_step: int, step: int, start: Ptr, start_step: int,
    x: Ptr, inner: int, out: Ptr, rows: int,
) -> None:  # fmt: skip
    """out[r] = start[r * start_step] + sum over k of matrix[r * row_step + k * step] * x[k].

    `matrix` and `start` point at scalars, which are broadcast; `x` and `out` point at vectors.
    """
    blocked = rows - rows % BLOCK
    for r in range(0, blocked, BLOCK):
        block, weights = stack(start + r * start_step, start_step, BLOCK), matrix + r * row_step
        for k in range(inner):
            block = fma(stack(weights + k * step, row_step, BLOCK), x[k], block)
        out[r] = block
    for r in range(blocked, rows):
        single, weights = stack(start + r * start_step, 0, 1), matrix + r * row_step
        for k in range(inner):
            single = fma(weights[k * step], x[k], single)
        out[r] = single


@worker
def forward_tile(params: Ptr, net: Topology, sums: Ptr, values: Ptr) -> None:
    """Fill the trace `values` from the inputs at its head.

    The trace `sums` gets what enters each activation. Pass `values` twice if that is not needed.
    """
    for layer in range(len(net)):
        fan_in, fan_out, units = net[layer, FAN_IN], net[layer, FAN_OUT], net[layer, UNITS]
        weights = params + net[layer, WEIGHTS]
        biases, x = weights + fan_in * fan_out, values + (units - fan_in)
        multiply(weights, fan_in, 1, biases, 1, x, fan_in, sums + units, fan_out)
        activate(net[layer, ACTIVATION], sums + units, values + units, fan_out)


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


@kernel
def forward(params: Floats, net: Topology, x: Rows, out: OutRows) -> bool:
    """out[i] = network(x[i]), for x (rows, inputs). Returns whether all outputs are finite."""
    inputs, outputs, units = ends(net)
    if len(params) != parameter_count(net) or x.shape[1] != inputs:
        raise ValueError("forward: params and x must match the topology")
    if len(out) != len(x) or out.shape[1] != outputs:
        raise ValueError("forward: out must have shape (len(x), outputs)")
    finite = np.empty(1, np.int64)
    finite[0] = 1
    for task in prange((len(x) + ROWS_PER_TASK - 1) // ROWS_PER_TASK):
        scratch = np.empty(floats_for(units), np.float32)
        if not _forward_rows(params, net, x, signed(task) * ROWS_PER_TASK, out, scratch):
            scalars(finite)[0] = 0
    return finite[0] == 1
