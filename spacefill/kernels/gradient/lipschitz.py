"""The optimiser that needs no rate: it steps by about 1 / (2 L), with L from a secant.

With y the parameters, x the last plain gradient step and r the rate, one step is

    x' = y - r g(y)
    y' = x' + beta (x' - x)                    beta grows, and restarts when g(y).(x' - x) > 0
    L  = |g(y') - g(y)| / |y' - y|             both gradients on the same draws
    r' = min(sqrt(1 + growth) r, 1 / (2 L))    after Malitsky and Mishchenko

A step takes up to three gradients, which the descent loop supplies one at a time, by PHASE.
"""

import math

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import fma, magnitude, splat, total, where
from spacefill.kernels.vector.tiles import copy_vectors

from .updates import (
    AGAIN,
    BEST,
    FIRST,
    FLIPS,
    GROWTH,
    KEEP,
    LEAST_LOSS,
    LOSS,
    PARAMS,
    PHASE,
    PREVIOUS,
    RATE,
    SCALES,
    SECOND,
    SLOPE,
    STREAK,
    TRIED_RATE,
    Rule,
    chunks_of,
    flipped,
    guard_sign,
    update_of,
    wanted_by,
)

# Phases: the gradient to step along, the secant's start if that differs, and the secant's end.
AT_START, AT_BASE, AT_PROBE = range(3)
# This rule's use of the spare slots: x, and the gradient at the secant's start.
ANCHOR, BASE = FIRST, SECOND
FIRST_RATE, SMALLEST_RATE, LARGEST_RATE = 1e-6, 1e-30, 1e30


class LipschitzRule(Rule):
    pass


@inline
def secant_power(rule: Rule) -> int:
    return 2 if rule.smooth_secant else rule.power


@wanted_by(LipschitzRule)
def _wanted(rule: Rule, memory: Ptr, rate: float) -> tuple[int, float]:
    power = rule.power if memory[PHASE] == AT_START else secant_power(rule)
    return power, memory[RATE] if rule.fold_rate else 1.0


@chunks_of(LipschitzRule)
def _whole(rule: Rule, size: int) -> int:
    return 1


@worker
def _propose(rule: Rule, slots: Ptr, size: int, memory: Ptr, schedule: float) -> None:
    """Move PARAMS from y, which PREVIOUS holds, to y'."""
    params, previous, anchor = slots + PARAMS * size, slots + PREVIOUS * size, slots + ANCHOR * size
    scales, keep, slope = slots + SCALES * size, slots + KEEP * size, slots + SLOPE * size
    # Distance has the curvature of its square divided by itself, so its steps scale with it.
    rate = memory[RATE] * schedule * (memory[LOSS] if secant_power(rule) != rule.power else 1.0)
    uphill = splat(0.0, 1)
    for i in range(size):
        params[i] = fma(slope[i] * scales[i], -rate, previous[i] * keep[i])
        uphill = fma(slope[i], params[i] - anchor[i], uphill)
    streak = memory[STREAK] = 1.0 if total(uphill) > 0 else memory[STREAK] + 1
    beta = min((streak - 1) / (streak + 2), rule.momentum)
    flips = splat(0.0, 1)
    for i in range(size):
        plain = guard_sign(rule, previous[i], params[i])
        params[i] = guard_sign(rule, previous[i], fma(plain - anchor[i], beta, plain))
        anchor[i] = plain
        flips += flipped(previous[i], params[i])
    memory[FLIPS], memory[TRIED_RATE], memory[PHASE] = total(flips), rate, AT_PROBE


@worker
def _secant(slots: Ptr, size: int, gradient: Ptr) -> tuple[float, bool]:
    """L in the metric that the scales define, and whether there was any gradient to follow.

    L is 0 if nothing moved, and NaN if the move overflowed.
    """
    params, previous = slots + PARAMS * size, slots + PREVIOUS * size
    scales, base = slots + SCALES * size, slots + BASE * size
    rise, run, pull = splat(0.0, 1), splat(0.0, 1), splat(0.0, 1)
    for i in range(size):
        change, move = gradient[i] - base[i], params[i] - previous[i]
        rise = fma(change * change, scales[i], rise)
        run += where(scales[i] > 0.0, move * move / scales[i], 0.0)
        pull = fma(magnitude(base[i]), scales[i], pull)
    moved = float(total(run))
    return math.sqrt(total(rise) / moved) + 0 * moved if moved != 0 else 0.0, total(pull) > 0


@worker
def _begin_step(rule: Rule, slots: Ptr, size: int, memory: Ptr, gradient: Ptr, loss: float) -> None:
    copy_vectors(slots + PARAMS * size, size, slots + PREVIOUS * size)
    copy_vectors(gradient, size, slots + SLOPE * size)
    memory[LOSS] = loss
    if loss < memory[LEAST_LOSS] or not rule.same_draws:
        memory[LEAST_LOSS] = loss
        copy_vectors(slots + PARAMS * size, size, slots + BEST * size)


@update_of(LipschitzRule)
def _lipschitz_update(
    rule: Rule, slots: Ptr, size: int, count: int, memory: Ptr, gradient: Ptr,
    loss: float, schedule: float, folded: float, shrink: float, record: Ptr,
) -> float:  # fmt: skip
    """Take the gradient that `_wanted` asked for. Fills `record` when a step completes."""
    if folded != 1:  # The secant compares gradients that were taken at different rates.
        for i in range(size):
            gradient[i] = gradient[i] * (1 / folded)
    schedule = min(schedule, 1.0)
    one_loss = secant_power(rule) == rule.power
    outcome = AGAIN
    if memory[PHASE] == AT_PROBE:
        (constant, pulled), rate = _secant(slots, size, gradient), memory[RATE]
        overflowed = not abs(loss + constant) < math.inf
        if overflowed or (rule.backtrack and constant * rate * schedule > 1):
            # Redo the step: shorter, and from rest.
            memory[RATE] = rate / 16 if overflowed else min(rate / 2, 0.5 / constant)
            memory[STREAK] = 0
            if memory[RATE] < SMALLEST_RATE:
                return math.nan
            _propose(rule, slots, size, memory, schedule)
            return AGAIN
        record[0], record[1], record[2] = memory[LOSS], memory[TRIED_RATE], constant
        # With no curvature in sight the rate may double, unless there was nothing to learn from.
        limit = 0.5 / constant if constant > 0 else min((1 + pulled) * rate, LARGEST_RATE)
        memory[RATE] = min(math.sqrt(1 + memory[GROWTH]) * rate, limit)
        memory[GROWTH], memory[PHASE] = memory[RATE] / rate, AT_START
        outcome = memory[FLIPS]
        if not (rule.same_draws and one_loss):
            return outcome
    if not abs(loss) < math.inf:
        return math.nan
    if memory[PHASE] == AT_START:
        _begin_step(rule, slots, size, memory, gradient, loss)
        if not one_loss:
            memory[PHASE] = AT_BASE
            return outcome
    copy_vectors(gradient, size, slots + BASE * size)
    _propose(rule, slots, size, memory, schedule)
    return outcome
