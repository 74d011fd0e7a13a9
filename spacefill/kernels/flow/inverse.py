"""From outputs back to raw rows, a column at a time. Some cells may be known beforehand.

A known cell ignores its output, and adds its log-density given the earlier columns to the row's
weight. So normal draws as outputs give weighted draws from the rows' law given what is known.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    Bytes,
    DoubleRows,
    Flags,
    Floats,
    Ints,
    OutDoubleRows,
    OutDoubles,
    Rows,
    Topology,
    kernel,
    signed,
)
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import log
from spacefill.kernels.vector.pointers import Ptr, integers, scalars
from spacefill.kernels.vector.simd import LANES, at_least, total, where
from spacefill.kernels.vector.tiles import fill, floats_for, workspace

from . import network, rules
from .curves import cell_for, explained, from_normal, is_derived, normal_cdf, residual_of
from .layout import NO_LEVEL, UNSEEN_GAP, Model, atom_of, column_of, headers
from .levels import UNSEEN_GAP_OUTPUT, add_up, log_probability, other_output, side_of
from .network import Forecast, active_columns, output_at, scores_in
from .tile import TASK_ROWS, Tile, masses_of, open_tile, put_cell, tile_size

# EXACT undoes the map. TYPICAL keeps to the table's levels, grids and range, as samples must.
# COMPLETE also rules out gaps.
EXACT, TYPICAL, COMPLETE = range(3)
# A cell's role. From 0 on, the cell is what the relation of that column leaves for it.
UNKNOWN, KNOWN = -1, -2
LARGEST_OUTPUT = 1e7  # Beyond any float64 row's, and within the linear path's reach.
# A draw need not be the exact inverse of its noise. Its last Newton step still leaves under 1e-4.
LOOSENESS = 100.0
TINY = 1e-30


class Known(NamedTuple):
    """What is known of a tile's rows. Each lane's context is its entry of `tile.rows`.

    A context has `cells` in the table's order, their `roles` in the network's, and `masks` of the
    levels that its unknown keys may take. With `has_pins`, an unknown cell whose entry of
    `tile.levels` is not negative keeps that level.
    """

    cells: Ptr
    roles: Ptr
    masks: Ptr
    has_contexts: bool
    has_masks: bool
    has_pins: bool


@inline
def _role(model: Model, known: Known, context: int, j: int) -> int:
    return known.roles[context * model.header.width + j] if known.has_contexts else UNKNOWN


@worker
def _begin_search(
    model: Model, j: int, known: Known, mode: int, z: float, tile: Tile, lane: int
) -> int:
    """Set a lane's masses, and the mass beyond z. Returns the gap's level if z lies in its
    interval, and otherwise that of smooth values."""
    column, masses = column_of(model, j), masses_of(model, tile, lane)
    atoms, heads = column.atoms, scalars(tile.trace + column.heads) + lane
    if mode == COMPLETE and column.has_gap:
        heads[(atoms + 1) * LANES] = 0.0
    is_masked, unmasked = known.has_masks and column.mask_at >= 0, TINY
    if is_masked:
        mask = known.masks + (tile.rows[lane] * model.header.mask_size + column.mask_at)
        for i in range(column.levels):
            unmasked += heads[i * LANES]
            heads[i * LANES] = (heads[i * LANES] + TINY) * mask[i]
    add_up(column, heads, mode == EXACT, masses)
    if mode != EXACT:  # A gap may have had all of the probability.
        masses[atoms + 1] = 0.0 if column.all_levels else masses[atoms + 1] + TINY
    without_gap = masses[atoms] + masses[atoms + 1]
    whole = 1.0 if mode == EXACT else without_gap + masses[atoms + 2]
    if is_masked:
        tile.logs[lane] += math.log(whole / unmasked)
    scalars(tile.probabilities + j)[lane] = 1 / (whole + TINY)
    tile.tails[lane] = normal_cdf(-abs(z)) * whole
    return atoms + (column.has_gap and mode != COMPLETE and tile.tails[lane] >= without_gap / 2)


@worker
def _search_atoms(model: Model, j: int, expected: Forecast, moving: Ptr, tile: Tile) -> None:
    """Bisect among the atoms, in the lanes that are `moving`. A lane that finds its level stops.

    For the others, `belows` gets the number of atoms that lie below.
    """
    column, trace, outputs = column_of(model, j), tile.trace, scalars(tile.outputs + j)
    atoms, levels, lows = column.atoms, tile.levels + j * LANES, tile.belows + j * LANES
    t, highs = tile.spare + 4, integers(tile.spare + 5)
    for lane in range(LANES):
        lows[lane], highs[lane] = 0, atoms if moving[lane] > 0 else 0
    while True:
        searching = False
        for lane in range(LANES):
            searching |= lows[lane] < highs[lane]
            middle = min((lows[lane] + highs[lane]) >> 1, atoms - 1)
            scalars(t)[lane] = atom_of(model, column, middle).middle
        if not searching:
            return
        if not column.all_levels:
            trace[j] = (t[0] - expected.mean) * expected.factor
            network.run_group(model, j, trace, tile.context, False)
            t[0] = trace[output_at(model, j)] * expected.scale
        for lane in range(LANES):
            if lows[lane] == highs[lane]:
                continue
            masses, middle = masses_of(model, tile, lane), (lows[lane] + highs[lane]) >> 1
            side = side_of(masses, atoms, middle, scalars(t)[lane], outputs[lane], tile.tails[lane])
            if side == 0:
                levels[lane], moving[lane], highs[lane] = middle, 0.0, lows[lane]
            elif side < 0:
                highs[lane] = middle
            else:
                lows[lane] = middle + 1


@worker
def _put_known(
    model: Model, j: int, known: Known, mode: int, count: int, x: Ptr, tile: Tile
) -> bool:
    """Set the level and score of each known cell, and weigh its curve and its level.

    Returns whether there is any.
    """
    column, levels, any_known = column_of(model, j), tile.levels + j * LANES, False
    scores, outputs = scalars(scores_in(model, tile.trace) + j), scalars(tile.outputs + j)
    last, log_size, is_tied = math.nan, 0.0, True
    for lane in range(count):
        role, row = _role(model, known, tile.rows[lane], j), x + lane * model.header.width
        if role == UNKNOWN:
            is_tied = True
            continue
        any_known, row_levels = True, tile.levels + lane
        if role != KNOWN:
            tile.logs[lane] -= rules.solve_relation(model, j, role, outputs[lane], row, row_levels)
        residual, stretch = row[column.index], 1.0
        if is_derived(column):
            residual, stretch = residual_of(model, column, row, row_levels)
        if residual == last and stretch == 1 and not is_tied:  # Lanes often share their context.
            scores[lane], levels[lane] = scores[lane - 1], levels[lane - 1]
        else:
            # A tied cell takes its position in its interval from its output.
            share = normal_cdf(outputs[lane])
            slope, log_size, is_tied = put_cell(model, j, residual, share, True, tile, lane)
            last, log_size = residual, log_size + (math.log(slope * stretch) if slope else 0.0)
        tile.logs[lane] += log_size
        if levels[lane] >= 0:
            heads = scalars(tile.trace + column.heads) + lane
            tile.logs[lane] += log_probability(column, heads, levels[lane], mode == COMPLETE)
    return any_known


@worker
def _find_scores(
    model: Model, j: int, known: Known, mode: int, count: int, expected: Forecast, tile: Tile
) -> None:
    """Set the level and score of each unknown cell, from its output."""
    column, trace, outputs = column_of(model, j), tile.trace, scalars(tile.outputs + j)
    atoms, levels, scores = column.atoms, tile.levels + j * LANES, scores_in(model, trace) + j
    targets, moving = scalars(tile.spare + 2), scalars(tile.spare + 3)
    fill(tile.spare + 2, 2, 0.0)
    for lane in range(count):
        if _role(model, known, tile.rows[lane], j) != UNKNOWN:
            continue
        if math.isnan(outputs[lane]):
            outputs[lane], tile.logs[lane] = 0.0, math.nan
        z = targets[lane] = outputs[lane] = min(max(outputs[lane], -LARGEST_OUTPUT), LARGEST_OUTPUT)
        level = NO_LEVEL
        if mode == EXACT and np.float32(z) == np.float32(UNSEEN_GAP_OUTPUT):
            level = UNSEEN_GAP
        elif column.levels:
            level = _begin_search(model, j, known, mode, z, tile, lane)
        if not (known.has_pins and levels[lane] >= 0):
            levels[lane], moving[lane] = level, (level == NO_LEVEL) | (level == atoms)
    if total(tile.spare[3]) > 0:
        if not column.all_levels:
            fill(trace + column.features, column.feature_count, 0.0)
            network.fix_context(model, j, trace, tile.context)
        if atoms:
            _search_atoms(model, j, expected, moving, tile)
    for lane in range(count if column.levels else 0):
        if _role(model, known, tile.rows[lane], j) != UNKNOWN:
            continue
        masses, below = masses_of(model, tile, lane), tile.belows[j * LANES + lane] if atoms else 0
        if moving[lane] > 0 and masses[atoms + 1] == 0:  # Rounding missed the last atom.
            levels[lane], moving[lane] = min(below, atoms - 1), 0.0
        if moving[lane] > 0:
            targets[lane] = other_output(masses, atoms, below, targets[lane], tile.tails[lane])
        elif levels[lane] >= 0:
            probability = scalars(trace + (column.heads + levels[lane]))[lane]
            scalars(tile.probabilities + j)[lane] *= probability
            if levels[lane] < atoms:
                scalars(scores)[lane] = atom_of(model, column, levels[lane]).middle
    found, is_moving = tile.spare[2], tile.spare[3]
    if not column.all_levels and total(is_moving) > 0:
        looseness = 1.0 if mode == EXACT else LOOSENESS
        network.solve(model, j, trace, tile.context, found / expected.scale, is_moving, looseness)
        found = expected.mean + trace[j] / expected.factor
    scores[0] = where(is_moving > 0.0, found, scores[0])


@worker
def _write_cells(
    model: Model, j: int, known: Known, mode: int, count: int, x: Ptr, tile: Tile
) -> None:
    """Turn the levels and scores of a column's unknown cells into values."""
    column, scores = column_of(model, j), scalars(scores_in(model, tile.trace) + j)
    for lane in range(count):
        if _role(model, known, tile.rows[lane], j) != UNKNOWN:
            continue
        row, levels = x + lane * model.header.width, tile.levels + lane
        level = levels[j * LANES]
        if level == UNSEEN_GAP or level > column.atoms:
            value = math.nan
        elif 0 <= level < column.atoms:
            value = atom_of(model, column, level).value + column.origin
        else:
            score = 0.0 if mode != EXACT and column.is_fixed else scores[lane]
            value = from_normal(model, column, score, mode != EXACT)
        if mode != EXACT and column.is_exact and not column.is_fixed:
            tile.logs[lane] -= rules.BROKEN * rules.breaks_relation(
                model, column, value, row, levels
            )
        if is_derived(column) and not column.is_late:
            value = rules.to_decimals(column, cell_for(model, column, value, row, levels))
        row[column.index] = value


