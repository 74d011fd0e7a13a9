"""Independent, unbiased terms whose mean estimates SF.

Drawing, the forward pass and the running minimum are fused, so memory does not grow with n.
`sizes` lists values of n in rising order, and each gets a column of terms from the same draws.
`law` may also be a `WeightedLaw`.
"""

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
from spacefill.kernels.runtime.jit import Floats, Ints, OutDoubleRows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.search.finder import AnySize, SmallSize, index_size, lower, plan, spare_size
from spacefill.kernels.search.leaves import Points
from spacefill.kernels.vector.pointers import Ptr, scalars
from spacefill.kernels.vector.rng import (
    STATE,
    draw_normals,
    item_seed,
    seed_lanes,
)
from spacefill.kernels.vector.simd import LANES, at_most, splat, total
from spacefill.kernels.vector.tiles import (
    fill,
    first_lanes,
    floats_for,
    squared_distance,
    tiles_for,
    to_power,
    workspace,
)

from .sampling import TargetLaw, fits
from .weighting import draw_weighted

# Outputs are searched in blocks of this many tiles.
SCANNED_TILES, INDEXED_TILES = 8, 4096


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
    inputs, outputs, _ = ends(net)
    state = workspace(scratch)
    result, targets = state + STATE, state + (STATE + 1)
    trace = targets + outputs
    seed_lanes(state, seed)
    draw_weighted(law, state, 1, outputs, targets, result)
    weight = result[0]
    least, faults, done = splat(math.inf, 1), splat(0.0, 1), 0
    for column in range(len(sizes)):
        while done < sizes[column]:
            held = min(group_size(net), sizes[column] - done)
            draw_normals(state, held * inputs, trace)
            z = forward_tiles(scalars(params), net, trace, held, trace, trace)
            for t in range(held):
                squared = squared_distance(z + t * outputs, targets, outputs)
                least, faults = at_most(least, squared), faults + squared * 0.0
            done += held
        result[0] = weight * to_power(least, power) + faults
        for lane in range(min(count, LANES)):
            terms[lane * len(sizes) + column] = scalars(result)[lane]


@worker
def _shared_sizes(net: Topology, n: int, count: int) -> tuple[int, int]:
    """The tiles of outputs that are searched at a time, and the floats of scratch."""
    (inputs, outputs, _), trace = ends(net), trace_size(net)
    most = INDEXED_TILES if plan(min(n, INDEXED_TILES * LANES), count, outputs) else SCANNED_TILES
    held = min(tiles_for(n), most)
    size = STATE + trace + (held | 1) * (inputs + outputs) + tiles_for(count) * (outputs + 2)
    return held, floats_for(size + spare_size(outputs) + index_size(held * LANES, outputs))


@worker
def _shared_replicate(
    job: Any, params: Floats, net: Topology, law: TargetLaw, sizes: Ints, power: int, seed: int,
    terms: Ptr, count: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    """One set of outputs, made a block at a time and searched by all `count` targets."""
    (inputs, outputs, _), tiles, n = ends(net), tiles_for(count), sizes[len(sizes) - 1]
    state, held = workspace(scratch), _shared_sizes(net, n, count)[0]
    best, weights, targets = state + STATE, state + (STATE + tiles), state + (STATE + 2 * tiles)
    trace, block, stride = targets + tiles * outputs, held * LANES, held | 1
    x = trace + trace_size(net)
    z, spare = x + stride * inputs, x + stride * (inputs + outputs)
    seed_lanes(state, seed)
    draw_weighted(law, state, tiles, outputs, targets, weights)
    fill(best, tiles, math.inf)
    faults, done = 0.0, 0
    for column in range(len(sizes)):
        while done < sizes[column]:
            first = done % block
            if first == 0:
                made = min(held, tiles_for(n - done))
                draw_normals(state, made * inputs, x)
                faults += forward_to_columns(scalars(params), net, x, made, trace, z, stride)
            taken, room = min(block - first, sizes[column] - done), spare + spare_size(outputs)
            points = Points(scalars(z) + first, 1, stride * LANES, taken, outputs, count, room)
            lower(job, points, targets, best, spare)
            done += taken
        score = 0.0
        for t in range(tiles):
            score += total(first_lanes(weights[t] * to_power(best[t], power), count - t * LANES))
        terms[column] = score / count + faults


@kernel
def fresh_terms(
    params: Floats, net: Topology, law: TargetLaw, sizes: Ints, power: int,
    seed: int, stream: int, terms: OutDoubleRows,
) -> None:  # fmt: skip
    """Each row of `terms` scores one target against inputs of its own."""
    outputs = ends(net)[1]
    if len(params) != parameter_count(net) or not fits(law, outputs) or len(law.sobol):
        raise ValueError("fresh_terms: params and law must match the topology, with no Sobol")
    if not _rising(sizes):
        raise ValueError("fresh_terms: sizes must be positive and in rising order")
    if terms.shape[1] != len(sizes):
        raise ValueError("fresh_terms: terms must have a column for each size")
    room = floats_for(STATE + 1 + outputs + trace_size(net))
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
    if len(params) != parameter_count(net) or not fits(law, ends(net)[1]):
        raise ValueError("shared_terms: params and law must match the topology")
    if not _rising(sizes):
        raise ValueError("shared_terms: sizes must be positive and in rising order")
    if terms.shape[1] != len(sizes) or targets < 1:
        raise ValueError("shared_terms: needs a column of terms for each size, and a target")
    room = _shared_sizes(net, sizes[len(sizes) - 1], targets)[1]
    for replicate in prange(len(terms)):
        scratch, key = np.empty(room, np.float32), item_seed(seed, stream, signed(replicate))
        row = scalars(terms) + signed(replicate) * len(sizes)
        _shared_replicate(AnySize(0), params, net, law, sizes, power, key, row, targets, scratch)


@kernel
def small_shared_terms(
    params: Floats, net: Topology, law: TargetLaw, sizes: Ints, power: int, targets: int,
    seed: int, stream: int, terms: OutDoubleRows,
) -> None:  # fmt: skip
    """`shared_terms` with no checks and no index, which compiles in half the time."""
    room = _shared_sizes(net, sizes[len(sizes) - 1], targets)[1]
    for replicate in prange(len(terms)):
        scratch, key = np.empty(room, np.float32), item_seed(seed, stream, signed(replicate))
        row = scalars(terms) + signed(replicate) * len(sizes)
        _shared_replicate(SmallSize(0), params, net, law, sizes, power, key, row, targets, scratch)
