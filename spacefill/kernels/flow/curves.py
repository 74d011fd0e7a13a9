"""Each column's rising curve to the normal scale, and back, one float64 value at a time.

Between knots a curve is a rational quadratic (Gregory and Delbourgo), which has a closed inverse.
Beyond them it grows as asinh.
"""

import math

import numpy as np

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import LANES

from .layout import ATOM, LEVEL, SMOOTH, Model, Record, column_of, knots_of, numbers_at, sources_of

TAIL = 3.0  # The tails are nearly straight for this many deviations, and logarithmic after that.
# Spread values keep off the ends of their interval, so that float32 brings them back inside it.
ATOM_MARGIN, GRID_REACH = 2e-4, 0.96
# Beyond the knots, the inverse rounds to the grid only what is this near it, for its distance.
NEAR_GRID = 2e-4
LEAST_ROOM = 1e-15  # The share of a total that counts as left once its parts have used it up.
LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)
HUGE = 1e300


@worker
def normal_cdf(u: float) -> float:
    """It keeps its relative accuracy in the lower tail."""
    return 0.5 * math.erfc(u * -math.sqrt(0.5))


@worker
def normal_quantile(probability: float) -> float:
    """Hastings's formula (Abramowitz and Stegun, 26.2.23), then a step of Halley's method."""
    tail = max(min(probability, 1 - probability), 1 / HUGE)
    t = math.sqrt(-2 * math.log(tail))
    top = 2.515517 + t * (0.802853 + t * 0.010328)
    depth = t - top / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    step = (normal_cdf(-depth) - tail) * math.exp(depth * depth / 2 + LOG_ROOT_TAU)
    depth += step / (1 - depth * step / 2)
    return depth if probability > 0.5 else -depth


@inline
def is_derived(column: Record) -> bool:
    return column.first_source < column.stop_source or column.key >= 0


@worker
def explained(model: Model, column: Record, row: Ptr, levels: Ptr) -> float:
    """What the other cells of a raw row say of a column. The cells' levels lie LANES apart."""
    sources, result = sources_of(model), 0.0
    for i in range(column.first_source, column.stop_source):
        value = row[sources[i].index]
        if not math.isnan(value):
            result += sources[i].coefficient * value
    if column.key >= 0:
        level = levels[column.key * LANES]
        if level < 0:
            level = column_of(model, column.key).atoms
        result += numbers_at(model, model.header.lookups)[column.lookup_at + level]
    return result


@inline
def _room(total: float, taken: float) -> float:
    return max(total - taken, LEAST_ROOM * total)


@worker
def residual_of(model: Model, column: Record, row: Ptr, levels: Ptr) -> tuple[float, float]:
    """What a column's curve maps, and its slope in the column's cell."""
    cell, taken = row[column.index], explained(model, column, row, levels)
    if column.total:
        return cell / _room(column.total, taken), 1 / _room(column.total, taken)
    return cell - taken, 1.0


@worker
def cell_for(model: Model, column: Record, residual: float, row: Ptr, levels: Ptr) -> float:
    """Undo `residual_of`. Terms that cancel give exactly 0."""
    taken = explained(model, column, row, levels)
    if column.total:
        return residual * _room(column.total, taken)
    return 0.0 if abs(residual + taken) < 1e-14 * abs(residual) else residual + taken


@inline
def _piece(knots: Ptr, column: Record, point: float, is_score: bool) -> int:
    """The knot that starts the piece of a value or of a score, or the piece at the nearer end."""
    k, span = column.first_knot, column.last_knot - column.first_knot
    while span > 1:
        half = span >> 1
        edge = knots[k + half].u if is_score else knots[k + half].x
        k += half * (edge <= point)
        span -= half
    return k


@inline
def _on_grid(column: Record, y: float, shift: float) -> float:
    """The grid's nearest point, moved by `shift` steps."""
    steps = np.rint((y * column.scale - column.offset) / column.stride)
    return (column.offset + (steps + shift) * column.stride) / column.scale + 0.0


