"""A sequential test of an estimator's mean against exact values."""

import contextlib
import math
import random
import time
from collections.abc import Callable
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
from scipy.special import stdtrit

from spacefill.base import checks
from spacefill.base.seeds import key, seed_from
from spacefill.model.network import Network
from spacefill.spec.problem import Problem

from .cases import Case, exact_cases, telling_cases

Estimator = Callable[[Network, Problem, np.random.Generator], SupportsFloat]

ROUNDING = 1e-4  # A relative gap that float32 arithmetic may explain.
RESOLUTION = 0.005  # A case is passed as soon as its relative bias is known to be below this.
SUSPICION, PROOF = 1e-3, 1e-9  # Two-sided levels, for a first sample and an independent second.
FIRST_CALLS, TELLING_CALLS, DRAWN_CALLS = 8, 1024, 256
FEWEST_PROOF_CALLS, MOST_PROOF_CALLS = 256, 16_384


class Bias(NamedTuple):
    """An estimator's relative bias, and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:+.3%}, 95% interval {self.low:+.3%} to {self.high:+.3%}"


class _Sample:
    """An estimator's results on one case, as relative gaps from the exact SF."""

    def __init__(self, estimator: Estimator, case: Case, seed: int) -> None:
        self._estimator, self._case, self._net = estimator, case, case.network.copy()
        self._rng = np.random.default_rng(key(seed, str(case)))
        self._unused = self._rng.bit_generator.state
        self.gaps = np.empty(0)

    def grow_to(self, calls: int) -> "_Sample":
        arguments = self._net, self._case.problem, self._rng
        values = [float(self._estimator(*arguments)) for _ in range(calls - len(self.gaps))]
        self.gaps = np.append(self.gaps, np.array(values) / self._case.sf - 1)
        return self

    @property
    def stderr(self) -> float:
        return float(self.gaps.std(ddof=1)) / math.sqrt(len(self.gaps))

    def margin(self, level: float) -> float:
        return -float(stdtrit(len(self.gaps) - 1, level / 2)) * self.stderr

    def stands_out(self, level: float) -> bool:
        return bool(abs(self.gaps.mean()) > ROUNDING + self.margin(level))

    def is_settled(self) -> bool:
        """Whether the mean is about normal. Random results all alike may hide rare ones."""
        if np.ptp(self.gaps) == 0:
            return self._rng.bit_generator.state == self._unused
        skew = np.mean(((self.gaps - self.gaps.mean()) / self.gaps.std()) ** 3)
        return bool(len(self.gaps) > 200 * skew**2)

    def __str__(self) -> str:
        sf, gap = self._case.sf, self.gaps.mean()
        return (
            f"expected {sf:.7g} (the exact SF), but got {sf * (1 + gap):.7g} +- "
            f"{sf * self.stderr:.2g} as the mean of {len(self.gaps):,} calls: a bias of {gap:+.2%}"
        )


@np.errstate(invalid="ignore")
def _fault(estimator: Estimator, case: Case, seed: int, most: int) -> str | None:
    """Double a sample until it is precise or full. A gap in it must show again in a larger one."""
    sample, calls = _Sample(estimator, case, seed), FIRST_CALLS
    while calls <= most:
        gaps = sample.grow_to(calls).gaps
        if not np.isfinite(gaps).all():
            return f"expected {case.sf:.7g} (the exact SF), but got {gaps.sum()}"
        if sample.stands_out(SUSPICION):
            proof = _Sample(estimator, case, key(seed, f"proof {calls}"))
            proof.grow_to(max(8 * calls, FEWEST_PROOF_CALLS))
            while proof.stands_out(PROOF):
                if proof.is_settled() or len(proof.gaps) >= MOST_PROOF_CALLS:
                    return str(proof)
                proof.grow_to(2 * len(proof.gaps))
        elif abs(gaps.mean()) + sample.margin(SUSPICION) < RESOLUTION:
            return None
        calls *= 2
    return None


class _OutOfTime(BaseException):
    """Ends a search. Hypothesis would take an `Exception` for a failure, and shrink it."""


def _smallest_drawn_fault(
    estimator: Estimator, cases: Any, examples: int, seconds: float, seed: int
) -> tuple[Case, str] | None:
    hypothesis = checks.extra("hypothesis", "testing")
    verdicts: dict[str, str | None] = {}
    faults: list[tuple[Case, str]] = []
    deadline = math.inf

    def fails(case: Case) -> bool:
        nonlocal deadline
        if time.monotonic() > deadline:
            raise _OutOfTime
        if str(case) not in verdicts:
            verdicts[str(case)] = _fault(estimator, case, seed, DRAWN_CALLS)
        fault = verdicts[str(case)]
        if not faults and (fault or deadline == math.inf):  # Searching, then shrinking, begins.
            deadline = time.monotonic() + seconds
        if fault:
            faults.append((case, fault))
        return bool(fault)

    settings = hypothesis.settings(
        max_examples=examples, database=None, deadline=None, derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )  # fmt: skip
    with contextlib.suppress(hypothesis.errors.NoSuchExample, _OutOfTime):
        hypothesis.find(cases, fails, settings=settings, random=random.Random(seed))
    return min(faults, key=lambda fault: _size(fault[0]), default=None)


def _size(case: Case) -> tuple[int, int, int]:
    return len(case.network.params), case.problem.n, len(str(case))


def assert_unbiased(
    estimator: Estimator, *, cases: Any = None, examples: int = 50, seconds: float = 5, rng: Any = 0
) -> None:
    """Raise AssertionError, with a small failing case, if `estimator` is biased.

    `estimator(net, problem, rng)` returns one estimate of SF, from the NumPy generator `rng`. It is
    tried on fixed cases that expose the usual faults, and then on up to `examples` drawn from
    `exact_cases()`. A strategy of your own, as `cases`, replaces both. Drawing stops after
    `seconds`, as does shrinking.

    With the defaults, the false-alarm rate is under 1 in 10,000 for an unbiased estimator that is
    no more skewed than one target scored against one set. A bias under 0.01% passes as rounding.
    """
    __tracebackhide__ = True
    seed = seed_from(rng)
    fixed, cases = (telling_cases(), exact_cases()) if cases is None else ((), cases)
    examples, seconds = checks.whole("examples", examples), checks.real("seconds", seconds, 0)
    tried = ((case, _fault(estimator, case, seed, TELLING_CALLS)) for case in fixed)
    found = next((pair for pair in tried if pair[1]), None)
    if found := found or _smallest_drawn_fault(estimator, cases, examples, seconds, seed):
        raise AssertionError(
            f"the estimator is biased: {found[1]}. With rng={seed}, it fails on\n{found[0]}"
        )


def measure_bias(estimator: Estimator, *, calls: int = 100, rng: Any = 0) -> Bias:
    """The relative bias, as a mean over the fixed cases, from `calls` calls on each."""
    seed, calls = seed_from(rng), checks.whole("calls", calls, 2)
    samples = [_Sample(estimator, case, seed).grow_to(calls) for case in telling_cases()]
    value = float(np.mean([sample.gaps for sample in samples]))
    margin = math.hypot(*(sample.margin(0.05) for sample in samples)) / len(samples)
    return Bias(value, value - margin, value + margin)
