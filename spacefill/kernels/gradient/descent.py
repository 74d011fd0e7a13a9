"""The descent loop. Many steps run in one call, so tiny networks pay Python's overhead rarely."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    Doubles,
    OutDoubles,
    OutFloats,
    OutRows,
    Rows,
    Topology,
    kernel,
    signed,
)  # fmt: skip
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector import team
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars, vectors
from spacefill.kernels.vector.simd import LANES, fma, splat, total, where
from spacefill.kernels.vector.team import BOARD, ITEMS, KIND, MOST_ITEMS, STEP
from spacefill.kernels.vector.tiles import copy_vectors, fill, floats_for, workspace

from .batches import batch_gradient, batch_stages, prepare_batch, rate_factor
from .updates import (
    AGAIN,
    CLOCK,
    PARAMS,
    PREVIOUS,
    SCALES,
    Rule,
    precondition,
    update,
    update_chunks,
    wanted,
)  # fmt: skip

# The phases of a step. A batch's own stages come first, and count up to -1.
GRADIENT, REDUCE, PRECONDITION, UPDATE = range(4)
# Each item leaves a number, and a phase's sum of them is kept: the loss, the gradient's squared
# norm, nothing, and the count of sign flips.
_MARKS = MOST_ITEMS // 16 + 1


@worker
def _reduce(gradients: Ptr, parts: int, scales: Ptr, size: int, count: int) -> float:
    """Add the parts into the first, in an order that threads do not affect."""
    squares = splat(0.0, 1)
    for i in range(count):
        summed = gradients[i]
        for p in range(1, parts):
            summed += gradients[p * size + i]
        summed = gradients[i] = where(scales[i] > 0.0, summed, 0.0)
        squares = fma(summed, summed, squares)
    return total(squares)


class _Run(NamedTuple):
    """The arguments of `descend_steps`, and its scratch.

    Each item leaves a number in `marks`, and `sums` keeps each phase's total of them. The parts'
    `gradients` are each `size` vectors long, and their scratch follows them.
    """

    batch: Any
    rule: Rule
    first: int
    net: Topology
    rates: Doubles
    blocks: Topology
    history: OutRows
    slots: Ptr
    size: int
    memory: Ptr
    factors: Ptr
    marks: Ptr
    sums: Ptr
    gradients: Ptr


@team.item_of(_Run)
def _do_share(run: _Run, board: Ptr, item: int, member: int) -> None:
    batch, rule, size, gradients = run.batch, run.rule, run.size, run.gradients
    kind, done, items = board[KIND], board[STEP], board[ITEMS]
    step, params = run.first + done, scalars(run.slots + PARAMS * size)
    power, folded = wanted(rule, run.memory, run.rates[done])
    low = item * size // items
    count = (item + 1) * size // items - low
    squared_norm = run.sums[REDUCE]
    shrink = rule.clip / math.sqrt(squared_norm) if squared_norm > rule.clip**2 else 1.0
    if kind <= GRADIENT:
        loss = 0.0
        for part in range(item, batch.parts, items):
            # Only stages need scratch to last, and a thread's own stays in its cache.
            owner = part if batch_stages(batch) else member
            scratch = gradients + (batch.parts * size + owner * batch.scratch)
            if kind < GRADIENT:
                prepare_batch(batch, params, run.net, step, kind, part, scratch)
                continue
            gradient = gradients + part * size
            fill(gradient, size, 0.0)
            loss += batch_gradient(
                batch, params, run.net, step, part, power, folded, scalars(gradient), scratch
            )
        run.marks[item] = loss
    elif kind == REDUCE:
        scales = run.slots + (SCALES * size + low)
        run.marks[item] = _reduce(gradients + low, batch.parts, scales, size, count)
    elif kind == PRECONDITION:
        clock = int(run.memory[CLOCK])
        for block in range(item, len(run.blocks), items):
            precondition(rule, run.blocks, block, clock, shrink, scalars(gradients), run.factors)
    else:
        rate = run.rates[done] * rate_factor(batch, step)
        record = scalars(run.history) + done * run.history.shape[1]
        run.marks[item] = update(
            rule, run.slots + low, size, count, run.memory, gradients + low,
            run.sums[GRADIENT], rate, folded, shrink, record,
        )  # fmt: skip


@team.closer_of(_Run)
def _next_phase(run: _Run, board: Ptr) -> None:
    kind, size, summed = board[KIND], run.size, 0.0
    if kind >= GRADIENT:
        for item in range(board[ITEMS]):
            summed += run.marks[item]
        run.sums[kind] = summed
    if kind == REDUCE:
        run.memory[CLOCK] += 1
    if kind == UPDATE and summed != AGAIN:
        scalars(run.history)[board[STEP] * run.history.shape[1] + 3] = summed
        if not summed >= 0:  # The update overflowed, so it is undone.
            copy_vectors(run.slots + PREVIOUS * size, size, run.slots + PARAMS * size)
            return team.disband(board)
        board[STEP] += 1
        if board[STEP] == len(run.rates):
            return team.disband(board)
    kind = -batch_stages(run.batch) if kind == UPDATE else kind + 1
    if kind == PRECONDITION and len(run.blocks) == 0:
        kind = UPDATE
    if kind <= GRADIENT:
        items = run.batch.parts
    else:
        items = len(run.blocks) if kind == PRECONDITION else update_chunks(run.rule, size)
    team.open_phase(board, kind, min(items, MOST_ITEMS))


@worker
def _join(
    batch: Any, rule: Rule, net: Topology, first: int, rates: Doubles, blocks: Topology,
    slots: OutRows, memory: OutDoubles, factors: OutFloats, history: OutRows, room: np.ndarray,
) -> None:  # fmt: skip
    marks, gradients = doubles(workspace(room) + BOARD), workspace(room) + (BOARD + _MARKS)
    run = _Run(
        batch, rule, first, net, rates, blocks, history, vectors(slots), slots.shape[1] // LANES,
        scalars(memory), scalars(factors), marks, marks + MOST_ITEMS, gradients,
    )  # fmt: skip
    team.serve(run, integers(workspace(room)))


@kernel
def descend_steps(
    batch: Any, rule: Any, net: Topology, first: int, rates: Doubles, work: float,
    blocks: Topology, slots: OutRows, memory: OutDoubles, factors: OutFloats, history: OutRows,
) -> int:  # fmt: skip
    """Take a step for each of `rates`, numbered from `first`. Returns how many stayed finite.

    `work` is about the multiply-adds in a step. It sets the threads, which change no result.
    """
    start, items = -batch_stages(batch), min(batch.parts, MOST_ITEMS)
    members = min(team.threads_for(work), items)
    scratch = (batch.parts if start else members) * batch.scratch
    size = BOARD + _MARKS + batch.parts * slots.shape[1] // LANES + scratch
    room = np.empty(floats_for(size), np.float32)
    team.form_team(integers(workspace(room)), members, start, items)
    for _member in prange(members):
        _join(batch, rule, net, first, rates, blocks, slots, memory, factors, history, room)
    return team.steps_done(room)


@worker
def _polish_one(
    batch: Any, rule: Rule, net: Topology, first: int, rates: Doubles, template: Rows,
    params: Ptr, count: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    size = template.shape[1] // LANES
    slots = workspace(scratch)
    gradient = slots + len(template) * size
    memory, record, own = (
        doubles(gradient + size),
        scalars(gradient + size) + 24,
        gradient + size + 1,
    )
    copy_vectors(vectors(template), len(template) * size, slots)
    current = scalars(slots + PARAMS * size)
    for i in range(count):
        current[i] = params[i]
    for k in range(len(rates)):
        fill(gradient, size, 0.0)
        memory[CLOCK] = k + 1
        slopes = scalars(gradient)
        loss = batch_gradient(batch, current, net, first + k, 0, rule.power, 1.0, slopes, own)
        if (
            not update(rule, slots, size, size, memory, gradient, loss, rates[k], 1.0, 1.0, record)
            >= 0
        ):
            return
    for i in range(count):
        params[i] = current[i]


@kernel
def polish(
    batch: Any, rule: Rule, net: Topology, first: int, rates: Doubles, template: Rows,
    population: OutRows,
) -> None:  # fmt: skip
    """Give each specimen a step for each of `rates`, on a one-part batch, from fresh slots.

    A specimen whose steps overflow stays as it was.
    """
    count, size = population.shape[1], template.shape[1] // LANES
    room = floats_for((len(template) + 1) * size + 1 + batch.scratch)
    for s in prange(len(population)):
        scratch = np.empty(room, np.float32)
        params = scalars(population) + signed(s) * count
        _polish_one(batch, rule, net, first, rates, template, params, count, scratch)
