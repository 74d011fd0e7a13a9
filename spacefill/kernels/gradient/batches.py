"""What descent can descend on. Each kind of batch is a named tuple with a gradient worker.

A batch splits into `parts` that threads work on side by side, each with `scratch` vectors of
memory. Its worker adds one part's share of weight * (gradient of the mean loss) / power, and
returns that part's share of the mean loss. The same `step` always gives the same draws.
"""

import math
from typing import Any, NamedTuple

from spacefill.kernels.mlp.backprop import GROUP, backward_records, pair_gradient, pull
from spacefill.kernels.mlp.feedforward import forward_tile
from spacefill.kernels.mlp.topology import ends
from spacefill.kernels.runtime.jit import Bits, Floats, OutDoubles, OutFloats, Rows, Topology
from spacefill.kernels.runtime.workers import by_type, inline, worker
from spacefill.kernels.search.scan import scan
from spacefill.kernels.sf.estimators import sum_of_powers
from spacefill.kernels.sf.sampling import TargetLaw, draw_targets
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars, vectors
from spacefill.kernels.vector.rng import STATE, draw_normals, item_seed, seed_lanes
from spacefill.kernels.vector.simd import LANES, fma, lane_numbers, splat, total, where
from spacefill.kernels.vector.tiles import (
    copy_vectors,
    fill,
    poison,
    squared_distance,
    tiles_for,
    to_power,
)


