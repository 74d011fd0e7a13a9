"""The loop of generations. Many run in one call, so that Python adds little serial work."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    Doubles,
    Floats,
    OutDoubleRows,
    OutDoubles,
    OutLineage,
    OutRows,
    Topology,
    kernel,
)  # fmt: skip
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector import team
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars
from spacefill.kernels.vector.rng import item_seed
from spacefill.kernels.vector.team import BOARD, ITEMS, KIND, MEMBERS, MOST_ITEMS, STEP
from spacefill.kernels.vector.tiles import fill, floats_for, tiles_for, workspace

from .mating import Family, Mating, child_size, copy_genes, list_primaries, make_child
from .mutation import Mutation, mutate_one
from .selection import allot_children, fitness_by_rank, sort_losses
from .tasks import draw_task, task_loss

DRAW, SCORE, BREED = range(3)
HISTORY = ("loss", "median_loss", "mutation_size")
# The scalar state: the size of mutations, and the champion's loss.
SIZE, LEAST = range(2)
# The share of the error in the loss gap, on a log scale, that a generation corrects.
STEERING = 0.1
_COLUMNS = 6  # Selection uses this many arrays, each with eight bytes for each specimen.


class Breeding(NamedTuple):
    """The constants of ranking and selection, and the seeds of a run.

    A negative `loss_gap` turns off the steering of the mutations' size. If losses are `exact`, and
    not sampled, the best specimen ever is kept in the last row of the elite.
    """

    height: float
    stretch: float
    exponent: float
    survival: float
    roulette: float
    loss_gap: float
    least_size: float
    clone_generations: int
    exact: bool
    select_seed: int
    breed_seed: int
    mutate_seed: int


@inline
def _split(columns: Ptr, pop: int) -> tuple[Ptr, Ptr, Ptr, Ptr, Ptr]:
    """The losses, fitness, order, primary parents and first children. One spare column follows."""
    losses = doubles(columns)
    return losses, losses + pop, columns + 2 * pop, columns + 3 * pop, columns + 4 * pop


@inline
def _shares(count: int, members: int) -> int:
    """How many items to cut `count` tasks into. More balance better, but each must be claimed."""
    return min(count, 12 * members if members > 1 else 1, MOST_ITEMS)


@worker
def _steered(size: float, good: float, median: float, plan: Breeding, cooling: float) -> float:
    """Larger mutations spread the losses out, so steer their size to hold a shrinking gap.

    Letting each specimen inherit its own size works worse: small sizes win at once, and the search
    stalls.
    """
    wanted, found = plan.loss_gap * cooling * abs(good), median - good
    error = math.log(wanted / max(found, wanted / math.e)) if found < math.e * wanted else -1.0
    return min(max(size * math.exp(STEERING * error), plan.least_size * cooling), 10.0)


@worker
def _choose_parents(
    plan: Breeding, parents: Ptr, pop: int, generation: int, cooling: float, columns: Ptr,
    elite: OutRows, notes: Ptr, record: Ptr,
) -> None:  # fmt: skip
    """The serial part of a generation: rank, select, steer the mutations and copy the elite."""
    losses, fitness, order, primaries, first_child = _split(columns, pop)
    sort_losses(losses, pop, order, columns + pop, primaries)
    fitness_by_rank(order, pop, plan.height, plan.stretch, plan.exponent, fitness)
    key = item_seed(plan.select_seed, generation, 0)
    wheel = doubles(first_child + (pop + 1))
    allot_children(fitness, pop, plan.survival, plan.roulette, key, first_child, wheel)
    list_primaries(first_child, pop, primaries)
    least, good, median = losses[order[0]], losses[order[pop // 10]], losses[order[pop // 2]]
    if plan.loss_gap >= 0:
        notes[SIZE] = _steered(notes[SIZE], good, median, plan, cooling)
    record[0], record[1], record[2] = least, median, notes[SIZE]
    champion, genes = len(elite) - 1, elite.shape[1]
    for row in range(champion):
        copy_genes(parents + order[row] * genes, genes, scalars(elite) + row * genes)
    if plan.exact and least < notes[LEAST]:
        notes[LEAST] = least
        copy_genes(parents + order[0] * genes, genes, scalars(elite) + champion * genes)


class _Run(NamedTuple):
    """The arguments of `run_generations`, and its scratch.

    The scratch holds the task's `draws`, selection's `columns`, and then each member's share.
    """

    task: Any
    plan: Breeding
    mating: Mating
    mutation: Mutation
    net: Topology
    scales: Floats
    first: int
    coolings: Doubles
    populations: OutRows
    lineages: OutLineage
    elite: OutRows
    notes: OutDoubles
    history: OutDoubleRows
    draws: Ptr
    columns: Ptr
    scratch: Ptr
    member_size: int


@team.item_of(_Run)
def _do_share(run: _Run, board: Ptr, item: int, member: int) -> None:
    pop, genes, depths = len(run.populations) // 2, run.populations.shape[1], run.lineages.shape[1]
    kind, done, items = board[KIND], board[STEP], board[ITEMS]
    generation, old, new = run.first + done, done % 2 * pop, (done + 1) % 2 * pop
    parents, columns = scalars(run.populations) + old * genes, run.columns
    low, high = item * pop // items, (item + 1) * pop // items
    spare = run.scratch + member * run.member_size
    if kind == DRAW:
        for draw in range(item, run.task.draws, items):
            draw_task(run.task, run.net, generation, draw, run.draws, spare)
    elif kind == SCORE:
        for s in range(low, high):
            params = parents + s * genes
            doubles(columns)[s] = task_loss(run.task, params, run.net, s, run.draws, spare)
    else:
        lineage = scalars(run.lineages) + old * depths * 2
        _, fitness, _, primaries, first_child = _split(columns, pop)
        family = Family(parents, pop, genes, fitness, lineage, depths, first_child)
        most = run.mating.most_mates if generation >= run.plan.clone_generations else 0
        scales, size = scalars(run.scales), run.notes[SIZE]
        for s in range(low, high):
            child = scalars(run.populations) + (new + s) * genes
            kin = scalars(run.lineages) + (new + s) * depths * 2
            key = item_seed(run.plan.breed_seed, generation, s)
            make_child(family, run.mating, most, s, primaries[s], key, child, kin, spare)
            key = item_seed(run.plan.mutate_seed, generation + 1, s)
            mutate_one(child, run.net, scales, run.mutation, size, key, spare)


@team.closer_of(_Run)
def _next_phase(run: _Run, board: Ptr) -> None:
    kind, done, pop = board[KIND], board[STEP], len(run.populations) // 2
    if kind == DRAW:
        kind = SCORE
    elif kind == SCORE:
        any_finite = False
        for s in range(pop):
            any_finite |= doubles(run.columns)[s] < math.inf
        if not any_finite and run.task.private > 0:  # Losses that were told need not be finite.
            return team.disband(board)
        parents = scalars(run.populations) + done % 2 * pop * run.populations.shape[1]
        _choose_parents(
            run.plan, parents, pop, run.first + done, run.coolings[done], run.columns,
            run.elite, scalars(run.notes), scalars(run.history) + 3 * done,
        )  # fmt: skip
        kind = BREED
    else:
        board[STEP] += 1
        if board[STEP] == len(run.coolings):
            return team.disband(board)
        kind = DRAW if run.task.draws else SCORE
    team.open_phase(board, kind, _shares(run.task.draws if kind == DRAW else pop, board[MEMBERS]))


@worker
def _join(
    task: Any, plan: Breeding, mating: Mating, mutation: Mutation, net: Topology, scales: Floats,
    first: int, coolings: Doubles, populations: OutRows, lineages: OutLineage, elite: OutRows,
    notes: OutDoubles, history: OutDoubleRows, room: np.ndarray, member_size: int,
) -> None:  # fmt: skip
    draws = workspace(room) + BOARD
    columns = draws + task.shared
    scratch = columns + tiles_for(_COLUMNS * len(populations) + 2)
    run = _Run(
        task, plan, mating, mutation, net, scales, first, coolings, populations, lineages, elite,
        notes, history, draws, integers(columns), scratch, member_size,
    )  # fmt: skip
    team.serve(run, integers(workspace(room)))


@kernel
def run_generations(
    task: Any, plan: Breeding, mating: Mating, mutation: Mutation, net: Topology, scales: Floats,
    first: int, coolings: Doubles, work: float, populations: OutRows, lineages: OutLineage,
    elite: OutRows, notes: OutDoubles, history: OutDoubleRows,
) -> int:  # fmt: skip
    """Run a generation for each of `coolings`. Returns how many had a specimen that stayed finite.

    `populations` and `lineages` have two halves, which hold the parents in turn. `work` is about
    the multiply-adds in a generation.
    """
    pop = len(populations) // 2
    members = min(team.threads_for(work), pop)
    member_size = max(task.private, child_size(mating, pop))
    size = BOARD + task.shared + tiles_for(2 * _COLUMNS * pop + 2) + members * member_size
    room = np.empty(floats_for(size), np.float32)
    fill(workspace(room) + BOARD, task.shared, 0.0)
    kind, items = (DRAW, task.draws) if task.draws else (SCORE, pop)
    team.form_team(integers(workspace(room)), members, kind, _shares(items, members))
    for _member in prange(members):
        _join(
            task, plan, mating, mutation, net, scales, first, coolings,
            populations, lineages, elite, notes, history, room, member_size,
        )  # fmt: skip
    return team.steps_done(room)