@worker
def to_normal(
    model: Model, column: Record, residual: float, share: float, on_grid: bool
) -> tuple[float, float, float, int]:
    """A value's normal score, the slope and a log that make it a density, and its piece's knot.

    `share` is its position within an atom, and within its grid's cell unless it stays `on_grid`.
    A slope of 0 marks a value that is an atom.
    """
    knots, y = knots_of(model), min(max(residual - column.origin, -HUGE), HUGE)
    least, most = knots[column.first_knot].x, knots[column.last_knot].x
    if not on_grid and column.scale > 0 and not column.is_discrete and least < y < most:
        y = _on_grid(column, y, (share - 0.5) * GRID_REACH)
    k, inside = _piece(knots, column, y, False), min(max(y, least), most)
    knot, after = knots[k], knots[k + 1]
    if knot.kind == LEVEL and y == inside:
        return knot.middle, 0.0, column.log_units, k
    if knot.kind == ATOM and y == inside:
        u = knot.middle
        if share != 0.5:
            margin = min(ATOM_MARGIN, (after.u - knot.u) / 2)
            below = knot.probability_below * (1 - share) + after.probability_below * share
            u = min(max(normal_quantile(below), knot.u + margin), after.u - margin)
        return u, 0.0, knot.log_probability + column.log_units + u * u / 2 + LOG_ROOT_TAU, k
    rise, run = after.u - knot.u, after.x - knot.x
    t, secant = (inside - knot.x) / run, rise / run
    both = t * (1 - t)
    ratio = secant / (secant + (knot.slope + after.slope - 2 * secant) * both)
    u = knot.u + run * ratio * (secant * t * t + knot.slope * both)
    slope = ratio * ratio * (after.slope * t * t + 2 * secant * both + knot.slope * (1 - t) ** 2)
    if y == inside:
        return u, slope, 0.0, k
    reach = min(max((y - inside) * slope / TAIL, -HUGE), HUGE)
    return u + TAIL * math.asinh(reach), slope, -math.log(math.hypot(1.0, reach)), k + (y > inside)


@worker
def from_normal(model: Model, column: Record, u: float, typical: bool) -> float:
    """Undo `to_normal`. A `typical` value keeps to the table's range, grid and atoms."""
    knots = knots_of(model)
    first, last = knots[column.first_knot], knots[column.last_knot]
    k, inside = _piece(knots, column, u, True), min(max(u, first.u), last.u)
    knot, after = knots[k], knots[k + 1]
    rise, run = after.u - knot.u, after.x - knot.x
    part = (inside - knot.u) / rise
    if knot.kind != SMOOTH and u == inside:
        y = knot.value
    elif typical and column.is_discrete and u == inside:
        y = knots[k - 1].value if part < 0.5 else after.value
    else:
        left, right = knot.slope * run / rise, after.slope * run / rise
        b = left - part * (left + right - 2)
        y = knot.x + run * 2 * part / (b + math.sqrt(max(b * b + 4 * (1 - b) * part, 0.0)))
        if u != inside:
            slope = last.slope if u > inside else first.slope
            y += min(max(TAIL * math.sinh((u - inside) / TAIL) / slope, -HUGE), HUGE)
        if column.scale > 0:
            rounded, reach = _on_grid(column, y, 0.0), max(y - first.x, last.x - y)
            if typical or u == inside or abs(rounded - y) <= NEAR_GRID * reach:
                y = rounded
    if typical:
        is_low = y < column.least and first.kind == SMOOTH
        if is_low or (y > column.most and knots[column.last_knot - 1].kind == SMOOTH):
            # The value is reflected, so that none pile up on a bound.
            y = 2 * (column.least if is_low else column.most) - y
            y = _on_grid(column, y, 0.0) if column.scale > 0 else y
        y = min(max(y, column.least), column.most)
    return y + column.origin
