"""The few dimensions that a narrow last hidden layer can span, as a problem of their own."""

import dataclasses
import math
from typing import Any

import numpy as np

from spacefill.base.machine import serial_blas
from spacefill.measure.bounds import collapsed_sf
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.training.trainer import Job

# These activations leave small sums nearly as they are: within 3%, up to this size.
NEARLY_LINEAR, SMALL_SUM = ("tanh", "sine"), 0.3
# Enough rows and rounds of subspace iteration to find a table's leading axes. Axes that are still
# mixed have nearly equal variances, so either serves.
AXIS_ROWS, AXIS_ROUNDS = 4000, 8


def has_subspace(job: Job) -> bool:
    """Whether the outputs lie in, or very near, fewer dimensions than the targets have."""
    net, problem = job.network, job.targets
    if net.layers[-2] >= net.outputs:
        return False
    if net.output_activation == "identity":
        return True
    # This is the deviation of the best code of n points for a Gaussian source.
    size = problem.deviation * math.sqrt(1 - problem.n ** (-2 / net.outputs))
    return problem.data is None and net.output_activation in NEARLY_LINEAR and size < SMALL_SUM


class Subspace:
    """A job's targets, projected on as many axes as its last hidden layer has units.

    Attributes
    ----------
    problem : Problem
        The projected targets.
    network : Network
        The job's hidden layers, with a linear output for each axis.
    """

    def __init__(self, job: Job) -> None:
        self._whole, net, whole = job.network, job.network, job.targets
        dim, spanned = net.outputs, net.layers[-2]
        squared = dataclasses.replace(whole, power=2)
        variance = collapsed_sf(dim, squared)
        if whole.data is None:
            self._centre, self._axes = np.zeros(dim), _cosine_axes(dim, spanned)
            # If most of a distance lies off the subspace, it is nearly linear in the squared
            # distance within the subspace. So power 2 there stands in for power 1 as well.
            power = 2 if dim >= 2 * spanned else whole.power
            self.problem = Problem(whole.n, power, math.sqrt(variance / dim), clip=None)
        else:
            self._centre = whole.data.mean(axis=0, dtype=np.float64) * net.bias
            with serial_blas():  # Its rounding may depend on its thread count.
                self._axes = _principal_axes(whole.data, self._centre, spanned)
                rows = whole.data @ self._axes.astype(np.float32) - self._centre @ self._axes
            self.problem = Problem(whole.n, whole.power, data=rows, standardize=False)
        activations = (*net.activations[:-1], "identity")
        self.network = Network((*net.layers[:-1], spanned), None, activations, bias=net.bias)
        self._power = whole.power
        self._collapsed = collapsed_sf(dim, whole), collapsed_sf(spanned, self.problem)
        inside = collapsed_sf(spanned, dataclasses.replace(self.problem, power=2))
        self._share_of_variance = inside / variance if variance else 1.0

    def lifted(self, net: Network) -> Network:
        """The job's network whose outputs are those of `net`, along the axes."""
        weights, biases = net.split(net.params)[-1]
        hidden = net.params[: -weights.size - biases.size]
        with serial_blas():
            last = (self._axes @ weights).ravel(), self._axes @ biases + self._centre
        return self._whole.with_params(np.concatenate([hidden, *last]))

    def whole_sf(self, sf: Any) -> Any:
        """About the SF on the whole targets of a network that scores `sf` here."""
        whole, inside = self._collapsed
        squares_left = (sf / (inside or 1.0)) ** (2 / self.problem.power)
        return whole * (1 - self._share_of_variance * (1 - squares_left)) ** (self._power / 2)


def _cosine_axes(dim: int, count: int) -> np.ndarray:
    """Orthonormal columns with small entries, so that no single output grows large."""
    angles = np.pi / dim * np.outer(np.arange(dim) + 0.5, np.arange(1, count + 1))
    return math.sqrt(2 / dim) * np.cos(angles)


def _principal_axes(rows: np.ndarray, centre: np.ndarray, count: int) -> np.ndarray:
    """The leading axes, by subspace iteration.

    Unlike exact eigenvectors, they change little with rounding, so a run resumes on any machine.
    """
    sample = rows[:: len(rows) // AXIS_ROWS + 1] - centre
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((rows.shape[1], count)))[0]
    # The shift keeps the product's rank full, where the rows span fewer dimensions.
    shift = 1e-9 * np.sum(sample**2) + 1e-300
    for _ in range(AXIS_ROUNDS):
        axes, triangle = np.linalg.qr(sample.T @ (sample @ axes) + shift * axes)
        axes *= np.sign(np.diag(triangle))
    return axes
