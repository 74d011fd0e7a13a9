"""Streams of independent terms whose mean is SF, from a network or from any callable."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.kernels.search.finder import plan, search_work
from spacefill.kernels.search.sets import nearest_in_sets
from spacefill.kernels.sf.estimators import small_shared_terms
from spacefill.kernels.vector.simd import LANES
from spacefill.model.network import Network, rows_per_call
from spacefill.model.units import standardized
from spacefill.spec.problem import Problem

from .generators import Function
from .targets import draw_sets, sampling_law

# These three keep memory to some tens of megabytes, however large the sample or n is.
MOST_TERMS_PER_CALL = MOST_ROWS_PER_SLICE = 2**16
MOST_CELLS_PER_SLICE = 2**23
ACTIVATION_WORK = 20  # A unit's activation costs about this many multiply-adds.
# A few seconds. A longer kernel call would hold up Ctrl-C and the progress bar.
MOST_WORK_PER_CALL = 4e11
Advance = Callable[[float], None]


def set_work(net: Network, n: int, targets: int) -> float:
    """About how many multiply-adds it takes to score `targets` against one set of n outputs."""
    forward = len(net.params) + ACTIVATION_WORK * sum(net.layers)
    return n * forward + search_work(n, targets, net.outputs)


def power_of_two_up_to(limit: int) -> int:
    """The largest power of two up to `limit`, or 1. Sobol sets are balanced only at such sizes."""
    return 2 ** (max(limit, 1).bit_length() - 1)


def targets_per_term(n: int, outputs: int = 1) -> int:
    """How many targets share one set of n outputs.

    More targets would gain a little precision on trained networks, and lose some on untrained ones.
    With many outputs, most noise is in the targets' norms, which a larger Sobol set evens out.
    """
    return power_of_two_up_to(min(max(n // 8, min(outputs, 512), 64), 1024))


@dataclass(frozen=True)
class Terms:
    """`draw(seed, stream, out, advance)` fills each row of `out` with a term for each size of set.

    It reports progress by calling `advance` with the number of new terms, which may be a fraction.
    """

    draw: Callable[[int, int, np.ndarray, Advance], None]
    columns: int
    per_call: int


def for_scoring(net: Network, problem: Problem) -> tuple[Network, Problem]:
    """The network and the problem, in the units that the problem measures distance in."""
    if net.kind or net.input_offset is not None:
        raise ValueError("this network takes raw data rows, not N(0, I), so it has no SF")
    checks.finite_array("params", net.params)
    return standardized(net, problem)


def network_terms(
    net: Network, problem: Problem, sizes: np.ndarray, targets: int, fresh: bool
) -> Terms:
    """Each term scores `targets` targets against one set, or just one target if `fresh`."""
    net, problem = for_scoring(net, problem)
    work = set_work(net, int(sizes[-1]), targets)
    least = 2 * LANES if fresh else 4  # The fewest terms that are worth a call.
    if least * work > MOST_WORK_PER_CALL:
        return sliced_terms(net, problem, sizes, targets, fresh)
    law = sampling_law(problem, net.outputs, targets, fresh)
    common: tuple[Any, Any, Any, Any, int] = net.params, net.topology, law, sizes, problem.power

    indexed = plan(int(sizes[-1]), targets, net.outputs)
    shared = kernels.shared_terms if indexed else small_shared_terms

    def draw(seed: int, stream: int, out: np.ndarray, advance: Advance) -> None:
        if fresh:
            kernels.fresh_terms(*common, seed, stream, out)
        else:
            shared(*common, targets, seed, stream, out)
        advance(len(out))

    return Terms(draw, len(sizes), min(rows_per_call(work, least), MOST_TERMS_PER_CALL))


def sliced_terms(
    net: Network | Function, problem: Problem, sizes: np.ndarray, targets: int, fresh: bool
) -> Terms:
    """The same terms by calling `net` on a slice of several sets at a time, in bounded memory."""
    problem.check_outputs(net.outputs)
    outputs_for, problem = standardized(net, problem)
    law, n = sampling_law(problem, net.outputs, targets, fresh), int(sizes[-1])
    rows = min(MOST_ROWS_PER_SLICE, MOST_CELLS_PER_SLICE // (net.inputs + net.outputs))
    sets = min(max(rows // n, 16), max(rows // targets, 1))
    span = min(max(rows // sets, 1), n)
    cuts = np.union1d(sizes, np.arange(0, n, span)).tolist()

    def draw(seed: int, stream: int, out: np.ndarray, advance: Advance) -> None:
        x = np.empty((len(out), span, net.inputs), np.float32)
        y = np.empty((len(out), targets, net.outputs), np.float32)
        weights = draw_sets(law, seed, stream, x, y)
        least = np.full(weights.shape, np.inf)
        for first, stop in itertools.pairwise(cuts):
            if first % span == 0:
                if first:
                    kernels.fill_normal(key(seed, f"slice {first}"), stream, x.reshape(-1))
                z = outputs_for(x.reshape(-1, net.inputs)).reshape(len(out), span, -1)
            offset = first % span
            points = checks.as_float32("the outputs", z[:, offset : offset + stop - first])
            np.minimum(least, _nearest(points, y), out=least)
            if stop in sizes:
                out[:, sizes == stop] = np.mean(weights * least ** (problem.power / 2), 1)[:, None]
            advance(len(out) * (stop - first) / n)

    return Terms(draw, len(sizes), sets)


def _nearest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's squared distance to the nearest point of the set with the same index."""
    squared, sets = np.empty(targets.shape[:2], np.float32), np.arange(len(points))
    nearest_in_sets(points, sets, targets, sets, squared.ravel(), np.empty(squared.size, np.int64))
    return squared


class Mean:
    """A running mean of terms and its standard error, in memory that does not grow."""

    def __init__(self, terms: Terms, seed: int) -> None:
        self._terms, self._seed, self._stream = terms, seed, 0
        self.count = 0
        self.value, self._squares = np.zeros(terms.columns), np.zeros(terms.columns)

    def extend_to(self, count: int, advance: Advance = lambda terms: None) -> "Mean":
        while self.count < count:
            added = min(count - self.count, self._terms.per_call)
            batch = np.empty((added, self._terms.columns))
            self._terms.draw(self._seed, self._stream, batch, advance)
            self._stream += 1
            batch[np.isinf(batch)] = np.nan  # An overflow spoils the mean, without warnings.
            # Chan's update, which avoids the cancellation of a plain sum of squares.
            mean = np.add.reduce(batch) / added
            batch -= mean
            shift = mean - self.value
            self.count += added
            between = shift**2 * (added - added**2 / self.count)
            self._squares += np.add.reduce(batch * batch) + between
            self.value += shift * (added / self.count)
        return self

    @property
    def stderr(self) -> np.ndarray:
        return np.sqrt(self._squares / (self.count - 1) / self.count)
