"""From raw rows to their outputs and their densities. Shapes are trusted."""

import math

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    Bytes,
    DoubleRows,
    Floats,
    OutDoubles,
    OutRows,
    kernel,
    signed,
)
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars
from spacefill.kernels.vector.rng import unit_interval
from spacefill.kernels.vector.simd import LANES, where
from spacefill.kernels.vector.tiles import fill, floats_for, workspace

from .curves import is_derived, normal_cdf, residual_of, to_normal
from .layout import UNSEEN_GAP, Model, column_of, headers, knots_of, numbers_at
from .levels import UNSEEN_GAP_OUTPUT, add_up, level_output, log_probability
from .network import (
    Forecast,
    active_columns,
    enter_column,
    fix_context,
    forecast,
    hold_to_range,
    log_density,
    output_at,
    run_group,
    scores_in,
)
from .tile import TASK_ROWS, Tile, open_tile, put_cell, tile_size

# What `flow_forward` gives. For each cell: its output, or the log-density of its level and score,
# or three uint32 for training to draw from. Or for each row, its log-density.
OUTPUTS, CELL_DENSITIES, INTERVALS, ROW_DENSITIES = range(4)
TIE_POINTS = 8  # The positions within its ties over which a row's probability is averaged.
LEVEL_SHIFT = -UNSEEN_GAP  # It is added to a level among the intervals, so that none is negative.


@inline
def _share(model: Model, row: int, j: int, point: int, seed: int) -> float:
    """A cell's position in its tie: at random, or at one of the fixed points, or in the middle."""
    width = model.header.width
    if seed >= 0:
        return unit_interval(seed, row * width + j)
    return 0.5 if point < 0 else numbers_at(model, model.header.ties)[point * width + j]


@worker
def _put_row(
    model: Model, x: Ptr, row: int, point: int, seed: int, with_log: bool, tile: Tile, lane: int
) -> bool:
    """Put a row in a lane. Returns whether it has a tied cell."""
    cells, has_ties, summed, product = x + row * model.header.width, False, 0.0, 1.0
    for j in range(model.header.width):
        column = column_of(model, j)
        cell = residual = cells[column.index]
        stretch = 1.0
        if is_derived(column):
            residual, stretch = residual_of(model, column, cells, tile.levels + lane)
        if math.isinf(cell) or (math.isnan(cell) and not model.header.takes_gaps):
            residual, summed = 0.0, math.nan
        share = _share(model, row, j, point, seed)
        slope, log_size, is_tied = put_cell(model, j, residual, share, seed < 0, tile, lane)
        has_ties, summed = has_ties | is_tied, summed + log_size
        if with_log:
            slope = slope * stretch if slope else 1.0
            if 1e-100 < slope < 1e100 and 1e-100 < product < 1e100:
                product *= slope  # One log then serves many slopes.
            else:
                summed += math.log(slope)
    tile.logs[lane], tile.rows[lane] = summed + math.log(product) if with_log else summed, row
    return has_ties


@worker
def _run_column(
    model: Model, j: int, levels: Ptr, expected: Forecast, with_slopes: bool, tile: Tile
) -> None:
    """Leave a column's units in the trace, and in spare[0], which of its cells are smooth."""
    enter_column(model, j, levels, expected, tile.trace, tile.spare)
    fix_context(model, j, tile.trace, tile.trace)
    run_group(model, j, tile.trace, tile.trace, with_slopes)


@worker
def _map_column(
    model: Model, j: int, expected: Forecast, count: int, seed: int, tile: Tile, out: Ptr
) -> None:
    column, trace, levels = column_of(model, j), tile.trace, tile.levels + j * LANES
    t, has_atoms = tile.outputs + j, False
    t[0] = scores_in(model, trace)[j]
    if column.atoms and not column.all_levels:
        for lane in range(count):
            has_atoms |= 0 <= levels[lane] < column.atoms
    if has_atoms:  # An atom lies among the other values where a smooth cell would map.
        trace[j] = (t[0] - expected.mean) * expected.factor
        fill(trace + column.features, column.feature_count, 0.0)
        fix_context(model, j, trace, trace)
        run_group(model, j, trace, trace, False)
        t[0] = trace[output_at(model, j)] * expected.scale
    _run_column(model, j, levels, expected, False, tile)
    if not (has_atoms or column.all_levels):
        t[0] = trace[output_at(model, j)] * expected.scale
    for lane in range(count):
        output, row = scalars(t)[lane] + 0.0, tile.rows[lane]
        if math.isnan(tile.logs[lane]):
            output = math.nan
        elif levels[lane] == UNSEEN_GAP:
            output = UNSEEN_GAP_OUTPUT
        elif levels[lane] >= 0:
            add_up(column, scalars(trace + column.heads) + lane, True, tile.masses)
            below, share = tile.belows[j * LANES + lane], _share(model, row, j, -1, seed)
            output = level_output(tile.masses, column.atoms, levels[lane], below, output, share)
        out[row * model.header.width + column.index] = output


