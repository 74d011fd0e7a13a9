"""Streams of independent terms whose mean is SF, from a network or from any callable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.kernels.vector.simd import LANES
from spacefill.model.network import Network, normal_draws, rows_per_call
from spacefill.spec.problem import Problem

from .targets import draw_sets, sampling_law

MOST_TERMS_PER_CALL = 2**16


def set_work(net: Network, n: int, targets: int) -> float:
    """About how many multiply-adds it takes to score `targets` against one set of n outputs."""
    forward = len(net.params) + 20 * sum(net.layers)
    return n * (forward + targets * (net.outputs + 1.0))


@dataclass(frozen=True)
class Terms:
    """`draw(seed, stream, out)` fills each row of `out` with a term for each size of set."""

    draw: Callable[[int, int, np.ndarray], None]
    columns: int
    per_call: int


def check_network(net: Network, problem: Problem) -> None:
    if net.input_offset is not None:
        raise ValueError("this network takes raw data rows, not N(0, I), so it has no SF")
    checks.finite_array("params", net.params)
    problem.check_outputs(net.outputs)


def network_terms(
    net: Network, problem: Problem, sizes: np.ndarray, targets: int, fresh: bool
) -> Terms:
    """Each term scores `targets` targets against one set, or just one target if `fresh`."""
    check_network(net, problem)
    law = sampling_law(problem, net.outputs, targets, fresh)
    common = net.params, net.topology, law, sizes, problem.power
    calls = rows_per_call(set_work(net, int(sizes[-1]), targets), 2 * LANES if fresh else 4)

    def draw(seed: int, stream: int, out: np.ndarray) -> None:
        if fresh:
            kernels.fresh_terms(*common, seed, stream, out)
        else:
            kernels.shared_terms(*common, targets, seed, stream, out)

    return Terms(draw, len(sizes), min(calls, MOST_TERMS_PER_CALL))


def callable_terms(
    generator: Callable[[np.ndarray], Any], inputs: int, problem: Problem, sizes: np.ndarray,
    targets: int, fresh: bool,
) -> Terms:  # fmt: skip
    """The same terms for a function from (rows, inputs) float32 to (rows, outputs)."""

    def outputs_for(x: np.ndarray, width: int | None) -> np.ndarray:
        z = checks.finite_rows("the generator's output", generator(x), width)
        if len(z) != len(x):
            raise ValueError(f"the generator returned {len(z)} rows for {len(x)} inputs")
        return z

    n, width = int(sizes[-1]), outputs_for(normal_draws(0, 2, inputs), None).shape[1]
    problem.check_outputs(width)
    checks.fits_in_memory(f"a set of {n:,} outputs", 16 * n * (inputs + width))
    law = sampling_law(problem, width, targets, fresh)
    spans = list(zip([0, *sizes[:-1]], sizes, strict=True))

    def draw(seed: int, stream: int, out: np.ndarray) -> None:
        x = np.empty((len(out), n, inputs), np.float32)
        y = np.empty((len(out), targets, width), np.float32)
        weights = draw_sets(law, seed, stream, x, y)
        z = outputs_for(x.reshape(-1, inputs), width).reshape(len(out), n, width)
        squared = np.empty((len(out), len(sizes), targets), np.float32)
        index = np.empty(targets, np.int64)
        for term in range(len(out)):
            for column, (first, stop) in enumerate(spans):
                kernels.nearest(z[term, first:stop], y[term], squared[term, column], index)
        least = np.minimum.accumulate(squared.astype(np.float64), axis=1)
        out[:] = np.mean(weights[:, None] * least ** (problem.power / 2), axis=2)

    return Terms(draw, len(sizes), max(1, min(2**16 // n, 1024)))


class Mean:
    """A running mean of terms and its standard error, in memory that does not grow."""

    def __init__(self, terms: Terms, seed: int) -> None:
        self._terms, self._seed, self._stream = terms, seed, 0
        self.count = 0
        self.value, self._squares = np.zeros(terms.columns), np.zeros(terms.columns)

    def extend_to(self, count: int) -> "Mean":
        while self.count < count:
            added = min(count - self.count, self._terms.per_call)
            batch = np.empty((added, self._terms.columns))
            self._terms.draw(self._seed, self._stream, batch)
            self._stream += 1
            batch[np.isinf(batch)] = np.nan  # An overflow spoils the mean, without warnings.
            # Chan's update, which avoids the cancellation of a plain sum of squares.
            mean = np.add.reduce(batch) / added
            batch -= mean
            shift, self.count = mean - self.value, self.count + added
            self._squares += np.add.reduce(batch * batch) + shift**2 * (
                added - added**2 / self.count
            )
            self.value += shift * (added / self.count)
        return self

    @property
    def stderr(self) -> np.ndarray:
        return np.sqrt(self._squares / (self.count - 1) / self.count)
