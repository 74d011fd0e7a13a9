"""From raw rows to their outputs and their densities. Shapes are trusted."""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    DoubleRows,
    Doubles,
    Floats,
    Ints,
    OutBits,
    OutDoubles,
    OutRows,
    kernel,
    signed,
)
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import log
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars
from spacefill.kernels.vector.rng import unit_interval
from spacefill.kernels.vector.simd import LANES, Vec, at_least, at_most, fma, where
from spacefill.kernels.vector.tiles import fill, floats_for, workspace

from .curves import LOG_ROOT_TAU, chance_below, levels_below, residual_of, to_normal
from .layout import (
    ALL_LEVELS,
    ATOM,
    ATOMS,
    CHANCE,
    FEATURE_COUNT,
    FEATURES,
    HAS_GAP,
    HAS_SCALE,
    HEADS,
    KEY,
    KIND,
    KNOT_NUMBERS,
    LEVEL,
    LEVELS,
    MOST_ATOMS,
    NO_LEVEL,
    PLACE,
    POINTS,
    SCALE,
    SOURCES_FROM,
    SOURCES_TO,
    TAKES_GAPS,
    TIE_SHARES,
    UNITS,
    UNSEEN_GAP,
    WHITENING,
    WIDTH,
    Model,
    ints_of,
    model_of,
    numbers_of,
    record_size,
)
from .levels import UNSEEN_GAP_CHANCE, UNSEEN_GAP_OUTPUT, add_up, level_output, log_chance
from .units import (
    LEAST_SLOPE,
    embed,
    output_at,
    predicted,
    run_group,
    run_heads,
    scores_in,
    slopes_in,
)

FARTHEST_LEVEL = 2.5
TASK_ROWS = 8 * LANES
# A cell's level is kept in its lane of a vector, with this added so that none is negative.
LIFT = -UNSEEN_GAP


class Scratch(NamedTuple):
    """A tile's working memory. The last three have an int64 or a double for each lane.

    `levels` and `belows` have a vector's worth for each column: each cell's level, and how many
    atoms lie below it. `masses` has a run for each lane, and `others` is a trace.
    """

    record: Ptr
    others: Ptr
    spare: Ptr
    levels: Ptr
    belows: Ptr
    masses: Ptr
    logs: Ptr
    rows: Ptr
    tails: Ptr


@inline
def masses_step(model: Model) -> int:
    return model.ints[MOST_ATOMS] + 3


@worker
def scratch_size(ints: Ints) -> int:
    sizes = record_size(scalars(ints)) + ints[UNITS] + 4 * ints[WIDTH] + 2 * (ints[MOST_ATOMS] + 3)
    return floats_for(sizes + 16)


@worker
def scratch_in(model: Model, room: np.ndarray) -> Scratch:
    ints, record = model.ints, workspace(room)
    others = record + record_size(ints)
    spare = others + ints[UNITS]
    levels, cells = integers(spare + 8), ints[WIDTH] * LANES
    masses = doubles(levels + 2 * cells)
    logs = masses + masses_step(model) * LANES
    rows = integers(logs + LANES)
    return Scratch(
        record, others, spare, levels, levels + cells, masses, logs, rows, doubles(rows + LANES)
    )


@worker
def place_cell(
    model: Model,
    j: int,
    residual: float,
    stretch: float,
    share: float,
    on_grid: bool,
    own: Scratch,
    lane: int,
) -> tuple[float, float, bool]:
    """Note a cell's normal score and level. Returns a slope and a log for its density, and whether
    it is tied with others on an interval of the normal scale."""
    column, at = ints_of(model, j), j * LANES + lane
    if residual != residual:
        scalars(scores_in(model, own.record))[at], own.belows[at] = 0.0, 0
        own.levels[at] = column[ATOMS] + 1 if column[HAS_GAP] else UNSEEN_GAP
        return 1.0, 0.0 if column[HAS_GAP] else math.log(UNSEEN_GAP_CHANCE), False
    u, slope, log_size, knot = to_normal(model, j, residual, share, on_grid)
    scalars(scores_in(model, own.record))[at], own.belows[at] = u, levels_below(knot)
    own.levels[at] = column[ATOMS] if column[LEVELS] else NO_LEVEL
    if slope > 0:
        return slope * stretch, log_size, False
    if knot[KIND] == LEVEL:
        own.levels[at] = levels_below(knot)
    return 1.0, log_size, knot[KIND] == ATOM


