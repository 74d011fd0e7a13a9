"""Unbiased estimates of SF, with standard errors."""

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
from .terms import Mean, Terms, network_terms, set_work, sliced_terms, targets_per_term

METHODS = ("shared", "fresh")
Callback = Callable[[int, int], object]
# Terms can be skewed, and Student's interval needs about this many to cover as it should.
WANTED_TERMS = 256
LARGEST_PILOT = 2**16
MOST_TARGETS = 10**12


@dataclass(frozen=True)
class Estimate:
    """An estimate of SF from `replicates` independent terms.

    `upper` marks n = infinity, where the search for the nearest output can only overestimate.
    """

    value: float
    stderr: float
    n_targets: int
    replicates: int
    method: str
    seed: int
    upper: bool = False

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's confidence interval."""
        from scipy.special import stdtrit

        quantile = stdtrit(self.replicates - 1, (1 + checks.real("level", level, 0, 1)) / 2)
        margin = float(quantile) * self.stderr
        return self.value - margin, self.value + margin

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.5g} +- {self.stderr:.2g}" + " (upper estimate)" * self.upper


@dataclass(frozen=True)
class Curve:
    """SF at each of `n`, all from the same draws, so that the errors are correlated."""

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

    "shared" scores evenly spread targets against each set of n outputs. "fresh" is the original's
    estimator: independent targets, each with its own set. `n_targets` is the total, rounded up to
    whole sets. With `rtol`, a pilot sizes the sample so that stderr <= rtol * value nearly always.

    With `inputs`, `net` may be a PyTorch module, or any function from (rows, inputs) float32 arrays
    to rows. `callback(done, total)` is told how many targets have been scored.
    """
    problem, seed = as_problem(problem), seed_from(rng)
    sizes = np.array([1 if problem.n == math.inf else problem.n])
    if rtol is not None:
        checks.real("rtol", rtol, 1e-6, 1)
        n_targets = 16 * WANTED_TERMS if n_targets is None else n_targets
    source = as_generator(net, inputs)
    terms, per_term, count = _plan(source, problem, sizes, method, n_targets, rtol is not None)
    tally = _Tally(callback, per_term)
    if rtol is not None:
        count = _count_for(rtol, Mean(terms, key(seed, "pilot")), max(count, WANTED_TERMS), tally)
    mean = tally.extend(Mean(terms, key(seed, "estimate")), count)
    value, stderr = float(mean.value[0]), float(mean.stderr[0])
    upper = problem.n == math.inf
    method = "search" if upper else method
    return Estimate(value, stderr, mean.count * per_term, mean.count, method, seed, upper)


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
    """SF for many n at the cost of the largest. `sizes` defaults to steps from 1 to problem.n."""
    problem, seed = as_problem(problem), seed_from(rng)
    if problem.n == math.inf:
        raise ValueError("a curve needs a finite n")
    if sizes is None:
        sizes = np.geomspace(1, problem.n, 25).round().astype(int).tolist()
    listed = checks.real_array("sizes", sizes).ravel().tolist()
    rising = np.unique([checks.whole("each size", size, 1, MAX_N) for size in listed])
    source = as_generator(net, inputs)
    terms, per_term, count = _plan(source, problem, rising, method, n_targets, False)
    mean = _Tally(callback, per_term).extend(Mean(terms, key(seed, "estimate")), count)
    return Curve(rising, mean.value, mean.stderr, seed)


def _plan(
    net: Network | Function, problem: Problem, sizes: np.ndarray, method: str,
    n_targets: int | None, open_ended: bool,
) -> tuple[Terms, int, int]:  # fmt: skip
    """The source of terms, the targets in each term, and the number of terms."""
    fresh, endless = checks.choice("method", method, METHODS) == "fresh", problem.n == math.inf
    per_term = 1 if fresh or endless else targets_per_term(int(sizes[-1]))
    wanted = WANTED_TERMS * (4 if net.outputs == 1 else 1)  # Gaps on a line are the most skewed.
    if n_targets is not None:
        n_targets = checks.whole("n_targets", n_targets, 2, MOST_TARGETS)
        if not open_ended:
            per_term = min(per_term, 1 << max(n_targets // wanted, 1).bit_length() - 1)
    elif isinstance(net, Network):
        work = set_work(net, int(sizes[-1]), per_term)
        fewest, plenty = (4096, 65_536) if fresh else (64, 4096)
        n_targets = 4096 if endless else per_term * int(min(max(2e10 / work, fewest), plenty))
    else:
        n_targets = 4096 if fresh else wanted * per_term
    if isinstance(net, Network) and endless:
        terms = range_terms(net, problem)
    elif isinstance(net, Network):
        terms = network_terms(net, problem, sizes, per_term, fresh)
    elif endless:
        raise ValueError("a module or a function needs a finite n; n = inf needs a Network")
    else:
        terms = sliced_terms(net, problem, sizes, per_term, fresh)
    return terms, per_term, max(2, -(-n_targets // per_term))


class _Tally:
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


def _count_for(rtol: float, pilot: Mean, least: int, tally: _Tally) -> int:
    """A sample whose own error set its size would be biased, so a separate pilot sets it."""

    def needed() -> int:
        relative = pilot.stderr[0] / pilot.value[0] if pilot.value[0] > 0 else 0.0
        # The margin covers the noise in the pilot's variance, and in the sample's own.
        count = math.ceil(pilot.count * (relative / rtol) ** 2 * (1.2 + 20 / pilot.count**0.5))
        if count * tally.per_term > MOST_TARGETS:
            raise ValueError(f"`rtol={rtol:g}` would take over {MOST_TARGETS:.0e} targets")
        return max(count, least)

    tally.extend(pilot, least, least)
    while needed() > 8 * pilot.count and pilot.count < LARGEST_PILOT:
        tally.extend(pilot, 2 * pilot.count, needed())
    return needed()
