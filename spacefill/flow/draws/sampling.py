"""Drawing rows, given some of their cells or none."""

import math
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.flow.passes import NOTHING_KNOWN, Contexts, Passes
from spacefill.kernels.flow.inverse import TYPICAL
from spacefill.kernels.flow.noise import fill_seeded_rows
from spacefill.kernels.flow.rules import BROKEN
from spacefill.kernels.flow.summaries import PARTICLES_PER_DRAW
from spacefill.kernels.vector.simd import LANES
from spacefill.tables import Schema

from .contexts import contexts_for, kinds_for
from .given import Given
from .pools import answers, mixed, row_seeds, told_apart

# A map blurs a rule's edge, so a row beyond it belongs just within. Its noise therefore takes small
# random steps, which grow, until it keeps the rule. A fresh draw would thin out the edge.
REDRAWS, FIRST_STEP = 200, 0.2
COOLED_REDRAWS = 120  # The last ones close in on the typical row, in case few rows keep every rule.
HELD_REDRAWS = 50  # Categories stay as they are for so many, which keeps their shares.
# A pool is asked for at most so many draws. It always seeks enough particles for the first number.
FEWEST_PER_POOL, MOST_PER_POOL = 8, 32
MOST_EMPTY_ROUNDS, CHUNK_CELLS = 8, 2**21


def sample(passes: Passes, schema: Schema, count: int, given: Any, seed: int) -> np.ndarray:
    known = None if given is None else Given.of(passes, schema, given)
    total, width = count * (len(known.cells) if known else 1), passes.maps.width
    checks.fits_in_memory(f"{total:,} samples", 24 * total * width)
    if known is None or not known.is_known.any():
        rows, is_broken = _direct(passes, key(seed, "sample") ^ np.arange(total))
        if is_broken.any():
            raise ValueError(
                "the map draws too few rows that keep its table's rules; train it longer"
            )
        return rows
    seeds = told_apart(row_seeds(known.cells, key(seed, "given")))
    rows = np.empty((len(seeds), count, width))
    size = max(CHUNK_CELLS // (count * width + len(passes.maps.rules.lookups)), 1)
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        rows[part] = _given(known.part(start, start + size), seeds[part], count)
    known.check_drawn(rows[:, 0])
    rows[:, :, known.is_known] = known.cells[:, None, known.is_known]
    return rows.reshape(-1, width)


def _normal_rows(seeds: np.ndarray, stream: int, width: int) -> np.ndarray:
    out = np.empty((len(seeds) + LANES, width), np.float32)
    fill_seeded_rows(seeds, stream, width, out.reshape(-1))
    return out[: len(seeds)]


def _direct(
    passes: Passes,
    seeds: np.ndarray,
    contexts: Contexts = NOTHING_KNOWN,
    owners: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """An independent row for each seed, and which of them still break a rule."""
    width, is_category = passes.maps.width, passes.maps.curves.all_levels[passes.maps.positions]
    z = _normal_rows(seeds, 0, width)
    rows, logs = passes.inverse(z, TYPICAL, contexts, owners)
    wrong = np.flatnonzero(~(logs > -BROKEN / 2))
    for attempt in range(1, REDRAWS + 1):
        if not len(wrong):
            break
        step = min(FIRST_STEP * math.sqrt(attempt), 1.0) * (~is_category | (attempt > HELD_REDRAWS))
        noise = _normal_rows(seeds[wrong], attempt, width)
        if owners is None:  # A context has the weighted draws to fall back on.
            noise *= min((REDRAWS + 1 - attempt) / COOLED_REDRAWS, 1.0)
        z[wrong] = np.sqrt(1 - step**2) * z[wrong] + step * noise
        their_owners = None if owners is None else owners[wrong]
        rows[wrong], logs[wrong] = passes.inverse(z[wrong], TYPICAL, contexts, their_owners)
        wrong = wrong[~(logs[wrong] > -BROKEN / 2)]
    return rows, ~(logs > -BROKEN / 2)


def _given(known: Given, seeds: np.ndarray, count: int) -> np.ndarray:
    """(contexts, count, columns)"""
    passes, width = known.passes, known.cells.shape[1]
    is_known = np.broadcast_to(known.is_known, known.cells.shape)
    contexts = contexts_for(passes.maps, known.cells, is_known)
    rows, done = np.empty((len(seeds), count, width)), np.zeros(len(seeds), np.int64)
    exact = np.flatnonzero(~kinds_for(passes.maps, contexts).any(axis=1))
    if len(exact):
        each = (seeds[exact, None] ^ np.arange(count)).ravel()
        drawn, is_broken = _direct(passes, each, contexts, exact.repeat(count))
        rows[exact] = drawn.reshape(-1, count, width)
        done[exact] = count * ~is_broken.reshape(-1, count).any(axis=1)
    per_pool, pools, empty_rounds = min(count, MOST_PER_POOL), *np.zeros((2, len(seeds)), np.int64)
    wanted = PARTICLES_PER_DRAW * max(per_pool, FEWEST_PER_POOL)
    while (done < count).any():
        needed = -((done - count) // per_pool)
        owners = np.repeat(np.arange(len(seeds)), needed)
        numbers = pools[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        job = owners, mixed(seeds[owners], numbers), TYPICAL, wanted
        drawn, supplied = answers(passes, contexts, *job, count=per_pool)
        takers = np.repeat(owners, supplied)
        turns = done[takers] + np.arange(len(takers)) - np.searchsorted(takers, takers)
        new = drawn[np.arange(per_pool) < supplied[:, None]]
        rows[takers[turns < count], turns[turns < count]] = new[turns < count]
        gained = np.bincount(takers, minlength=len(seeds))
        done, pools = np.minimum(done + gained, count), pools + needed
        empty_rounds += (needed > 0) & (gained == 0)
        if empty_rounds.max() >= MOST_EMPTY_ROUNDS:
            context = int(empty_rounds.argmax())
            known.refuse(context, drawn[np.searchsorted(owners, context), 0])
    return rows
