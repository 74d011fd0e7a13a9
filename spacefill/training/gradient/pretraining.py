"""Fitting all of a deep network to its teacher, before descent on SF."""

import copy

import numpy as np

from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.spec.settings import OptimizerSettings
from spacefill.training.setup import by_layer, steepness
from spacefill.training.starts.candidates import candidate, has_teacher, is_inherited
from spacefill.training.trainer import Advance, Arrays, Job

from .batches import pair_batch
from .optimizers import cosine, fresh_state
from .stepper import Stepper

# There are too many rows to memorise. The teacher's outputs have no noise, so the rate can be high.
ROWS, BATCH, RATE = 32_768, 512, 0.04
WARM_UP = 0.3  # A start is already near its teacher, and the full rate at once would throw it off.
FITTING = OptimizerSettings(optimizer="soap")


def is_pretrained(job: Job, index: int) -> bool:
    """Whether a start is fitted further. With one hidden layer, least squares was enough."""
    return has_teacher(job, index) and len(job.network.layers) > 3 and not is_inherited(job, index)


class Pretraining:
    """Least squares on a teacher's outputs. A step costs as much as `step_cost` multiply-adds."""

    def __init__(self, job: Job, index: int, step_cost: float) -> None:
        start = job.once(candidate, index)
        assert start.teacher
        net, rng = start.network, copy.deepcopy(start.rng)  # Others may share the start.
        x = rng.standard_normal((ROWS, net.inputs), np.float32)
        batch = pair_batch(net, x, start.teacher(x).astype(np.float32), BATCH)
        self.stepper = Stepper(net, batch, FITTING, 2, False, 3 * set_work(net, BATCH, 1))
        self.updates = max(round(step_cost / self.stepper.cost), 1)

    @staticmethod
    def begun(net: Network, spread: float) -> Arrays:
        sizes = [steepness(net), *[1.0] * (len(net.layers) - 3), spread]
        return fresh_state(net, by_layer(net, sizes), FITTING)

    def run(self, state: Arrays, done: int, count: int, length: int) -> Advance:
        steps = np.arange(done, done + count)
        warm_up = np.minimum((steps + 1) / (WARM_UP * length), 1)
        rates = (RATE * warm_up * cosine(steps, length)).repeat(self.updates)
        return self.stepper.run(state, done * self.updates, rates, self.updates)
