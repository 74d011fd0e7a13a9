"""Gradient steps on every specimen of a generation. Children inherit what is learned."""

import numpy as np

from spacefill.kernels.gradient.descent import polish
from spacefill.kernels.runtime.threads import get_threads
from spacefill.measure.terms import set_work
from spacefill.model.network import Network, rows_per_call
from spacefill.spec.settings import OptimizerSettings
from spacefill.training.gradient.batches import pair_batch, sf_batch
from spacefill.training.gradient.optimizers import fresh_state, layer_scales, rule_for
from spacefill.training.setup import proxy_pairs
from spacefill.training.trainer import Job


class Polisher:
    def __init__(self, job: Job, start: Network) -> None:
        s, problem, adam = job.settings, job.targets, OptimizerSettings(optimizer="adam")
        self._topology, self._steps = start.topology, s.polish
        if s.objective == "sf":
            self._batch: tuple[object, ...] = sf_batch(
                start, problem, 1, s.targets, job.key("polish"), parts=1
            )
            work = set_work(start, problem.n, s.targets)
        else:
            x, y = proxy_pairs(job)
            self._batch = pair_batch(start, x, y, len(x))._replace(parts=1)
            work = set_work(start, len(x), 1)
        self._rule = rule_for(adam, problem.power, same_draws=False)
        scales = layer_scales(start, "auto", problem.centre_and_spread()[1])
        self._template = fresh_state(start, scales, adam)["slots"]
        self._rate = s.polish_rate
        self._per_call = rows_per_call(3 * work * s.polish, 1)

    def __call__(self, population: np.ndarray, generation: int, cooling: float) -> np.ndarray:
        polished, rates = population.copy(), np.full(self._steps, self._rate * cooling)
        block, first = self._per_call * get_threads(), generation * self._steps
        for start in range(0, len(polished), block):
            part = polished[start : start + block]
            polish(self._batch, self._rule, self._topology, first, rates, self._template, part)
        return polished
