"""Draws given cells that come later in the network's order, by adaptive importance sampling.

A *context* is a row with some known cells. Each fills a pool of particles by itself, so its result
depends on no other. It starts from the map's own draws, and adds proposals while the effective
sample size is too small. To *plan* a proposal is to add it without drawing from it yet.

1. Every level of one unknown category, the *pivot*, is tried. The likeliest few get proposals.
2. A regression across a proposal's particles plans a better one, again and again.
3. If the best particle is still implausible, that search starts afresh.
4. A particle that still holds much of the weight gets a narrower proposal around it.
"""

import math

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    Bytes,
    DoubleRows,
    Doubles,
    Flags,
    Floats,
    Ints,
    OutDoubleSets,
    OutInts,
    Topology,
    kernel,
    signed,
)
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, scalars
from spacefill.kernels.vector.simd import LANES
from spacefill.kernels.vector.tiles import floats_for, tiles_for, workspace

from . import gaussians, particles, summaries
from .inverse import Known
from .layout import Model, column_of, headers
from .network import active_columns
from .particles import EACH, FREE, MOST_PROPOSALS, Pool, Sizes, add_proposal, draw, pins_of
from .rules import BROKEN
from .tile import Tile, open_tile, tile_size

AGREEING = 0.5  # Particles agree if their effective sample size is this share of their number.
MOST_PINNED, MOST_DEPTH, MOST_RESTARTS = 8, 14, 4
# A planned proposal is dropped if it expects this many nats less than the pool has.
NEGLIGIBLE = 4.0
# Where the map bends, a regression leaves some variance. That counts CAUTION times, since a law
# that narrows too soon gets stuck. It also makes the expected weight too low, so DOUBT raises that.
CAUTION, DOUBT = 2.0, 5.0
CURVED = 0.5  # An output whose regression leaves more variance than this is not linear there.


@worker
def _agrees(pool: Pool, first: int, stop: int) -> bool:
    """Whether the particles of these tiles agree. Those with no weight at all do not."""
    summed, squares = 0.0, 0.0
    for particle in range(first * LANES, stop * LANES):
        summed, squares = summed + pool.weights[particle], squares + pool.weights[particle] ** 2
    return summed * summed > AGREEING * (stop - first) * LANES * squares


@worker
def _plan_successor(pool: Pool, proposal: int) -> None:
    """Plan the normal law that a proposal's particles point to, with the weight that it expects."""
    sizes, parent = pool.sizes, pool.proposals[proposal]
    particles.regress_ensemble(pool, proposal)
    number = add_proposal(pool, proposal)
    law, successor = particles.law_of(pool, number), pool.proposals[number]
    successor.depth, m, doubt = parent.depth + 1, sizes.adapted, 0.0
    for cell in range(sizes.known):
        fit = pool.fits + cell * (m + 2)  # m slopes, the intercept, and the residual variance.
        doubt += DOUBT * math.log1p(fit[m + 1]) / 2
        fit[m + 1] *= CAUTION
    successor.log_evidence = gaussians.condition(pool.fits, sizes.known, m, 0.0, law) + doubt
    # The rest of the density, such as its slopes and its levels, counts with its mean logarithm.
    notes, rest, count = particles.notes_of(pool, parent.first_tile), 0.0, 0
    outputs, least = notes + sizes.adapted, pool.logs[pool.status[0].heaviest] - BROKEN / 2
    for lane in range(LANES):
        log_density = pool.logs[parent.first_tile * LANES + lane]
        if log_density > least:
            rest, count = rest + log_density, count + 1
            for cell in range(sizes.known):
                rest += scalars(outputs + cell)[lane] ** 2 / 2
            if sizes.pinnable and pins_of(pool, proposal)[0] != FREE:
                rest += scalars(outputs + (sizes.known + sizes.pinnable))[lane]
    successor.log_evidence += rest / count if count else pool.status[0].log_total


