"""A pool of weighted draws of one row's unknown cells, from a growing mixture of proposals.

A *proposal* draws the row's *adapted* cells from a normal law, and may *pin* some of its unknown
labels to a level. All else comes from the map itself. A particle's weight is its density under the
map over that under the whole mixture (the balance heuristic), so no draw is wasted.
"""

import math
from typing import NamedTuple

import numpy as np

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import clamp, decay, log
from spacefill.kernels.vector.pointers import (
    Ptr,
    bit_vectors,
    doubles,
    integers,
    records,
    scalars,
)
from spacefill.kernels.vector.rng import GOLDEN, STATE, below, next_bits, seed_lanes, to_normals
from spacefill.kernels.vector.simd import LANES, at_least, lane_numbers, magnitude, splat, where
from spacefill.kernels.vector.tiles import fill, tiles_for

from . import gaussians
from .inverse import COMPLETE, KNOWN, Known, invert_tile
from .layout import NO_LEVEL, Model, Record, column_of
from .tile import Tile

# How a context's unknown cell is drawn. A plain one comes from the map, and a pivot is the label
# whose levels are all tried.
PLAIN, ADAPTED, PINNABLE, PIVOT = range(4)
# A pin is a level, or leaves the label to the map, or gives each level the same share of the draws.
FREE, EACH = -1, -2
MOST_PROPOSALS = 96
FARTHEST_OUTPUT = 1e3
IMPOSSIBLE = -1e30
GOLDEN_STEP = int(GOLDEN) >> 32  # 2^32 over the golden ratio.

# Its `draws` so far, and the first of its tiles. A proposal that is only planned has no draws yet,
# and `log_evidence` is then the weight that it is expected to find.
PROPOSAL = np.dtype(
    [(name, np.int64) for name in ("draws", "first_tile", "depth")]
    + [(name, np.float64) for name in ("log_evidence", "focus")]
)
STATUS = np.dtype(
    [(name, np.int64) for name in ("tiles", "proposals", "heaviest")]
    + [(name, np.float64) for name in ("log_total", "effective")]
)
_proposals, _statuses = records(PROPOSAL), records(STATUS)


class Sizes(NamedTuple):
    """A context's numbers of adapted, pinnable and known cells, and the pool's room in tiles."""

    width: int
    adapted: int
    pinnable: int
    known: int
    tiles: int


class Pool(NamedTuple):
    """Pointers into a thread's scratch.

    Attributes
    ----------
    columns
        The adapted columns, then the pinnable ones with any pivot first, then the known ones.
    proposals, pins, laws
        For each proposal: its record, a pin for each pinnable column, and its normal law.
    notes
        For each tile, `note_size` vectors: the adapted draws, the known cells' outputs, the
        pinnable cells' levels, the logs of their probabilities, and the log of the mixture.
    owners
        For each tile, its proposal.
    rows, logs, weights
        For each particle: its raw row, the log of the known cells' density, and its share of the
        pool's weight.
    state, shifts
        A generator's state, and for each column a vector of random places within its strata.
    white, fits
        Room for a regression. A summary then reuses `fits`.
    """

    sizes: Sizes
    status: Ptr
    columns: Ptr
    proposals: Ptr
    pins: Ptr
    laws: Ptr
    notes: Ptr
    owners: Ptr
    rows: Ptr
    logs: Ptr
    weights: Ptr
    state: Ptr
    shifts: Ptr
    white: Ptr
    fits: Ptr


@inline
def note_size(sizes: Sizes) -> int:
    return sizes.adapted + sizes.known + 2 * sizes.pinnable + 1