@worker
def _weigh_known(
    model: Model, j: int, known: Known, count: int, expected: Forecast, tile: Tile
) -> None:
    """Add the density of the known cells' scores, and note how far each lies from its forecast."""
    column, trace, is_smooth = column_of(model, j), tile.trace, tile.spare[0] > 0.0
    tile.spare[1] = where(is_smooth, network.log_density(model, j, expected, trace), 0.0)
    for lane in range(count):
        if _role(model, known, tile.rows[lane], j) != UNKNOWN:
            tile.logs[lane] += scalars(tile.spare + 1)[lane]
    level = tile.levels[j * LANES]
    tile.outputs[j] = where(is_smooth, trace[output_at(model, j)] * expected.scale, 0.0)
    if column.all_levels:
        tile.outputs[j] = tile.outputs[j] * 0.0
    if column.all_levels and column.is_ordered and 0 <= level < column.atoms:
        # The logit of the middle of the level's interval is close to 1.7 normal quantiles.
        heads = trace + column.heads
        below = above = at_least(heads[level] * 0.5, TINY)
        for i in range(level):
            below = below + heads[i]
        for i in range(level + 1, column.atoms):
            above = above + heads[i]
        tile.outputs[j] = (log(below) - log(above)) * (1 / 1.7)


@worker
def invert_tile(model: Model, known: Known, mode: int, count: int, x: Ptr, tile: Tile) -> None:
    """Fill the rows at x from `tile.outputs`, and put the logs of their weights in `tile.logs`."""
    width, trace = model.header.width, tile.trace
    for lane in range(count):
        tile.logs[lane] = 0.0
        for k in range(width if known.has_contexts else 0):
            x[lane * width + k] = known.cells[tile.rows[lane] * width + k]
    for j in range(width):
        column, expected = column_of(model, j), network.forecast(model, j, trace, tile.spare)
        fill(scores_in(model, trace) + j, 1, 0.0)
        any_known = known.has_contexts and _put_known(model, j, known, mode, count, x, tile)
        _find_scores(model, j, known, mode, count, expected, tile)
        has_context = not column.levels and total(tile.spare[3]) > 0
        _write_cells(model, j, known, mode, count, x, tile)
        held_levels = tile.belows + j * LANES
        network.hold_to_range(model, j, tile.levels + j * LANES, trace, held_levels)
        network.enter_column(model, j, held_levels, expected, trace, tile.spare)
        if not has_context:
            network.fix_context(model, j, trace, tile.context)
        network.run_group(model, j, trace, tile.context, any_known and not column.all_levels)
        if any_known:
            _weigh_known(model, j, known, count, expected, tile)
    for lane in range(count):
        row, levels = x + lane * width, tile.levels + lane
        for j in range(width):
            column = column_of(model, j)
            if column.is_late:
                whole = row[column.index] + explained(model, column, row, levels)
                row[column.index] = rules.to_decimals(column, whole)
        if mode != EXACT:
            given = known.cells + tile.rows[lane] * width
            broken = rules.broken_rules(model, row, levels, given, known.has_contexts)
            tile.logs[lane] -= rules.BROKEN * broken
        if math.isnan(tile.logs[lane]):
            for k in range(width):
                row[k] = math.nan