@worker
def _plan_around(pool: Pool, particle: int) -> int:
    """Plan a proposal with a particle's labels, and the law of the map's tangent there."""
    sizes, m, parent = pool.sizes, pool.sizes.adapted, pool.owners[particle // LANES]
    number, focus = add_proposal(pool, parent), pool.proposals[parent].focus
    for label in range(sizes.pinnable):
        pins_of(pool, number)[label] = particles.noted_level(pool, particle, label)
    particles.regress_ensemble(pool, parent)
    law, is_curved = particles.law_of(pool, number), False
    notes = scalars(particles.notes_of(pool, particle // LANES)) + particle % LANES
    for i in range(m):
        law[i] = notes[i * LANES]
    for cell in range(sizes.known):
        fit = pool.fits + cell * (m + 2)
        fit[m] = notes[(m + cell) * LANES]
        for i in range(m):
            fit[m] -= fit[i] * law[i]
        is_curved |= fit[m + 1] > CURVED
        fit[m + 1] /= 16  # Half as wide a law leaves a quarter of a bend's error.
    # The focus is added precision. Multiplying 1 + focus by 4 halves the width.
    pool.proposals[number].focus = focus = 4 * focus + 3 if is_curved else focus
    gaussians.condition(pool.fits, sizes.known, m, focus, law)
    return number


@worker
def _is_implausible(pool: Pool, particle: int) -> bool:
    """Whether a particle's draws and outputs lie further out than a real row's would."""
    notes = scalars(particles.notes_of(pool, particle // LANES)) + particle % LANES
    count, squares = pool.sizes.adapted + pool.sizes.known, 0.0
    for i in range(count):
        squares += notes[i * LANES] ** 2
    return squares > count + 5 * math.sqrt(2 * count) + 5


@worker
def _likeliest_new_level(pool: Pool) -> int:
    """The pivot's level in the heaviest particle that no proposal is pinned to yet, or -1."""
    best, highest = -1, particles.log_weight(pool, pool.status[0].heaviest) - BROKEN / 2
    for particle in range(pool.status[0].tiles * LANES):
        if particles.log_weight(pool, particle) > highest:
            level, is_new = particles.noted_level(pool, particle, 0), True
            for proposal in range(pool.status[0].proposals):
                is_new &= pins_of(pool, proposal)[0] != level
            if is_new:
                best, highest = level, particles.log_weight(pool, particle)
    return best


@worker
def _best_planned(pool: Pool) -> int:
    """The planned proposal that expects the most weight, or -1 if all are negligible."""
    best, highest = -1, pool.status[0].log_total - NEGLIGIBLE
    for number in range(pool.status[0].proposals):
        proposal = pool.proposals[number]
        if proposal.draws == 0 and proposal.log_evidence > highest:
            best, highest = number, proposal.log_evidence
    return best


@worker
def _begin_pool(model: Model, known: Known, mode: int, pool: Pool, tile: Tile) -> None:
    """Draw from the map itself and try each of the pivot's levels, then plan better proposals."""
    sizes, ensemble = pool.sizes, particles.ensemble_tiles(pool.sizes.adapted)
    draw(model, known, mode, pool, add_proposal(pool, -1), ensemble, tile)
    if sizes.pinnable:
        each, pivot = add_proposal(pool, -1), column_of(model, pool.columns[sizes.adapted])
        pins_of(pool, each)[0] = EACH
        tiles = max(tiles_for(particles.level_count(pivot, mode)), ensemble)
        draw(model, known, mode, pool, each, tiles, tile)
    if not sizes.adapted or _agrees(pool, 0, ensemble):
        return
    if not sizes.pinnable:
        _plan_successor(pool, 0)
    for _ in range(MOST_PINNED if sizes.pinnable else 0):
        level = _likeliest_new_level(pool)
        if level < 0:
            break
        pinned = add_proposal(pool, -1)
        pins_of(pool, pinned)[0] = level
        draw(model, known, mode, pool, pinned, ensemble, tile)
        _plan_successor(pool, pinned)


@worker
def _fill_pool(
    model: Model, known: Known, mode: int, wanted: float, pool: Pool, tile: Tile
) -> None:
    """Draw until the pool is full, or its effective size is `wanted` and no plan is left."""
    sizes, status, turn, restarts = pool.sizes, pool.status[0], 0, 0
    ensemble = particles.ensemble_tiles(sizes.adapted)
    while status.tiles + ensemble <= sizes.tiles:
        proposal, tiles, first = _best_planned(pool), ensemble, status.tiles
        can_plan = status.proposals < MOST_PROPOSALS and sizes.adapted + sizes.pinnable > 0
        may_restart = can_plan and sizes.adapted > 0 and restarts < MOST_RESTARTS
        if proposal < 0 and may_restart and _is_implausible(pool, status.heaviest):
            proposal, restarts = add_proposal(pool, -1), restarts + 1
            if sizes.pinnable:
                pins_of(pool, proposal)[0] = particles.noted_level(pool, status.heaviest, 0)
        if proposal < 0 and status.effective >= wanted:
            return
        is_planned, turn = proposal >= 0, turn + 1
        is_lopsided = pool.weights[status.heaviest] * max(wanted, LANES) > 4
        # Every other turn may narrow in on the heaviest particle. The rest extend old proposals.
        if not is_planned and is_lopsided and can_plan and turn % 2:
            proposal = _plan_around(pool, status.heaviest)
        elif not is_planned:
            # Each proposal goes on in proportion to the weight that it has found.
            particle = summaries.first_reaching(pool, particles.uniform(pool))
            proposal = pool.owners[particle // LANES]
            tiles = min(first // 8 + 1, sizes.tiles - first)
        draw(model, known, mode, pool, proposal, tiles, tile)
        is_shallow = (
            pool.proposals[proposal].depth < MOST_DEPTH and status.proposals < MOST_PROPOSALS
        )
        if is_planned and is_shallow and not _agrees(pool, first, status.tiles):
            _plan_successor(pool, proposal)


@worker
def _answer(
    tables: Bytes,
    weights: Floats,
    cells: DoubleRows,
    roles: Topology,
    masks: Flags,
    kinds: Flags,
    context: int,
    seed: int,
    mode: int,
    wanted: float,
    tiles: int,
    statistics: Doubles,
    out: Ptr,
    count: int,
    room: np.ndarray,
) -> int:
    """Fill one context's pool, and write its draws or statistics. Returns how many rows."""
    model = Model(
        headers(tables)[0], scalars(tables), scalars(weights), active_columns(tables, weights)
    )
    tile, width = open_tile(model, workspace(room)), cells.shape[1]
    at = context * width
    mask = scalars(masks) + context * masks.shape[1]
    known = Known(scalars(cells) + at, scalars(roles) + at, mask, True, len(masks) > 0, True)
    for lane in range(LANES):
        tile.rows[lane] = 0
    state = workspace(room) + tile_size(tables)
    pool = particles.open_pool(width, tiles, known.roles, scalars(kinds) + at, seed, state)
    _begin_pool(model, known, mode, pool, tile)
    _fill_pool(model, known, mode, wanted, pool, tile)
    if len(statistics):
        summaries.summarise(model, known, pool, scalars(statistics), tile, out)
    else:
        count = summaries.pick_draws(pool, count, out)
    return count if pool.logs[pool.status[0].heaviest] > -BROKEN / 2 else 0


@kernel
def flow_conditional(
    tables: Bytes,
    weights: Floats,
    cells: DoubleRows,
    roles: Topology,
    masks: Flags,
    kinds: Flags,
    contexts: Ints,
    seeds: Ints,
    mode: int,
    wanted: float,
    sizes: Sizes,
    statistics: Doubles,
    out: OutDoubleSets,
    supplied: OutInts,
) -> None:
    """Fill a pool for each of `contexts`, to an effective size of `wanted`. Shapes are trusted.

    `cells`, `roles` and `masks` are as in `Known`, and `kinds` say how each cell is drawn. `sizes`
    are the largest that any context has. Each item of `out` gets distinct draws, or else one row of
    `statistics`, if there is one for each column. `supplied` gets their number, which is 0 where
    every particle breaks a rule.
    """
    size = floats_for(tile_size(tables) + particles.pool_size(sizes))
    tiles, count, width = sizes.tiles, out.shape[1], out.shape[2]
    for item in prange(len(contexts)):
        room, rows = np.empty(size, np.float32), scalars(out) + signed(item) * count * width
        supplied[item] = _answer(
            tables,
            weights,
            cells,
            roles,
            masks,
            kinds,
            contexts[item],
            seeds[item],
            mode,
            wanted,
            tiles,
            statistics,
            rows,
            count,
            room,
        )
