"""SF at n = infinity: each target's distance to the network's range, by descent on the input."""

import numpy as np

from spacefill import kernels
from spacefill.model.network import Network, normal_draws, rows_per_call
from spacefill.spec.problem import Problem

from .targets import draw_sets, sampling_law
from .terms import Advance, Terms, for_scoring

# Each target starts from its nearest output in pools of inputs at these deviations. Wide pools
# reach parts of the range that N(0, I) almost never does.
POOL_DEVIATIONS = (1.0, 1.0, 2.0, 4.0)
POOL_SIZE = 2048
# A start is already near its target, so the first move is short, and the steps converge early.
FIRST_MOVE, STEPS = 0.01, 100


def range_terms(net: Network, problem: Problem) -> Terms:
    """Each term is one target's least distance over the searches from every pool."""
    net, problem = for_scoring(net, problem)
    law = sampling_law(problem, net.outputs, 1, True)

    def draw(seed: int, stream: int, out: np.ndarray, advance: Advance) -> None:
        unused = np.empty((1, 0, net.inputs), np.float32)
        targets = np.empty((1, len(out), net.outputs), np.float32)
        weights = draw_sets(law, seed, stream, unused, targets)
        pools = normal_draws(seed + 1, len(POOL_DEVIATIONS), POOL_SIZE, net.inputs)
        searches = [
            _search(net, pool * deviation, targets[0])
            for pool, deviation in zip(pools, POOL_DEVIATIONS, strict=True)
        ]
        out[:, 0] = weights[0] * np.min(searches, axis=0).astype(np.float64) ** (problem.power / 2)
        advance(len(out))

    return Terms(draw, 1, min(4096, rows_per_call(2 * len(net.params))))


def _search(net: Network, pool: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The least squared distance found by Barzilai-Borwein steps. An uphill step is undone."""
    squared, index = np.empty(len(targets), np.float32), np.empty(len(targets), np.int64)
    kernels.nearest(net(pool), targets, squared, index)
    if np.isnan(squared).any():
        return squared

    def evaluate(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses, slopes = np.empty(len(x), np.float32), np.empty_like(x)
        kernels.backward(net.params, net.topology, x, targets, 2, losses, squared[:0], slopes)
        return losses, slopes

    x = pool[index]
    least, slope = evaluate(x)
    with np.errstate(all="ignore"):  # A step that overflows is undone like any other bad one.
        rate = np.float32(FIRST_MOVE) / np.maximum(np.abs(slope).max(axis=1), 1e-20)
        for _ in range(STEPS):
            move = -rate[:, None] * slope
            loss, new_slope = evaluate(x + move)
            curvature = np.einsum("ij,ij->i", move, new_slope - slope)
            secant = np.einsum("ij,ij->i", move, move) / curvature
            better = loss < least
            rate = np.where(better, np.where(curvature > 0, secant, 4 * rate), rate / 4)
            x = np.where(better[:, None], x + move, x)
            slope, least = np.where(better[:, None], new_slope, slope), np.fmin(loss, least)
    return least
