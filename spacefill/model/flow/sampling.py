"""Drawing rows, given some of their cells or none."""

import math
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.kernels.flow.inverse import BROKEN, TYPICAL
from spacefill.model.network import normal_draws

from .contexts import contexts_for, uncertain_cells
from .given import Given
from .particles import Particles
from .walks import Walkable, Walker

# A map blurs a rule's edge, so a row beyond it belongs just within. Its noise therefore takes small
# random steps, which grow, until it keeps the rule. A fresh draw would thin out the edge.
REDRAWS, FIRST_STEP = 200, 0.2
COOLED_REDRAWS = 120  # The last ones close in on the typical row, in case few rows keep every rule.
HELD_REDRAWS = 50  # Categories stay as they are for so many, which keeps their shares.
# A context gets two particles for each row, or more, so that rare ways to meet it are found.
FEWEST_PARTICLES, PARTICLES_IN_ALL, CHUNK_CELLS = 64, 5000, 2**21
# Particles move until all but a few have taken this many steps away from their copies.
STEPS_APART, STRAGGLERS, MOST_MOVES = 3, 0.1, 150


def sample(net: Walkable, count: int, given: Any, seed: int) -> np.ndarray:
    known = None if given is None else Given.of(net, given)
    total = count * (len(known.cells) if known else 1)
    checks.fits_in_memory(f"{total:,} samples", 24 * total * net.inputs)
    if known is None or not known.is_known.any():
        rows, broken = _direct(Walker(net, TYPICAL), total, None, seed)
        if broken.any():
            raise ValueError(
                "the map draws too few rows that keep its table's rules; train it longer"
            )
        return rows
    rows = np.empty((len(known.cells), count, net.inputs))
    particles = max(2 * count, FEWEST_PARTICLES, PARTICLES_IN_ALL // max(len(rows), 1))
    size = max(CHUNK_CELLS // (count * net.inputs + len(net.maps.lookups)), 1)
    for start in range(0, len(rows), size):
        part = known.part(start, start + size)
        rows[start : start + size] = _given(
            net, part, count, particles, key(seed, f"given {start}")
        )
    known.check_drawn(rows[:, 0])
    rows[:, :, known.is_known] = known.cells[:, None, known.is_known]
    return rows.reshape(-1, net.inputs)


def _direct(
    walker: Walker, count: int, owners: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Independent rows, and which of them still break a rule."""
    width, maps = walker.net.inputs, walker.net.maps
    is_category = maps.all_levels[maps.places]
    z = normal_draws(key(seed, "sample"), count, width)
    rows, logs = walker.walk(z, owners)
    wrong = np.flatnonzero(~(logs > -BROKEN / 2))
    for attempt in range(REDRAWS):
        if not len(wrong):
            break
        is_free = ~is_category | (attempt >= HELD_REDRAWS)
        step = min(FIRST_STEP * math.sqrt(attempt + 1), 1.0) * is_free
        noise = normal_draws(key(seed, f"sample {attempt}"), len(wrong), width)
        if owners is None:  # A context has particles to fall back on.
            noise *= min((REDRAWS - attempt) / COOLED_REDRAWS, 1.0)
        z[wrong] = np.sqrt(1 - step**2) * z[wrong] + step * noise
        rows[wrong], logs[wrong] = walker.walk(z[wrong], None if owners is None else owners[wrong])
        wrong = wrong[~(logs[wrong] > -BROKEN / 2)]
    return rows, ~(logs > -BROKEN / 2)


def _given(net: Walkable, known: Given, count: int, particles: int, seed: int) -> np.ndarray:
    is_known = np.broadcast_to(known.is_known, known.cells.shape)
    walker = Walker(net, TYPICAL, contexts_for(net.maps, known.cells, is_known))
    uncertain = uncertain_cells(net.maps, walker.contexts)
    shape, pending = (len(known.cells), count, net.inputs), np.arange(len(known.cells))
    if uncertain.any():
        rows = np.empty(shape)
    else:
        flat, broken = _direct(walker, len(pending) * count, pending.repeat(count), seed)
        rows, pending = flat.reshape(shape), pending[broken.reshape(-1, count).any(axis=1)]
        uncertain = ~is_known  # Whatever is left has rules that few draws keep.
    size, rng = max(CHUNK_CELLS // (particles * net.inputs), 1), np.random.default_rng(seed)
    for start in range(0, len(pending), size):
        own = pending[start : start + size]
        z = normal_draws(key(seed, f"particles {start}"), len(own), particles, net.inputs)
        cloud = Particles(walker.for_contexts(own), uncertain[own], z, rng)
        rows[own], failed = _distinct(cloud, count)
        if failed.any():
            known.refuse(own[failed.argmax()], rows[own[failed.argmax()], 0])
    return rows


def _distinct(cloud: Particles, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of equal weight, none a copy of another, and the contexts for which there are none."""
    contexts, particles = np.arange(len(cloud.z)), cloud.z.shape[1]
    failed = np.isin(contexts, cloud.temper())
    cloud.resample(contexts, cloud.weights())
    cloud.power[:] = 1.0
    steps, moving = np.zeros((len(contexts), particles), np.int64), contexts[~failed]
    for _ in range(MOST_MOVES if count > 1 else 0):
        if not len(moving):
            break
        steps[moving] += cloud.move(moving)
        moving = moving[(steps[moving] < STEPS_APART).mean(axis=1) > STRAGGLERS]
    # In random order, but any particle that is still a copy comes last.
    is_spare = ((steps == 0) & (count > 1)) | (cloud.log_weights < -BROKEN / 2)
    chosen = np.argsort(cloud.rng.random(steps.shape) + is_spare, axis=1)[:, :count]
    failed |= is_spare.mean(axis=1) > (STRAGGLERS if count > 1 else 0.5)
    return cloud.rows[contexts[:, None], chosen], failed
