"""Generations of families on SF. Many run in one call, so that Python adds little serial work.

A family is a parent and its mutants, which are scored in broods. The parent then moves by a blend
of all their mutations, each weighted by how far it beat its mirror image. The last layer is not
mutated: it moves toward the least-squares fit of the broods' goals.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.mlp.topology import FAN_IN, WEIGHTS, layer_size
from spacefill.kernels.runtime.jit import Doubles, OutDoubleRows, OutRows, Topology, kernel
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars
from spacefill.kernels.vector.rng import item_seed
from spacefill.kernels.vector.team import (
    BOARD,
    CLOSE,
    DISBANDED,
    ITEMS,
    KIND,
    MOST_ITEMS,
    STEP,
    disband,
    form_team,
    join,
    next_item,
    open_phase,
    steps_done,
    threads_for,
)
from spacefill.kernels.vector.tiles import fill, floats_for, tiles_for, workspace

from .broods import (
    LOSS,
    SQUARED_LEADS,
    SQUARED_MOVES,
    brood_size,
    report_size,
    residuals_of,
    score_brood,
)
from .shaping import add_scaled, fit_shape, fitting_size, padded, shaped, shaping_size

SHAPE, SCORE, BLEND = range(3)
# A family's running means: its targets' distance, then each layer's squared lead and squared move.
DISTANCE, LEADS, MOVES = range(3)
FORGETTING = 0.1  # A generation's share in those. It steadies the few pairs that a layer gets.
RESHAPING = 32  # Generations between measurements of the shapes, each of which costs about one.
# Least squares needs directions of its inputs that mutations do as well to leave alone.
MUTATION_RIDGE, FITTING_RIDGE = 1e-3, 1e-5
LARGEST_SHIFT = 0.2  # Of a layer's sums, by a mutation. It binds where the outputs hardly respond.
SMALLEST_COOLING = 1e-3  # Smaller mutations would be lost to rounding.


class Blending(NamedTuple):
    """Each family has `pairs` pairs of mutants, in `broods` broods.

    A mutation moves the outputs by `size` times the distance from a target to its nearest output,
    and a step of the last layer by `fitting_size` times that. A blend moves about as far as one
    mutation, and keeps `momentum` of the move before it.
    """

    broods: int
    pairs: int
    size: float
    fitting_size: float
    momentum: float
    power: int
    bias: bool
    shape_seed: int
    draw_seed: int


def means_size(layers: int) -> int:
    return 1 + 2 * layers


@inline
def _mutated_layer(net: Topology, plan: Blending, generation: int, brood: int) -> int:
    return (generation * plan.broods + brood) % max(len(net) - 1, 1)


@inline
def _pairs_in(plan: Blending, brood: int) -> int:
    return (brood + 1) * plan.pairs // plan.broods - brood * plan.pairs // plan.broods


@worker
def _remember(mean: Ptr, value: float) -> None:
    mean[0] += FORGETTING * (value - mean[0]) if mean[0] > 0 else value


@worker
def _amplitude(plan: Blending, net: Topology, layer: int, cooling: float, means: Ptr) -> float:
    """What multiplies a layer's mutations, from how far the last ones moved the outputs."""
    wanted, response = plan.size * means[DISTANCE], math.sqrt(means[MOVES + 2 * layer])
    least_divisor = math.sqrt(net[layer, FAN_IN] + 1) / LARGEST_SHIFT
    return max(cooling, SMALLEST_COOLING) / (response / (wanted + 1e-30) + least_divisor)


@worker
def _blend(
    plan: Blending, net: Topology, layer: int, generation: int, cooling: float, reports: Ptr,
    parent: Ptr, velocity: Ptr, shapes: Ptr, means: Ptr, state: Ptr,
) -> None:  # fmt: skip
    """Move one layer of a parent, by its broods' reports."""
    size, is_last = layer_size(net, layer), layer == len(net) - 1
    summed = state + shaping_size(net)
    fill(summed, tiles_for(size), 0.0)
    leads, moves, pairs = 0.0, 0.0, 0
    for brood in range(plan.broods):
        report = reports + brood * report_size(net)
        if is_last or _mutated_layer(net, plan, generation, brood) == layer:
            own = residuals_of(report, net) if is_last else report + 1
            for i in range(tiles_for(size)):
                summed[i] += own[i]
            leads += doubles(report)[SQUARED_LEADS]
            moves += doubles(report)[SQUARED_MOVES]
            pairs += _pairs_in(plan, brood)

    move, factor, usual = scalars(summed), 0.0, means + (LEADS + 2 * layer)
    if is_last:
        move = scalars(summed + padded(net))
        _remember(usual, shaped(net, layer, shapes, scalars(summed), move, state))
        factor = cooling * plan.fitting_size * means[DISTANCE] / math.sqrt(usual[0] + 1e-300)
    elif leads > 0:
        _remember(usual, leads / pairs)
        _remember(means + (MOVES + 2 * layer), moves / pairs)
        usual_norm = math.sqrt(usual[0] * plan.pairs / (len(net) - 1))
        factor = _amplitude(plan, net, layer, cooling, means) / usual_norm
    own, speed = parent + net[layer, WEIGHTS], velocity + net[layer, WEIGHTS]
    add_scaled(speed, speed, plan.momentum - 1, size, speed)
    add_scaled(speed, move, min(factor, 1e30), size, speed)
    add_scaled(own, speed, 1.0, size, own)