@worker
def _score_column(model: Model, j: int, expected: Forecast, count: int, tile: Tile) -> None:
    """Leave the log-density of each cell's level and score in its vector of `tile.outputs`."""
    column, levels, logs = column_of(model, j), tile.levels + j * LANES, tile.outputs + j
    _run_column(model, j, levels, expected, not column.all_levels, tile)
    logs[0] = where(tile.spare[0] > 0.0, log_density(model, j, expected, tile.trace), 0.0)
    for lane in range(count):
        if levels[lane] >= 0:
            heads = scalars(tile.trace + column.heads) + lane
            scalars(logs)[lane] += log_probability(column, heads, levels[lane], False)


@worker
def _run_tile(
    model: Model, wanted: int, count: int, seed: int, tile: Tile, cells: Ptr, rows: Ptr
) -> None:
    """Fill the lanes' `cells`, or add each lane's density to its row's, whose log `rows` holds."""
    for j in range(model.header.width):
        expected = forecast(model, j, tile.trace, tile.spare)
        if wanted == OUTPUTS:
            _map_column(model, j, expected, count, seed, tile, cells)
        else:
            _score_column(model, j, expected, count, tile)
            index = column_of(model, j).index
            for lane in range(count):
                log = scalars(tile.outputs + j)[lane]
                tile.logs[lane] += log
                if wanted == CELL_DENSITIES:
                    cells[tile.rows[lane] * model.header.width + index] = log
        held_levels = tile.belows + j * LANES
        if hold_to_range(model, j, tile.levels + j * LANES, tile.trace, held_levels):
            _run_column(model, j, held_levels, expected, False, tile)
    for lane in range(count if wanted == ROW_DENSITIES else 0):
        new, old = tile.logs[lane], rows[tile.rows[lane]]
        if old != -math.inf:  # A NaN in either makes the logarithm NaN.
            new = max(new, old) + math.log1p(math.exp(-abs(new - old)))
        rows[tile.rows[lane]] = new


@worker
def _put_intervals(model: Model, cells: Ptr, tile: Tile, out: Ptr) -> None:
    """For each of a row's cells, in the network's order: where its share of the normal law starts
    and how long that is, in units of 2^-32, and its level plus LEVEL_SHIFT."""
    scores, knots = scalars(scores_in(model, tile.trace)), knots_of(model)
    for j in range(model.header.width):
        column = column_of(model, j)
        residual = residual_of(model, column, cells, tile.levels)[0]
        is_tied = put_cell(model, j, residual, 0.0, False, tile, 0)[2]
        low = high = normal_cdf(scores[j * LANES])
        if is_tied:  # It gets the whole of its interval, margins too.
            k = to_normal(model, column, residual, 0.5, True)[3]
            low, high = knots[k].probability_below, knots[k + 1].probability_below
        elif column.scale > 0:
            put_cell(model, j, residual, 1.0, False, tile, 1)
            high = normal_cdf(scores[j * LANES + 1])
        out[3 * j] = np.uint32(low * (2**32 - 1))
        out[3 * j + 1] = np.uint32(max(high - low, 0.0) * (2**32 - 1))
        out[3 * j + 2] = tile.levels[j * LANES] + LEVEL_SHIFT


@worker
def _run_rows(
    tables: Bytes,
    weights: Floats,
    x: DoubleRows,
    first: int,
    wanted: int,
    seed: int,
    cells: OutRows,
    rows: OutDoubles,
    room: np.ndarray,
) -> None:
    model = Model(
        headers(tables)[0], scalars(tables), scalars(weights), active_columns(tables, weights)
    )
    tile, lane, is_density = open_tile(model, workspace(room)), 0, wanted == ROW_DENSITIES
    for row in range(first, min(first + TASK_ROWS, len(x))):
        if wanted == INTERVALS:
            out = scalars(bit_vectors(cells)) + row * cells.shape[1]
            _put_intervals(model, scalars(x) + row * x.shape[1], tile, out)
            continue
        if is_density:
            rows[row] = -math.inf
        for point in range(TIE_POINTS):
            at = point if is_density else -1
            has_ties = _put_row(model, scalars(x), row, at, seed, is_density, tile, lane)
            is_averaged = has_ties and is_density and seed < 0
            if is_averaged:
                tile.logs[lane] -= math.log(TIE_POINTS)
            lane += 1
            if lane == LANES:
                _run_tile(model, wanted, lane, seed, tile, scalars(cells), scalars(rows))
                lane = 0
            if not is_averaged:
                break
    if lane:
        _run_tile(model, wanted, lane, seed, tile, scalars(cells), scalars(rows))


@kernel
def flow_forward(
    tables: Bytes,
    weights: Floats,
    x: DoubleRows,
    wanted: int,
    seed: int,
    cells: OutRows,
    rows: OutDoubles,
) -> None:
    """Fill `rows` if ROW_DENSITIES are wanted, and otherwise `cells`.

    Ties are spread at random, unless `seed` is -1. Then a cell is in the middle of its tie, and a
    row's density is the mean over its ties.
    """
    size = floats_for(tile_size(tables))
    if len(x) <= TASK_ROWS:
        _run_rows(tables, weights, x, 0, wanted, seed, cells, rows, np.empty(size, np.float32))
        return
    for task in prange((len(x) + TASK_ROWS - 1) // TASK_ROWS):
        room = np.empty(size, np.float32)
        _run_rows(tables, weights, x, signed(task) * TASK_ROWS, wanted, seed, cells, rows, room)
