"""The backward pass.

A *record* is two traces of one tile, end to end: the values, then the sums that entered each
activation. The backward pass overwrites the sums with deltas. Records are handled in groups, so
that a weight's products are summed across lanes only once a group.
"""

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Floats, OutFloats, OutRows, Rows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, quads, registers, scalars, stack
from spacefill.kernels.vector.products import multiply
from spacefill.kernels.vector.simd import (
    BLOCK,
    LANES,
    REGISTER_LANES,
    Vec,
    each_row,
    fma,
    lane_numbers,
    splat,
    sqrt,
    total,
    totals,
    where,
)
from spacefill.kernels.vector.tiles import (
    copy_vectors,
    fill,
    floats_for,
    rows_to_tiles,
    squared_distance,
    tile_to_rows,
    tiles_for,
    to_power,
    workspace,
)

from .activations import through_slope
from .feedforward import forward_tile
from .topology import ACTIVATION, FAN_IN, FAN_OUT, UNITS, WEIGHTS, ends, parameter_count

GROUP = 4
MOST_PARTS = 32
_BLOCK_SIZE = 4 * BLOCK
_SPLIT = LANES // REGISTER_LANES


@worker
def backward_tile(params: Ptr, net: Topology, record: Ptr, feedback: Ptr, to_inputs: bool) -> None:
    """Turn a record's sums into deltas.

    `feedback` has room for a trace, and starts with the loss's slope in each output. It ends with
    the slope in each input if `to_inputs`.
    """
    sums = record + ends(net)[2]
    sums[0] = splat(0.0, 1)  # Inputs have no sums, so this slot can hold a zero.
    for layer in range(len(net) - 1, -1, -1):
        fan_in, fan_out, at = net[layer, FAN_IN], net[layer, FAN_OUT], net[layer, UNITS]
        through_slope(net[layer, ACTIVATION], sums + at, record + at, feedback, fan_out)
        if layer > 0 or to_inputs:
            weights = params + net[layer, WEIGHTS]
            multiply(weights, 1, fan_in, fan_in, fan_out, scalars(sums), sums + at, feedback)


@inline
def _add_up_to_four(sums: Ptr, count: int, out: Ptr) -> None:
    if count >= 4:
        quads(out)[0] += quads(sums)[0]
    else:
        for i in range(count):
            out[i] += sums[i]


@worker
def add_gradient(net: Topology, records: Ptr, tiles: int, gradient: Ptr, spare: Ptr) -> None:
    """Add delta times input, over all lanes of `tiles` records, to each parameter's gradient.

    It works on BLOCK outputs by four inputs. A block that overhangs a layer reads on into the
    units that follow, three at most, and drops what it made of them.
    """
    units = ends(net)[2]
    zeros = stack(registers(records + units), 0, _BLOCK_SIZE)
    stride = 2 * units * _SPLIT
    for layer in range(len(net)):
        fan_in, fan_out, at = net[layer, FAN_IN], net[layer, FAN_OUT], net[layer, UNITS]
        weights, deltas = gradient + net[layer, WEIGHTS], records + (units + at)
        for o in range(0, fan_out, BLOCK):
            for i in range(0, fan_in, 4):
                x, d, block = registers(records + (at - fan_in + i)), registers(deltas + o), zeros
                for _ in range(tiles):
                    for part in range(_SPLIT):
                        outer = each_row(stack(d + part, _SPLIT, BLOCK), 4)
                        block = fma(outer, stack(x + part, _SPLIT, 4), block)
                    x, d = x + stride, d + stride
                quads(spare)[0] = totals(block)
                for r in range(min(BLOCK, fan_out - o)):
                    out = weights + ((o + r) * fan_in + i)
                    _add_up_to_four(scalars(spare) + 4 * r, fan_in - i, out)
        for o in range(0, fan_out, 4):
            summed = stack(deltas + o, 1, 4)
            for t in range(1, tiles):
                summed += stack(deltas + (t * 2 * units + o), 1, 4)
            quads(spare)[0] = totals(summed)
            _add_up_to_four(scalars(spare), fan_out - o, weights + (fan_in * fan_out + o))


@worker
def backward_records(
    params: Ptr, net: Topology, records: Ptr, tiles: int, feedback: Ptr, gradient: Ptr
) -> None:
    """Add the gradient of `tiles` records, followed by a spare trace, from their feedback tiles."""
    _, outputs, units = ends(net)
    spare = records + tiles * 2 * units
    for first in range(0, tiles, GROUP):
        held = min(GROUP, tiles - first)
        for t in range(first, first + held):
            copy_vectors(feedback + t * outputs, outputs, spare)
            backward_tile(params, net, records + t * 2 * units, spare, False)
        add_gradient(net, records + first * 2 * units, held, gradient, spare)


