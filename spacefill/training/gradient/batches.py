"""The batches that the descent kernels take, built from a problem or from pairs."""

from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.kernels.gradient.batches import PairBatch, StretchBatch
from spacefill.kernels.gradient.sf_batch import SFBatch, SmallSFBatch, sf_scratch
from spacefill.kernels.mlp.backprop import GROUP, record_size
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.search.finder import plan
from spacefill.kernels.vector.rng import STATE
from spacefill.kernels.vector.simd import LANES
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings

# A part fills one group of tiles. Their number is fixed, so that threads change no bits.
PAIRS_PER_PART, MOST_PARTS = 256, 32
# Each slice must clear and add a whole gradient, so it needs at least this much work and rows.
WORK_PER_SLICE, LEAST_SLICE = 4e6, 48


def sf_work(net: Network, n: int, targets: int) -> float:
    """About the multiply-adds in the gradient of one set."""
    return set_work(net, n, targets) + 1.5 * set_work(net, min(n, targets), 0)


def sf_batch(
    net: Network, problem: Problem, sets: int, targets: int, seed: int, parts: int = MOST_PARTS
) -> SFBatch:
    """Sets are cut into slices, up to `parts` in all, where each would still have enough to do."""
    n, worth = problem.n, sf_work(net, problem.n, targets) // WORK_PER_SLICE
    slices = int(max(min(-(-parts // sets), worth, min(n, targets) // LEAST_SLICE), 1))
    law = kernels.target_law(problem, net.outputs, -(-targets // slices))
    kind: Any = SFBatch if plan(n, targets, net.outputs) else SmallSFBatch
    scratch = sf_scratch(n, targets, slices, net.layers)
    return kind(sets * slices, *scratch, slices, seed, n, targets, *law)


def _tiles(rows: np.ndarray) -> np.ndarray:
    padded = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)))
    return padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1).ravel()


def pair_tiles(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return read_only(np.concatenate([_tiles(x), _tiles(y)]))


def pair_batch(net: Network, x: np.ndarray, y: np.ndarray, size: int) -> PairBatch:
    parts = min(-(-size // PAIRS_PER_PART), MOST_PARTS)
    return PairBatch(parts, record_size(sum(net.layers), GROUP), len(x), size, pair_tiles(x, y))


def stretch_batch(net: Network, problem: Problem, settings: GDSettings, seed: int) -> StretchBatch:
    notes = np.zeros((net.inputs + net.outputs) * LANES, np.float32)
    return StretchBatch(
        1, STATE + 1 + record_size(sum(net.layers), GROUP), seed,
        settings.candidates, settings.anchors, settings.anchor_spread, settings.anchor_rate,
        notes, np.array([-1.0, 0.0]), *kernels.target_law(problem, net.outputs),
    )  # fmt: skip
