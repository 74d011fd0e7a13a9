"""Starting parameters for a network."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.base.seeds import generator_from
from spacefill.spec.activations import is_bounded
from spacefill.spec.initializers import INITIALIZERS, PILOTED, PLAIN, starting_biases
from spacefill.spec.problem import Problem, as_problem

from .mlp import flatten, parameter_count, split

# Unbounded activations give heavy tails, whose spread takes more rows to measure.
PILOT_ROWS, UNBOUNDED_PILOT_ROWS = 256, 4096
LEAST_DEVIATION = 1e-6  # A unit whose sums vary less holds only rounding, and is not scaled up.
# Units are decorrelated in blocks that so few rows can measure. The ridge, a share of their mean
# variance, keeps directions that hardly vary from being blown up.
BLOCK, RIDGE = 64, 1e-3


def starting_params(
    layers: Sequence[int], activations: Sequence[str], init: str, bias: Any,
    problem: Problem | None, rng: Any,
) -> np.ndarray:  # fmt: skip
    """A flat array of random parameters. The arguments are those of `Network.random`."""
    checks.choice("init", init, INITIALIZERS)
    with_biases, generator = starting_biases(bias, init) == "random", generator_from(rng)
    params = np.zeros(parameter_count(layers), np.float32)
    views = split(layers, params)
    if init in PILOTED:
        problem = as_problem(problem)
        sizes = [1.0] * (len(layers) - 2)
        if init == "spread":
            sizes = _steep_sizes(layers, activations, problem.n)
        scale_on_pilot(views, activations, problem, sizes, with_biases, generator)
        return params
    for weights, biases in views:
        weights[:] = PLAIN[init](generator, *weights.shape)
        biases[:] = generator.standard_normal(len(biases)) if with_biases else 0
    return params


def _layer_output(weights: np.ndarray, biases: Any, activation: str, x: np.ndarray) -> np.ndarray:
    # Kernels, not BLAS, whose rounding may depend on its thread count.
    layers, params = flatten([weights], [biases])
    out = np.empty((len(x), len(weights)), np.float32)
    kernels.forward(params, kernels.topology(layers, [activation]), x, out)
    return out


def _steep_sizes(layers: Sequence[int], activations: Sequence[str], n: float) -> list[float]:
    """The deviation of each hidden layer's sums in the spread start."""
    hidden, sizes = layers[1:-1], []
    # A larger n can use a more folded range, the more so with few inputs. The numbers here are
    # empirical, and start from 1 at the usual n of 100.
    folds = min(max(n / 100, 1.0) ** (0.6 / layers[0]), 6.0)
    for layer, (width, activation) in enumerate(zip(hidden, activations, strict=False)):
        if not is_bounded(activation):
            sizes.append(1.0)
        elif layer == 0:  # More units share the inputs, so each can switch more sharply.
            sizes.append(min(max(width / 3, 2.0), 20.0))
        else:
            # Steep layers add folds, but many of them in a row make the gradient chaotic.
            added = folds if activation == "tanh" else folds - 1
            sizes.append(1 + added / math.sqrt(len(hidden) - 1))
    return sizes


def _decorrelate(weights: np.ndarray, x: np.ndarray) -> None:
    """Mix a layer's rows so that their sums on `x` are as uncorrelated as its rank allows."""
    for first in range(0, len(weights), BLOCK):
        block = weights[first : first + BLOCK]
        sums = (x - x.mean(axis=0)) @ block.T
        variances, axes = np.linalg.eigh(sums.T @ sums)
        roots = np.sqrt(variances.clip(0) / (variances.mean() + 1e-30) + RIDGE)
        block[:] = (axes / roots) @ (axes.T @ block)


def scale_on_pilot(
    views: list[tuple[np.ndarray, np.ndarray]], activations: Sequence[str], problem: Problem,
    hidden_sizes: Sequence[float], with_biases: bool, rng: np.random.Generator,
    decorrelate: bool = False,
) -> None:  # fmt: skip
    """Draw each layer, and scale it so that its sums on a pilot batch have a given deviation.

    So depth neither shrinks nor saturates the range. First-layer units switch at different inputs,
    and the outputs start at the size that suits the targets.
    """
    inputs, last, outputs = views[0][0].shape[1], len(views) - 1, len(views[-1][1])
    problem.check_outputs(outputs)
    centre, spread = problem.centre_and_spread()
    # The spread of the best code of n points for a Gaussian source.
    sizes = [*hidden_sizes, spread * math.sqrt(1 - max(problem.n, 2) ** (-2 / outputs))]
    rows = PILOT_ROWS if is_bounded(activations[:last] or activations) else UNBOUNDED_PILOT_ROWS
    x = rng.standard_normal((rows, inputs)).astype(np.float32)
    for layer, ((weights, biases), activation) in enumerate(zip(views, activations, strict=True)):
        width, size = len(weights), sizes[layer]
        weights[:] = rng.standard_normal(weights.shape)
        if decorrelate:
            _decorrelate(weights, x)
        sums = _layer_output(weights, None, "identity", x).astype(np.float64)
        # Only a bias can take the mean away.
        deviations = sums.std(axis=0) if with_biases else np.sqrt(np.mean(sums**2, axis=0))
        factor = size / np.where(deviations > LEAST_DEVIATION, deviations, 1.0)
        weights *= factor[:, None]
        biases[:] = 0
        if with_biases:
            biases[:] = -factor * sums.mean(axis=0) + (centre if layer == last else 0.0)
        if with_biases and layer == 0 and layer != last:
            # One switching point from each of `width` equally likely slices of the input: the
            # middle of its 16 draws. They are drawn in a little, toward where inputs are common.
            slices = np.sort(rng.standard_normal(16 * width))[8::16]
            biases += 0.75 * size * rng.permutation(slices) * np.sign(weights[:, 0])
        if layer < last:
            x = _layer_output(weights, biases, activation, x)
