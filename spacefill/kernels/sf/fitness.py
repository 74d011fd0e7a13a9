"""The loss of every specimen in a population, all on the same draws."""

import math

import numpy as np
from numba import prange

from spacefill.kernels.mlp.feedforward import forward_tile
from spacefill.kernels.mlp.topology import ends, parameter_count
from spacefill.kernels.runtime.jit import OutDoubles, Rows, Sets, Topology, kernel, signed
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.search.scan import scan_tiles
from spacefill.kernels.vector.pointers import Ptr, scalars, take_number
from spacefill.kernels.vector.simd import LANES, splat, total
from spacefill.kernels.vector.tiles import (
    copy_vectors,
    fill,
    first_lanes,
    floats_for,
    poison,
    rows_to_tiles,
    squared_distance,
    tiles_for,
    to_power,
    workspace,
)

from .estimators import sum_of_powers


@worker
def _pair_loss(
    params: Ptr, net: Topology, tiled: np.ndarray, count: int, power: int, scratch: np.ndarray
) -> float:
    inputs, outputs, units = ends(net)
    x, trace = workspace(tiled), workspace(scratch)
    y = x + tiles_for(count) * inputs
    loss = 0.0
    for t in range(tiles_for(count)):
        copy_vectors(x + t * inputs, inputs, trace)
        forward_tile(params, net, trace, trace)
        squared = squared_distance(trace + (units - outputs), y + t * outputs, outputs)
        loss += total(first_lanes(to_power(squared, power), count - t * LANES))
    return loss / count


@kernel
def pair_losses(
    population: Rows, net: Topology, x: Rows, y: Rows, power: int, losses: OutDoubles
) -> None:
    """losses[s] = mean over i of |network_s(x[i]) - y[i]|^power."""
    inputs, outputs, units = ends(net)
    if population.shape[1] != parameter_count(net) or len(losses) != len(population):
        raise ValueError("pair_losses: population must have shape (len(losses), parameters)")
    if len(x) != len(y) or x.shape[1] != inputs or y.shape[1] != outputs:
        raise ValueError("pair_losses: x and y must be paired rows that match the topology")
    tiles = tiles_for(len(x))
    tiled = np.empty(floats_for(tiles * (inputs + outputs)), np.float32)
    rows_to_tiles(scalars(x), len(x), inputs, workspace(tiled))
    rows_to_tiles(scalars(y), len(y), outputs, workspace(tiled) + tiles * inputs)
    room = floats_for(units)
    for s in prange(len(population)):
        scratch = np.empty(room, np.float32)
        params = scalars(population) + signed(s) * population.shape[1]
        losses[s] = _pair_loss(params, net, tiled, len(x), power, scratch)


@worker
def _sf_loss(
    params: Ptr, net: Topology, tiled: np.ndarray, sets: int, n: int, m: int, power: int,
    scratch: np.ndarray,
) -> float:  # fmt: skip
    """The inputs of all sets lie end to end, so that only the last tile has spare lanes."""
    inputs, outputs, units = ends(net)
    tiles = tiles_for(m)
    x, trace = workspace(tiled), workspace(scratch)
    y, points, best = x + tiles_for(sets * n) * inputs, trace + (units - outputs), trace + units
    loss, faults, done = 0.0, splat(0.0, 1), 0
    for s in range(sets):
        fill(best, tiles, math.inf)
        faults += poison(y + s * tiles * outputs, tiles * outputs)
        while done < (s + 1) * n:
            lane = done % LANES
            if lane == 0:
                copy_vectors(x + done // LANES * inputs, inputs, trace)
                forward_tile(params, net, trace, trace)
                faults += poison(points, outputs)
            taken = min(LANES - lane, (s + 1) * n - done)
            scan_tiles(scalars(points) + lane, taken, y + s * tiles * outputs, tiles, outputs, best)
            done += taken
        loss += sum_of_powers(best, m, power)
    return loss / (sets * m) + total(faults)


@worker
def _take_specimens(
    population: Rows, net: Topology, tiled: np.ndarray, sets: int, n: int, m: int, power: int,
    losses: OutDoubles, queue: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    """prange deals equal shares, so one slow core would hold up the rest. A queue does not."""
    s = take_number(scalars(queue))
    while s < len(population):
        params = scalars(population) + s * population.shape[1]
        losses[s] = _sf_loss(params, net, tiled, sets, n, m, power, scratch)
        s = take_number(scalars(queue))


@kernel
def sf_losses(
    population: Rows, net: Topology, x: Sets, y: Sets, power: int, losses: OutDoubles
) -> None:
    """losses[s] = mean over k and j of min over i of |network_s(x[k, i]) - y[k, j]|^power."""
    inputs, outputs, units = ends(net)
    if population.shape[1] != parameter_count(net) or len(losses) != len(population):
        raise ValueError("sf_losses: population must have shape (len(losses), parameters)")
    if len(x) != len(y) or x.shape[2] != inputs or y.shape[2] != outputs:
        raise ValueError("sf_losses: x and y must be paired sets that match the topology")
    sets, n, m = len(x), x.shape[1], y.shape[1]
    x_size, y_size = tiles_for(sets * n) * inputs, tiles_for(m) * outputs
    tiled = np.empty(floats_for(x_size + sets * y_size), np.float32)
    rows_to_tiles(scalars(x), sets * n, inputs, workspace(tiled))
    for k in range(sets):
        tile = workspace(tiled) + (x_size + k * y_size)
        rows_to_tiles(scalars(y) + k * m * outputs, m, outputs, tile)
    room = floats_for(units + tiles_for(m))
    queue = np.empty(1, np.int64)
    queue[0] = 0
    for _ in prange(len(population)):
        scratch = np.empty(room, np.float32)
        _take_specimens(population, net, tiled, sets, n, m, power, losses, queue, scratch)
