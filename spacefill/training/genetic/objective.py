"""The GA's objective by itself, for any optimiser that scores a batch of parameter vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill import kernels
from spacefill.base import checks
from spacefill.kernels.genetic.tasks import PairTask, SFTask, SmallSFTask
from spacefill.kernels.mlp.feedforward import trace_size
from spacefill.kernels.runtime.threads import get_threads
from spacefill.kernels.search.finder import plan
from spacefill.kernels.sf.fitness import sets_size, sf_loss_size
from spacefill.kernels.vector.rng import STATE
from spacefill.measure.terms import set_work
from spacefill.model.network import rows_per_call
from spacefill.training.gradient.batches import pair_tiles
from spacefill.training.setup import proxy_pairs
from spacefill.training.tasks.table import TableTargets
from spacefill.training.trainer import Job


class Objective:
    """Losses for rows of parameters, all on the same draws. Each call makes new draws."""

    def __init__(self, job: Job) -> None:
        self.network, self.problem = job.network.copy(), job.targets
        if isinstance(job.task, TableTargets):  # So that `with_params` gives the user's units.
            self.network.output_scale = job.task.y_scales
            self.network.output_offset = job.task.y_centre
        self._seed, self._calls = job.key("draws"), 0
        self.latest = np.empty(0)  # `ToldClassic` recognises SF's losses by these.
        net, n, power, settings = self.network, self.problem.n, self.problem.power, job.settings
        self._pairs = proxy_pairs(job) if settings.objective == "proxy" else None
        self.sets, self.targets = settings.sets or 1, settings.targets or 1
        if self._pairs:
            self.work = set_work(net, settings.n_pairs, 1)
            tiles, private = pair_tiles(*self._pairs), int(trace_size(net.topology))
            self.task: Any = PairTask(0, 0, private, settings.n_pairs, power, tiles)
        else:
            draws = self.sets * (n * net.inputs + self.targets * net.outputs)
            checks.fits_in_memory("a generation's draws", 12 * draws)
            self._law = kernels.target_law(self.problem, net.outputs, self.targets)
            self.work = self.sets * set_work(net, n, self.targets)
            kind: Any = SFTask if plan(n, self.targets, net.outputs) else SmallSFTask
            shared = sets_size(net.topology, self.sets, n, self.targets)
            private = STATE + sf_loss_size(net.topology, n, self.targets)
            sizes = self.sets, int(shared), int(private)
            self.task = kind(*sizes, self._seed, n, self.targets, power, *self._law)
        self._per_call = rows_per_call(self.work, 1)

    def __call__(self, population: ArrayLike) -> np.ndarray:
        """A loss for each row, or one loss for one vector. NaN parameters score NaN."""
        given, count = checks.real_array("population", population), len(self.network.params)
        if given.ndim not in (1, 2) or given.shape[-1] != count:
            raise ValueError(f"population must have shape (specimens, {count}), got {given.shape}")
        rows = checks.as_float32("population", given).reshape(-1, count)
        net, losses = self.network, np.empty(len(rows))
        if self._pairs:
            score, (x, y) = kernels.pair_losses, self._pairs
        else:
            score = kernels.sf_losses
            x = np.empty((self.sets, self.problem.n, net.inputs), np.float32)
            y = np.empty((self.sets, self.targets, net.outputs), np.float32)
            kernels.draw_sets(self._law, self._seed, self._calls, x, y)
        block = self._per_call * get_threads()
        for start in range(0, len(losses), block):
            part = slice(start, start + block)
            score(rows[part], net.topology, x, y, self.problem.power, losses[part])
        self._calls, self.latest = self._calls + 1, losses.copy()
        return losses if given.ndim == 2 else losses[0]
