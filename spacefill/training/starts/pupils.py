"""Which teacher a job can have, and the network that starts from it."""

import math

import numpy as np

from spacefill.model.network import Network
from spacefill.spec.activations import is_bounded
from spacefill.spec.fields import Inapplicable
from spacefill.spec.problem import Problem
from spacefill.training.trainer import Job

from .last_layer import LastLayer
from .teachers import MOST_INPUTS, Teacher, kohonen, spiral

# Least squares on a wider layer would take longer than the training that it saves.
WIDEST = 1024
LEAST_N = 20
# A narrower hidden layer may follow a teacher worse than training could shape it from nothing.
NARROWEST_PUPIL = 12
# The most pieces in a teacher for each output that is drawn, and for each bend that a network can
# make. A map may be finer than the network, which then follows it on average.
SPIRAL_PIECES, MAP_PIECES = (0.6, 1.2), (3.0, 1.0)
# How far a first-layer unit's sum moves across its slice, and its weight if it never levels off.
SWING, UNBOUNDED_STEEPNESS = 1.4, 2.0


def can_be_taught(job: Job) -> bool:
    net, s = job.network, job.settings
    free = job.from_widths and s.objective == "sf" and s.bias in (None, "random")
    return free and len(net.layers) > 2 and net.layers[-2] <= WIDEST


def has_teacher(job: Job) -> bool:
    """Only a network with fewer inputs than outputs has to fold its range."""
    folds = job.network.inputs < min(job.network.outputs, MOST_INPUTS + 1)
    return can_be_taught(job) and folds and job.targets.n >= LEAST_N


def is_narrow(net: Network) -> bool:
    return min(net.layers[1:-1], default=0) < NARROWEST_PUPIL


def is_heavily_clipped(problem: Problem) -> bool:
    """Such targets crowd the faces of a cube, where a spiral and least squares both do badly."""
    return problem.data is None and (problem.clip or math.inf) < 2 * problem.scale


def has_spiral(job: Job) -> bool:
    is_round = job.targets.data is None and not is_heavily_clipped(job.targets)
    return is_round and (job.network.inputs, job.network.outputs) == (1, 2)


def check_taught(job: Job) -> None:
    if not can_be_taught(job):
        raise Inapplicable(
            "`init=taught` needs the sf objective, random biases, and a last hidden layer of at "
            f"most {WIDEST:,} units"
        )


def taught(job: Job, bends: float, rng: np.random.Generator) -> tuple[Network, Teacher]:
    """A teacher for a network that can make about `bends` bends, and a last layer fitted to it."""
    problem = job.targets
    net = job.network.redrawn("smooth", "random", problem, rng)
    _place_first_layer(net, rng)
    per_output, per_bend = SPIRAL_PIECES if has_spiral(job) else MAP_PIECES
    pieces = min(per_output * problem.n, per_bend * bends * net.inputs**2)
    if has_spiral(job):
        teacher = spiral(problem, pieces)
    else:
        teacher = kohonen(problem, net.inputs, net.outputs, pieces, rng)
    LastLayer(net, rng).follow(teacher)
    return net, teacher


def _place_first_layer(net: Network, rng: np.random.Generator) -> None:
    """Units switch in turn along equally likely slices of the input, each overlapping the next."""
    weights, biases = net.weights[0], net.biases[0]
    shares = (np.arange(len(biases) + 1) + 0.5) / (len(biases) + 1)
    edges = 0.55 * np.log(shares / (1 - shares))  # Close to the normal quantiles.
    steepness = SWING * rng.uniform(0.75, 1.25) / np.diff(edges) / net.inputs**2.3
    if not is_bounded(net.activations[:1]):
        steepness[:] = UNBOUNDED_STEEPNESS
    directions = rng.standard_normal(weights.shape)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    weights[:] = directions * steepness[:, None]
    biases[:] = -steepness * (edges[1:] + edges[:-1]) / 2 * np.sign(directions[:, 0])
