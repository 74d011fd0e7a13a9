"""Descent on SF itself: pull each target's nearest output toward it.

A set of n inputs may be cut into slices, which are parts of the batch. Each draws and maps its
share of the inputs, helps to index the outputs, finds the nearest for its share of the targets, and
takes the gradient at those of its own inputs that won any.
"""

from typing import NamedTuple

from spacefill.kernels.mlp.backprop import GROUP, backward_record, forward_record, record_size
from spacefill.kernels.mlp.feedforward import forward_to_columns
from spacefill.kernels.mlp.topology import ends
from spacefill.kernels.runtime.jit import Bits, Rows, Topology
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.search.finder import (
    STAGES,
    Small,
    find,
    index_size,
    index_stage,
    plan,
    spare_size,
)
from spacefill.kernels.search.leaves import Points
from spacefill.kernels.sf.sampling import TargetLaw, draw_targets
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars, vectors
from spacefill.kernels.vector.rng import STATE, draw_normals, item_seed, seed_lanes
from spacefill.kernels.vector.simd import LANES, lane_numbers, lanes_set, total, trailing_zeros
from spacefill.kernels.vector.tiles import (
    copy_vectors,
    fill,
    first_lanes,
    lane_of,
    pull,
    tiles_for,
    to_power,
)  # fmt: skip

from .batches import gradient_of, preparer_of, stages_of

DRAW, SEARCH = -STAGES - 2, -1


class SFBatch(NamedTuple):
    """`slices` parts in a row make a set, and pool their scratch. `private` is a slice's own."""

    parts: int
    scratch: int
    private: int
    slices: int
    seed: int
    n: int
    targets: int
    scale: float  # The rest is a TargetLaw, spread out because prange cannot take nested tuples.
    clip: float
    data: Rows
    sobol: Bits


class SmallSFBatch(SFBatch, Small):
    pass


def sf_scratch(n: int, targets: int, slices: int, layers: tuple[int, ...]) -> tuple[int, int]:
    """A batch's `scratch` and `private`."""
    inputs, outputs, own = layers[0], layers[-1], -(-tiles_for(n) // slices)
    passes = record_size(sum(layers), GROUP) + own * (inputs + outputs + 1)
    private = STATE + max(passes, spare_size(outputs))
    shared = (tiles_for(n) | 1) * (inputs + outputs) + tiles_for(targets) * (outputs + 2)
    shared += index_size(n, outputs) if plan(n, targets, outputs) else 0
    return private - shared // -slices, private


@inline
def _layout(batch: SFBatch, net: Topology, part: int, scratch: Ptr) -> tuple[Points, Ptr, Ptr, Ptr]:
    """A set's outputs, its inputs, its targets then distances then winners, and a slice's own."""
    inputs, outputs, _ = ends(net)
    place, tiles = part % batch.slices, tiles_for(batch.n) | 1  # Odd, to spread over the cache.
    start = scratch + -place * batch.scratch
    x = start + batch.slices * batch.private
    z, y = x + tiles * inputs, x + tiles * (inputs + outputs)
    room = y + tiles_for(batch.targets) * (outputs + 2)
    points = Points(scalars(z), 1, tiles * LANES, batch.n, outputs, batch.targets, room)
    return points, x, y, start + place * batch.private


@inline
def _share(count: int, batch: SFBatch, part: int) -> tuple[int, int]:
    """A slice's first tile of `count` samples, and the one after its last."""
    place, tiles = part % batch.slices, tiles_for(count)
    return place * tiles // batch.slices, (place + 1) * tiles // batch.slices


@stages_of(SFBatch)
def _stages(batch: SFBatch) -> int:
    return -DRAW if batch.slices > 1 else 0


@worker
def _sf_stage(
    batch: SFBatch, params: Ptr, net: Topology, step: int, stage: int, part: int, scratch: Ptr
) -> None:
    points, x, y, state = _layout(batch, net, part, scratch)
    (low, high), (first, stop) = _share(batch.n, batch, part), _share(batch.targets, batch, part)
    inputs, outputs, spare = ends(net)[0], points.width, state + STATE
    if stage == DRAW:
        law = TargetLaw(batch.scale, batch.clip, batch.data, batch.sobol)
        seed_lanes(state, item_seed(batch.seed, step, part))
        draw_targets(law, state, stop - first, outputs, y + first * outputs)
        draw_normals(state, (high - low) * inputs, x + low * inputs)
        columns, stride = vectors(points.at) + low, points.step // LANES
        faults = forward_to_columns(
            params, net, x + low * inputs, high - low, spare, columns, stride
        )
        scalars(state)[0] = faults
    elif stage < SEARCH:
        index_stage(batch, points, stage - DRAW - 1, part % batch.slices, batch.slices, spare)
    else:
        best = y + tiles_for(batch.targets) * outputs
        winners = bit_vectors(best + tiles_for(batch.targets))
        for u in range(first, stop):
            find(batch, points, y + u * outputs, -1, best + u, winners + u, spare)


preparer_of(SFBatch)(_sf_stage)


@gradient_of(SFBatch)
def _sf_gradient(
    batch: SFBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    for stage in range(DRAW if batch.slices == 1 else 0, 0):
        _sf_stage(batch, params, net, step, stage, part, scratch)
    points, x, y, state = _layout(batch, net, part, scratch)
    (low, high), (first, stop) = _share(batch.n, batch, part), _share(batch.targets, batch, part)
    (inputs, outputs, _), m, own = ends(net), batch.targets, high - low
    best, share = y + tiles_for(m) * outputs, batch.slices / (m * batch.parts)
    winners, loss = bit_vectors(best + tiles_for(m)), 0.0 + scalars(state)[0]
    # Only the outputs that won are run again, packed together. `slots` counts them from 1.
    slots, chosen = scalars(bit_vectors(state + STATE)), state + (STATE + own)
    feedback, record = chosen + own * inputs, chosen + own * (inputs + outputs)
    fill(state + STATE, own * (inputs + outputs + 1), 0.0)
    count = 0
    for u in range(tiles_for(m)):
        if first <= u < stop:
            loss += total(first_lanes(to_power(best[u], power), m - u * LANES))
        state[0] = pull(best[u], power, weight * share)
        mine = lanes_set(winners[u] - low * LANES < own * LANES)
        mine &= lanes_set(lane_numbers() < min(m - u * LANES, LANES))
        while mine:
            lane, mine = trailing_zeros(mine), mine & mine - 1
            winner = scalars(winners + u)[lane] + 0
            slot = slots[winner - low * LANES] + 0
            count += slot == 0
            slot = slots[winner - low * LANES] = slot if slot else count
            source, out = lane_of(x, inputs, winner), lane_of(chosen, inputs, slot - 1)
            for k in range(inputs):
                out[k * LANES] = source[k * LANES]
            output, target = points.at + winner, scalars(y + u * outputs) + lane
            out, factor = lane_of(feedback, outputs, slot - 1), scalars(state)[lane]
            for k in range(outputs):
                out[k * LANES] += factor * (output[k * points.step] - target[k * LANES])
    for start in range(0, tiles_for(count), GROUP):
        held, own_x = min(GROUP, tiles_for(count) - start), chosen + start * inputs
        slopes = forward_record(params, net, own_x, held, record)[1]
        copy_vectors(feedback + start * outputs, held * outputs, slopes)
        backward_record(params, net, own_x, held, record, gradient, True, False)
    return loss * share