@inline
def pull(squared: Vec, power: int, weight: float) -> Vec:
    """What multiplies (output - target) in the slope of weight * distance^power / power."""
    if power == 2:
        return splat(weight, 1)
    return where(squared > 0.0, weight / sqrt(squared), 0.0)


@worker
def pair_tile(
    params: Ptr, net: Topology, record: Ptr, y: Ptr, first: int, stop: int,
    power: int, weight: float, to_inputs: bool,
) -> Vec:  # fmt: skip
    """Forward and backward for the inputs at a record's head, against the targets `y`.

    Only lanes first .. stop - 1 count. Returns their distances to the power. The trace after the
    record serves as feedback.
    """
    _, outputs, units = ends(net)
    forward_tile(params, net, record + units, record)
    z, feedback = record + (units - outputs), record + 2 * units
    first, stop = max(first, 0), min(stop, LANES)
    counted = lane_numbers() - first < stop - first  # Lanes before `first` wrap round.
    squared = squared_distance(z, y, outputs)
    factor = where(counted, pull(squared, power, weight), 0.0)
    for k in range(outputs):
        feedback[k] = (z[k] - y[k]) * factor
    backward_tile(params, net, record, feedback, to_inputs)
    return where(counted, to_power(squared, power), 0.0)


@worker
def pair_gradient(
    params: Ptr, net: Topology, x: Ptr, y: Ptr, first: int, stop: int,
    power: int, weight: float, gradient: Ptr, records: Ptr,
) -> float:  # fmt: skip
    """Add the gradient over pairs first .. stop - 1 of the tiles x and y. Returns their loss."""
    inputs, outputs, units = ends(net)
    loss, held, last = 0.0, 0, tiles_for(stop) - 1
    for t in range(first // LANES, last + 1):
        record, targets, start = records + held * 2 * units, y + t * outputs, t * LANES
        copy_vectors(x + t * inputs, inputs, record)
        loss += total(
            pair_tile(
                params, net, record, targets, first - start, stop - start, power, weight, False
            )
        )
        held += 1
        if held == GROUP or t == last:
            add_gradient(net, records, held, gradient, record + 2 * units)
            held = 0
    return loss


@worker
def _backward_rows(
    params: Floats, net: Topology, x: Rows, y: Rows, power: int, first: int, stop: int,
    losses: OutFloats, gradient: Ptr, to_params: bool, input_gradient: OutRows, scratch: np.ndarray,
) -> None:  # fmt: skip
    inputs, outputs, units = ends(net)
    targets = workspace(scratch)
    records, held, to_inputs = targets + outputs, 0, len(input_gradient) > 0
    for start in range(first, stop, LANES):
        record, count = records + held * 2 * units, min(stop - start, LANES)
        rows_to_tiles(scalars(x) + start * inputs, count, inputs, record)
        rows_to_tiles(scalars(y) + start * outputs, count, outputs, targets)
        targets[0] = pair_tile(
            scalars(params), net, record, targets, 0, count, power, float(power), to_inputs
        )
        tile_to_rows(targets, count, 1, scalars(losses) + start)
        if to_inputs:
            rows = scalars(input_gradient) + start * inputs
            tile_to_rows(record + 2 * units, count, inputs, rows)
        held += to_params
        if held == GROUP or (held and start + LANES >= stop):
            add_gradient(net, records, held, gradient, record + 2 * units)
            held = 0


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
    parts, size = min((groups + 1) // 2, MOST_PARTS), tiles_for(len(gradient))
    partials = np.empty(floats_for(parts * size), np.float32)
    room = floats_for(outputs + (2 * GROUP + 1) * units)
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
def add_parts(partials: Ptr, parts: int, size: int) -> None:
    """Add runs of `size` vectors into the first, in an order that threads do not affect."""
    for i in range(size):
        summed = partials[i]
        for p in range(1, parts):
            summed += partials[p * size + i]
        partials[i] = summed


@worker
def _sum_parts(partials: np.ndarray, parts: int, gradient: OutFloats) -> None:
    summed = workspace(partials)
    add_parts(summed, parts, tiles_for(len(gradient)) if parts else 0)
    for i in range(len(gradient)):
        gradient[i] = scalars(summed)[i] if parts else 0.0
