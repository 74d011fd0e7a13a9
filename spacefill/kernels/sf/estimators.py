"""Independent, unbiased terms whose mean estimates SF.

Drawing, the forward pass and the running minimum are fused, so memory does not grow with n.
`sizes` lists values of n in rising order, and each gets a column of terms from the same draws.
`law` may also be a `WeightedLaw`.
"""

import math

import numpy as np
from numba import prange

from spacefill.kernels.mlp.feedforward import forward_tile
from spacefill.kernels.mlp.topology import ends, parameter_count
from spacefill.kernels.runtime.jit import Floats, Ints, OutDoubleRows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.search.scan import scan_tiles
from spacefill.kernels.vector.pointers import Ptr, scalars
from spacefill.kernels.vector.rng import AHEAD, STATE, item_seed, next_inputs, seed_lanes
from spacefill.kernels.vector.simd import LANES, at_most, splat, total
from spacefill.kernels.vector.tiles import (
    fill,
    first_lanes,
    floats_for,
    poison,
    squared_distance,
    tiles_for,
    to_power,
    workspace,
)

from .sampling import TargetLaw, fits
from .weighting import draw_weighted


@worker
def sum_of_powers(squared: Ptr, count: int, power: int) -> float:
    """The sum of distance^power over the first `count` lanes of consecutive vectors."""
    result = 0.0
    for t in range(tiles_for(count)):
        result += total(first_lanes(to_power(squared[t], power), count - t * LANES))
    return result


@worker
def _rising(sizes: Ints) -> bool:
    rising = len(sizes) > 0 and sizes[0] > 0
    for i in range(1, len(sizes)):
        rising &= sizes[i - 1] <= sizes[i]
    return rising


@worker
def _fresh_tile(
    params: Floats, net: Topology, law: TargetLaw, sizes: Ints, power: int, seed: int,
    terms: Ptr, count: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    """One target in each lane, and n passes that give each its own inputs."""
    inputs, outputs, units = ends(net)
    state = workspace(scratch)
    result, targets = state + STATE, state + (STATE + 1)
    trace = targets + outputs
    seed_lanes(state, seed)
    draw_weighted(law, state, 1, outputs, targets, result)
    weight = result[0]
    least, faults, done = splat(math.inf, 1), splat(0.0, 1), 0
    for column in range(len(sizes)):
        while done < sizes[column]:
            next_inputs(state, done, sizes[len(sizes) - 1], inputs, trace + units, trace)
            forward_tile(scalars(params), net, trace, trace)
            squared = squared_distance(trace + (units - outputs), targets, outputs)
            least, faults = at_most(least, squared), faults + squared * 0.0
            done += 1
        result[0] = weight * to_power(least, power) + faults
        for lane in range(min(count, LANES)):
            terms[lane * len(sizes) + column] = scalars(result)[lane]


@worker
def _shared_replicate(
    params: Floats, net: Topology, law: TargetLaw, sizes: Ints, power: int, seed: int,
    terms: Ptr, count: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    """One set of outputs, made a tile at a time and scanned by all `count` targets."""
    inputs, outputs, units = ends(net)
    tiles = tiles_for(count)
    state = workspace(scratch)
    best, weights = state + STATE, state + (STATE + tiles)
    trace = weights + tiles
    points, targets = trace + (units - outputs), trace + units
    seed_lanes(state, seed)
    draw_weighted(law, state, tiles, outputs, targets, weights)
    supply, input_tiles = targets + tiles * outputs, tiles_for(sizes[len(sizes) - 1])
    fill(best, tiles, math.inf)
    faults, done = splat(0.0, 1), 0
    for column in range(len(sizes)):
        while done < sizes[column]:
            lane = done % LANES
            if lane == 0:
                next_inputs(state, done // LANES, input_tiles, inputs, supply, trace)
                forward_tile(scalars(params), net, trace, trace)
                faults += poison(points, outputs)
            taken = min(LANES - lane, sizes[column] - done)
            scan_tiles(scalars(points) + lane, taken, targets, tiles, outputs, best)
            done += taken
        score = 0.0
        for t in range(tiles):
            score += total(first_lanes(weights[t] * to_power(best[t], power), count - t * LANES))
        terms[column] = score / count + total(faults)


@kernel
def fresh_terms(
    params: Floats, net: Topology, law: TargetLaw, sizes: Ints, power: int,
    seed: int, stream: int, terms: OutDoubleRows,
) -> None:  # fmt: skip
    """Each row of `terms` scores one target against inputs of its own."""
    inputs, outputs, units = ends(net)
    if len(params) != parameter_count(net) or not fits(law, outputs) or len(law.sobol):
        raise ValueError("fresh_terms: params and law must match the topology, with no Sobol")
    if not _rising(sizes):
        raise ValueError("fresh_terms: sizes must be positive and in rising order")
    if terms.shape[1] != len(sizes):
        raise ValueError("fresh_terms: terms must have a column for each size")
    room = floats_for(STATE + 1 + outputs + units + AHEAD * inputs)
    for tile in prange(tiles_for(len(terms))):
        scratch = np.empty(room, np.float32)
        start, key = signed(tile) * LANES, item_seed(seed, stream, signed(tile))
        rows = scalars(terms) + start * len(sizes)
        _fresh_tile(params, net, law, sizes, power, key, rows, len(terms) - start, scratch)


@kernel
def shared_terms(
    params: Floats, net: Topology, law: TargetLaw, sizes: Ints, power: int, targets: int,
    seed: int, stream: int, terms: OutDoubleRows,
) -> None:  # fmt: skip
    """Each row of `terms` is the mean score of `targets` targets against one set of inputs."""
    inputs, outputs, units = ends(net)
    if len(params) != parameter_count(net) or not fits(law, outputs):
        raise ValueError("shared_terms: params and law must match the topology")
    if not _rising(sizes):
        raise ValueError("shared_terms: sizes must be positive and in rising order")
    if terms.shape[1] != len(sizes) or targets < 1:
        raise ValueError("shared_terms: needs a column of terms for each size, and a target")
    size = STATE + units + AHEAD * inputs + tiles_for(targets) * (outputs + 2)
    room = floats_for(size)
    for replicate in prange(len(terms)):
        scratch = np.empty(room, np.float32)
        key = item_seed(seed, stream, signed(replicate))
        row = scalars(terms) + signed(replicate) * len(sizes)
        _shared_replicate(params, net, law, sizes, power, key, row, targets, scratch)
