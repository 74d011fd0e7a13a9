"""Targets that favour the far ones, with the weights that undo the favour."""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Bits, Floats, Ints, OutRows, OutSets, Rows, kernel, signed
from spacefill.kernels.runtime.workers import by_type, worker
from spacefill.kernels.vector.elementary import clamp, decay
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars
from spacefill.kernels.vector.rng import STATE, below, item_seed, seed_lanes, to_normals
from spacefill.kernels.vector.simd import LANES, fma, splat
from spacefill.kernels.vector.tiles import fill, floats_for, tile_to_rows, tiles_for, workspace

from .sampling import draw_bits, draw_targets


class WeightedLaw(NamedTuple):
    """A `TargetLaw` to be sampled by importance.

    Normal draws are made `widen` times as wide. With data, a slot is drawn, which holds the number
    of a row in `rows` and its weight in `weights`.
    """

    scale: float
    clip: float
    data: Rows
    sobol: Bits
    widen: float
    rows: Ints
    weights: Floats


def _plain(law: Any, state: Ptr, tiles: int, width: int, out: Ptr, weights: Ptr) -> None:
    """`draw_targets`, with a vector of weights for each tile."""
    draw_targets(law, state, tiles, width, out)
    fill(weights, tiles, 1.0)


draw_weighted, _draws_of = by_type(_plain)


@_draws_of(WeightedLaw)
def _favoured(law: Any, state: Ptr, tiles: int, width: int, out: Ptr, weights: Ptr) -> None:
    draw_bits(law, state, tiles, width, out)
    if len(law.data) == 0:
        to_normals(out, tiles * width)
    for t in range(tiles):
        if len(law.data) == 0:
            _widen(law, width, out + t * width, weights + t)
        else:
            _pick_rows(law, width, out + t * width, weights + t)


@worker
def _widen(law: WeightedLaw, width: int, tile: Ptr, weight: Ptr) -> None:
    squared = splat(0.0, 1)
    for k in range(width):
        squared = fma(tile[k], tile[k], squared)
        tile[k] = clamp(tile[k] * (law.widen * law.scale), law.clip)
    # The ratio of the two densities, before the clip.
    weight[0] = decay(squared * ((1 - law.widen * law.widen) / 2)) * law.widen ** float(width)


@worker
def _pick_rows(law: WeightedLaw, width: int, tile: Ptr, weight: Ptr) -> None:
    for lane in range(LANES):
        slot = below(scalars(bit_vectors(tile))[lane], len(law.rows))
        scalars(weight)[lane] = law.weights[slot]
        for k in range(width):
            scalars(tile + k)[lane] = law.data[law.rows[slot], k]


@worker
def _draw_set(
    law: WeightedLaw, seed: int, index: int, targets: OutSets, weights: OutRows, scratch: np.ndarray
) -> None:
    _, m, width = targets.shape
    state = workspace(scratch)
    factors, tiles = state + STATE, state + (STATE + tiles_for(m))
    seed_lanes(state, seed)
    draw_weighted(law, state, tiles_for(m), width, tiles, factors)
    for t in range(tiles_for(m)):
        first = index * m + t * LANES
        tile_to_rows(tiles + t * width, m - t * LANES, width, scalars(targets) + first * width)
        tile_to_rows(factors + t, m - t * LANES, 1, scalars(weights) + first)


@kernel
def draw_weighted_targets(
    law: WeightedLaw, seed: int, stream: int, targets: OutSets, weights: OutRows
) -> None:
    """The targets (sets, m, outputs) and weights (sets, m) that `shared_terms` would draw."""
    room = floats_for(STATE + tiles_for(targets.shape[1]) * (targets.shape[2] + 1))
    for index in prange(len(targets)):
        scratch = np.empty(room, np.float32)
        key = item_seed(seed, stream, signed(index))
        _draw_set(law, key, signed(index), targets, weights, scratch)
