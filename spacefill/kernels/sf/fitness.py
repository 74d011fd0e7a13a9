"""The loss of every specimen in a population, all on the same draws."""

import math
from typing import Any

import numpy as np
from numba import prange

from spacefill.kernels.mlp.feedforward import (
    forward_tiles,
    forward_to_columns,
    group_size,
    trace_size,
)
from spacefill.kernels.mlp.topology import ends, parameter_count
from spacefill.kernels.runtime.jit import OutDoubles, Rows, Sets, Topology, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.search.finder import AnySize, index_size, lower, plan, spare_size
from spacefill.kernels.search.leaves import Points
from spacefill.kernels.vector.pointers import Ptr, integers, scalars, take_number
from spacefill.kernels.vector.simd import LANES, splat, total
from spacefill.kernels.vector.team import MOST_MEMBERS
from spacefill.kernels.vector.tiles import (
    fill,
    first_lanes,
    floats_for,
    rows_to_tiles,
    squared_distance,
    tiles_for,
    to_power,
    workspace,
)


@inline
def pairs_size(net: Topology, count: int) -> int:
    return tiles_for(count) * (ends(net)[0] + ends(net)[1])


@worker
def tile_pairs(net: Topology, x: Rows, y: Rows, tiled: Ptr) -> None:
    inputs, outputs, _ = ends(net)
    rows_to_tiles(scalars(x), len(x), inputs, tiled)
    rows_to_tiles(scalars(y), len(y), outputs, tiled + tiles_for(len(x)) * inputs)


@worker
def pair_loss(params: Ptr, net: Topology, x: Ptr, count: int, power: int, trace: Ptr) -> float:
    """The mean loss on tiles of `count` inputs, which those of their targets follow."""
    (inputs, outputs, _), tiles, group = ends(net), tiles_for(count), group_size(net)
    y, loss = x + tiles * inputs, 0.0
    for first in range(0, tiles, group):
        held, summed = min(group, tiles - first), splat(0.0, 1)
        z = forward_tiles(params, net, x + first * inputs, held, trace, trace)
        for t in range(first, first + held):
            squared = squared_distance(z + (t - first) * outputs, y + t * outputs, outputs)
            summed += first_lanes(to_power(squared, power), count - t * LANES)
        loss += total(summed)
    return loss / count


@kernel
def pair_losses(
    population: Rows, net: Topology, x: Rows, y: Rows, power: int, losses: OutDoubles
) -> None:
    """losses[s] = mean over i of |network_s(x[i]) - y[i]|^power."""
    inputs, outputs, _ = ends(net)
    if population.shape[1] != parameter_count(net) or len(losses) != len(population):
        raise ValueError("pair_losses: population must have shape (len(losses), parameters)")
    if len(x) != len(y) or x.shape[1] != inputs or y.shape[1] != outputs:
        raise ValueError("pair_losses: x and y must be paired rows that match the topology")
    tiled = np.empty(floats_for(pairs_size(net, len(x))), np.float32)
    room = floats_for(trace_size(net))
    tile_pairs(net, x, y, workspace(tiled))
    for s in prange(len(population)):
        scratch = np.empty(room, np.float32)
        params = scalars(population) + signed(s) * population.shape[1]
        losses[s] = _on_pairs(params, net, tiled, len(x), power, scratch)


@worker
def _on_pairs(
    params: Ptr, net: Topology, tiled: np.ndarray, count: int, power: int, scratch: np.ndarray
) -> float:
    return pair_loss(params, net, workspace(tiled), count, power, workspace(scratch))


@inline
def sets_size(net: Topology, sets: int, n: int, m: int) -> int:
    """The inputs of all sets end to end, so that one tile has spare lanes, then the targets."""
    return tiles_for(sets * n) * ends(net)[0] + sets * tiles_for(m) * ends(net)[1]


@worker
def sf_loss_size(net: Topology, n: int, m: int) -> int:
    outputs = ends(net)[1]
    index = spare_size(outputs) + index_size(n, outputs) if plan(n, m, outputs) else 2
    return trace_size(net) + tiles_for(m) + (tiles_for(n) + 1 | 1) * outputs + index


@worker
def sf_loss(
    job: Any, params: Ptr, net: Topology, x: Ptr, sets: int, n: int, m: int, power: int,
    trace: Ptr,
) -> float:  # fmt: skip
    """The mean loss on the sets at `x`. `trace` starts `sf_loss_size` spare vectors."""
    (inputs, outputs, _), tiles, stride = ends(net), tiles_for(m), tiles_for(n) + 1 | 1
    y, best = x + tiles_for(sets * n) * inputs, trace + trace_size(net)
    z, spare, loss, made = best + tiles, best + (tiles + stride * outputs), 0.0, 0
    for s in range(sets):
        first, stop = s * n // LANES, tiles_for((s + 1) * n)
        for k in range(outputs if made > first else 0):  # The last set made this one's first tile.
            z[k * stride] = z[k * stride + first - (s - 1) * n // LANES]
        columns, fresh = z + (made - first), x + made * inputs
        loss += forward_to_columns(params, net, fresh, stop - made, trace, columns, stride)
        at, made = scalars(z) + s * n % LANES, stop
        points = Points(at, 1, stride * LANES, n, outputs, m, spare + spare_size(outputs))
        fill(best, tiles, math.inf)
        lower(job, points, y + s * tiles * outputs, best, spare)
        summed = splat(0.0, 1)
        for t in range(tiles):
            summed += first_lanes(to_power(best[t], power), m - t * LANES)
        loss += total(summed)
    return loss / (sets * m)


@worker
def _take_specimens(
    population: Rows, net: Topology, tiled: np.ndarray, sets: int, n: int, m: int, power: int,
    losses: OutDoubles, scratch: np.ndarray,
) -> None:  # fmt: skip
    """prange deals equal shares, so one slow core would hold up the rest. A queue does not."""
    queue, x, trace = integers(workspace(tiled)), workspace(tiled) + 1, workspace(scratch)
    while True:
        s = take_number(queue)
        if s >= len(population):
            return
        params = scalars(population) + s * population.shape[1]
        losses[s] = sf_loss(AnySize(0), params, net, x, sets, n, m, power, trace)


@kernel
def sf_losses(
    population: Rows, net: Topology, x: Sets, y: Sets, power: int, losses: OutDoubles
) -> None:
    """losses[s] = mean over k and j of min over i of |network_s(x[k, i]) - y[k, j]|^power."""
    inputs, outputs, _ = ends(net)
    if population.shape[1] != parameter_count(net) or len(losses) != len(population):
        raise ValueError("sf_losses: population must have shape (len(losses), parameters)")
    if len(x) != len(y) or x.shape[2] != inputs or y.shape[2] != outputs:
        raise ValueError("sf_losses: x and y must be paired sets that match the topology")
    sets, n, m = len(x), x.shape[1], y.shape[1]
    tiled = np.empty(floats_for(1 + sets_size(net, sets, n, m)), np.float32)
    fill(workspace(tiled), 1, 0.0)
    rows_to_tiles(scalars(x), sets * n, inputs, workspace(tiled) + 1)
    for k in range(sets):
        start = 1 + tiles_for(sets * n) * inputs + k * tiles_for(m) * outputs
        rows_to_tiles(scalars(y) + k * m * outputs, m, outputs, workspace(tiled) + start)
    room = floats_for(sf_loss_size(net, n, m))
    for _member in prange(min(len(population), MOST_MEMBERS)):
        scratch = np.empty(room, np.float32)
        _take_specimens(population, net, tiled, sets, n, m, power, losses, scratch)
