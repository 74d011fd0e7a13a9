"""Optimisers: how a gradient changes the parameters.

An optimiser's vector state is a stack of *slots*, each as long as the parameters padded to whole
vectors, and its scalar state is an array of doubles called its *memory*.
"""

import math
from typing import NamedTuple

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import Vec, fma, magnitude, splat, sqrt, total, where
from spacefill.kernels.vector.tiles import copy_vectors
from spacefill.spec.optimizers import OPTIMIZERS

SGD, ADAM, ADADELTA, LIPSCHITZ = range(len(OPTIMIZERS))

# Slots. SCALES multiplies each parameter's step, and KEEP is one minus its decay. PREVIOUS holds
# the last parameters whose loss was finite. FIRST and SECOND are the optimiser's own.
PARAMS, PREVIOUS, SCALES, KEEP, FIRST, SECOND, SLOPE, BEST = range(8)
SLOT_COUNT = 8
# Memory. CLOCK counts updates, and the rest serve the Lipschitz rule.
CLOCK, PHASE, RATE, GROWTH, STREAK, LOSS, LEAST_LOSS, FLIPS, TRIED_RATE = range(9)
MEMORY_SIZE = 9
# Columns of a row of history.
HISTORY = ("loss", "rate", "lipschitz", "flips")
# What an update reports.
STEPPED, EVALUATE_AGAIN, DIVERGED = range(3)

# Averages that decay below this are set to zero: subnormal floats are very slow on some CPUs.
TINY = 1e-30


class Rule(NamedTuple):
    """An optimiser's settings."""

    kind: int
    power: int
    momentum: float
    smoothing: float
    epsilon: float
    fold_rate: bool
    forbid_flips: bool
    backtrack: bool
    smooth_secant: bool
    same_draws: bool  # Every step sees the same rows, so gradients and losses carry over.


@inline
def _flushed(x: Vec) -> Vec:
    return where(magnitude(x) < TINY, 0.0, x)


@inline
def guard_sign(rule: Rule, old: Vec, new: Vec) -> Vec:
    return where(old * new < 0.0, old, new) if rule.forbid_flips else new


@inline
def flipped(old: Vec, new: Vec) -> Vec:
    return where(old * new < 0.0, 1.0, 0.0)


@worker
def first_order_update(
    rule: Rule, slots: Ptr, size: int, memory: Ptr, gradient: Ptr, rate: float
) -> float:
    """One step of SGD, Adam or Adadelta. Returns the count of sign flips, or NaN on overflow."""
    params, previous = slots + PARAMS * size, slots + PREVIOUS * size
    scales, keep = slots + SCALES * size, slots + KEEP * size
    first, second = slots + FIRST * size, slots + SECOND * size
    momentum, smoothing, epsilon = rule.momentum, rule.smoothing, rule.epsilon
    memory[CLOCK] += 1
    if rule.kind == ADAM:
        correction = math.sqrt(1 - smoothing ** memory[CLOCK])
        rate *= correction / (1 - momentum ** memory[CLOCK])
        epsilon *= correction
    flips = splat(0.0, 1)
    for i in range(size):
        g = gradient[i]
        if rule.kind == SGD:
            direction = first[i] = _flushed(fma(first[i], momentum, g))
        else:
            second[i] = _flushed(fma(second[i], smoothing, g * g * (1 - smoothing)))
            if rule.kind == ADAM:
                first[i] = _flushed(fma(first[i], momentum, g * (1 - momentum)))
                direction = first[i] / (sqrt(second[i]) + epsilon)
            else:
                direction = g * sqrt((first[i] + epsilon) / (second[i] + epsilon))
                first[i] = _flushed(
                    fma(first[i], smoothing, direction * direction * (1 - smoothing))
                )
        old = previous[i] = params[i]
        new = params[i] = guard_sign(rule, old, fma(direction * scales[i], -rate, old * keep[i]))
        flips += fma(new, 0.0, flipped(old, new))
    return total(flips)


@worker
def give_up(slots: Ptr, size: int) -> int:
    copy_vectors(slots + PREVIOUS * size, size, slots + PARAMS * size)
    return DIVERGED
