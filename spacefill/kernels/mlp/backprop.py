"""The backward pass.

A *record* is three traces of a group of tiles: the values, the sums that entered each activation,
and the feedback to one layer at a time. The backward pass overwrites the sums with deltas.
"""

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Floats, OutFloats, OutRows, Rows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, scalars
from spacefill.kernels.vector.products import Affine, transform
from spacefill.kernels.vector.simd import (
    LANES,
    lane_numbers,
    splat,
    total,
    where,
)
from spacefill.kernels.vector.tiles import (
    copy_vectors,
    fill,
    floats_for,
    pull,
    rows_to_tiles,
    squared_distance,
    tile_to_rows,
    tiles_for,
    to_power,
    workspace,
)

from .activations import through_slope
from .feedforward import forward_tiles
from .outer_products import add_outer_products
from .topology import ACTIVATION, FAN_IN, FAN_OUT, UNITS, WEIGHTS, ends, parameter_count

GROUP, MOST_PARTS = 8, 32


@inline
def record_size(units: int, tiles: int) -> int:
    """With room for each tile's loss, and for `add_outer_products` to work in and to overhang."""
    return (3 * units + 1) * tiles + 8


@inline
def forward_record(params: Ptr, net: Topology, x: Ptr, tiles: int, record: Ptr) -> tuple[Ptr, Ptr]:
    """Returns the tiles of outputs, and where `backward_record` expects the loss's slopes."""
    size = ends(net)[2] * tiles
    return forward_tiles(params, net, x, tiles, record + size, record), record + 2 * size


@worker
def backward_record(
    params: Ptr, net: Topology, x: Ptr, tiles: int, record: Ptr, gradient: Ptr,
    to_params: bool, to_inputs: bool,
) -> None:  # fmt: skip
    """Add to the `gradient` if `to_params`. If `to_inputs`, the feedback ends as their slopes."""
    size = ends(net)[2] * tiles
    sums, feedback, spare = record + size, record + 2 * size, record + (3 * size + tiles)
    spare[1] = splat(0.0, 1)
    copy_vectors(x, net[0, FAN_IN] * tiles, record)  # Blocks overhang, which x may not allow.
    for layer in range(len(net) - 1, -1, -1):
        fan_in, fan_out, at = net[layer, FAN_IN], net[layer, FAN_OUT], net[layer, UNITS] * tiles
        deltas, start = sums + at, net[layer, WEIGHTS]
        through_slope(net[layer, ACTIVATION], deltas, record + at, feedback, tiles * fan_out)
        if to_params:
            inputs = record + (at - tiles * fan_in)
            add_outer_products(inputs, deltas, fan_in, fan_out, tiles, gradient + start, spare)
        turned = Affine(params + start, 1, fan_in, scalars(spare + 1), 0, fan_in, fan_out)
        for t in range(tiles if layer > 0 or to_inputs else 0):
            transform(turned, deltas + t * fan_out, feedback + t * fan_in)


@worker
def _pair_group(
    params: Ptr, net: Topology, x: Ptr, y: Ptr, first: int, stop: int, power: int, weight: float,
    record: Ptr,
) -> Ptr:  # fmt: skip
    """Begin a record for samples first .. stop - 1 of the tiles x and y.

    Returns the tiles' distances to the power.
    """
    (_, outputs, units), tiles = ends(net), tiles_for(stop)
    z, feedback = forward_record(params, net, x, tiles, record)
    losses = feedback + units * tiles
    for t in range(tiles):
        counted = lane_numbers() + (t * LANES - first) < stop - first  # Earlier ones wrap round.
        own, wanted = z + t * outputs, y + t * outputs
        squared = squared_distance(own, wanted, outputs)
        factor = where(counted, pull(squared, power, weight), 0.0)
        for k in range(outputs):
            feedback[t * outputs + k] = (own[k] - wanted[k]) * factor
        losses[t] = where(counted, to_power(squared, power), 0.0)
    return losses


