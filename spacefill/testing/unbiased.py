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

from .cases import Case, exact_cases, fixed_cases

Estimator = Callable[[Network, Problem, np.random.Generator], SupportsFloat]

ROUNDING = 1e-4  # A relative error that float32 arithmetic may explain.
RESOLUTION = 0.005  # A case is passed as soon as its relative bias is known to be below this.
# Two-sided significance levels: one screens a first sample, and an independent second must confirm.
SCREENING_LEVEL, CONFIRMING_LEVEL = 1e-3, 1e-9
# A first sample doubles from the fewest calls to the most. Fixed cases are few, so each gets more.
FEWEST_CALLS, MOST_FIXED_CALLS, MOST_DRAWN_CALLS = 8, 1024, 256
# The second sample is large, since Student's t holds at so strict a level only for a normal mean.
FEWEST_CONFIRMING_CALLS, MOST_CONFIRMING_CALLS = 256, 16_384
# Cochran's rule asks for 25 calls for each unit of squared skewness at a level of 5%. Our level is
# far stricter, and so needs more.
CALLS_PER_SQUARED_SKEW = 200


class Bias(NamedTuple):
    """An estimator's relative bias, as `measure_bias` returns it.

    Attributes
    ----------
    value : float
        The mean of estimate / exact SF - 1.
    low, high : float
        The ends of its 95% interval.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:+.3%}, 95% interval {self.low:+.3%} to {self.high:+.3%}"


class _Sample:
    """An estimator's results on one case, as errors relative to the exact SF."""

    def __init__(self, estimator: Estimator, case: Case, seed: int) -> None:
        self._estimator, self._case, self._net = estimator, case, case.network.copy()
        self._rng = np.random.default_rng(key(seed, str(case)))
        self._first_state = self._rng.bit_generator.state
        self.errors = np.empty(0)

    def grow_to(self, calls: int) -> "_Sample":
        arguments = self._net, self._case.problem, self._rng
        values = [float(self._estimator(*arguments)) for _ in range(calls - len(self.errors))]
        self.errors = np.append(self.errors, np.array(values) / self._case.sf - 1)
        return self

    @property
    def stderr(self) -> float:
        return float(self.errors.std(ddof=1)) / math.sqrt(len(self.errors))

    def margin(self, level: float) -> float:
        return -float(stdtrit(len(self.errors) - 1, level / 2)) * self.stderr

    def is_significant(self, level: float) -> bool:
        return bool(abs(self.errors.mean()) > ROUNDING + self.margin(level))

    def has_normal_mean(self) -> bool:
        """Whether the mean is about normal.

        Identical results pass only if the estimator drew nothing, since they could hide rare ones.
        """
        if np.ptp(self.errors) == 0:
            return self._rng.bit_generator.state == self._first_state
        skew = np.mean(((self.errors - self.errors.mean()) / self.errors.std()) ** 3)
        return bool(len(self.errors) > CALLS_PER_SQUARED_SKEW * skew**2)

    def __str__(self) -> str:
        sf, bias, calls = self._case.sf, self.errors.mean(), len(self.errors)
        return (
            f"expected {sf:.7g} (the exact SF), but got {sf * (1 + bias):.7g} +- "
            f"{sf * self.stderr:.2g} as the mean of {calls:,} calls: a bias of {bias:+.2%}"
        )


@np.errstate(invalid="ignore")
def _fault(estimator: Estimator, case: Case, seed: int, most: int) -> str | None:
    """What is wrong on this case, if anything. A bias must show again in a second sample."""
    sample, calls = _Sample(estimator, case, seed), FEWEST_CALLS
    while calls <= most:
        errors = sample.grow_to(calls).errors
        if not np.isfinite(errors).all():
            return f"expected {case.sf:.7g} (the exact SF), but got {errors.sum()}"
        if sample.is_significant(SCREENING_LEVEL):
            second = _Sample(estimator, case, key(seed, f"proof {calls}"))
            second.grow_to(max(8 * calls, FEWEST_CONFIRMING_CALLS))
            while second.is_significant(CONFIRMING_LEVEL):
                if second.has_normal_mean() or len(second.errors) >= MOST_CONFIRMING_CALLS:
                    return str(second)
                second.grow_to(2 * len(second.errors))
        elif abs(errors.mean()) + sample.margin(SCREENING_LEVEL) < RESOLUTION:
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
            verdicts[str(case)] = _fault(estimator, case, seed, MOST_DRAWN_CALLS)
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
    """Test an estimator of SF against exact values.

    It is tried on fixed cases that expose the usual faults, and then on cases drawn from
    `exact_cases()`. With the defaults, the false-alarm rate is under 1 in 10,000 for an unbiased
    estimator that is no more skewed than one target scored against one set. A bias under 0.01%
    passes as rounding.

    Parameters
    ----------
    estimator : callable
        `estimator(net, problem, rng)` returns one estimate, drawn from the NumPy generator `rng`.
    cases : Hypothesis strategy of Case, optional
        It replaces both the fixed and the drawn cases.
    examples : int
        The most cases to draw.
    seconds : float
        The most time for drawing cases, and again for shrinking one that fails.
    rng : int, numpy.random.Generator or None

    Raises
    ------
    AssertionError
        If the estimator is biased. The message ends in code that makes a small failing case.

    Examples
    --------
    >>> from spacefill.testing import assert_unbiased
    >>> def too_high(net, problem, rng):
    ...     return 1.1 * sf.estimate_sf(net, problem, n_targets=64, rng=rng).value
    >>> assert_unbiased(too_high)
    Traceback (most recent call last):
    AssertionError: the estimator is biased: ...
    """
    __tracebackhide__ = True
    seed = seed_from(rng)
    fixed, cases = (fixed_cases(), exact_cases()) if cases is None else ((), cases)
    examples, seconds = checks.whole("examples", examples), checks.real("seconds", seconds, 0)
    tried = ((case, _fault(estimator, case, seed, MOST_FIXED_CALLS)) for case in fixed)
    found = next(((case, fault) for case, fault in tried if fault), None)
    found = found or _smallest_drawn_fault(estimator, cases, examples, seconds, seed)
    if found:
        case, fault = found
        raise AssertionError(
            f"the estimator is biased: {fault}. With rng={seed}, it fails on\n{case}"
        )


def measure_bias(estimator: Estimator, *, calls: int = 100, rng: Any = 0) -> Bias:
    """An estimator's relative bias, as a mean over the fixed cases.

    Parameters
    ----------
    estimator, rng
        As for `assert_unbiased`.
    calls : int
        Calls of the estimator on each case.

    Returns
    -------
    Bias
    """
    seed, calls = seed_from(rng), checks.whole("calls", calls, 2)
    samples = [_Sample(estimator, case, seed).grow_to(calls) for case in fixed_cases()]
    value = float(np.mean([sample.errors for sample in samples]))
    margin = math.hypot(*(sample.margin(0.05) for sample in samples)) / len(samples)
    return Bias(value, value - margin, value + margin)
