"""The descent loop. Many steps run in one call, so tiny networks pay Python's overhead rarely."""

import math
from typing import Any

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
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars, vectors
from spacefill.kernels.vector.simd import LANES, fma, splat, total, where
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
)  # fmt: skip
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


@worker
def _serve(
    batch: Any, rule: Rule, net: Topology, first: int, rates: Doubles, blocks: Topology,
    slots: OutRows, memory: OutDoubles, factors: OutFloats, history: OutRows,
    room: np.ndarray,
) -> None:  # fmt: skip
    state, notes, size = vectors(slots), scalars(memory), slots.shape[1] // LANES
    board, marks = integers(workspace(room)), doubles(workspace(room) + BOARD)
    sums, gradients = marks + MOST_ITEMS, workspace(room) + (BOARD + _MARKS)
    params, scratch = scalars(state + PARAMS * size), gradients + batch.parts * size
    parts, chunks = min(batch.parts, MOST_ITEMS), update_chunks(rule, size)
    member = join(board)
    while True:
        item = next_item(board, member)
        if item == DISBANDED:
            return
        kind, done, items = board[KIND], board[STEP], board[ITEMS]
        step, record = first + done, scalars(history) + done * history.shape[1]
        power, folded = wanted(rule, notes, rates[done])
        low = item * size // items
        count = (item + 1) * size // items - low
        shrink = rule.clip / math.sqrt(sums[REDUCE]) if sums[REDUCE] > rule.clip**2 else 1.0
        if item == CLOSE:
            summed = 0.0
            for other in range(items if kind >= GRADIENT else 0):
                summed += marks[other]
            sums[max(kind, GRADIENT)] = summed
            if kind == REDUCE:
                notes[CLOCK] += 1
            if kind == UPDATE and summed != AGAIN:
                record[3], board[STEP] = summed, done + (summed >= 0)
                if not summed >= 0:
                    copy_vectors(state + PREVIOUS * size, size, state + PARAMS * size)
                if not summed >= 0 or done + 1 == len(rates):
                    disband(board)
                    continue
            kind = -batch_stages(batch) if kind == UPDATE else kind + 1
            kind += kind == PRECONDITION and len(blocks) == 0
            items = min(len(blocks), MOST_ITEMS) if kind == PRECONDITION else chunks
            open_phase(board, kind, parts if kind <= GRADIENT else items)
        elif kind <= GRADIENT:
            loss = 0.0
            for part in range(item, batch.parts, items):
                # Only stages need scratch to last, and a thread's own stays in its cache.
                own = scratch + (part if batch_stages(batch) else member) * batch.scratch
                gradient = gradients + part * size
                if kind < GRADIENT:
                    prepare_batch(batch, params, net, step, kind, part, own)
                    continue
                fill(gradient, size, 0.0)
                loss += batch_gradient(
                    batch, params, net, step, part, power, folded, scalars(gradient), own
                )
            marks[item] = loss
        elif kind == REDUCE:
            scales = state + (SCALES * size + low)
            marks[item] = _reduce(gradients + low, batch.parts, scales, size, count)
        elif kind == PRECONDITION:
            clock = int(notes[CLOCK])
            for block in range(item, len(blocks), items):
                precondition(
                    rule, blocks, block, clock, shrink, scalars(gradients), scalars(factors)
                )
        else:
            rate = rates[done] * rate_factor(batch, step)
            marks[item] = update(
                rule, state + low, size, count, notes, gradients + low,
                sums[GRADIENT], rate, folded, shrink, record,
            )  # fmt: skip


@kernel
def descend_steps(
    batch: Any, rule: Any, net: Topology, first: int, rates: Doubles, work: float,
    blocks: Topology, slots: OutRows, memory: OutDoubles, factors: OutFloats, history: OutRows,
) -> int:  # fmt: skip
    """Take a step for each of `rates`, numbered from `first`. Returns how many stayed finite.

    `work` is about the multiply-adds in a step. It sets the threads, which change no result.
    """
    start, items = -batch_stages(batch), min(batch.parts, MOST_ITEMS)
    members = min(threads_for(work), items)
    scratch = (batch.parts if start else members) * batch.scratch
    size = BOARD + _MARKS + batch.parts * slots.shape[1] // LANES + scratch
    room = np.empty(floats_for(size), np.float32)
    form_team(integers(workspace(room)), members, start, items)
    for _member in prange(members):
        _serve(
            batch, rule, net, first, rates, blocks, slots, memory, factors, history,
            room,
        )  # fmt: skip
    return steps_done(room)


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