@inline
def ensemble_tiles(adapted: int) -> int:
    """Enough particles to regress on so many draws."""
    return tiles_for(adapted + adapted // 2 + 8)


@inline
def _double_count(sizes: Sizes) -> int:
    by_proposal = 5 + sizes.pinnable + gaussians.law_size(sizes.adapted)
    by_tile = 1 + LANES * (sizes.width + 4)
    fits = gaussians.regression_size(sizes.adapted, sizes.known)
    return 5 + sizes.width + MOST_PROPOSALS * by_proposal + sizes.tiles * by_tile + fits


@worker
def pool_size(sizes: Sizes) -> int:
    """In vectors."""
    white = (sizes.adapted + 1) * ensemble_tiles(sizes.adapted)
    notes = sizes.tiles * note_size(sizes)
    return STATE + sizes.width + white + notes + tiles_for(2 * _double_count(sizes))


@worker
def open_pool(width: int, tiles: int, roles: Ptr, kinds: Ptr, seed: int, state: Ptr) -> Pool:
    """An empty pool for a context whose cells have these roles and kinds."""
    adapted = pinnable = known = 0
    for j in range(width):
        adapted += kinds[j] == ADAPTED
        pinnable += kinds[j] >= PINNABLE
        known += roles[j] == KNOWN
    sizes, white = Sizes(width, adapted, pinnable, known, tiles), state + (STATE + width)
    notes = white + (adapted + 1) * ensemble_tiles(adapted)
    status = integers(notes + tiles * note_size(sizes))
    columns, listed = status + 5, 0
    for kind in (ADAPTED, PIVOT, PINNABLE, PLAIN):
        for j in range(width):
            if kinds[j] == kind and (kind != PLAIN or roles[j] == KNOWN):
                columns[listed], listed = j, listed + 1
    proposals = columns + width
    pins = proposals + 5 * MOST_PROPOSALS
    owners = pins + MOST_PROPOSALS * pinnable
    laws = doubles(owners + tiles)
    rows = laws + MOST_PROPOSALS * gaussians.law_size(adapted)
    logs = rows + tiles * LANES * width
    weights = logs + tiles * LANES
    seed_lanes(state, seed)
    shifts = bit_vectors(state + STATE)
    for j in range(width):
        shifts[j] = next_bits(state)
    status[0] = status[1] = 0
    return Pool(
        sizes,
        _statuses(status),
        columns,
        _proposals(proposals),
        pins,
        laws,
        notes,
        owners,
        rows,
        logs,
        weights,
        state,
        shifts,
        white,
        weights + tiles * LANES,
    )


@inline
def law_of(pool: Pool, proposal: int) -> Ptr:
    return pool.laws + proposal * gaussians.law_size(pool.sizes.adapted)


@inline
def pins_of(pool: Pool, proposal: int) -> Ptr:
    return pool.pins + proposal * pool.sizes.pinnable


@inline
def notes_of(pool: Pool, number: int) -> Ptr:
    return pool.notes + number * note_size(pool.sizes)


@inline
def noted_level(pool: Pool, particle: int, label: int) -> int:
    at = pool.sizes.adapted + pool.sizes.known + label
    return int(scalars(notes_of(pool, particle // LANES) + at)[particle % LANES])


@inline
def uniform(pool: Pool) -> float:
    next_bits(pool.state)
    return scalars(bit_vectors(pool.state + (STATE - 1)))[0] * 2.0**-32


@inline
def level_count(column: Record, mode: int) -> int:
    """How many levels a draw of a label can take."""
    return column.atoms + (column.has_gap and mode != COMPLETE)


@worker
def add_proposal(pool: Pool, like: int) -> int:
    """Plan a proposal that draws from N(0, I), with the pins of another, or with none if -1."""
    number = pool.status[0].proposals
    proposal = pool.proposals[number]
    proposal.draws, proposal.depth, proposal.focus, proposal.log_evidence = 0, 0, 0.0, -math.inf
    for label in range(pool.sizes.pinnable):
        pins_of(pool, number)[label] = FREE if like < 0 else pins_of(pool, like)[label]
    gaussians.set_standard(law_of(pool, number), pool.sizes.adapted)
    pool.status[0].proposals += 1
    return number


@worker
def _draw_outputs(model: Model, roles: Ptr, pool: Pool, tile: Tile) -> None:
    """Each unknown cell has one draw in each of LANES equally likely strata, in random order.

    From tile to tile a draw moves through its stratum by the golden ratio, and so fills it evenly.
    """
    spare, step = scalars(bit_vectors(tile.spare)), pool.status[0].tiles * GOLDEN_STEP & 0xFFFFFFFF
    for j in range(model.header.width):
        bits = bit_vectors(tile.outputs + j)
        if roles[j] == KNOWN:
            bits[0] = next_bits(pool.state)
            continue
        bits[0] = (lane_numbers() << 27) | ((pool.shifts[j] + step) >> 5)
        bit_vectors(tile.spare)[0], strata = next_bits(pool.state), scalars(bits)
        for lane in range(1, LANES):
            other = below(spare[lane], lane + 1)
            strata[lane], strata[other] = strata[other], strata[lane]
    to_normals(tile.outputs, model.header.width)


@worker
def _add_to_mixture(
    model: Model, mode: int, pool: Pool, number: int, proposal: int, draws: int
) -> None:
    """Count `draws` more from a proposal in the mixture's density at the particles of one tile."""
    sizes, notes = pool.sizes, notes_of(pool, number)
    levels, mixture = notes + (sizes.adapted + sizes.known), notes + (note_size(sizes) - 1)
    ratio = gaussians.whiten(law_of(pool, proposal), sizes.adapted, notes, pool.white)
    ratio += math.log(draws)
    for label in range(sizes.pinnable):
        pin = pins_of(pool, proposal)[label]
        if pin != FREE:
            ratio -= levels[sizes.pinnable + label]
        if pin == EACH:
            column = column_of(model, pool.columns[sizes.adapted + label])
            ratio -= math.log(level_count(column, mode))
        elif pin >= 0:
            ratio = where(magnitude(levels[label] - pin) < 0.5, ratio, IMPOSSIBLE)
    mixture[0] = at_least(mixture[0], ratio) + log(decay(mixture[0] - ratio) + 1.0)


@worker
def _draw_tile(
    model: Model, known: Known, mode: int, pool: Pool, proposal: int, first: int, tile: Tile
) -> None:
    """Add a tile of particles. Lane 0 of a label that tries each level gets the `first`."""
    sizes, number = pool.sizes, pool.status[0].tiles
    notes, labels = notes_of(pool, number), pool.columns + sizes.adapted
    _draw_outputs(model, known.roles, pool, tile)
    for i in range(sizes.adapted):
        notes[i] = tile.outputs[pool.columns[i]]
    gaussians.colour(law_of(pool, proposal), sizes.adapted, notes)
    for i in range(sizes.adapted):
        tile.outputs[pool.columns[i]] = notes[i]
    for i in range(sizes.width * LANES):
        tile.levels[i] = NO_LEVEL
    for label in range(sizes.pinnable):
        pin, column = pins_of(pool, proposal)[label], column_of(model, labels[label])
        for lane in range(LANES):
            level = (first + lane) % level_count(column, mode)
            level += level == column.atoms  # The level of all other values is never drawn.
            tile.levels[labels[label] * LANES + lane] = level if pin == EACH else pin
    invert_tile(model, known, mode, LANES, pool.rows + number * LANES * sizes.width, tile)

    outputs = notes + sizes.adapted
    for i in range(sizes.known):
        outputs[i] = clamp(tile.outputs[labels[sizes.pinnable + i]], FARTHEST_OUTPUT)
    levels = outputs + sizes.known
    for label in range(sizes.pinnable):
        for lane in range(LANES):
            scalars(levels + label)[lane] = tile.levels[labels[label] * LANES + lane]
        levels[sizes.pinnable + label] = log(at_least(tile.probabilities[labels[label]], 1e-37))
    fill(levels + 2 * sizes.pinnable, 1, IMPOSSIBLE)
    for lane in range(LANES):
        is_sound = tile.logs[lane] > IMPOSSIBLE
        pool.logs[number * LANES + lane] = tile.logs[lane] if is_sound else IMPOSSIBLE
    pool.owners[number] = proposal
    pool.status[0].tiles += 1


@inline
def log_weight(pool: Pool, particle: int) -> float:
    mixture = notes_of(pool, particle // LANES) + (note_size(pool.sizes) - 1)
    return pool.logs[particle] - scalars(mixture)[particle % LANES]


@worker
def draw(
    model: Model, known: Known, mode: int, pool: Pool, proposal: int, tiles: int, tile: Tile
) -> None:
    """Add tiles from a proposal, and bring the pool's weights and status up to date."""
    status, old, first = pool.status[0], pool.status[0].tiles, int(uniform(pool) * 2**30)
    if pool.proposals[proposal].draws == 0:
        pool.proposals[proposal].first_tile = old
    pool.proposals[proposal].draws += tiles * LANES
    for number in range(old):
        _add_to_mixture(model, mode, pool, number, proposal, tiles * LANES)
    for number in range(old, old + tiles):
        _draw_tile(model, known, mode, pool, proposal, first + number * LANES, tile)
        for other in range(status.proposals):
            if pool.proposals[other].draws:
                _add_to_mixture(model, mode, pool, number, other, pool.proposals[other].draws)

    weights, count, heaviest = pool.weights, status.tiles * LANES, 0
    for particle in range(count):
        weights[particle] = log_weight(pool, particle)
        if weights[particle] > weights[heaviest]:
            heaviest = particle
    top, summed, squares = weights[heaviest], 0.0, 0.0
    for particle in range(count):
        gap = weights[particle] - top
        weight = weights[particle] = math.exp(gap) if gap > -20 else 0.0
        summed, squares = summed + weight, squares + weight * weight
    for particle in range(count):
        weights[particle] /= summed
    status.heaviest, status.log_total = heaviest, top + math.log(summed)
    status.effective = summed * summed / squares


@worker
def regress_ensemble(pool: Pool, proposal: int) -> None:
    """Fill `pool.fits` from the first tiles that a proposal drew."""
    sizes, first, law = pool.sizes, pool.proposals[proposal].first_tile, law_of(pool, proposal)
    m, tiles = sizes.adapted, ensemble_tiles(sizes.adapted)
    for t in range(tiles):
        white = pool.white + t * (m + 1)
        gaussians.whiten(law, m, notes_of(pool, first + t), white)
        white[m] = splat(1.0, 1)
    outputs = notes_of(pool, first) + m
    gaussians.regress(law, m, pool.white, outputs, note_size(sizes), sizes.known, tiles, pool.fits)
