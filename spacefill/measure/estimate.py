"""Unbiased estimates of SF, with standard errors.

An estimate is the mean of independent *terms*. Each term scores some targets against one set of n
outputs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key, seed_from
from spacefill.model.network import Network
from spacefill.spec.problem import MAX_N, Problem, as_problem

from .generators import Function, Generator, as_generator
from .range_distance import range_terms
from .terms import (
    Mean,
    Terms,
    network_terms,
    power_of_two_up_to,
    set_work,
    sliced_terms,
    targets_per_term,
)

METHODS = ("shared", "fresh")
Callback = Callable[[int, int], object]
# Terms can be skewed, and Student's interval needs about this many to cover as it should.
WANTED_TERMS = 256
LARGEST_PILOT = 2**16  # This many terms estimate the variance well enough.
MOST_TARGETS = 10**12  # Hours of work even for a tiny network, so more is taken for a mistake.
DEFAULT_WORK = 2e10  # The multiply-adds of a default estimate: a fraction of a second.
# Each coordinate of a target adds to the relative precision, so many outputs need fewer targets.
DEFAULT_COORDINATES = 10**7
COSTLY_TARGETS = 4096  # The default where each target needs its own set or its own search.


@dataclass(frozen=True)
class Estimate:
    """An estimate of SF, as `estimate_sf` returns it. `float(estimate)` is its value.

    Attributes
    ----------
    value, stderr : float
        The estimate and its standard error.
    n_targets : int
        The targets that were scored.
    replicates : int
        The independent terms that `value` is the mean of.
    method : {"shared", "fresh", "search"}
        The estimator. The last is for n = infinity.
    seed : int
        Pass it as `rng` to repeat the estimate.
    upper : bool
        True for n = infinity, where the search for the nearest output can only overestimate.
    """

    value: float
    stderr: float
    n_targets: int
    replicates: int
    method: str
    seed: int
    upper: bool = False

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for SF, from Student's t.

        Parameters
        ----------
        level : float
            The probability that it holds the true value.

        Returns
        -------
        low, high : float
        """
        from scipy.special import stdtrit

        quantile = stdtrit(self.replicates - 1, (1 + checks.real("level", level, 0, 1)) / 2)
        margin = float(quantile) * self.stderr
        return self.value - margin, self.value + margin

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        text = f"{self.value:.5g} +- {self.stderr:.2g}"
        return f"{text} (upper estimate)" if self.upper else text


@dataclass(frozen=True)
class Curve:
    """SF against n, as `sf_curve` returns it.

    Attributes
    ----------
    n : ndarray of int
        The sizes, in rising order.
    value, stderr : ndarray
        SF and its standard error at each. All share their draws, so the errors are correlated.
    seed : int
        Pass it as `rng` to repeat the curve.
    """

    n: np.ndarray
    value: np.ndarray
    stderr: np.ndarray
    seed: int


def estimate_sf(
    net: Generator,
    problem: Problem | None = None,
    method: str = "shared",
    n_targets: int | None = None,
    rng: Any = None,
    *,
    rtol: float | None = None,
    inputs: int | None = None,
    callback: Callback | None = None,
) -> Estimate:
    """Estimate SF without bias.

    Parameters
    ----------
    net : Network, torch module or callable
        A function maps float32 arrays of shape (rows, inputs) to rows of outputs.
    problem : Problem, optional
        By default, `Problem()`.
    method : {"shared", "fresh"}
        "shared" scores many evenly spread targets against each set of n outputs. "fresh" is the
        original's estimator, in which each target is independent and has its own set.
    n_targets : int, optional
        The targets to score, rounded up to whole sets. By default, fewer for a costly network.
        With `rtol`, it is the least number.
    rng : int or numpy.random.Generator, optional
    rtol : float, optional
        Let a pilot run size the sample, so that `stderr <= rtol * value` nearly always.
    inputs : int, optional
        The number of inputs, which a module or a function needs.
    callback : callable, optional
        `callback(done, total)` is told how many targets have been scored.

    Returns
    -------
    Estimate

    Examples
    --------
    This network always outputs 0, so its SF at power 2 is the targets' total variance.

    >>> problem = sf.Problem(power=2, scale=1, clip=None)
    >>> estimate = sf.estimate_sf(sf.Network((1, 3)), problem, rtol=0.001)
    >>> round(estimate.value, 1)
    3.0
    """
    problem, net = as_problem(problem), as_generator(net, inputs)
    sizes = sizes_of(problem)
    per_term, count = sample_size(net, problem, sizes, method, n_targets, rtol is not None)
    terms = terms_of(net, problem, sizes, method, per_term)
    return estimates_from(terms, per_term, count, problem, method, rng, rtol, callback)[0]


def sizes_of(problem: Problem) -> np.ndarray:
    """The problem's n, as the array of set sizes that `terms_of` takes. Infinity uses none."""
    return np.array([1 if problem.n == math.inf else problem.n])


def estimates_from(
    terms: Terms,
    per_term: int,
    count: int,
    problem: Problem,
    method: str,
    rng: Any,
    rtol: float | None,
    callback: Callback | None,
) -> list[Estimate]:
    """An estimate for each column of `count` terms, or of as many as `rtol` needs for the first."""
    seed, progress = seed_from(rng), _Progress(callback, per_term)
    if rtol is not None:
        checks.real("rtol", rtol, 1e-6, 1)
        pilot = Mean(terms, key(seed, "pilot"))
        count = _count_for(rtol, pilot, max(count, WANTED_TERMS), progress)
    mean = progress.extend(Mean(terms, key(seed, "estimate")), count)
    upper = problem.n == math.inf
    method = "search" if upper else method
    return [
        Estimate(value, stderr, mean.count * per_term, mean.count, method, seed, upper)
        for value, stderr in zip(mean.value.tolist(), mean.stderr.tolist(), strict=True)
    ]


