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
from spacefill.kernels.vector import team
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars
from spacefill.kernels.vector.rng import item_seed
from spacefill.kernels.vector.team import BOARD, ITEMS, KIND, MOST_ITEMS, STEP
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
FORGETTING = 0.1  # The newest generation's weight in those means. One generation alone is noisy.
RESHAPING = 32  # Generations between measurements of the shapes. A measurement costs about one.
# The fit has the smaller ridge, since it needs low-variance directions that mutations can ignore.
MUTATION_RIDGE, FITTING_RIDGE = 1e-3, 1e-5
# The most that a mutation moves a layer's pre-activations, however little the outputs respond.
LARGEST_SHIFT = 0.2
SMALLEST_COOLING = 1e-3  # Smaller mutations would be lost to rounding.


class Blending(NamedTuple):
    """Each family has `broods` broods, of `pairs` pairs of mutants each.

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
def _mutated_layer(net: Topology, generation: int) -> int:
    """The hidden layers take turns, so that a generation's broods are all the same work."""
    return generation % max(len(net) - 1, 1)


@worker
def _remember(mean: Ptr, value: float) -> None:
    mean[0] += FORGETTING * (value - mean[0]) if mean[0] > 0 else value


@worker
def _amplitude(plan: Blending, net: Topology, layer: int, cooling: float, means: Ptr) -> float:
    """The factor on a layer's mutations, set by how far recent ones moved the outputs."""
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
    leads, moves, pairs = 0.0, 0.0, plan.broods * plan.pairs
    if is_last or _mutated_layer(net, generation) == layer:
        for brood in range(plan.broods):
            report = reports + brood * report_size(net)
            reported = residuals_of(report, net) if is_last else report + 1
            for i in range(tiles_for(size)):
                summed[i] += reported[i]
            leads += doubles(report)[SQUARED_LEADS]
            moves += doubles(report)[SQUARED_MOVES]

    move, factor, usual = scalars(summed), 0.0, means + (LEADS + 2 * layer)
    if is_last:
        move = scalars(summed + padded(net))
        _remember(usual, shaped(net, layer, shapes, scalars(summed), move, state))
        factor = cooling * plan.fitting_size * means[DISTANCE] / math.sqrt(usual[0] + 1e-300)
    elif leads > 0:
        _remember(usual, leads / pairs)
        _remember(means + (MOVES + 2 * layer), moves / pairs)
        usual_norm = math.sqrt(usual[0] * pairs / (len(net) - 1))
        factor = _amplitude(plan, net, layer, cooling, means) / usual_norm
    weights, speed = parent + net[layer, WEIGHTS], velocity + net[layer, WEIGHTS]
    add_scaled(speed, speed, plan.momentum - 1, size, speed)
    add_scaled(speed, move, min(factor, 1e30), size, speed)
    add_scaled(weights, speed, 1.0, size, weights)


@worker
def _note_losses(
    plan: Blending, net: Topology, reports: Ptr, means: OutDoubleRows, losses: Ptr
) -> bool:
    """Record each parent's loss and update its mean distance. Returns whether any is finite."""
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


class _Run(NamedTuple):
    """The arguments of `run_families`, and its scratch: the reports, then each member's share."""

    brood: Any
    plan: Blending
    net: Topology
    first: int
    coolings: Doubles
    parents: OutRows
    velocities: OutRows
    shapes: OutRows
    means: OutDoubleRows
    losses: OutDoubleRows
    reports: Ptr
    member_size: int


@team.item_of(_Run)
def _do_tasks(run: _Run, board: Ptr, item: int, member: int) -> None:
    plan, net, (families, genes) = run.plan, run.net, run.parents.shape
    generation, cooling = run.first + board[STEP], run.coolings[board[STEP]]
    kind, per_family = board[KIND], plan.broods * report_size(net)
    tasks = _tasks(kind, plan, net)
    scratch = run.reports + (families * per_family + member * run.member_size)
    for task in range(item, families * tasks, board[ITEMS]):
        family, part = task // tasks, task % tasks
        parent = scalars(run.parents) + family * genes
        shapes = scalars(run.shapes) + family * run.shapes.shape[1]
        means = scalars(run.means) + family * run.means.shape[1]
        reports = run.reports + family * per_family
        if kind == SHAPE:
            ridge = FITTING_RIDGE if part == len(net) - 1 else MUTATION_RIDGE
            seed = item_seed(plan.shape_seed, generation, part)
            fit_shape(parent, net, part, plan.bias, ridge, seed, shapes, scratch)
        elif kind == SCORE:
            layer = _mutated_layer(net, generation)
            score_brood(
                run.brood, parent, net, shapes, layer, plan.pairs,
                _amplitude(plan, net, layer, cooling, means), plan.power,
                means[DISTANCE], item_seed(plan.draw_seed, generation, part),
                reports + part * report_size(net), scratch,
            )  # fmt: skip
        else:
            velocity = scalars(run.velocities) + family * genes
            _blend(
                plan, net, part, generation, cooling, reports, parent, velocity, shapes, means,
                scratch,
            )  # fmt: skip


@team.closer_of(_Run)
def _next_phase(run: _Run, board: Ptr) -> None:
    kind, families = board[KIND], len(run.parents)
    if kind == SHAPE:
        kind = SCORE
    elif kind == SCORE:
        losses = scalars(run.losses) + board[STEP] * families
        if not _note_losses(run.plan, run.net, run.reports, run.means, losses):
            return team.disband(board)
        kind = BLEND
    else:
        board[STEP] += 1
        if board[STEP] == len(run.coolings):
            return team.disband(board)
        kind = SCORE if (run.first + board[STEP]) % RESHAPING else SHAPE
    team.open_phase(board, kind, min(families * _tasks(kind, run.plan, run.net), MOST_ITEMS))


@worker
def _join(
    brood: Any, plan: Blending, net: Topology, first: int, coolings: Doubles, parents: OutRows,
    velocities: OutRows, shapes: OutRows, means: OutDoubleRows, losses: OutDoubleRows,
    room: np.ndarray, member_size: int,
) -> None:  # fmt: skip
    """Each member builds the `_Run` itself, because prange cannot take nested tuples."""
    run = _Run(
        brood, plan, net, first, coolings, parents, velocities, shapes, means, losses,
        workspace(room) + BOARD, member_size,
    )  # fmt: skip
    team.serve(run, integers(workspace(room)))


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
    members = min(team.threads_for(work), families * plan.broods)
    member_size = max(brood_size(brood, net), fitting_size(net))
    size = BOARD + families * plan.broods * report_size(net) + members * member_size
    room = np.empty(floats_for(size), np.float32)
    items = min(families * _tasks(kind, plan, net), MOST_ITEMS)
    team.form_team(integers(workspace(room)), members, kind, items)
    for _member in prange(members):
        _join(
            brood, plan, net, first, coolings, parents, velocities, shapes, means, losses, room,
            member_size,
        )  # fmt: skip
    return team.steps_done(room)