@inline
def _share(model: Model, row: int, j: int, point: int, seed: int) -> float:
    """A cell's place in its tie: at random, or at one of the fixed points, or in the middle."""
    width = model.ints[WIDTH]
    if seed >= 0:
        return unit_interval(seed, row * width + j)
    return 0.5 if point < 0 else model.numbers[model.ints[TIE_SHARES] + point * width + j]


@worker
def _place_row(
    model: Model, x: Ptr, row: int, point: int, seed: int, with_log: bool, own: Scratch, lane: int
) -> bool:
    """Put a row in a lane. Returns whether it has a tied cell."""
    width, tied, summed, product = model.ints[WIDTH], False, 0.0, 1.0
    cells = x + row * width
    for j in range(width):
        column = ints_of(model, j)
        cell = residual = cells[column[PLACE]]
        stretch = 1.0
        if column[SOURCES_FROM] < column[SOURCES_TO] or column[KEY] >= 0:
            residual, stretch = residual_of(model, j, cells, own.levels + lane)
        if abs(cell) == math.inf or (cell != cell and not model.ints[TAKES_GAPS]):
            residual, summed = 0.0, math.nan
        share = _share(model, row, j, point, seed)
        slope, log_size, is_tied = place_cell(
            model, j, residual, stretch, share, seed < 0, own, lane
        )
        tied, summed = tied | is_tied, summed + log_size
        if with_log and 1e-100 < slope < 1e100 and 1e-100 < product < 1e100:
            product *= slope  # One log for many slopes.
        elif with_log:
            summed += math.log(slope)
    own.logs[lane], own.rows[lane] = summed + math.log(product) if with_log else summed, row
    return tied


@worker
def is_smooth(model: Model, j: int, levels: Ptr, out: Ptr) -> Vec:
    """1 in the lanes whose cell is neither an atom with a level nor a gap, and else 0."""
    atoms = ints_of(model, j)[ATOMS]
    for lane in range(LANES):
        scalars(out)[lane] = (levels[lane] == NO_LEVEL) | (levels[lane] == atoms)
    return out[0]


@worker
def whiten(model: Model, j: int, levels: Ptr, record: Ptr, spare: Ptr) -> Vec:
    """Set a column's input and its features. Returns `is_smooth`.

    A gap counts as the score that earlier columns predict. An atom among other values has next to
    no share of its curve, so one at an end lies far out, and is brought in.
    """
    column, (guess, factor) = ints_of(model, j), predicted(model, j, record)
    smooth, score = is_smooth(model, j, levels, spare), scores_in(model, record)[j]
    if column[LEVELS]:
        score = where(
            smooth > 0.0, score, at_most(at_least(score, -FARTHEST_LEVEL), FARTHEST_LEVEL)
        )
    for lane in range(LANES):
        scalars(spare)[lane] = levels[lane] == UNSEEN_GAP or levels[lane] > column[ATOMS]
    score = scores_in(model, record)[j] = where(spare[0] > 0.0, guess, score)
    record[j] = (score - guess) * factor
    embed(model, j, levels, record)
    return smooth


@worker
def log_density(model: Model, j: int, record: Ptr, scale: Vec) -> Vec:
    """Of a smooth cell's normal score, given the earlier columns and that it is smooth."""
    column, at = ints_of(model, j), output_at(model, j)
    if column[ALL_LEVELS]:
        score = scores_in(model, record)[j]
        return fma(score, score * -0.5, -LOG_ROOT_TAU)
    factor = model.numbers[model.ints[WHITENING] + j * (model.ints[WIDTH] + 1)]
    t, slope = record[at] * scale, at_least(slopes_in(model, record)[at], LEAST_SLOPE)
    result = fma(t, t * -0.5, log(slope) + (math.log(factor) - LOG_ROOT_TAU))
    return result + record[column[HEADS] + column[LEVELS]] if column[HAS_SCALE] else result


