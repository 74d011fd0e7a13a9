"""A triangular network's forward pass, with the slopes that give its density, and its inverse.

A *record* is two traces of one tile: each unit's value, then its slope in its own column. The
product of the outputs' slopes is the Jacobian's determinant. These kernels are serial, since
their callers share rows among threads together with the column maps.
"""

import math

import numpy as np

from spacefill.kernels.runtime.jit import Floats, OutFloats, OutRows, Rows, Topology, serial_kernel
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import log, tanh
from spacefill.kernels.vector.pointers import Ptr, scalars
from spacefill.kernels.vector.products import multiply
from spacefill.kernels.vector.simd import (
    LANES,
    Vec,
    at_least,
    at_most,
    fma,
    magnitude,
    splat,
    total,
    where,
)
from spacefill.kernels.vector.tiles import fill, floats_for, rows_to_tiles, tile_to_rows, workspace

from .blocks import (
    BIAS_AT,
    FIELDS,
    IS_OUTPUT,
    OUT,
    OUTS,
    OWN,
    OWN_AT,
    OWNS,
    ROW,
    SEEN,
    SEEN_AT,
    SEENS,
)

LEAST_SLOPE = 1e-36
MOST_ROUNDS = 100
# A short Newton step from a small miss leaves an error below float32's own. So does any step of
# a bit or two, which is all that a very steep map allows.
SHORT_STEP, SMALL_MISS, LAST_BITS = 3e-5, 1e-4, 1.2e-7


@worker
def _sums(params: Ptr, block: Ptr, values: Ptr, zero: Ptr, out: Ptr) -> None:
    """A block's biases plus its weighted inputs."""
    count, biases = block[OUTS], params + block[BIAS_AT]
    seen = values + block[SEEN]
    multiply(params + block[SEEN_AT], block[ROW], 1, count, block[SEENS], zero, seen, out)
    for i in range(count):
        out[i] += biases[i]


@worker
def _own_sums(params: Ptr, block: Ptr, trace: Ptr, zero: Ptr) -> None:
    own, out = trace + block[OWN], trace + block[OUT]
    multiply(params + block[OWN_AT], block[ROW], 1, block[OUTS], block[OWNS], zero, own, out)


@worker
def _activate(params: Ptr, block: Ptr, values: Ptr, slopes: Ptr, zero: Ptr) -> None:
    """Turn a block's sums into values, and work out its slopes."""
    _own_sums(params, block, slopes, zero)
    if not block[IS_OUTPUT]:
        for i in range(block[OUT], block[OUT] + block[OUTS]):
            value = values[i] = tanh(values[i])
            slopes[i] = slopes[i] * tanh_slope(value)


@inline
def tanh_slope(value: Vec) -> Vec:
    return at_least(fma(value, 0.0 - value, 1.0), 0.0)


@worker
def forward_record(
    params: Ptr, blocks: Topology, width: int, units: int, record: Ptr, zero: Ptr
) -> Vec:
    """Fill a record from the inputs at its head. Returns the log of the determinant."""
    slopes, result = record + units, splat(0.0, 1)
    fill(slopes, width, 1.0)
    for b in range(len(blocks)):
        block = scalars(blocks) + b * FIELDS
        _sums(params, block, record, zero, record + block[OUT])
        _activate(params, block, record, slopes, zero)
    for i in range(units - width, units):
        result += log(at_least(slopes[i], LEAST_SLOPE))
    return result


@worker
def _forward_rows(
    params: Floats, blocks: Topology, units: int, x: Rows, z: OutRows, logs: OutFloats,
    scratch: np.ndarray,
) -> None:  # fmt: skip
    width, zero = x.shape[1], workspace(scratch)
    record = zero + 1
    fill(zero, 1, 0.0)
    for start in range(0, len(x), LANES):
        count = min(len(x) - start, LANES)
        rows_to_tiles(scalars(x) + start * width, count, width, record)
        record[0] = forward_record(scalars(params), blocks, width, units, record, scalars(zero))
        tile_to_rows(record, count, 1, scalars(logs) + start)
        tile_to_rows(record + (units - width), count, width, scalars(z) + start * width)


@serial_kernel
def flow_forward(
    params: Floats, blocks: Topology, units: int, x: Rows, z: OutRows, logs: OutFloats
) -> None:
    """z[i] = network(x[i]), and logs[i] is the log of its determinant. Shapes are trusted."""
    _forward_rows(params, blocks, units, x, z, logs, np.empty(floats_for(2 * units), np.float32))


@worker
def _solve(
    params: Ptr, first: Ptr, layers: int, stride: int, units: int, values: Ptr, zero: Ptr
) -> None:
    """Find the input of a group's blocks that gives the output already in `values`.

    It is Newton's method, with bisection whenever that leaves the bracket or stalls. A lane stops
    moving once it has arrived, so that no row depends on its neighbours.
    """
    slopes, others = values + units, values + 2 * units
    source, result = first[OWN], first[(layers - 1) * stride + OUT]
    target = values[result]
    for b in range(layers):  # What the other groups add stays the same in every round.
        block = first + b * stride
        fill(values + block[OWN], block[OWNS], 0.0)
        _sums(params, block, values, zero, others + block[OUT])
    fill(slopes + source, 1, 1.0)
    x, moving = splat(0.0, 1), splat(1.0, 1)
    low, high, last = splat(-math.inf, 1), splat(math.inf, 1), splat(math.inf, 1)
    for _ in range(MOST_ROUNDS):
        values[source] = x
        for b in range(layers):
            block = first + b * stride
            _own_sums(params, block, values, zero)
            for i in range(block[OUT], block[OUT] + block[OUTS]):
                values[i] += others[i]
            _activate(params, block, values, slopes, zero)
        if total(moving) == 0:
            break
        miss, reach = target - values[result], magnitude(x) + 1.0
        low, high = where(miss > 0.0, x, low), where(miss < 0.0, x, high)
        step = at_least(at_most(miss / slopes[result], reach * 2.0), reach * -2.0)
        short = reach * where(magnitude(miss) < SMALL_MISS, SHORT_STEP, LAST_BITS)
        longest = at_least(at_most(high - low, last) * 0.6, short)
        halved = where(high - low < math.inf, (low + high) * 0.5 - x, step)
        step = where(magnitude(step) > longest, halved, step)
        x, last = where(moving > 0.0, x + step, x), magnitude(step)
        moving = where(last > short, moving, 0.0)


@worker
def _inverse_rows(
    params: Floats, blocks: Topology, units: int, z: Rows, x: OutRows, scratch: np.ndarray
) -> None:
    width, zero = z.shape[1], workspace(scratch)
    values, layers = zero + 1, len(blocks) // width
    fill(zero, 1, 0.0)
    for start in range(0, len(z), LANES):
        count = min(len(z) - start, LANES)
        rows_to_tiles(scalars(z) + start * width, count, width, values + (units - width))
        for group in range(width):
            first = scalars(blocks) + group * FIELDS
            _solve(scalars(params), first, layers, width * FIELDS, units, values, scalars(zero))
        tile_to_rows(values, count, width, scalars(x) + start * width)


@serial_kernel
def flow_inverse(params: Floats, blocks: Topology, units: int, z: Rows, x: OutRows) -> None:
    """Undo `flow_forward`, one column after another. Shapes are trusted."""
    _inverse_rows(params, blocks, units, z, x, np.empty(floats_for(3 * units), np.float32))
