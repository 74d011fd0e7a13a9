"""Taught starts for descent, which first fits all of a deep network to its teacher."""

from typing import NamedTuple

import numpy as np

from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.spec.activations import is_bounded
from spacefill.spec.initializers import TAUGHT
from spacefill.spec.settings import OptimizerSettings
from spacefill.training.setup import by_layer, starting_networks, steepness
from spacefill.training.starts.pupils import has_spiral, has_teacher, taught
from spacefill.training.trainer import Advance, Arrays, Job

from .batches import pair_batch
from .optimizers import cosine, fresh_state
from .stepper import Stepper

# How fine each start's teacher is. None stands for the spread start, which races with them.
DETAILS = (1.0, None, 0.6, 1.5, 0.8, 1.25)
ROWS, BATCH, RATE = 32_768, 512, 0.04
FITTING = OptimizerSettings(optimizer="soap")
# A fitted spiral is nearly right, and the usual rate would shake its arms into one another.
SPIRAL_RATE = 0.05


def _detail(job: Job, start: int) -> float | None:
    teaching = job.settings.init == TAUGHT and has_teacher(job)
    return DETAILS[start % len(DETAILS)] if teaching else None


def has_lesson(job: Job, start: int) -> bool:
    """With one hidden layer, least squares has already done most of the fitting."""
    return _detail(job, start) is not None and len(job.network.layers) > 3


def rate_share(job: Job, start: int) -> float:
    return SPIRAL_RATE if has_lesson(job, start) and has_spiral(job) else 1.0


class Start(NamedTuple):
    """A network, and what fits it to its teacher if it has a lesson."""

    network: Network
    stepper: Stepper | None = None

    def lesson_state(self, spread: float) -> Arrays:
        net = self.network
        sizes = [steepness(net), *[1.0] * (len(net.layers) - 3), spread]
        return fresh_state(net, by_layer(net, sizes, sizes), FITTING)

    def learn(self, state: Arrays, done: int, count: int, length: int, cost: float) -> Advance:
        """Steps of a lesson, each of as many updates as make up the `cost` of a step on SF."""
        assert self.stepper
        updates = max(round(cost / self.stepper.cost), 1)
        rates = RATE * cosine(np.arange(done, done + count), length).repeat(updates)
        return self.stepper.run(state, done * updates, rates, updates)


def make_start(job: Job, start: int) -> Start:
    if (detail := _detail(job, start)) is None:
        return Start(next(starting_networks(job, start)))
    net, rng = job.network, np.random.default_rng([job.key("teacher"), start])
    bends = 2 * net.layers[-2] + sum(weights.size for weights in net.weights[1:-1]) / 3
    net, teacher = taught(job, detail * bends / (1 if is_bounded(net.activations[:1]) else 3), rng)
    if not has_lesson(job, start):
        return Start(net)
    x = rng.standard_normal((ROWS, net.inputs), np.float32)
    batch = pair_batch(net, x, teacher(x).astype(np.float32), BATCH)
    return Start(net, Stepper(net, batch, FITTING, 2, False, 3 * set_work(net, BATCH, 1)))
