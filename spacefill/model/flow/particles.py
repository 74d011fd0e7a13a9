"""Draws given cells that come later in the network's order, by sequential Monte Carlo.

Each context has a set of *particles*: normal draws, which the inverse turns into rows with weights.
Where a few would take all the weight, the known cells are brought in by degrees (tempering). Between
degrees the particles are resampled and moved by Metropolis steps, which leave their law as it is.
"""

from dataclasses import dataclass

import numpy as np

from spacefill.kernels.flow.inverse import BROKEN

from .walks import Walker

ENOUGH = 0.25  # The share of the particles that must count, by their effective number.
MOST_DEGREES, MOVES_PER_DEGREE = 30, 1
ALONG = 0.7  # The share of moves that go along a difference, which suits numbers.
BISECTIONS, LEAST_RISE = 10, 1e-7


@dataclass
class Particles:
    """Arrays of (contexts, particles, ...). The rows follow the weights to the power `heat`."""

    walker: Walker
    uncertain: np.ndarray
    z: np.ndarray
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.heat = np.zeros(len(self.z))
        self.rows, self.logs = self._walked(self.z, np.arange(len(self.z)))

    def _walked(self, z: np.ndarray, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, logs = self.walker.walk(z.reshape(-1, z.shape[2]), contexts.repeat(z.shape[1]))
        return rows.reshape(z.shape), np.nan_to_num(logs, nan=-1e300, neginf=-1e300).reshape(
            z.shape[:2]
        )

    def weights(self, contexts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What takes the particles the rest of the way. Each context's sum to 1."""
        return _normalised(self.logs[contexts] * (1 - self.heat[contexts, None]))

    def temper(self) -> np.ndarray:
        """Go on until enough particles count. Returns the contexts in which they never did."""
        hard = np.arange(len(self.z))
        for _ in range(MOST_DEGREES):
            hard = hard[_effective_share(self.weights(hard)) < ENOUGH]
            if not len(hard):
                break
            rise = self._rise(hard)
            self.resample(hard, _normalised(self.logs[hard] * rise[:, None]))
            self.heat[hard] += rise
            for _ in range(MOVES_PER_DEGREE):
                self.move(hard)
        return hard

    def _rise(self, contexts: np.ndarray) -> np.ndarray:
        """The most heat that leaves enough particles counting. Those that break rules do not."""
        logs = self.logs[contexts]
        logs = logs - logs.max(axis=1, keepdims=True)
        wanted = ENOUGH * (logs > -BROKEN / 2).mean(axis=1)
        logs = np.maximum(logs, -1e30).astype(np.float32)
        low, high = np.full(len(logs), np.log(LEAST_RISE)), np.log(1 - self.heat[contexts])
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            weights = np.exp(logs * np.exp(middle, dtype=np.float32)[:, None])
            is_enough = _effective_share(weights) >= wanted
            low, high = np.where(is_enough, middle, low), np.where(is_enough, high, middle)
        return np.minimum(np.exp(low), 1 - self.heat[contexts])

    def resample(self, contexts: np.ndarray, weights: np.ndarray) -> None:
        """Systematically, so that a particle has as many copies as its weight says, to within one."""
        count = weights.shape[1]
        reached = np.cumsum(weights, axis=1) * count + self.rng.random((len(weights), 1))
        reached = np.minimum(reached.astype(np.int64), count)
        reached[:, -1] = count
        copies = np.diff(reached, axis=1, prepend=0).ravel()
        chosen = np.tile(np.arange(count), len(weights)).repeat(copies).reshape(-1, count)
        for array in (self.z, self.rows, self.logs):
            array[contexts] = array[contexts[:, None], chosen]

    def move(self, contexts: np.ndarray) -> np.ndarray:
        """One Metropolis step for each particle. Returns which of them took it.

        Most go along the difference of two others (ter Braak, 2006), which suits any scale and
        shape. The rest draw a few cells anew, which can change a level.
        """
        rng, z, uncertain = self.rng, self.z[contexts], self.uncertain[contexts, None]
        shape, dimensions = (*z.shape[:2], 1), np.maximum(uncertain.sum(axis=2, keepdims=True), 1)
        first, second = (z[:, rng.permutation(z.shape[1])] for _ in range(2))
        lengths = np.exp(rng.uniform(-2, 0.5, shape)) / np.sqrt(dimensions)
        is_along = rng.random(shape) < ALONG
        along = z + lengths.astype(np.float32) * (first - second)
        is_kept = uncertain & (is_along | (rng.random(z.shape, np.float32) * dimensions > 1))
        tried = np.where(
            is_kept, np.where(is_along, along, z), rng.standard_normal(z.shape, np.float32)
        )
        rows, logs = self._walked(tried, contexts)
        prior = np.einsum("cpk,cpk->cp", (z - tried) * is_kept, z + tried) / 2
        gain = (logs - self.logs[contexts]) * self.heat[contexts, None] + prior
        is_taken = gain > np.log(rng.random(gain.shape))
        own, particles = np.nonzero(is_taken)
        for array, new in (self.z, tried), (self.rows, rows), (self.logs, logs):
            array[contexts[own], particles] = new[is_taken]
        return is_taken & ((tried != z) & uncertain).any(axis=2)


def _normalised(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _effective_share(weights: np.ndarray) -> np.ndarray:
    return weights.sum(axis=1) ** 2 / np.einsum("cp,cp->c", weights, weights) / weights.shape[1]
