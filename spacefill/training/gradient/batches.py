"""The batches that the descent kernels take, built from a problem or from pairs."""

import numpy as np

from spacefill import kernels
from spacefill.kernels.gradient.batches import (
    PairBatch,
    SFBatch,
    StretchBatch,
    pair_scratch,
    sf_scratch,
)
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.vector.rng import STATE
from spacefill.kernels.vector.simd import LANES
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings

PAIRS_PER_PART, MOST_PARTS = 256, 32


def sf_batch(net: Network, problem: Problem, sets: int, targets: int, seed: int) -> SFBatch:
    scratch = sf_scratch(problem.n, targets, net.inputs, net.outputs, sum(net.layers))
    law = kernels.target_law(problem, net.outputs, targets)
    return SFBatch(sets, scratch, seed, problem.n, targets, *law)


def _tiles(rows: np.ndarray) -> np.ndarray:
    padded = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)))
    return padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1).ravel()


def pair_batch(net: Network, x: np.ndarray, y: np.ndarray, size: int) -> PairBatch:
    parts = min(-(-size // PAIRS_PER_PART), MOST_PARTS)
    tiles = read_only(np.concatenate([_tiles(x), _tiles(y)]))
    return PairBatch(parts, pair_scratch(sum(net.layers)), len(x), size, tiles)


def stretch_batch(net: Network, problem: Problem, settings: GDSettings, seed: int) -> StretchBatch:
    notes = np.zeros((net.inputs + net.outputs) * LANES, np.float32)
    return StretchBatch(
        1, STATE + 1 + pair_scratch(sum(net.layers)), seed,
        settings.candidates, settings.anchors, settings.anchor_spread, settings.anchor_rate,
        notes, np.array([-1.0, 0.0]), *kernels.target_law(problem, net.outputs),
    )  # fmt: skip