@worker
def _add_densities(model: Model, count: int, own: Scratch, out: Ptr) -> None:
    """Add each lane's density to its row's. `out` holds logs."""
    for j in range(model.ints[WIDTH]):
        column, levels = ints_of(model, j), own.levels + j * LANES
        scale = run_heads(model, j, own.record)
        smooth = whiten(model, j, levels, own.record, own.spare)
        run_group(model, j, own.record, not column[ALL_LEVELS])
        own.spare[0] = where(smooth > 0.0, log_density(model, j, own.record, scale), 0.0)
        for lane in range(count):
            own.logs[lane] += scalars(own.spare)[lane]
            if levels[lane] >= 0:
                chances = scalars(own.record + column[HEADS]) + lane
                own.logs[lane] += log_chance(column, chances, levels[lane], False)
    for lane in range(count):
        new, old = own.logs[lane], out[own.rows[lane]]
        if old != -math.inf:
            new = max(new, old) + math.log1p(math.exp(-abs(new - old))) + 0 * (new + old)
        out[own.rows[lane]] = new


@worker
def _clear(model: Model, own: Scratch) -> None:
    """Spare lanes must hold levels that can be looked up, and numbers that are quick."""
    fill(scores_in(model, own.record), model.ints[WIDTH], 0.0)
    for i in range(model.ints[WIDTH] * LANES):
        own.levels[i] = NO_LEVEL


@worker
def _densities(
    ints: Ints, numbers: Doubles, weights: Floats, x: DoubleRows, first: int, seed: int,
    out: OutDoubles, room: np.ndarray,
) -> None:  # fmt: skip
    model = model_of(ints, numbers, scalars(weights))
    own, lane, points = scratch_in(model, room), 0, ints[POINTS]
    _clear(model, own)
    for row in range(first, min(first + TASK_ROWS, len(x))):
        out[row] = -math.inf
        for point in range(points):
            tied = _place_row(model, scalars(x), row, point, seed, True, own, lane) and seed < 0
            if tied:
                own.logs[lane] -= math.log(points)
            lane += 1
            if lane == LANES:
                _add_densities(model, lane, own, scalars(out))
                lane = 0
            if not tied:
                break
    if lane:
        _add_densities(model, lane, own, scalars(out))


