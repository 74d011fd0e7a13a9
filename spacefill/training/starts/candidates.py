"""The networks that compete to be a run's start."""

import math
from typing import Any, NamedTuple

import numpy as np

from spacefill.base import checks
from spacefill.base.machine import serial_blas
from spacefill.model.initializers import scale_on_pilot
from spacefill.model.network import Network
from spacefill.spec.activations import is_bounded
from spacefill.spec.fields import Inapplicable
from spacefill.spec.initializers import AUTO, FITTED, TAUGHT, TRAINER_STARTS, starting_biases
from spacefill.training.tasks.pairs import Pairs
from spacefill.training.trainer import Job

from .teachers import MOST_INPUTS, Teacher
from .warm_start import warm_start

WIDEST = 1024  # Least squares on a wider layer would take longer than the training that it saves.
# A start for pairs has this share of their spread. At 0, no gradient would reach the hidden layers.
FIRST_OUTPUTS = 0.1
SPARSE = 1.4  # Draws are sparse if `draws_per_axis` is under this.
# Steps of the R2 sequence (Roberts, 2018), whose first few points already cover a square evenly.
STRIDES = np.array([0.7548776662, 0.5698402910])


class Candidate(NamedTuple):
    """A start, and the teacher that it was fitted to if there is one."""

    network: Network
    teacher: Teacher | None = None
    rng: Any = None  # Pretraining draws the teacher's inputs from this.


def can_be_taught(job: Job) -> bool:
    net, s = job.network, job.settings
    free = job.from_widths and s.objective == "sf" and s.bias in (None, "random")
    return free and len(net.layers) > 2 and net.layers[-2] <= WIDEST


def with_start(job: Job, init: str) -> Job:
    """The job with `init` and its usual biases, unless the caller chose others."""
    if not job.from_widths:
        return job
    init = checks.choice("init", job.settings.init or init, TRAINER_STARTS)
    if init == TAUGHT and not can_be_taught(job):
        raise Inapplicable(
            "`init=taught` needs the sf objective, random biases, and a last hidden layer of at "
            f"most {WIDEST:,} units"
        )
    return job.with_settings(job.settings.filled(init=init, bias=starting_biases(None, init)))


def draws_per_axis(n: int, outputs: int) -> float:
    """How many of n draws would lie along each side of a grid in the outputs' space."""
    return n ** (1 / outputs)


def scatters(job: Job) -> bool:
    """Whether draws are so sparse that a deep network does best to send near inputs far apart.

    A teacher would keep them near, so it is no help, and random starts are all about as good.
    """
    net, problem = job.network, job.targets
    is_sparse = problem.data is None and draws_per_axis(problem.n, net.outputs) < SPARSE
    return is_sparse and len(net.layers) > 3


def is_inherited(job: Job, index: int) -> bool:
    return job.inherits and index == job.settings.starts - 1


def has_teacher(job: Job, index: int = 0) -> bool:
    """Whether this start is fitted to a teacher, which helps only if the range has to fold."""
    net, init = job.network, job.settings.init
    folds = net.inputs <= MOST_INPUTS and net.inputs < net.outputs
    wanted = init == TAUGHT or (init == AUTO and index % 2 == 0 and not scatters(job))
    return wanted and folds and can_be_taught(job)


def candidate(job: Job, index: int) -> Candidate:
    """The same start for the same job and index. The first ones are the likeliest to win."""
    net, s = job.network, job.settings
    if s.init is None:
        return Candidate(net)
    purpose = "teacher" if has_teacher(job, index) else "start"
    rng = np.random.default_rng([job.key(purpose), index])
    if s.init == "smooth" and isinstance(job.task, Pairs):
        return Candidate(_flattened(net.redrawn(s.init, s.bias, job.targets, rng), job))
    if s.init not in FITTED:
        return Candidate(net.redrawn(s.init, s.bias, job.targets, rng))
    if job.targets.data is not None and not has_teacher(job, index):
        # Steeper folds would only have to be undone to follow a table.
        init = "spread" if index % 2 else "smooth"
        return Candidate(net.redrawn(init, s.bias, job.targets, rng))
    takes_turns = s.init == AUTO and has_teacher(job)
    # Two numbers from -1 to 1, which start at 0, say how this start departs from the usual.
    first, second = 2 * ((0.5 + STRIDES * (index // 2 if takes_turns else index)) % 1) - 1
    with serial_blas():  # Its rounding may depend on its thread count.
        if has_teacher(job, index):
            # Coarser teachers and gentler units find other basins. Finer ones seldom help.
            detail, sharpness = (7.0 if first < 0 else 1.5) ** first, 0.4 ** abs(second)
            return Candidate(*warm_start(net, job.targets, detail, sharpness, rng), rng)
        return Candidate(_folded(job, 2.0**first, 2.3**second, rng))


def _flattened(net: Network, job: Job) -> Network:
    """A start for pairs that is nearly linear and nearly constant.

    From a random function, a fit to few pairs would memorise their noise before it found the trend.
    """
    layers = net.split(net.params)
    for values in layers[0]:
        values /= math.sqrt(net.inputs)
    weights, biases = layers[-1]
    weights *= FIRST_OUTPUTS
    if job.settings.bias == "random":
        biases += (1 - FIRST_OUTPUTS) * (job.targets.centre_and_spread()[0] - biases)
    return net


def _folded(job: Job, steepness: float, gain: float, rng: np.random.Generator) -> Network:
    """Steep layers of uncorrelated units, which fold a few inputs into a long curve or sheet.

    `steepness` scales the first layer's sums, and `gain` those of the other hidden layers. The
    usual sizes are from a regression on runs of shapes drawn at random.
    """
    net, problem = job.network.copy(), job.targets
    hidden, sizes = net.layers[1:-1], []
    for layer, width in enumerate(hidden):
        if not is_bounded(net.activations[layer]):
            sizes.append(1.0)
        elif layer == 0:
            # Few inputs need more folds, as does a larger n, unless later layers add them.
            folds = (width * (problem.n / 100) ** 0.4) ** (0.5 / math.sqrt(net.inputs))
            sizes.append(steepness * 1.3 * folds / len(hidden) ** 0.3)
        else:
            # Steeper layers scatter the outputs, which suits many of them and wide layers.
            sizes.append(gain * 3.2 * (net.outputs / 10) ** 0.3 * (width / 20) ** 0.4)
    views, with_biases = net.split(net.params), job.settings.bias == "random"
    # Unbounded units have heavy tails, which decorrelating would stretch further in each layer.
    decorrelate = is_bounded(net.activation)
    scale_on_pilot(views, net.activations, problem, sizes, with_biases, rng, decorrelate)
    return net
