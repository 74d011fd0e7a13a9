"""The descent loop. Many steps run in one call, so tiny networks pay Python's overhead rarely."""

import math
from typing import Any

import numpy as np
from numba import prange

from spacefill.kernels.mlp.backprop import add_parts
from spacefill.kernels.runtime.jit import (
    Doubles,
    OutDoubles,
    OutRows,
    Rows,
    Topology,
    kernel,
    signed,
)
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, doubles, scalars, vectors
from spacefill.kernels.vector.simd import LANES
from spacefill.kernels.vector.tiles import copy_vectors, fill, floats_for, workspace

from .batches import batch_gradient, rate_factor
from .lipschitz import lipschitz_update, wanted_power
from .updates import (
    DIVERGED,
    LIPSCHITZ,
    PARAMS,
    RATE,
    SGD,
    STEPPED,
    Rule,
    first_order_update,
    give_up,
)


@worker
def _part_gradient(
    batch: Any, net: Topology, slots: Ptr, size: int, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    fill(gradient, size, 0.0)
    params = scalars(slots + PARAMS * size)
    return batch_gradient(batch, params, net, step, part, power, weight, scalars(gradient), scratch)


@worker
def _update(
    rule: Rule, slots: Ptr, size: int, memory: Ptr, gradient: Ptr, loss: float,
    rate: float, folded: float, record: Ptr,
) -> int:  # fmt: skip
    """`gradient` arrives multiplied by `folded`."""
    if rule.kind == LIPSCHITZ:
        if folded != 1:  # The secant compares gradients that were taken at different rates.
            for i in range(size):
                gradient[i] = gradient[i] * (1 / folded)
        return lipschitz_update(rule, slots, size, memory, gradient, loss, min(rate, 1.0), record)
    if not abs(loss) < math.inf:
        return give_up(slots, size)
    flips = first_order_update(rule, slots, size, memory, gradient, rate / folded)
    record[0], record[1], record[2], record[3] = loss, rate, math.nan, flips
    return STEPPED if flips >= 0 else give_up(slots, size)


@worker
def _work(
    batch: Any, net: Topology, slots: OutRows, step: int, part: int, power: int, weight: float,
    gradients: np.ndarray, scratch: np.ndarray,
) -> float:  # fmt: skip
    """One part's gradient, in its own stretch of `gradients` and `scratch`."""
    size = slots.shape[1] // LANES
    gradient, own = workspace(gradients) + part * size, workspace(scratch) + part * batch.scratch
    state = vectors(slots)
    return _part_gradient(batch, net, state, size, step, part, power, weight, gradient, own)


@kernel
def descend_steps(
    batch: Any, rule: Rule, net: Topology, first: int, rates: Doubles, threaded: bool,
    slots: OutRows, memory: OutDoubles, history: OutRows,
) -> int:  # fmt: skip
    """Take a step for each of `rates`, numbered from `first`. Returns how many stayed finite.

    `threaded` only says whether a step is worth waking the threads for: results are the same.
    """
    size, parts = slots.shape[1] // LANES, batch.parts
    gradients = np.empty(floats_for(parts * size), np.float32)
    scratch = np.empty(floats_for(parts * batch.scratch), np.float32)
    losses = np.empty(parts)
    done = 0
    while done < len(rates):
        step, power, folded = first + done, rule.power, 1.0
        if rule.kind == LIPSCHITZ:
            power = wanted_power(rule, scalars(memory))
            folded = memory[RATE] if rule.fold_rate else 1.0
        elif rule.kind == SGD and rule.fold_rate and rates[done] > 0:
            folded = rates[done]
        if threaded:
            for p in prange(parts):
                losses[p] = _work(
                    batch, net, slots, step, signed(p), power, folded, gradients, scratch
                )
        else:
            for q in range(parts):
                losses[q] = _work(batch, net, slots, step, q, power, folded, gradients, scratch)
        loss = 0.0
        for q in range(parts):
            loss += losses[q]
        add_parts(workspace(gradients), parts, size)
        rate = rates[done] * rate_factor(batch, step)
        outcome = _update(
            rule, vectors(slots), size, scalars(memory), workspace(gradients), loss,
            rate, folded, scalars(history) + done * history.shape[1],
        )  # fmt: skip
        if outcome == DIVERGED:
            break
        done += outcome == STEPPED
    return done


@worker
def _polish_one(
    batch: Any, rule: Rule, net: Topology, first: int, rates: Doubles, template: Rows,
    params: Ptr, count: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    size = template.shape[1] // LANES
    slots = workspace(scratch)
    gradient = slots + len(template) * size
    memory = doubles(gradient + size)
    copy_vectors(vectors(template), len(template) * size, slots)
    fill(gradient + size, 1, 0.0)
    current = scalars(slots + PARAMS * size)
    for i in range(count):
        current[i] = params[i]
    for k in range(len(rates)):
        own = gradient + (size + 1)
        loss = _part_gradient(batch, net, slots, size, first + k, 0, rule.power, 1.0, gradient, own)
        if not loss + first_order_update(rule, slots, size, memory, gradient, rates[k]) < math.inf:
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
