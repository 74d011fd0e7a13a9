"""A brood: siblings that are scored on the same sets, in pairs of opposite mutations.

The parent is searched once for each target's nearest output. That gives each output a *goal*, moved
toward the targets that it serves, as in k-means. A mutant's outputs lie close to its parent's, so
its loss is their squared distance from those goals, which needs no search of its own.
"""

from typing import Any, NamedTuple

from spacefill.kernels.mlp.feedforward import forward_from, forward_tiles, group_size, trace_size
from spacefill.kernels.mlp.outer_products import add_outer_products
from spacefill.kernels.mlp.topology import (
    FAN_IN,
    WEIGHTS,
    ends,
    inputs_at,
    layer_size,
    parameter_count,
)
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
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, doubles, scalars, vectors
from spacefill.kernels.vector.rng import draw_normals, seed_lanes
from spacefill.kernels.vector.simd import LANES, fma, splat, total
from spacefill.kernels.vector.tiles import fill, first_lanes, pull, tiles_for, to_power

from .shaping import add_scaled, padded, shaped, shaping_size

# A pair's *lead* is how much lower the loss is with the mutation added than with it subtracted.
# A brood's *report* starts with three doubles: the parent's loss, and the sums over pairs of the
# squared lead and of the outputs' squared move, both for a mutation of amplitude 1. Two arrays
# follow, each laid out like a layer: the sum of the mutations times their leads, and the sum of the
# last layer's residuals times its inputs.
LOSS, SQUARED_LEADS, SQUARED_MOVES = range(3)


class Brood(NamedTuple):
    """A brood draws `sets` sets of n inputs. Each pair runs on about `tiles` tiles of those."""

    sets: int
    n: int
    targets: int
    tiles: int
    scale: float  # The rest is a TargetLaw, spread out because prange cannot take nested tuples.
    clip: float
    data: Rows
    sobol: Bits


class SmallBrood(Brood, Small):
    pass


@inline
def report_size(net: Topology) -> int:
    return 1 + 2 * padded(net)


@inline
def residuals_of(report: Ptr, net: Topology) -> Ptr:
    return report + (1 + padded(net))


@inline
def _search_size(brood: Any, outputs: int) -> int:
    """The targets, a tile's distances, winners and weights, and the search's own scratch."""
    return tiles_for(brood.targets) * outputs + 3 + spare_size(outputs)


@worker
def brood_size(brood: Any, net: Topology) -> int:
    """The vectors of scratch for `score_brood`."""
    (_, outputs, units), tiles = ends(net), tiles_for(brood.sets * brood.n)
    rows = tiles * (units + outputs) + (tiles | 1) * (2 * outputs + 1)
    search = _search_size(brood, outputs)
    if plan(brood.n, brood.targets, outputs):
        search += index_size(brood.n, outputs)
    return shaping_size(net) + rows + max(search, trace_size(net) + 2 * padded(net))


@inline
def _group(brood: Any, net: Topology) -> int:
    """How many tiles pass through the parent together, and so share one trace of its units."""
    return min(group_size(net), brood.tiles)


@worker
def _match(brood: Any, points: Points, power: int, state: Ptr, sums: Ptr, targets: Ptr) -> float:
    """Draw a set's targets, and add each one to the `sums` of its nearest output.

    The sums are columns like those of `points`, with one more for the targets' weights. Returns the
    targets' mean loss.
    """
    width, step, tiles = points.width, points.step, tiles_for(points.m)
    best = targets + tiles * width
    winners, weights, spare = bit_vectors(best + 1), best + 2, best + 3
    law = TargetLaw(brood.scale, brood.clip, brood.data, brood.sobol)
    draw_targets(law, state, tiles, width, targets)
    for stage in range(STAGES):
        index_stage(brood, points, stage, 0, 1, spare)
    loss = splat(0.0, 1)
    for t in range(tiles):
        tile, left = targets + t * width, points.m - t * LANES
        find(brood, points, tile, -1, best, winners, spare)
        loss += first_lanes(to_power(best[0], power), left)
        weights[0] = pull(best[0], power, 1.0)
        for lane in range(min(left, LANES)):
            out, weight = sums + scalars(winners)[lane], scalars(weights)[lane]
            for k in range(width):
                out[k * step] += weight * scalars(tile + k)[lane]
            out[width * step] += weight
    return total(loss) / points.m


