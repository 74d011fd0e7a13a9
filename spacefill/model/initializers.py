"""Starting parameters for a network."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import generator_from
from spacefill.spec.activations import is_bounded
from spacefill.spec.problem import Problem, as_problem

from .network import Network

BIASES = ("zero", "random", "none")
Generator = np.random.Generator
# Unbounded activations give heavy tails, whose spread takes more rows to measure.
PILOT_ROWS = {True: 256, False: 4096}


def _uniform(rng: Generator, variance: float, shape: tuple[int, ...]) -> np.ndarray:
    return rng.uniform(-1, 1, shape) * math.sqrt(3 * variance)


# Each draws an (out, in) weight matrix.
PLAIN: dict[str, Callable[[Generator, int, int], np.ndarray]] = {
    "original": lambda rng, out, in_: rng.standard_normal((out, in_)) / math.sqrt(in_),
    "xavier": lambda rng, out, in_: _uniform(rng, 2 / (in_ + out), (out, in_)),
    "kaiming": lambda rng, out, in_: _uniform(rng, 2 / in_, (out, in_)),
    "normal": lambda rng, out, in_: rng.standard_normal((out, in_)),
}
# Scaled on a pilot batch. The smooth start is the spread one without its steep layers.
PILOTED = ("spread", "smooth")
INITIALIZERS = (*PLAIN, *PILOTED)


def initialize(
    shape: Network, init: str, bias: str | None, problem: Problem | None, rng: Any
) -> Network:
    """A network like `shape`, with new parameters."""
    checks.choice("init", init, INITIALIZERS)
    bias = checks.choice("bias", bias or ("random" if init in PILOTED else "zero"), BIASES)
    net, generator = shape.copy(), generator_from(rng)
    net.bias = bias != "none"
    if init in PILOTED:
        _spread(net, as_problem(problem), init == "spread", bias == "random", generator)
        return net
    for weights, biases in net.split(net.params):
        weights[:] = PLAIN[init](generator, *weights.shape)
        biases[:] = generator.standard_normal(len(biases)) if bias == "random" else 0
    return net


def _layer_output(weights: np.ndarray, biases: Any, activation: str, x: np.ndarray) -> np.ndarray:
    # Kernels, not BLAS, whose rounding may depend on its thread count.
    return Network.from_arrays([weights], [biases], activation, activation)(x)


def _spread(net: Network, problem: Problem, steep: bool, with_biases: bool, rng: Generator) -> None:
    """Scale each layer on a pilot batch, so that depth neither shrinks nor saturates the range.

    First-layer units are steep and switch at different inputs, which folds even one input into a
    long curve. The outputs start at the size that suits the targets.
    """
    problem.check_outputs(net.outputs)
    centre, spread = problem.centre_and_spread()
    last = len(net.layers) - 2
    folds = min(max(problem.n / 100, 1.0) ** (0.6 / net.inputs), 6.0)  # More outputs need more.
    x = rng.standard_normal((PILOT_ROWS[is_bounded(net.activation)], net.inputs)).astype(np.float32)
    for layer, (weights, biases) in enumerate(net.split(net.params)):
        width = len(weights)
        if layer == last:
            # The spread of the best code of n points for a Gaussian source.
            size = spread * math.sqrt(1 - max(problem.n, 2) ** (-2 / width))
        elif not (steep and is_bounded(net.activation)):
            size = 1.0
        elif layer == 0:
            size = min(max(width / 3, 2.0), 20.0)
        else:
            # Steep layers add folds, but many of them in a row make the gradient chaotic.
            size = 1 + (folds - (net.activation != "tanh")) / math.sqrt(last - 1)
        weights[:] = rng.standard_normal(weights.shape)
        sums = _layer_output(weights, None, "identity", x).astype(np.float64)
        varies = sums.std(axis=0) if with_biases else np.sqrt(np.mean(sums**2, axis=0))
        factor = size / np.where(varies > 1e-6, varies, 1.0)
        weights *= factor[:, None]
        biases[:] = 0
        if with_biases:
            biases[:] = -factor * sums.mean(axis=0) + (centre if layer == last else 0.0)
        if with_biases and layer == 0 < last:
            # One switching point from each of `width` equally likely slices of the input.
            slices = np.sort(rng.standard_normal(16 * width))[8::16]
            biases += 0.75 * size * rng.permutation(slices) * np.sign(weights[:, 0])
        if layer < last:
            x = _layer_output(weights, biases, net.activation, x)
