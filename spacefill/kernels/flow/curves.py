"""Each column's rising curve to the normal scale, and back, one float64 value at a time.

Between knots a curve is a rational quadratic (Gregory and Delbourgo), which has a closed inverse.
Beyond them it grows as asinh.
"""

import math

import numpy as np

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import LANES

from .layout import (
    ATOM,
    ATOMS,
    CHANCE,
    COEFFICIENTS,
    FIRST,
    IS_DISCRETE,
    KEY,
    KIND,
    KNOT_NUMBERS,
    LAST,
    LEAST,
    LEVEL,
    LEVELS_BELOW,
    LOG_CHANCE,
    LOG_UNITS,
    LOOKUP_AT,
    LOOKUPS,
    MIDDLE,
    MOST,
    OFFSET,
    ORIGIN,
    PLACE,
    SCALE,
    SLOPE,
    SMOOTH,
    SOURCES,
    SOURCES_FROM,
    SOURCES_TO,
    STRIDE,
    TOTAL,
    VALUE,
    Model,
    U,
    X,
    ints_of,
    knot_of,
    numbers_of,
)

TAIL = 3.0  # The tails are nearly straight for this many deviations, and logarithmic after that.
# Spread values keep off the ends of their interval, so that float32 brings them back inside it.
ATOM_MARGIN, GRID_REACH = 2e-4, 0.96
# Beyond the knots, the inverse rounds to the grid only what is this near it, for its distance.
NEAR_GRID = 2e-4
LEAST_ROOM = 1e-15  # The share of a total that counts as left once its parts have used it up.
LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)
HUGE = 1e300


@worker
def chance_below(u: float) -> float:
    """The normal distribution function, which keeps its relative accuracy in the lower tail."""
    return 0.5 * math.erfc(u * -math.sqrt(0.5))


@worker
def quantile(chance: float) -> float:
    """Its inverse: Hastings's formula (Abramowitz and Stegun, 26.2.23), then a step of Halley's."""
    tail = max(min(chance, 1 - chance), 1 / HUGE)
    t = math.sqrt(-2 * math.log(tail))
    top = 2.515517 + t * (0.802853 + t * 0.010328)
    depth = t - top / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    step = (chance_below(-depth) - tail) * math.exp(depth * depth / 2 + LOG_ROOT_TAU)
    depth += step / (1 - depth * step / 2)
    return depth if chance > 0.5 else -depth


@worker
def explained(model: Model, j: int, row: Ptr, levels: Ptr) -> float:
    """What the other cells of a raw row say of column j. The cells' levels lie LANES apart."""
    own, ints, result = ints_of(model, j), model.ints, 0.0
    for i in range(own[SOURCES_FROM], own[SOURCES_TO]):
        value = row[ints_of(model, ints[ints[SOURCES] + i])[PLACE]]
        result += model.numbers[ints[COEFFICIENTS] + i] * (value if value == value else 0.0)
    if own[KEY] >= 0:
        level = levels[own[KEY] * LANES]
        level = level if level >= 0 else ints_of(model, own[KEY])[ATOMS]
        result += model.numbers[ints[LOOKUPS] + own[LOOKUP_AT] + level]
    return result


@inline
def _room(total: float, taken: float) -> float:
    return max(total - taken, LEAST_ROOM * total)


@worker
def residual_of(model: Model, j: int, row: Ptr, levels: Ptr) -> tuple[float, float]:
    """What column j's curve maps, and its slope in the column's cell."""
    cell, total = row[ints_of(model, j)[PLACE]], numbers_of(model, j)[TOTAL]
    taken = explained(model, j, row, levels)
    return (cell / _room(total, taken), 1 / _room(total, taken)) if total else (cell - taken, 1.0)


@worker
def cell_for(model: Model, j: int, residual: float, row: Ptr, levels: Ptr) -> float:
    """Undo `residual_of`. Terms that cancel give exactly 0."""
    total, taken = numbers_of(model, j)[TOTAL], explained(model, j, row, levels)
    if total:
        return residual * _room(total, taken)
    return 0.0 if abs(residual + taken) < 1e-14 * abs(residual) else residual + taken


@inline
def _piece(model: Model, j: int, field: int, point: float) -> Ptr:
    """The knot that starts a point's piece, or the piece at the nearer end."""
    own = ints_of(model, j)
    knot, span = knot_of(model, own[FIRST]), own[LAST] - own[FIRST]
    while span > 1:
        half = span >> 1
        knot = knot + half * KNOT_NUMBERS * (knot[half * KNOT_NUMBERS + field] <= point)
        span -= half
    return knot