@worker
def _set_goals(
    brood: Any, parent: Ptr, net: Topology, power: int, distance: float, residuals: Ptr,
    state: Ptr, traces: Ptr,
) -> float:  # fmt: skip
    """Fill the parent's `traces` and the goals that follow them. Returns the parent's loss."""
    (inputs, outputs, units), rows, last = ends(net), brood.sets * brood.n, len(net) - 1
    tiles, group = tiles_for(rows), _group(brood, net)
    goals, stride = traces + tiles * units, tiles | 1  # An odd stride avoids cache conflicts.
    z = goals + tiles * outputs
    sums, spare = z + stride * outputs, z + stride * (2 * outputs + 1)

    faults = splat(0.0, 1)  # It becomes NaN if any output is not finite, and so does the loss.
    for first in range(0, tiles, group):
        held, trace = min(group, tiles - first), traces + first * units
        draw_normals(state, held * inputs, trace)
        made = forward_tiles(parent, net, trace, held, trace, trace)
        for t in range(held):
            for k in range(outputs):
                value = z[k * stride + first + t] = made[t * outputs + k]
                faults += value * 0.0

    fill(sums, stride * (outputs + 1), 0.0)
    loss, index = 0.0 + total(faults), spare + _search_size(brood, outputs)
    for row in range(0, rows, brood.n):
        points = Points(scalars(z) + row, 1, stride * LANES, brood.n, outputs, brood.targets, index)
        loss += _match(brood, points, power, state, scalars(sums) + row, spare) / brood.sets

    # With this factor, an output that serves its fair share of targets has their mean as its goal.
    fair = brood.n / brood.targets * (distance if power == 1 else 1.0)
    fill(spare, 2, 0.0)
    for first in range(0, tiles, group):
        held, group_goals = min(group, tiles - first), goals + first * outputs
        for t in range(held):
            weight = sums[outputs * stride + first + t]
            for k in range(outputs):
                at = k * stride + first + t
                group_goals[t * outputs + k] = (sums[at] - weight * z[at]) * fair
        # So far these are residuals. Adding the outputs below turns them into goals.
        features, fan_in = traces + (first * units + inputs_at(net, last, held)), net[last, FAN_IN]
        add_outer_products(features, group_goals, fan_in, outputs, held, residuals, spare)
        made = features + held * fan_in
        for i in range(held * outputs):
            group_goals[i] += made[i]
    return loss


@worker
def _score_mutant(
    brood: Any, mutant: Ptr, net: Topology, layer: int, pair: int, traces: Ptr, spare: Ptr
) -> tuple[float, float]:
    """A mutant's loss less its parent's, and its outputs' mean squared move, on its pair's rows."""
    (_, outputs, units), tiles = ends(net), tiles_for(brood.sets * brood.n)
    group, goals = _group(brood, net), traces + tiles * units
    groups, turns = (tiles + group - 1) // group, (brood.tiles + group - 1) // group
    rise, moves, rows = splat(0.0, 1), splat(0.0, 1), 0
    for turn in range(pair * turns, (pair + 1) * turns):
        first = turn % groups * group
        held, trace = min(group, tiles - first), traces + first * units
        x, before = trace + inputs_at(net, layer, held), trace + (units - outputs) * held
        after = forward_from(layer, mutant, net, x, held, spare, spare)
        for i in range(held * outputs):
            goal, move = goals[first * outputs + i], after[i] - before[i]
            # A difference of two squares, as a product so that rounding does not swamp it.
            rise = fma(move, (after[i] - goal) + (before[i] - goal), rise)
            moves = fma(move, move, moves)
        rows += held * LANES
    return total(rise), total(moves) / rows


@worker
def score_brood(
    brood: Any, parent: Ptr, net: Topology, shapes: Ptr, layer: int, pairs: int, amplitude: float,
    power: int, distance: float, seed: int, report: Ptr, state: Ptr,
) -> None:  # fmt: skip
    """Fill the `report` of a brood whose pairs mutate one `layer`.

    `distance` is the usual distance from a target to its nearest output.
    """
    (_, outputs, units), tiles = ends(net), tiles_for(brood.sets * brood.n)
    notes, blend, residuals = doubles(report), scalars(report + 1), residuals_of(report, net)
    traces, size, start = state + shaping_size(net), layer_size(net, layer), net[layer, WEIGHTS]
    fill(report, 1 + tiles_for(size), 0.0)
    fill(residuals, tiles_for(layer_size(net, len(net) - 1)), 0.0)
    seed_lanes(state, seed)
    notes[LOSS] = _set_goals(brood, parent, net, power, distance, scalars(residuals), state, traces)

    spare = traces + tiles * (units + outputs)
    mutant = scalars(spare + trace_size(net))
    change = scalars(vectors(mutant) + padded(net))
    add_scaled(parent, parent, 0.0, parameter_count(net), mutant)
    for pair in range(pairs):
        shaped(net, layer, shapes, None, change, state)
        lead = 0.0
        for sign in (1.0, -1.0):
            add_scaled(parent + start, change, sign * amplitude, size, mutant + start)
            rise, move = _score_mutant(brood, mutant, net, layer, pair, traces, spare)
            lead -= sign * rise / amplitude
            notes[SQUARED_MOVES] += move / (2 * amplitude * amplitude)
        add_scaled(blend, change, lead, size, blend)
        notes[SQUARED_LEADS] += lead * lead
