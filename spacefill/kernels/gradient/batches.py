"""What descent can descend on. Each kind of batch is a named tuple with a gradient worker.

A batch splits into `parts` that threads work on side by side, each with `scratch` vectors of
memory. Its worker adds one part's share of weight * (gradient of the mean loss) / power, and
returns that part's share of the mean loss. The same `step` always gives the same draws.
"""

from typing import Any, NamedTuple

from spacefill.kernels.mlp.backprop import pair_gradient
from spacefill.kernels.mlp.feedforward import forward_tiles
from spacefill.kernels.mlp.topology import ends
from spacefill.kernels.runtime.jit import Bits, Floats, OutDoubles, OutFloats, Rows, Topology
from spacefill.kernels.runtime.workers import by_type, worker
from spacefill.kernels.sf.sampling import TargetLaw, draw_targets
from spacefill.kernels.vector.pointers import Ptr, scalars, vectors
from spacefill.kernels.vector.rng import STATE, draw_normals, item_seed, seed_lanes
from spacefill.kernels.vector.simd import LANES, fma, lane_numbers, splat, where
from spacefill.kernels.vector.tiles import (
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


class PairBatch(NamedTuple):
    """Fixed pairs, as tiles of x and then of y. Steps walk through them `size` at a time."""

    parts: int
    scratch: int
    pairs: int
    size: int
    tiles: Floats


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
    forward_tiles(params, net, trace, 1, trace, trace)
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
    forward_tiles(params, net, trace, 1, trace, trace)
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
