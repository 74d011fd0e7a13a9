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

from .range_distance import range_terms
from .terms import Mean, Terms, callable_terms, network_terms, set_work

METHODS = ("shared", "fresh")
Generator = Network | Callable[[np.ndarray], Any]
# More targets per set would gain a little on trained networks, and lose on untrained ones.
MOST_TARGETS_PER_SET = 64
# Terms can be skewed, and Student's interval needs about this many to cover as it should.
WANTED_TERMS = 256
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
        return self.value - float(quantile) * self.stderr, self.value + float(
            quantile
        ) * self.stderr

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
) -> Estimate:
    """Estimate SF without bias.

    "shared" scores evenly spread targets against each set of n outputs. "fresh" is the original's
    estimator: independent targets, each with its own set. `n_targets` is the total, rounded up to
    whole sets. With `rtol`, sampling goes on until stderr <= rtol * value.

    `net` may be any function from (rows, inputs) float32 arrays to rows, if `inputs` is given.
    """
    problem, seed = as_problem(problem), seed_from(rng)
    sizes = np.array([1 if problem.n == math.inf else problem.n])
    if rtol is not None:
        checks.real("rtol", rtol, 1e-6, 1)
        n_targets = WANTED_TERMS * MOST_TARGETS_PER_SET // 4 if n_targets is None else n_targets
    terms, per_term, count = _plan(net, problem, sizes, method, n_targets, inputs, rtol is not None)
    mean = Mean(terms, key(seed, "estimate"))
    if rtol is None:
        mean.extend_to(count)
    else:
        _reach(mean, Mean(terms, key(seed, "pilot")), count, rtol, MOST_TARGETS // per_term)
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
) -> Curve:
    """SF for many n at the cost of the largest. `sizes` defaults to steps from 1 to problem.n."""
    problem, seed = as_problem(problem), seed_from(rng)
    if problem.n == math.inf:
        raise ValueError("a curve needs a finite n")
    if sizes is None:
        sizes = np.geomspace(1, problem.n, 25).round().astype(int).tolist()
    listed = checks.real_array("sizes", sizes).ravel().tolist()
    rising = np.unique([checks.whole("each size", size, 1, MAX_N) for size in listed])
    terms, _, count = _plan(net, problem, rising, method, n_targets, inputs, False)
    mean = Mean(terms, key(seed, "estimate")).extend_to(count)
    return Curve(rising, mean.value, mean.stderr, seed)


def _plan(
    net: Generator, problem: Problem, sizes: np.ndarray, method: str, n_targets: int | None,
    inputs: int | None, open_ended: bool,
) -> tuple[Terms, int, int]:  # fmt: skip
    """The source of terms, the targets in each term, and the number of terms."""
    fresh = checks.choice("method", method, METHODS) == "fresh"
    endless, is_network = problem.n == math.inf, isinstance(net, Network)
    if not is_network and (not callable(net) or inputs is None or endless):
        raise ValueError(
            "net must be a Network, or a callable with its input size as inputs= and a finite n"
        )
    most = 1 if fresh or endless else MOST_TARGETS_PER_SET
    if n_targets is None:
        work = set_work(net, int(sizes[-1]), most) if isinstance(net, Network) else 1e8
        fewest, plenty = (4096, 65_536) if fresh else (64, 4096)
        n_targets = 4096 if endless else most * int(min(max(2e10 / work, fewest), plenty))
        per_term = most
    else:
        n_targets = checks.whole("n_targets", n_targets, 2, MOST_TARGETS)
        per_term = min(most, 1 << max(n_targets // WANTED_TERMS, 1).bit_length() - 1)
        per_term = most if open_ended else per_term
    if not isinstance(net, Network):
        terms = callable_terms(net, checks.whole("inputs", inputs), problem, sizes, per_term, fresh)
    elif endless:
        terms = range_terms(net, problem)
    else:
        terms = network_terms(net, problem, sizes, per_term, fresh)
    return terms, per_term, max(2, -(-n_targets // per_term))


def _reach(mean: Mean, pilot: Mean, least: int, rtol: float, most: int) -> None:
    """Stopping when a sample's own error looks small would bias it, so a pilot sets its size."""

    def needed(sample: Mean) -> int:
        relative = sample.stderr[0] / sample.value[0] if sample.value[0] > 0 else 0.0
        count = math.ceil(sample.count * (relative / rtol) ** 2)
        if count > most:
            raise ValueError(f"rtol={rtol:g} would take over {MOST_TARGETS:.0e} targets")
        return count

    pilot.extend_to(max(least, WANTED_TERMS))
    pilot.extend_to(needed(pilot) // 8)
    # The margin makes it unusual that the sample must be topped up.
    mean.extend_to(max(least, WANTED_TERMS, math.ceil(needed(pilot) * 1.5)))
    while needed(mean) > mean.count:
        mean.extend_to(math.ceil(needed(mean) * 1.1))
