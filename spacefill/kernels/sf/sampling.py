"""Draws of inputs and targets."""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import prange

from spacefill.base import checks
from spacefill.kernels.runtime.jit import Bits, OutSets, Rows, kernel, read_only, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import clamp
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars
from spacefill.kernels.vector.rng import (
    STATE,
    below,
    draw_normals,
    item_seed,
    next_bits,
    seed_lanes,
    to_normals,
)
from spacefill.kernels.vector.simd import LANES
from spacefill.kernels.vector.tiles import floats_for, tile_to_rows, tiles_for, workspace
from spacefill.spec.problem import Problem

_NONE = read_only(np.empty((0, 0, LANES), np.uint32))


class TargetLaw(NamedTuple):
    """Targets are clip(scale * N(0, I)), or rows of `data` if it has any.

    `sobol` holds Sobol points as tiles of bits, (tiles, width, LANES). If it is empty, targets
    are independent. Otherwise each set shifts the points at random, so that its targets are
    spread evenly while each one still follows the law.
    """

    scale: float
    clip: float
    data: Rows
    sobol: Bits


@functools.lru_cache(maxsize=32)
def _sobol_tiles(tiles: int, width: int) -> np.ndarray:
    # Joe and Kuo's direction numbers, as SciPy ships them. bench/tools/sobol_directions.py
    # makes the file, because importing scipy.stats takes longer than most runs. See sobol.LICENSE.
    directions = np.load(Path(__file__).with_name("sobol.npy")).astype(np.uint32) << 16
    points = np.zeros((1, width), np.uint32)
    for direction in directions[:, np.arange(width) % directions.shape[1]]:
        if len(points) < tiles * LANES:
            points = np.concatenate([points, points ^ direction])
    points = points[: tiles * LANES]
    return read_only(points.reshape(-1, LANES, width).transpose(0, 2, 1).copy()) if tiles else _NONE


def target_law(problem: Problem, width: int, even: int = 0) -> TargetLaw:
    """A problem's targets, with the first `even` of each set (1,024 at most) spread evenly."""
    data = np.empty((0, width), np.float32) if problem.data is None else problem.data
    sobol = _sobol_tiles(-(-even // LANES), width)
    return TargetLaw(
        problem.scale, problem.clip or math.inf, read_only(checks.as_float32("data", data)), sobol
    )


@inline
def draw_bits(law: TargetLaw, state: Ptr, tiles: int, width: int, out: Ptr) -> None:
    """A uniform number for each coordinate, or just the first, which picks a row of data."""
    bits, sobol = bit_vectors(out), bit_vectors(law.sobol)
    for k in range(1 if len(law.data) else width):
        bits[k] = next_bits(state)
        shift = scalars(bits + k)[0]
        for t in range(tiles):
            at = t * width + k
            if t < len(law.sobol):
                bits[at] = sobol[at] ^ shift
            elif t > 0:
                bits[at] = next_bits(state)


@worker
def draw_targets(law: TargetLaw, state: Ptr, tiles: int, width: int, out: Ptr) -> None:
    draw_bits(law, state, tiles, width, out)
    bits, rows = bit_vectors(out), len(law.data)
    if rows == 0:
        to_normals(out, tiles * width)
        for at in range(tiles * width):
            out[at] = clamp(out[at] * law.scale, law.clip)
        return
    for t in range(tiles):
        picks, tile = scalars(bits + t * width), scalars(out + t * width)
        for lane in range(LANES):
            source = scalars(law.data) + below(picks[lane], rows) * width
            for k in range(width):
                tile[k * LANES + lane] = source[k]


@worker
def _draw_set(
    law: TargetLaw, seed: int, index: int, inputs: OutSets, targets: OutSets, scratch: np.ndarray
) -> None:
    (_, n, d_in), (_, m, d_out) = inputs.shape, targets.shape
    state = workspace(scratch)
    tiles = state + STATE
    seed_lanes(state, seed)
    draw_targets(law, state, tiles_for(m), d_out, tiles)
    for t in range(tiles_for(m)):
        rows = scalars(targets) + (index * m + t * LANES) * d_out
        tile_to_rows(tiles + t * d_out, m - t * LANES, d_out, rows)
    for start in range(0, n, LANES):
        draw_normals(state, d_in, tiles)
        tile_to_rows(tiles, n - start, d_in, scalars(inputs) + (index * n + start) * d_in)


@worker
def fits(law: TargetLaw, width: int) -> bool:
    data_fits = len(law.data) == 0 or law.data.shape[1] == width
    sobol_fits = law.sobol.shape[1] == width and law.sobol.shape[2] == LANES
    return data_fits and (len(law.sobol) == 0 or sobol_fits)


@kernel
def draw_sets(law: TargetLaw, seed: int, stream: int, inputs: OutSets, targets: OutSets) -> None:
    """Fill inputs (sets, n, inputs) with normal draws, and targets (sets, m, outputs) by `law`.

    These are the draws that `shared_terms` makes for the same seed and stream.
    """
    if len(inputs) != len(targets) or targets.shape[1] == 0 or not fits(law, targets.shape[2]):
        raise ValueError("draw_sets: inputs, targets and law must agree in sets and width")
    size = STATE + tiles_for(targets.shape[1]) * targets.shape[2] + inputs.shape[2]
    room = floats_for(size)
    for index in prange(len(inputs)):
        scratch = np.empty(room, np.float32)
        key = item_seed(seed, stream, signed(index))
        _draw_set(law, key, signed(index), inputs, targets, scratch)