@worker
def pair_gradient(
    params: Ptr, net: Topology, x: Ptr, y: Ptr, first: int, stop: int,
    power: int, weight: float, gradient: Ptr, record: Ptr,
) -> float:  # fmt: skip
    """Add the gradient over pairs first .. stop - 1 of the tiles x and y. Returns their loss."""
    (inputs, outputs, _), loss = ends(net), 0.0
    for t in range(first // LANES, tiles_for(stop), GROUP):
        low, high = max(first - t * LANES, 0), min(stop - t * LANES, GROUP * LANES)
        own, summed = x + t * inputs, splat(0.0, 1)
        losses = _pair_group(params, net, own, y + t * outputs, low, high, power, weight, record)
        for u in range(tiles_for(high)):
            summed += losses[u]
        backward_record(params, net, own, tiles_for(high), record, gradient, True, False)
        loss += total(summed)
    return loss


@worker
def _backward_rows(
    params: Floats, net: Topology, x: Rows, y: Rows, power: int, first: int, stop: int,
    losses: OutFloats, gradient: Ptr, to_params: bool, input_gradient: OutRows, scratch: np.ndarray,
) -> None:  # fmt: skip
    (inputs, outputs, units), weights = ends(net), scalars(params)
    targets = workspace(scratch)
    record, to_inputs = targets + GROUP * outputs, len(input_gradient) > 0
    for start in range(first, stop, GROUP * LANES):
        count = min(stop - start, GROUP * LANES)
        tiles = tiles_for(count)
        rows_to_tiles(scalars(x) + start * inputs, count, inputs, record)
        rows_to_tiles(scalars(y) + start * outputs, count, outputs, targets)
        own = _pair_group(weights, net, record, targets, 0, count, power, float(power), record)
        backward_record(weights, net, record, tiles, record, gradient, to_params, to_inputs)
        for t in range(tiles):
            row, slopes = start + t * LANES, record + (2 * units * tiles + t * inputs)
            tile_to_rows(own + t, stop - row, 1, scalars(losses) + row)
            if to_inputs:
                tile_to_rows(slopes, stop - row, inputs, scalars(input_gradient) + row * inputs)


@kernel
def backward(
    params: Floats, net: Topology, x: Rows, y: Rows, power: int,
    losses: OutFloats, gradient: OutFloats, input_gradient: OutRows,
) -> None:  # fmt: skip
    """losses[i] = |network(x[i]) - y[i]|^power, and the gradients of their sum.

    Pass an empty `gradient` or `input_gradient` to skip it. A zero distance has zero slope.
    """
    inputs, outputs, units = ends(net)
    if len(params) != parameter_count(net) or x.shape[1] != inputs or y.shape[1] != outputs:
        raise ValueError("backward: params, x and y must match the topology")
    if len(y) != len(x) or len(losses) != len(x):
        raise ValueError("backward: x, y and losses must be equally long")
    if len(gradient) and len(gradient) != len(params):
        raise ValueError("backward: gradient must be empty or as long as params")
    if len(input_gradient) and (len(input_gradient) != len(x) or input_gradient.shape[1] != inputs):
        raise ValueError("backward: input_gradient must be empty or shaped like x")
    groups = (tiles_for(len(x)) + GROUP - 1) // GROUP
    parts, size = min(groups, MOST_PARTS), tiles_for(len(gradient))
    partials = np.empty(floats_for(parts * size), np.float32)
    room = floats_for(GROUP * outputs + record_size(units, GROUP))
    for p in prange(parts):
        scratch = np.empty(room, np.float32)
        first = signed(p) * groups // parts * GROUP * LANES
        stop = min((signed(p) + 1) * groups // parts * GROUP * LANES, len(x))
        own = workspace(partials) + signed(p) * size
        fill(own, size, 0.0)
        _backward_rows(
            params, net, x, y, power, first, stop,
            losses, scalars(own), size > 0, input_gradient, scratch,
        )  # fmt: skip
    _sum_parts(partials, parts, gradient)


@worker
def _sum_parts(partials: np.ndarray, parts: int, gradient: OutFloats) -> None:
    """In an order that threads do not affect."""
    summed, size = workspace(partials), tiles_for(len(gradient))
    for i in range(size):
        for p in range(1, parts):
            summed[i] += summed[p * size + i]
    for i in range(len(gradient)):
        gradient[i] = scalars(summed)[i] if parts else 0.0
