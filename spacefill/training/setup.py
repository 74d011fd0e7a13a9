"""What the GA and descent share: the lead-in, their draws, and each layer's sizes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.model.network import Network

from .trainer import Job

USUAL_SPREAD = 0.3  # Step sizes are stated for targets of this deviation.
# At power 1, a small, far group of rows pulls too weakly to draw any output to it.
LEAD_IN = 0.25


def with_lead_in(job: Job, settings: Any) -> Any:
    """Settings that square the distance at first, if a new network is to cover a table.

    A table with heavy tails gets no lead-in, since their squares would drag every output away.
    """
    problem = job.targets
    tabular = job.from_widths and problem.data is not None and problem.power == 1
    light_tails = problem.deviation == problem.centre_and_spread()[1]
    return settings.filled(lead_in=LEAD_IN if tabular and light_tails else 0.0)


def targets_per_set(n: int, most: int = 1024) -> int:
    """About one target for each output, as a power of two, which Sobol points need."""
    return min(max(1 << (n - 1).bit_length(), 128), most)


def proxy_pairs(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """The original's fixed, independent inputs and targets."""
    net, count = job.network, job.settings.n_pairs
    checks.fits_in_memory(f"{count:,} pairs", 16 * count * (net.inputs + net.outputs))
    x = np.empty((1, count, net.inputs), np.float32)
    y = np.empty((1, count, net.outputs), np.float32)
    kernels.draw_sets(kernels.target_law(job.targets, net.outputs), job.key("pairs"), 0, x, y)
    return x[0], y[0]


def by_layer(net: Network, sizes: Sequence[float]) -> np.ndarray:
    """An array like `params` with one size for each layer. Biases that are not trained get 0."""
    flat = np.empty_like(net.params)
    for (weights, biases), size in zip(net.split(flat), sizes, strict=True):
        weights[:], biases[:] = size, size if net.bias else 0
    return flat


def steepness(net: Network) -> float:
    """The typical deviation of what enters a first-layer unit."""
    weights = net.weights[0].astype(np.float64)
    return math.sqrt(np.mean(weights**2) * net.inputs)
