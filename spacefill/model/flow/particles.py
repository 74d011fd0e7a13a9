"""Draws given cells that come later in the network's order, by sequential Monte Carlo.

Each context has a set of *particles*: normal draws, which the inverse turns into rows with weights.
Where a few would take all the weight, the weights are brought in by stages, as rising powers
(tempering). Between stages the particles are resampled, and moved apart by Metropolis steps.
"""

import numpy as np

from spacefill.kernels.flow.inverse import BROKEN

from .walks import Walker

ENOUGH = 0.25  # The share of the particles that must count, by their effective number.
MOST_STAGES = 30  # Each narrows the draws about fourfold, so more would pass float32's precision.
MOST_MOVES = 4  # In a stage. Each stage leaves more copies, so later ones take more moves.
BISECTIONS, LEAST_RISE = 10, 1e-7  # They find a stage's rise in the power to within 2%.
ALONG = 0.7  # The share of moves that go along a difference, which suits numbers.


class Particles:
    """Arrays of (contexts, particles, ...). The rows follow their weights to the `power`.

    `uncertain` marks, for each context, the cells whose draws can change a weight.
    """

    def __init__(
        self, walker: Walker, uncertain: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.walker, self.uncertain, self.z, self.rng = walker, uncertain, z, rng
        self.power = np.zeros(len(z))
        self.rows, self.log_weights = self._walked(z, np.arange(len(z)))

    def _walked(self, z: np.ndarray, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, logs = self.walker.walk(z.reshape(-1, z.shape[2]), contexts.repeat(z.shape[1]))
        logs = np.nan_to_num(logs, nan=-1e300, neginf=-1e300)
        return rows.reshape(z.shape), logs.reshape(z.shape[:2])

    def weights(self, contexts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What takes the particles the rest of the way. Each context's sum to 1."""
        return _normalised(self.log_weights[contexts] * (1 - self.power[contexts, None]))

    def temper(self) -> np.ndarray:
        """Go on until enough particles count. Returns the contexts in which they never did."""
        hard = np.flatnonzero(_effective_share(self.weights()) < ENOUGH)
        for stage in range(MOST_STAGES):
            if not len(hard):
                break
            rise = self._rise(hard)
            self.resample(hard, _normalised(self.log_weights[hard] * rise[:, None]))
            self.power[hard] += rise
            for _ in range(min(stage + 1, MOST_MOVES)):
                self.move(hard)
            hard = hard[_effective_share(self.weights(hard)) < ENOUGH]
        return hard

    def _rise(self, contexts: np.ndarray) -> np.ndarray:
        """The most that leaves enough particles counting, of those that break no more rules."""
        logs = self.log_weights[contexts]
        logs = logs - logs.max(axis=1, keepdims=True)
        wanted = ENOUGH * (logs > -BROKEN / 2).mean(axis=1)
        logs = np.maximum(logs, -1e30).astype(np.float32)
        low, high = np.full(len(logs), np.log(LEAST_RISE)), np.log(1 - self.power[contexts])
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            weights = np.exp(logs * np.exp(middle, dtype=np.float32)[:, None])
            is_enough = _effective_share(weights) >= wanted
            low, high = np.where(is_enough, middle, low), np.where(is_enough, high, middle)
        return np.minimum(np.exp(low), 1 - self.power[contexts])

    def resample(self, contexts: np.ndarray, weights: np.ndarray) -> None:
        """Systematically: a particle gets as many copies as its weight says, to within one."""
        count = weights.shape[1]
        reached = np.cumsum(weights, axis=1) * count + self.rng.random((len(weights), 1))
        reached = np.minimum(reached.astype(np.int64), count)
        reached[:, -1] = count
        copies = np.diff(reached, axis=1, prepend=0).ravel()
        chosen = np.tile(np.arange(count), len(weights)).repeat(copies).reshape(-1, count)
        for array in (self.z, self.rows, self.log_weights):
            array[contexts] = array[contexts[:, None], chosen]

    def move(self, contexts: np.ndarray) -> np.ndarray:
        """One Metropolis step for each particle. Returns which of them it moved.

        Most go along the difference of two random particles (ter Braak, 2006), which suits any
        scale and shape. The rest draw a few cells anew, which can change a level. Cells that
        cannot change a weight are always drawn anew.
        """
        rng, z, uncertain = self.rng, self.z[contexts], self.uncertain[contexts, None]
        shape, dimensions = (*z.shape[:2], 1), np.maximum(uncertain.sum(axis=2, keepdims=True), 1)
        first, second = (z[:, rng.permutation(z.shape[1])] for _ in range(2))
        lengths = np.exp(rng.uniform(-2, 0.5, shape)) / np.sqrt(dimensions)
        goes_along = rng.random(shape) < ALONG
        shifted = np.where(goes_along, z + lengths.astype(np.float32) * (first - second), z)
        is_picked = ~goes_along & (rng.random(z.shape, np.float32) * dimensions <= 1)
        is_redrawn = is_picked | ~uncertain
        tried = np.where(is_redrawn, rng.standard_normal(z.shape, np.float32), shifted)
        rows, logs = self._walked(tried, contexts)
        # A cell that is drawn anew comes from the normal law, so that law's ratio cancels for it.
        prior = np.einsum("cpk,cpk->cp", (z - tried) * ~is_redrawn, z + tried) / 2
        gain = (logs - self.log_weights[contexts]) * self.power[contexts, None] + prior
        is_taken = gain > np.log(rng.random(gain.shape))
        own, particles = np.nonzero(is_taken)
        for array, new in (self.z, tried), (self.rows, rows), (self.log_weights, logs):
            array[contexts[own], particles] = new[is_taken]
        return is_taken & ((tried != z) & uncertain).any(axis=2)


def _normalised(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _effective_share(weights: np.ndarray) -> np.ndarray:
    return weights.sum(axis=1) ** 2 / np.einsum("cp,cp->c", weights, weights) / weights.shape[1]
