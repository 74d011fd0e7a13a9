"""Optimisers: how a gradient changes the parameters.

An optimiser's vector state is a stack of *slots*, each as long as the parameters padded to whole
vectors, and its scalar state is an array of doubles called its *memory*.
"""

import math
from typing import NamedTuple

from spacefill.kernels.runtime.jit import Topology
from spacefill.kernels.runtime.workers import by_type, inline
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import Vec, fma, magnitude, splat, sqrt, total, where
from spacefill.spec.optimizers import OPTIMIZERS

SGD, ADAM, ADADELTA, LIPSCHITZ, SOAP = range(len(OPTIMIZERS))

# Slots. SCALES multiplies each parameter's step, and KEEP is one minus its decay. PREVIOUS holds
# the last parameters whose loss was finite. FIRST and SECOND are the optimiser's own.
PARAMS, PREVIOUS, SCALES, KEEP, FIRST, SECOND, SLOPE, BEST = range(8)
SLOT_COUNT = 8
# Memory. CLOCK counts updates, and the rest serve the Lipschitz rule.
CLOCK, PHASE, RATE, GROWTH, STREAK, LOSS, LEAST_LOSS, FLIPS, TRIED_RATE = range(9)
MEMORY_SIZE = 9
# Columns of a row of history.
HISTORY = ("loss", "rate", "lipschitz", "flips")
# An update returns its count of sign flips, NaN on overflow, or this to get another gradient.
AGAIN = -1.0
VECTORS_PER_CHUNK, MOST_CHUNKS = 64, 64

# Averages that decay below this are set to zero: subnormal floats are very slow on some CPUs.
TINY = 1e-30


class Rule(NamedTuple):
    """An optimiser's settings."""

    kind: int
    power: int
    momentum: float
    smoothing: float
    epsilon: float
    clip: float  # The most that the gradient's norm may be.
    fold_rate: bool
    forbid_flips: bool
    backtrack: bool
    smooth_secant: bool
    same_draws: bool  # Every step sees the same rows, so gradients and losses carry over.


@inline
def flushed(x: Vec) -> Vec:
    return where(magnitude(x) < TINY, 0.0, x)


@inline
def guard_sign(rule: Rule, old: Vec, new: Vec) -> Vec:
    return where(old * new < 0.0, old, new) if rule.forbid_flips else new


@inline
def flipped(old: Vec, new: Vec) -> Vec:
    return where(old * new < 0.0, 1.0, 0.0)


def _wanted(rule: Rule, memory: Ptr, rate: float) -> tuple[int, float]:
    """The power of the loss whose gradient is needed next, and the rate to fold into it."""
    return rule.power, rate if rule.fold_rate and rate > 0 else 1.0


def _chunks(rule: Rule, size: int) -> int:
    """How many stretches of the parameters can be updated side by side."""
    return min(size // VECTORS_PER_CHUNK + 1, MOST_CHUNKS)


def _precondition(
    rule: Rule, blocks: Topology, block: int, clock: int, shrink: float, gradient: Ptr, factors: Ptr
) -> None:
    """Replace one block of the gradient by a direction to step in."""


def _first_order(
    rule: Rule, slots: Ptr, size: int, count: int, memory: Ptr, gradient: Ptr,
    loss: float, rate: float, folded: float, shrink: float, record: Ptr,
) -> float:  # fmt: skip
    """Update `count` vectors of slots that lie `size` apart, and begin a row of history."""
    if not abs(loss) < math.inf:
        return math.nan
    record[0], record[1], record[2] = loss, rate, math.nan
    rate /= folded
    params, previous = slots + PARAMS * size, slots + PREVIOUS * size
    scales, keep = slots + SCALES * size, slots + KEEP * size
    first, second = slots + FIRST * size, slots + SECOND * size
    momentum, smoothing, epsilon = rule.momentum, rule.smoothing, rule.epsilon
    if rule.kind == ADAM:
        correction = math.sqrt(1 - smoothing ** memory[CLOCK])
        rate *= correction / (1 - momentum ** memory[CLOCK])
        epsilon *= correction
    flips = splat(0.0, 1)
    for i in range(count):
        g = gradient[i] * shrink
        if rule.kind == SOAP:
            direction = gradient[i]
        elif rule.kind == SGD:
            direction = first[i] = flushed(fma(first[i], momentum, g))
        else:
            second[i] = flushed(fma(second[i], smoothing, g * g * (1 - smoothing)))
            if rule.kind == ADAM:
                first[i] = flushed(fma(first[i], momentum, g * (1 - momentum)))
                direction = first[i] / (sqrt(second[i]) + epsilon)
            else:
                direction = g * sqrt((first[i] + epsilon) / (second[i] + epsilon))
                first[i] = flushed(
                    fma(first[i], smoothing, direction * direction * (1 - smoothing))
                )
        old = previous[i] = params[i]
        new = params[i] = guard_sign(rule, old, fma(direction * scales[i], -rate, old * keep[i]))
        flips += fma(new, 0.0, flipped(old, new))
    return total(flips)


wanted, wanted_by = by_type(_wanted)
update_chunks, chunks_of = by_type(_chunks)
precondition, preconditioner_of = by_type(_precondition)
update, update_of = by_type(_first_order)