@inline
def _on_grid(numbers: Ptr, y: float, shift: float) -> float:
    """The grid's nearest point, moved by `shift` steps."""
    steps = np.rint((y * numbers[SCALE] - numbers[OFFSET]) / numbers[STRIDE])
    return (numbers[OFFSET] + (steps + shift) * numbers[STRIDE]) / numbers[SCALE] + 0.0


@worker
def to_normal(
    model: Model, j: int, residual: float, share: float, on_grid: bool
) -> tuple[float, float, float, Ptr]:
    """A value's normal score, the slope and a log that make it a density, and its piece's knot.

    `share` is its place within an atom, and also within its grid's cell unless it stays `on_grid`.
    A slope of 0 marks a value that is an atom.
    """
    own, numbers = ints_of(model, j), numbers_of(model, j)
    y = min(max(residual - numbers[ORIGIN], -HUGE), HUGE)
    least, most = knot_of(model, own[FIRST])[X], knot_of(model, own[LAST])[X]
    if not on_grid and numbers[SCALE] > 0 and not own[IS_DISCRETE] and least < y < most:
        y = _on_grid(numbers, y, (share - 0.5) * GRID_REACH)
    knot, inside = _piece(model, j, X, y), min(max(y, least), most)
    after = knot + KNOT_NUMBERS
    if knot[KIND] == LEVEL and y == inside:
        return knot[MIDDLE], 0.0, numbers[LOG_UNITS], knot
    if knot[KIND] == ATOM and y == inside:
        u = knot[MIDDLE]
        if share != 0.5:
            margin = min(ATOM_MARGIN, (after[U] - knot[U]) / 2)
            u = quantile(knot[CHANCE] * (1 - share) + after[CHANCE] * share)
            u = min(max(u, knot[U] + margin), after[U] - margin)
        return u, 0.0, knot[LOG_CHANCE] + numbers[LOG_UNITS] + u * u / 2 + LOG_ROOT_TAU, knot
    rise, run = after[U] - knot[U], after[X] - knot[X]
    t, secant = (inside - knot[X]) / run, rise / run
    both = t * (1 - t)
    bottom = secant + (knot[SLOPE] + after[SLOPE] - 2 * secant) * both
    ratio = secant / bottom
    u = knot[U] + run * ratio * (secant * t * t + knot[SLOPE] * both)
    slope = ratio * ratio * (after[SLOPE] * t * t + 2 * secant * both + knot[SLOPE] * (1 - t) ** 2)
    if y == inside:
        return u, slope, 0.0, knot
    reach = min(max((y - inside) * slope / TAIL, -HUGE), HUGE)
    log = -math.log(math.hypot(1.0, reach))
    return u + TAIL * math.asinh(reach), slope, log, after if y > inside else knot


@inline
def levels_below(knot: Ptr) -> int:
    return int(knot[LEVELS_BELOW])


@worker
def from_normal(model: Model, j: int, u: float, typical: bool) -> float:
    """Undo `to_normal`. A `typical` value keeps to the table's range, grid and atoms."""
    own, numbers = ints_of(model, j), numbers_of(model, j)
    first, last, knot = (
        knot_of(model, own[FIRST]),
        knot_of(model, own[LAST]),
        _piece(model, j, U, u),
    )
    after, inside = knot + KNOT_NUMBERS, min(max(u, first[U]), last[U])
    rise, run = after[U] - knot[U], after[X] - knot[X]
    part = (inside - knot[U]) / rise
    if knot[KIND] != SMOOTH and u == inside:
        y = knot[VALUE]
    elif typical and own[IS_DISCRETE] and u == inside:
        y = knot[VALUE - KNOT_NUMBERS] if part < 0.5 else after[VALUE]
    else:
        left, right = knot[SLOPE] * run / rise, after[SLOPE] * run / rise
        b = left - part * (left + right - 2)
        y = knot[X] + run * 2 * part / (b + math.sqrt(max(b * b + 4 * (1 - b) * part, 0.0)))
        if u != inside:
            outward = TAIL * math.sinh((u - inside) / TAIL) / (last if u > inside else first)[SLOPE]
            y += min(max(outward, -HUGE), HUGE)
        if numbers[SCALE] > 0:
            rounded, reach = _on_grid(numbers, y, 0.0), max(y - first[X], last[X] - y)
            if typical or u == inside or abs(rounded - y) <= NEAR_GRID * reach:
                y = rounded
    is_low = y < numbers[LEAST] and first[KIND] == SMOOTH
    if typical and (is_low or (y > numbers[MOST] and last[KIND - KNOT_NUMBERS] == SMOOTH)):
        y = 2 * numbers[LEAST if is_low else MOST] - y  # Turned back, so none pile up on a bound.
        y = _on_grid(numbers, y, 0.0) if numbers[SCALE] > 0 else y
    if typical:
        y = min(max(y, numbers[LEAST]), numbers[MOST])
    return y + numbers[ORIGIN]