@worker
def _invert_rows(
    tables: Bytes,
    weights: Floats,
    z: Rows,
    cells: DoubleRows,
    roles: Topology,
    masks: Flags,
    contexts: Ints,
    mode: int,
    first: int,
    x: OutDoubleRows,
    logs: OutDoubles,
    room: np.ndarray,
) -> None:
    model = Model(
        headers(tables)[0], scalars(tables), scalars(weights), active_columns(tables, weights)
    )
    known = Known(
        scalars(cells), scalars(roles), scalars(masks), len(cells) > 0, len(masks) > 0, False
    )
    tile, stop, width = (
        open_tile(model, workspace(room)),
        min(first + TASK_ROWS, len(z)),
        z.shape[1],
    )
    for start in range(first, stop, LANES):
        count = min(stop - start, LANES)
        for lane in range(count):
            tile.rows[lane] = contexts[start + lane] if known.has_contexts else 0
            for j in range(width):
                scalars(tile.outputs + j)[lane] = z[start + lane, column_of(model, j).index]
        invert_tile(model, known, mode, count, scalars(x) + start * width, tile)
        for lane in range(count):
            logs[start + lane] = tile.logs[lane]


@kernel
def flow_inverse(
    tables: Bytes,
    weights: Floats,
    z: Rows,
    cells: DoubleRows,
    roles: Topology,
    masks: Flags,
    contexts: Ints,
    mode: int,
    x: OutDoubleRows,
    logs: OutDoubles,
) -> None:
    """The rows x for the outputs z, and the logs of their weights. Shapes are trusted.

    Row i has the context `contexts[i]`. `cells`, `roles` and `masks` are as in `Known`, or empty.
    """
    size = floats_for(tile_size(tables))
    for task in prange((len(z) + TASK_ROWS - 1) // TASK_ROWS):
        room, first = np.empty(size, np.float32), signed(task) * TASK_ROWS
        _invert_rows(tables, weights, z, cells, roles, masks, contexts, mode, first, x, logs, room)