@worker
def _note_losses(
    plan: Blending, net: Topology, reports: Ptr, means: OutDoubleRows, losses: Ptr
) -> bool:
    """Record each parent's loss, and its distance. Returns whether any is finite."""
    any_finite = False
    for family in range(len(means)):
        loss = 0.0
        for brood in range(family * plan.broods, (family + 1) * plan.broods):
            loss += doubles(reports + brood * report_size(net))[LOSS] / plan.broods
        losses[family] = loss
        any_finite |= loss < math.inf
        distance = loss if plan.power == 1 else math.sqrt(loss)
        _remember(scalars(means) + (family * means.shape[1] + DISTANCE), distance)
    return any_finite


@inline
def _tasks(kind: int, plan: Blending, net: Topology) -> int:
    """Each family's tasks in a phase: its broods, or its layers."""
    return plan.broods if kind == SCORE else len(net)


@worker
def _serve(
    brood: Any, plan: Blending, net: Topology, first: int, coolings: Doubles, parents: OutRows,
    velocities: OutRows, shapes: OutRows, means: OutDoubleRows, losses: OutDoubleRows,
    room: np.ndarray, own_size: int,
) -> None:  # fmt: skip
    (families, genes), board = parents.shape, integers(workspace(room))
    reports, per_family = workspace(room) + BOARD, plan.broods * report_size(net)
    member = join(board)
    state = reports + (families * per_family + member * own_size)
    while True:
        item = next_item(board, member)
        if item == DISBANDED:
            return
        kind, done = board[KIND], board[STEP]
        generation, cooling, tasks = first + done, coolings[done], _tasks(kind, plan, net)
        if item == CLOSE:
            record = scalars(losses) + done * families
            failed = kind == SCORE and not _note_losses(plan, net, reports, means, record)
            board[STEP] = done + (kind == BLEND)
            if failed or board[STEP] == len(coolings):
                disband(board)
                continue
            kind += 1
            if kind > BLEND:
                kind = SCORE if (generation + 1) % RESHAPING else SHAPE
            open_phase(board, kind, min(families * _tasks(kind, plan, net), MOST_ITEMS))
            continue
        for task in range(item, families * tasks, board[ITEMS]):
            family, part = task // tasks, task % tasks
            parent, own_reports = scalars(parents) + family * genes, reports + family * per_family
            own_shapes = scalars(shapes) + family * shapes.shape[1]
            own_means = scalars(means) + family * means.shape[1]
            if kind == SHAPE:
                ridge = FITTING_RIDGE if part == len(net) - 1 else MUTATION_RIDGE
                seed = item_seed(plan.shape_seed, generation, part)
                fit_shape(parent, net, part, plan.bias, ridge, seed, own_shapes, state)
            elif kind == SCORE:
                layer = _mutated_layer(net, plan, generation, part)
                score_brood(
                    brood, parent, net, own_shapes, layer, _pairs_in(plan, part),
                    _amplitude(plan, net, layer, cooling, own_means), plan.power,
                    own_means[DISTANCE], item_seed(plan.draw_seed, generation, part),
                    own_reports + part * report_size(net), state,
                )  # fmt: skip
            else:
                _blend(
                    plan, net, part, generation, cooling, own_reports, parent,
                    scalars(velocities) + family * genes, own_shapes, own_means, state,
                )  # fmt: skip


@kernel
def run_families(
    brood: Any, plan: Blending, net: Topology, first: int, coolings: Doubles, work: float,
    parents: OutRows, velocities: OutRows, shapes: OutRows, means: OutDoubleRows,
    losses: OutDoubleRows,
) -> int:  # fmt: skip
    """Run a generation for each of `coolings`. Returns how many had a parent that stayed finite.

    The last five arrays have a row for each family, except `losses`, which has a column for each.
    `work` is about the multiply-adds in a generation.
    """
    families, kind = len(parents), SHAPE if first % RESHAPING == 0 else SCORE
    for family in range(families):
        if means[family, DISTANCE] == 0:  # A new parent, which has no shapes yet.
            kind = SHAPE
    members = min(threads_for(work), families * plan.broods)
    own = max(brood_size(brood, net), fitting_size(net))
    size = BOARD + families * plan.broods * report_size(net) + members * own
    room = np.empty(floats_for(size), np.float32)
    items = min(families * _tasks(kind, plan, net), MOST_ITEMS)
    form_team(integers(workspace(room)), members, kind, items)
    for _member in prange(members):
        _serve(
            brood, plan, net, first, coolings, parents, velocities, shapes, means, losses, room, own
        )
    return steps_done(room)
