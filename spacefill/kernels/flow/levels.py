"""The distribution function of a column with levels, given the earlier columns, for one lane.

Its atoms keep their order among its other values, and each owns an interval as long as its
probability. The other values share theirs as the network's output t does the normal law. A gap owns
the interval in the middle, so that both tails stay free for far values.

A lane's *masses* are the running sums of its atoms' probabilities from 0, then the probability of
the other values, and that of a gap.
"""

import math

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import LANES

from .curves import normal_cdf, normal_quantile
from .layout import Record

# Each level keeps a probability that float32 outputs can tell: its part of SPARED, within these
# limits. A column of nothing but levels keeps as much again for values never seen.
SPARED, LEAST_FLOOR, MOST_FLOOR = 1e-3, 1e-6, 1e-4
# An output keeps this share of its tail's mass away from the ends of its level's interval.
MARGIN = 2e-4
# Beyond this, the normal law would soon underflow, so an output goes on as t does.
FAR = 30.0
# A gap in a column that had none maps to this, which no other value does, and has this probability.
UNSEEN_GAP_OUTPUT, UNSEEN_GAP_PROBABILITY = 1e-30, 1e-6


@inline
def floors(column: Record) -> tuple[float, float, float]:
    """What multiplies a level's probability, what is added to it, and to that of other values."""
    each = min(max(SPARED / column.levels, LEAST_FLOOR), MOST_FLOOR)
    other = SPARED if column.all_levels else MOST_FLOOR
    return 1 - each * (column.levels - 1) - other, each, other


@worker
def log_probability(column: Record, heads: Ptr, level: int, without_gaps: bool) -> float:
    """Of one level, from the probabilities in a lane's `heads`, which lie LANES apart."""
    factor, each, other = floors(column)
    probability = heads[level * LANES] * factor + (other if level == column.atoms else each)
    if without_gaps and column.has_gap:
        probability /= 1 - (heads[(column.atoms + 1) * LANES] * factor + each)
    return math.log(probability)


@worker
def add_up(column: Record, heads: Ptr, floored: bool, masses: Ptr) -> None:
    """Fill a lane's masses."""
    (factor, each, other), atoms = floors(column) if floored else (1.0, 0.0, 0.0), column.atoms
    summed = masses[0] = 0.0
    for i in range(atoms):
        summed = masses[i + 1] = summed + (heads[i * LANES] * factor + each)
    masses[atoms + 1] = heads[atoms * LANES] * factor + other
    masses[atoms + 2] = heads[(atoms + 1) * LANES] * factor + each if column.has_gap else 0.0


@worker
def outside(masses: Ptr, atoms: int, below: int, above: int, t: float) -> tuple[float, float]:
    """The masses on each side of the output t, with `below` atoms under it and all from `above`."""
    other = masses[atoms + 1]
    tail = normal_cdf(-min(abs(t), FAR)) if other > 0 else 0.0
    under, over = (tail, 1 - tail) if t < 0 else (1 - tail, tail)
    return masses[below] + other * under, masses[atoms] - masses[above] + other * over


@worker
def level_output(masses: Ptr, atoms: int, level: int, below: int, t: float, share: float) -> float:
    """The output for a cell of this level, over `below` atoms, at `share` of its interval."""
    half = (masses[atoms] + masses[atoms + 1]) / 2
    if level > atoms:
        lower, upper, size = half, half, masses[atoms + 2]
    else:
        above = below + (level < atoms)
        lower, upper = outside(masses, atoms, below, above, t)
        size = masses[above] - masses[below]
    margin = min(size / 2, MARGIN * min(min(lower, upper) + size, 0.5))
    part = min(max(share * size, margin), size - margin)
    lower, upper = lower + part, upper + (size - part)
    if level > atoms and share == 0.5:
        return 0.0
    tail = min(lower, upper)
    if level < atoms and masses[atoms + 2] > 0:  # An atom may reach round the gap's interval.
        tail = min(tail, half - margin / 2)
    depth = -normal_quantile(tail)
    is_outermost = below == (0 if t < 0 else atoms) and (lower < upper) == (t < 0)
    if level == atoms and is_outermost:
        depth += max(abs(t) - FAR, 0.0)
    return -depth if lower < upper else depth


@worker
def side_of(masses: Ptr, atoms: int, level: int, t: float, z: float, tail: float) -> int:
    """-1 if z is below the interval of an atom whose output is t, 1 if above, and 0 if within.

    `tail` is the mass beyond z.
    """
    lower, upper = outside(masses, atoms, level, level + 1, t)
    near, size = lower if z < 0 else upper, masses[level + 1] - masses[level]
    inward = 1 if tail >= near + size else -1 if tail < near else 0
    return inward if z < 0 else -inward


@worker
def other_output(masses: Ptr, atoms: int, below: int, z: float, tail: float) -> float:
    """Undo `level_output` for a value that is no level, and has `below` atoms under it."""
    outer, other = masses[below] if z < 0 else masses[atoms] - masses[below], masses[atoms + 1]
    if outer == 0 and abs(z) > FAR:
        far = -normal_quantile(other * normal_cdf(-FAR))
        if abs(z) > far:
            return math.copysign(FAR + abs(z) - far, z)
    depth = -normal_quantile(min(max((tail - outer) / other, 0.0), 1.0))
    return -depth if z < 0 else depth
