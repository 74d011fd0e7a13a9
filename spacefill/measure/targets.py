"""Which targets an estimate draws: importance sampling.

Where a few far targets hold much of SF, a plain sample often misses them, and then both its value
and its error are too low. So they are drawn more often, and weighted to keep the mean exact.
"""

import math
import weakref

import numpy as np

from spacefill import kernels
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.sf.weighting import WeightedLaw, draw_weighted_targets
from spacefill.spec.problem import Problem

Law = kernels.TargetLaw | WeightedLaw
_NO_SLOTS = read_only(np.empty(0, np.int64)), read_only(np.empty(0, np.float32))
_SLOTS: dict[int, tuple[np.ndarray, np.ndarray]] = {}


def sampling_law(problem: Problem, outputs: int, per_set: int, fresh: bool) -> Law:
    """The distribution to draw from: the targets' own, or one that favours far targets."""
    law = kernels.target_law(problem, outputs, 0 if fresh else per_set)
    if len(law.data):
        if id(problem) not in _SLOTS:  # Sorting a large table costs more than most estimates.
            _SLOTS[id(problem)] = _slots(law.data)
            weakref.finalize(problem, _SLOTS.pop, id(problem))
        return WeightedLaw(*law, 1.0, *_SLOTS[id(problem)])
    # At density p a target scores about p^(-power / outputs), so only with few outputs do the
    # tails rule the variance. On the original's problems, `fresh` stays the original's estimator.
    if outputs >= 2 * problem.power or (fresh and problem.clip and outputs > 1):
        return law
    return WeightedLaw(*law, math.sqrt(1 + problem.power / outputs), *_NO_SLOTS)


def _slots(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row indices to draw from, in which far rows are repeated, and each entry's weight.

    Repeats fall as 1 / rank, so the farthest row, the next ten and the next hundred get similar
    shares. A row that holds much of the variance gets more. Only rows well beyond the median
    distance are repeated, and the list at most doubles, so no weight is over 2.
    """
    offsets = data - data.mean(axis=0, dtype=np.float64).astype(np.float32)
    squared = np.einsum("ij,ij->i", offsets, offsets, dtype=np.float64)
    order = np.argsort(-squared, kind="stable")
    squared = squared[order] + 1e-60  # So that identical rows divide by no zero.
    by_rank = 1 / np.arange(1, len(data) + 1)
    share = np.maximum(by_rank / by_rank.sum(), squared / squared.sum()) / 2
    farness = (squared / squared[len(data) // 2]) ** 2
    repeats = np.clip(farness, 1, 1 + share * len(data)).astype(int)
    weights = (repeats.mean() / repeats).astype(np.float32)
    # The list is shuffled. Sobol targets would hit an unbroken run of repeats the same number of
    # times in nearly every set, so most samples would understate the error.
    slots = np.random.default_rng(0).permutation(np.repeat(np.arange(len(data)), repeats))
    return read_only(order[slots]), read_only(weights[slots])


def draw_sets(
    law: Law, seed: int, stream: int, inputs: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """`kernels.draw_sets` for either law. Returns each target's weight."""
    weights = np.ones(targets.shape[:2], np.float32)
    kernels.draw_sets(kernels.TargetLaw(*law[:4]), seed, stream, inputs, targets)
    if isinstance(law, WeightedLaw):
        draw_weighted_targets(law, seed, stream, targets, weights)
    return weights
