"""The working memory for one tile of rows, and putting a raw cell into it."""

import math
from typing import NamedTuple

from spacefill.kernels.runtime.jit import Bytes
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, doubles, integers, scalars
from spacefill.kernels.vector.simd import LANES
from spacefill.kernels.vector.tiles import fill

from .curves import to_normal
from .layout import (
    ATOM,
    LEVEL,
    NO_LEVEL,
    UNSEEN_GAP,
    Model,
    column_of,
    headers,
    knots_of,
    trace_size,
)
from .levels import UNSEEN_GAP_PROBABILITY
from .network import scores_in

TASK_ROWS = 8 * LANES
SPARE = 8


class Tile(NamedTuple):
    """Pointers into a thread's scratch.

    Attributes
    ----------
    trace, context, spare
        Vectors: a trace, room for `fix_context`, and SPARE more.
    outputs, probabilities
        A vector for each column: its output, and the probability of the level that it was given.
    levels, belows
        An integer for each column and lane: the cell's level, and how many atoms lie below it.
    masses
        A run of doubles for each lane, as `levels.add_up` fills it.
    logs, tails, rows
        For each lane: its log-density or log-weight, the mass beyond its output, and its row.
    """

    trace: Ptr
    context: Ptr
    spare: Ptr
    outputs: Ptr
    probabilities: Ptr
    levels: Ptr
    belows: Ptr
    masses: Ptr
    logs: Ptr
    tails: Ptr
    rows: Ptr


@inline
def masses_of(model: Model, tile: Tile, lane: int) -> Ptr:
    return tile.masses + lane * (model.header.most_atoms + 3)


@worker
def tile_size(tables: Bytes) -> int:
    """In vectors. A double or an integer for each lane takes two."""
    header = headers(tables)[0]
    by_lane = 2 * (2 * header.width + header.most_atoms + 6)
    return trace_size(header) + header.units + SPARE + 2 * header.width + by_lane


@worker
def open_tile(model: Model, trace: Ptr) -> Tile:
    """Spare lanes get levels that can be looked up, and scores that are quick to compute with."""
    header, cells = model.header, model.header.width * LANES
    context = trace + trace_size(header)
    outputs = context + (header.units + SPARE)
    levels = integers(outputs + 2 * header.width)
    logs = doubles(levels + 2 * cells)
    fill(scores_in(model, trace), header.width, 0.0)
    for i in range(cells):
        levels[i] = NO_LEVEL
    return Tile(
        trace,
        context,
        context + header.units,
        outputs,
        outputs + header.width,
        levels,
        levels + cells,
        logs + 3 * LANES,
        logs,
        logs + LANES,
        integers(logs + 2 * LANES),
    )


@worker
def put_cell(
    model: Model, j: int, residual: float, share: float, on_grid: bool, tile: Tile, lane: int
) -> tuple[float, float, bool]:
    """Note a cell's normal score and level. The arguments are as for `to_normal`.

    Returns a slope and a log for its density, and whether it shares an interval of scores with
    other rows. The slope is 0 for a cell that has a probability and not a density.
    """
    column, at, scores = (
        column_of(model, j),
        j * LANES + lane,
        scalars(scores_in(model, tile.trace)),
    )
    if math.isnan(residual):
        scores[at], tile.belows[at] = 0.0, 0
        tile.levels[at] = column.atoms + 1 if column.has_gap else UNSEEN_GAP
        return 0.0, 0.0 if column.has_gap else math.log(UNSEEN_GAP_PROBABILITY), False
    scores[at], slope, log_size, k = to_normal(model, column, residual, share, on_grid)
    knot = knots_of(model)[k]
    tile.belows[at] = knot.levels_below
    tile.levels[at] = column.atoms if column.levels else NO_LEVEL
    if slope > 0:
        return slope, log_size, False
    if knot.kind == LEVEL:
        tile.levels[at] = knot.levels_below
    return 0.0, log_size, knot.kind == ATOM