def _gradient(
    batch: Any, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    raise NotImplementedError


def _stages(batch: Any) -> int:
    """How many times all parts must `prepare_batch` before any can take its gradient."""
    return 0


def _prepare(
    batch: Any, params: Ptr, net: Topology, step: int, stage: int, part: int, scratch: Ptr
) -> None:
    """Stages count up to -1."""


def _rate_factor(batch: Any, step: int) -> float:
    """What a batch multiplies the learning rate by."""
    return 1.0


batch_gradient, gradient_of = by_type(_gradient)
batch_stages, stages_of = by_type(_stages)
prepare_batch, preparer_of = by_type(_prepare)
rate_factor, rate_factor_of = by_type(_rate_factor)


class SFBatch(NamedTuple):
    """Each part draws n inputs and some targets, and pulls each target's nearest output to it."""

    parts: int
    scratch: int
    seed: int
    n: int
    targets: int
    scale: float  # The rest is a TargetLaw, spread out because prange cannot take nested tuples.
    clip: float
    data: Rows
    sobol: Bits


def sf_scratch(n: int, targets: int, inputs: int, outputs: int, units: int) -> int:
    own, other = -(-n // LANES), -(-targets // LANES)
    records = own if n <= 2 * targets else GROUP
    return STATE + 2 * other + (own + other) * (inputs + outputs) + (2 * records + 1) * units


@inline
def lane_of(tiles: Ptr, width: int, sample: int) -> Ptr:
    """A sample's first coordinate among consecutive tiles. The rest follow LANES apart."""
    return scalars(tiles + sample // LANES * width) + sample % LANES


@gradient_of(SFBatch)
def _sf_gradient(
    batch: SFBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    inputs, outputs, units = ends(net)
    n, m, share = batch.n, batch.targets, 1 / (batch.targets * batch.parts)
    own, other = tiles_for(n), tiles_for(m)
    best = scratch + STATE
    winners, y = bit_vectors(best + other), best + 2 * other
    x = y + other * outputs
    chosen = x + own * inputs
    feedback = chosen + other * inputs
    records = feedback + own * outputs
    # When most outputs win no target, it is cheaper to run the winners again than to record all.
    stride = 2 * units if n <= 2 * m else 0

    seed_lanes(scratch, item_seed(batch.seed, step, part))
    draw_targets(
        TargetLaw(batch.scale, batch.clip, batch.data, batch.sobol), scratch, other, outputs, y
    )
    draw_normals(scratch, own * inputs, x)
    fill(best, other, math.inf)
    fill(best + other, other, 0.0)
    faults = splat(0.0, 1)
    for t in range(own):
        record, count = records + t * stride, min(n - t * LANES, LANES)
        copy_vectors(x + t * inputs, inputs, record)
        forward_tile(params, net, record + units, record)
        z = record + (units - outputs)
        faults += poison(z, outputs)
        for u in range(other):
            tile = y + u * outputs
            scan(scalars(z), 1, LANES, count, tile, outputs, best + u, winners + u, t * LANES)
    loss = (sum_of_powers(best, m, power) + total(faults)) * share

    if stride == 0:
        fill(chosen, other * inputs, 0.0)
        for j in range(m):
            source, out = lane_of(x, inputs, scalars(winners)[j]), lane_of(chosen, inputs, j)
            for k in range(inputs):
                out[k * LANES] = source[k * LANES]
        pair_gradient(params, net, chosen, y, 0, m, power, weight * share, gradient, records)
        return loss
    fill(feedback, own * outputs, 0.0)
    for u in range(other):
        best[u] = pull(best[u], power, weight * share)
    for j in range(m):
        winner, factor, target = scalars(winners)[j], scalars(best)[j], lane_of(y, outputs, j)
        output = lane_of(records + (units - outputs), stride, winner)
        out = lane_of(feedback, outputs, winner)
        for k in range(0, outputs * LANES, LANES):
            out[k] += factor * (output[k] - target[k])
    backward_records(params, net, records, own, feedback, gradient)
    return loss


class PairBatch(NamedTuple):
    """Fixed pairs, as tiles of x and then of y. Steps walk through them `size` at a time."""

    parts: int
    scratch: int
    pairs: int
    size: int
    tiles: Floats


def pair_scratch(units: int) -> int:
    return (2 * GROUP + 1) * units


@gradient_of(PairBatch)
def _pair_gradient(
    batch: PairBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    x = vectors(batch.tiles)
    y = x + tiles_for(batch.pairs) * ends(net)[0]
    start = step % ((batch.pairs + batch.size - 1) // batch.size) * batch.size
    end = min(start + batch.size, batch.pairs)
    head = start // LANES
    tiles, share = tiles_for(end) - head, 1 / (end - start)
    first = max(start, (head + tiles * part // batch.parts) * LANES)
    stop = min(end, (head + tiles * (part + 1) // batch.parts) * LANES)
    if first >= stop:
        return 0.0
    loss = pair_gradient(params, net, x, y, first, stop, power, weight * share, gradient, scratch)
    return loss * share


class StretchBatch(NamedTuple):
    """Even steps pull one output to a target, and odd steps pull its neighbours back.

    `notes` carries a tile of inputs and one of wanted outputs from call to call, with the pull in
    lane 0 and the anchors after it. `marks` holds the step that they were made for, and its loss.
    """

    parts: int
    scratch: int
    seed: int
    candidates: int
    anchors: int
    anchor_spread: float
    anchor_rate: float
    notes: OutFloats
    marks: OutDoubles
    scale: float
    clip: float
    data: Rows
    sobol: Bits


@worker
def _choose_stretch(
    batch: StretchBatch, params: Ptr, net: Topology, step: int, power: int, scratch: Ptr
) -> float:
    """Fill the notes with a target, the candidate nearest to it, and anchors. Returns its loss."""
    inputs, outputs, units = ends(net)
    x, trace = vectors(batch.notes), scratch + (STATE + 1)
    y, z, result = x + inputs, trace + (units - outputs), scratch + STATE
    seed_lanes(scratch, item_seed(batch.seed, step, 0))
    draw_targets(
        TargetLaw(batch.scale, batch.clip, batch.data, batch.sobol), scratch, 1, outputs, y
    )
    for k in range(outputs):
        y[k] = splat(scalars(y + k)[0], 1)
    draw_normals(scratch, inputs, trace)
    forward_tile(params, net, trace, trace)
    result[0] = to_power(squared_distance(z, y, outputs), power)
    losses, winner = scalars(result), 0
    for lane in range(1, batch.candidates):
        if losses[lane] < losses[winner]:
            winner = lane
    draw_normals(scratch, inputs, x)
    pulled = lane_numbers() < 1
    for k in range(inputs):
        x[k] = fma(where(pulled, 0.0, x[k]), batch.anchor_spread, scalars(trace + k)[winner])
        trace[k] = x[k]
    forward_tile(params, net, trace, trace)
    for k in range(outputs):
        y[k] = where(pulled, y[k], z[k])
    return losses[winner]


@gradient_of(StretchBatch)
def _stretch_gradient(
    batch: StretchBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    x = vectors(batch.notes)
    y = x + ends(net)[0]
    pulling = step % 2 == 0
    if pulling and batch.marks[0] != step:
        batch.marks[0] = step
        batch.marks[1] = _choose_stretch(batch, params, net, step, power, scratch)
    first, stop = (0, 1) if pulling else (1, 1 + batch.anchors)
    share = 1 / (stop - first)
    loss = pair_gradient(params, net, x, y, first, stop, power, weight * share, gradient, scratch)
    return loss * share


@rate_factor_of(StretchBatch)
def _stretch_rate_factor(batch: StretchBatch, step: int) -> float:
    return batch.marks[1] * (batch.anchor_rate if step % 2 else 1.0)
