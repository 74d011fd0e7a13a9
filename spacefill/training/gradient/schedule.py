"""The defaults and the schedule of rates that every trainer with an optimiser shares."""

from typing import Any

import numpy as np

from spacefill.spec.optimizers import OPTIMIZERS

from .optimizers import cosine, rule_for


def with_optimizer(s: Any, rate: float, same_draws: bool = False) -> Any:
    """Settings with the optimiser's defaults filled in. `rate` is the one that suits the job."""
    rule, finds_rate = rule_for(s, 2, same_draws), "rate" not in OPTIMIZERS[s.optimizer].takes
    schedule = "constant" if same_draws and finds_rate else "cosine"
    return s.filled(rate=rate, momentum=rule.momentum, smoothing=rule.smoothing, schedule=schedule)


def rates(s: Any, step: int, count: int, length: int) -> np.ndarray:
    """The rates of `count` steps from `step` on, in a schedule of `length` steps."""
    peak = OPTIMIZERS[s.optimizer].rate if s.rate is None else s.rate
    steps = np.arange(step, step + count)
    return peak * (cosine(steps, length) if s.schedule == "cosine" else np.ones(count))