@kernel
def flow_density(
    ints: Ints, numbers: Doubles, weights: Floats, x: DoubleRows, seed: int, out: OutDoubles
) -> None:
    """Each row's log-density: at a random place in its ties, or if `seed` is -1, their mean."""
    size = scratch_size(ints)
    if len(x) <= TASK_ROWS:
        _densities(ints, numbers, weights, x, 0, seed, out, np.empty(size, np.float32))
        return
    for task in prange((len(x) + TASK_ROWS - 1) // TASK_ROWS):
        room = np.empty(size, np.float32)
        _densities(ints, numbers, weights, x, signed(task) * TASK_ROWS, seed, out, room)


@worker
def _map_column(model: Model, j: int, count: int, seed: int, own: Scratch, z: Ptr) -> None:
    column, record, levels = ints_of(model, j), own.record, own.levels + j * LANES
    scale, atoms, t = run_heads(model, j, record), column[ATOMS], own.spare + 1
    t[0], has_atoms = scores_in(model, record)[j], False
    for lane in range(count if atoms and not column[ALL_LEVELS] else 0):
        has_atoms |= 0 <= levels[lane] < atoms
    if has_atoms:  # An atom's place among the other values is where a smooth cell would map.
        guess, factor = predicted(model, j, record)
        record[j] = (t[0] - guess) * factor
        fill(record + column[FEATURES], column[FEATURE_COUNT], 0.0)
        run_group(model, j, record, False)
        t[0] = record[output_at(model, j)] * scale
    whiten(model, j, levels, record, own.spare)
    run_group(model, j, record, False)
    if not (has_atoms or column[ALL_LEVELS]):
        t[0] = record[output_at(model, j)] * scale
    for lane in range(count):
        output, row = float(np.float64(scalars(t)[lane])), own.rows[lane]
        if levels[lane] == UNSEEN_GAP:
            output = UNSEEN_GAP_OUTPUT
        elif levels[lane] >= 0:
            add_up(column, scalars(record + column[HEADS]) + lane, True, own.masses)
            below, share = own.belows[j * LANES + lane], _share(model, row, j, -1, seed)
            output = level_output(own.masses, atoms, levels[lane], below, output, share)
        z[row * model.ints[WIDTH] + column[PLACE]] = output + 0 * own.logs[lane]


@worker
def _outputs(
    ints: Ints, numbers: Doubles, weights: Floats, x: DoubleRows, first: int, seed: int, z: OutRows,
    room: np.ndarray,
) -> None:  # fmt: skip
    model = model_of(ints, numbers, scalars(weights))
    own, stop = scratch_in(model, room), min(first + TASK_ROWS, len(x))
    _clear(model, own)
    for start in range(first, stop, LANES):
        count = min(stop - start, LANES)
        for lane in range(count):
            _place_row(model, scalars(x), start + lane, -1, seed, False, own, lane)
        for j in range(ints[WIDTH]):
            _map_column(model, j, count, seed, own, scalars(z))


@kernel
def flow_forward(
    ints: Ints, numbers: Doubles, weights: Floats, x: DoubleRows, seed: int, z: OutRows
) -> None:
    """Each row's outputs, with its ties spread at random unless `seed` is -1."""
    size = scratch_size(ints)
    if len(x) <= TASK_ROWS:
        _outputs(ints, numbers, weights, x, 0, seed, z, np.empty(size, np.float32))
        return
    for task in prange((len(x) + TASK_ROWS - 1) // TASK_ROWS):
        room = np.empty(size, np.float32)
        _outputs(ints, numbers, weights, x, signed(task) * TASK_ROWS, seed, z, room)


@worker
def _intervals(
    ints: Ints, numbers: Doubles, x: DoubleRows, first: int, out: OutBits, room: np.ndarray
) -> None:
    model, width = model_of(ints, numbers, scalars(room)), ints[WIDTH]
    own = scratch_in(model, room)
    scores = scalars(scores_in(model, own.record))
    for row in range(first, min(first + TASK_ROWS, len(x))):
        cells = scalars(x) + row * width
        for j in range(width):
            residual = residual_of(model, j, cells, own.levels)[0]
            tied = place_cell(model, j, residual, 1.0, 0.0, False, own, 0)[2]
            low = high = chance_below(scores[j * LANES])
            if tied:  # The whole of its interval, margins too.
                knot = to_normal(model, j, residual, 0.5, True)[3]
                low, high = knot[CHANCE], knot[KNOT_NUMBERS + CHANCE]
            elif numbers_of(model, j)[SCALE] > 0:
                place_cell(model, j, residual, 1.0, 1.0, False, own, 1)
                high = chance_below(scores[j * LANES + 1])
            out[row, j, 0] = np.uint32(low * (2**32 - 1))
            out[row, j, 1] = np.uint32(max(high - low, 0.0) * (2**32 - 1))
            out[row, j, 2] = own.levels[j * LANES] + LIFT


@kernel
def flow_intervals(ints: Ints, numbers: Doubles, x: DoubleRows, out: OutBits) -> None:
    """What training draws from. For each cell: where its share of the normal law starts and how
    long it is, in units of 2^-32, and its level plus LIFT."""
    size = scratch_size(ints)
    for task in prange((len(x) + TASK_ROWS - 1) // TASK_ROWS):
        _intervals(ints, numbers, x, signed(task) * TASK_ROWS, out, np.empty(size, np.float32))