def sf_curve(
    net: Generator,
    problem: Problem | None = None,
    sizes: Sequence[int] | None = None,
    *,
    method: str = "shared",
    n_targets: int | None = None,
    rng: Any = None,
    inputs: int | None = None,
    callback: Callback | None = None,
) -> Curve:
    """Estimate SF for many n, at the cost of the largest.

    Parameters
    ----------
    net, problem
        As for `estimate_sf`. The problem's n must be finite.
    sizes : sequence of int, optional
        The values of n. By default, up to 25 geometric steps from 1 to `problem.n`.
    method, n_targets, rng, inputs, callback
        As for `estimate_sf`.

    Returns
    -------
    Curve

    Examples
    --------
    >>> curve = sf.sf_curve(sf.Network.random((2, 10, 2)), sizes=[1, 10, 100])
    >>> bool(curve.value[0] > curve.value[1] > curve.value[2])
    True
    """
    problem, seed = as_problem(problem), seed_from(rng)
    if problem.n == math.inf:
        raise ValueError("a curve needs a finite n")
    if sizes is None:
        sizes = np.geomspace(1, problem.n, 25).round().astype(int).tolist()
    listed = checks.real_array("sizes", sizes).ravel().tolist()
    rising = np.unique([checks.whole("each size", size, 1, MAX_N) for size in listed])
    net = as_generator(net, inputs)
    per_term, count = sample_size(net, problem, rising, method, n_targets, open_ended=False)
    terms = terms_of(net, problem, rising, method, per_term)
    mean = _Progress(callback, per_term).extend(Mean(terms, key(seed, "estimate")), count)
    return Curve(rising, mean.value, mean.stderr, seed)


def sample_size(
    net: Network | Function, problem: Problem, sizes: np.ndarray, method: str,
    n_targets: int | None, open_ended: bool,
) -> tuple[int, int]:  # fmt: skip
    """The targets in each term, and the number of terms. An `open_ended` sample may grow."""
    if open_ended and n_targets is None:
        n_targets = 16 * WANTED_TERMS
    fresh = checks.choice("method", method, METHODS) == "fresh"
    infinite = problem.n == math.inf
    per_term = 1 if fresh or infinite else targets_per_term(int(sizes[-1]), net.outputs)
    wanted_terms = WANTED_TERMS * (4 if net.outputs == 1 else 1)  # One output skews terms most.
    if n_targets is not None:
        n_targets = checks.whole("n_targets", n_targets, 2, MOST_TARGETS)
        if not open_ended:
            per_term = min(per_term, power_of_two_up_to(n_targets // wanted_terms))
    elif infinite:
        n_targets = COSTLY_TARGETS
    elif isinstance(net, Network):
        # These limits count terms. Costly terms shrink until the fewest are affordable.
        fewest, most = (COSTLY_TARGETS, 65_536) if fresh else (64, 4096)
        while per_term > 64 and fewest * set_work(net, int(sizes[-1]), per_term) > DEFAULT_WORK:
            per_term //= 2
        affordable = DEFAULT_WORK / set_work(net, int(sizes[-1]), per_term)
        if not fresh:
            affordable = min(affordable, DEFAULT_COORDINATES / (per_term * net.outputs))
        n_targets = per_term * int(min(max(affordable, fewest), most))
    else:
        n_targets = COSTLY_TARGETS if fresh else wanted_terms * per_term
    return per_term, max(2, math.ceil(n_targets / per_term))


def terms_of(
    net: Network | Function, problem: Problem, sizes: np.ndarray, method: str, per_term: int
) -> Terms:
    """The stream of terms that suits the network and the problem."""
    if problem.n == math.inf:
        if not isinstance(net, Network):
            raise ValueError("a module or a function needs a finite n; n = inf needs a Network")
        return range_terms(net, problem)
    if isinstance(net, Network):
        return network_terms(net, problem, sizes, per_term, method == "fresh")
    return sliced_terms(net, problem, sizes, per_term, method == "fresh")


class _Progress:
    """Tells a callback how many targets have been scored, of those planned so far."""

    def __init__(self, callback: Callback | None, per_term: int) -> None:
        self._callback, self.per_term, self._done, self._planned = callback, per_term, 0.0, 0

    def extend(self, mean: Mean, count: int, later: int = 0) -> Mean:
        """Bring `mean` to `count` terms, when `later` more are expected to follow."""
        if self._callback is None:
            return mean.extend_to(count)
        self._planned = round(self._done) + max(count - mean.count, 0) + later
        return mean.extend_to(count, self._advance)

    def _advance(self, terms: float) -> None:
        self._done += terms
        if self._callback:
            self._callback(round(self._done * self.per_term), self._planned * self.per_term)


def _count_for(rtol: float, pilot: Mean, least: int, progress: _Progress) -> int:
    """The terms that `rtol` needs. A separate pilot decides, since stopping early would bias."""

    def needed() -> int:
        relative = pilot.stderr[0] / pilot.value[0] if pilot.value[0] > 0 else 0.0
        # The margin covers the noise in the pilot's variance, and in the sample's own.
        count = math.ceil(pilot.count * (relative / rtol) ** 2 * (1.2 + 20 / pilot.count**0.5))
        if count * progress.per_term > MOST_TARGETS:
            raise ValueError(f"`rtol={rtol:g}` would take over {MOST_TARGETS:.0e} targets")
        return max(count, least)

    progress.extend(pilot, least, least)
    # The pilot grows while it is a small part of the whole cost, since that narrows the margin.
    while needed() > 8 * pilot.count and pilot.count < LARGEST_PILOT:
        progress.extend(pilot, 2 * pilot.count, needed())
    return needed()
