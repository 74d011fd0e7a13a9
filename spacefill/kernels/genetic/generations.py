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
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars
from spacefill.kernels.vector.rng import item_seed
from spacefill.kernels.vector.team import (
    BOARD,
    CLOSE,
    DISBANDED,
    ITEMS,
    KIND,
    MEMBERS,
    MOST_ITEMS,
    STEP,
    disband,
    form_team,
    join,
    next_item,
    open_phase,
    steps_done,
    threads_for,
)  # fmt: skip
from spacefill.kernels.vector.tiles import fill, floats_for, tiles_for, workspace

from .mating import Family, Mating, child_size, list_primaries, make_child
from .mutation import Mutation, mutate_one
from .selection import allot_children, fitness_by_rank, sort_losses
from .tasks import draw_task, task_loss

DRAW, SCORE, BREED = range(3)
HISTORY = ("loss", "median_loss", "mutation_size")
# The scalar state: the size of mutations, and the champion's loss.
SIZE, LEAST = range(2)
# The share of the error in the loss gap, on a log scale, that a generation corrects.
STEERING = 0.1
_RUNS = 6  # Arrays of eight bytes for each specimen.


class Breeding(NamedTuple):
    """A negative `loss_gap` leaves the size of mutations alone.

    With `exact` losses, the best specimen ever is kept in the last row of the elite.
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
def _shares(count: int, members: int) -> int:
    """Enough items to even out slow threads. Each one costs a claim."""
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
    plan: Breeding, parents: Ptr, pop: int, generation: int, cooling: float, runs: Ptr,
    elite: OutRows, notes: Ptr, record: Ptr,
) -> None:  # fmt: skip
    """The serial part of a generation. `runs` has the losses, and gets the family's arrays."""
    losses, fitness, order = doubles(runs), doubles(runs + pop), runs + 2 * pop
    first_child, primaries, spare = runs + 4 * pop, runs + 3 * pop, runs + (5 * pop + 1)
    sort_losses(losses, pop, order, runs + pop, primaries)
    fitness_by_rank(order, pop, plan.height, plan.stretch, plan.exponent, fitness)
    key = item_seed(plan.select_seed, generation, 0)
    allot_children(fitness, pop, plan.survival, plan.roulette, key, first_child, doubles(spare))
    list_primaries(first_child, pop, primaries)
    least, good, median = losses[order[0]], losses[order[pop // 10]], losses[order[pop // 2]]
    if plan.loss_gap >= 0:
        notes[SIZE] = _steered(notes[SIZE], good, median, plan, cooling)
    record[0], record[1], record[2] = least, median, notes[SIZE]
    crowned, (places, genes) = plan.exact and least < notes[LEAST], elite.shape
    if crowned:
        notes[LEAST] = least
    for place in range(places - 1 + crowned):
        source, out = parents + order[place % (places - 1)] * genes, scalars(elite) + place * genes
        for gene in range(genes):
            out[gene] = source[gene]


@worker
def _serve(
    task: Any, plan: Breeding, mating: Mating, mutation: Mutation, net: Topology, scales: Floats,
    first: int, coolings: Doubles, populations: OutRows, lineages: OutLineage, elite: OutRows,
    notes: OutDoubles, history: OutDoubleRows, room: np.ndarray, own_size: int,
) -> None:  # fmt: skip
    pop, genes, depths = len(populations) // 2, populations.shape[1], lineages.shape[1]
    board, shared = integers(workspace(room)), workspace(room) + BOARD
    runs, member = integers(shared + task.shared), join(board)
    spare = shared + (task.shared + tiles_for(2 * _RUNS * pop + 2) + member * own_size)
    while True:
        item = next_item(board, member)
        if item == DISBANDED:
            return
        kind, done, items = board[KIND], board[STEP], board[ITEMS]
        generation, old, new = first + done, done % 2 * pop, (done + 1) % 2 * pop
        parents, low = scalars(populations) + old * genes, item * pop // items
        if item == CLOSE:
            if kind == SCORE:
                alive = False
                for s in range(pop):
                    alive |= doubles(runs)[s] < math.inf
                if not alive and task.private > 0:  # Losses that were told need not be finite.
                    disband(board)
                    continue
                _choose_parents(
                    plan, parents, pop, generation, coolings[done], runs,
                    elite, scalars(notes), scalars(history) + 3 * done,
                )  # fmt: skip
            board[STEP] = done + (kind == BREED)
            kind = (DRAW if task.draws else SCORE) if kind == BREED else kind + 1
            if board[STEP] == len(coolings):
                disband(board)
            else:
                open_phase(
                    board, kind, _shares(task.draws if kind == DRAW else pop, board[MEMBERS])
                )
        elif kind == DRAW:
            for draw in range(item, task.draws, items):
                draw_task(task, net, generation, draw, shared, spare)
        elif kind == SCORE:
            for s in range(low, (item + 1) * pop // items):
                doubles(runs)[s] = task_loss(task, parents + s * genes, net, s, shared, spare)
        else:
            lineage = scalars(lineages) + old * depths * 2
            family = Family(
                parents, pop, genes, doubles(runs + pop), lineage, depths, runs + 4 * pop
            )
            most = mating.most_mates if generation >= plan.clone_generations else 0
            for s in range(low, (item + 1) * pop // items):
                child = scalars(populations) + (new + s) * genes
                kin = scalars(lineages) + (new + s) * depths * 2
                key = item_seed(plan.breed_seed, generation, s)
                make_child(family, mating, most, s, runs[3 * pop + s], key, child, kin, spare)
                key = item_seed(plan.mutate_seed, generation + 1, s)
                mutate_one(child, net, scalars(scales), mutation, notes[SIZE], key, spare)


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
    members, own = min(threads_for(work), pop), max(task.private, child_size(mating, pop))
    size = BOARD + task.shared + tiles_for(2 * _RUNS * pop + 2) + members * own
    room = np.empty(floats_for(size), np.float32)
    fill(workspace(room) + BOARD, task.shared, 0.0)
    kind, items = (DRAW, task.draws) if task.draws else (SCORE, pop)
    form_team(integers(workspace(room)), members, kind, _shares(items, members))
    for _member in prange(members):
        _serve(
            task, plan, mating, mutation, net, scales, first, coolings,
            populations, lineages, elite, notes, history, room, own,
        )  # fmt: skip
    return steps_done(room)
