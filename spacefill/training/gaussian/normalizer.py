"""What the two Gaussianizers share: regular validation, and a verdict from held-out rows."""

from abc import abstractmethod
from typing import Any

import numpy as np

from spacefill.measure.normality import Report
from spacefill.model.network import Network
from spacefill.training.gradient.schedule import rates
from spacefill.training.gradient.stepper import Stepper
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, Verdict, next_multiple

KEPT_ROWS = 2000


class Normalizer(Trainer):
    """`at_boundary` judges the network on validation rows, `checks` times in a run."""

    checks = 25

    def __init__(self, job: Job, stepper: Stepper) -> None:
        super().__init__(job)
        self.stepper, self.evaluations_per_step = stepper, stepper.gradients_per_update

    @abstractmethod
    def report(self, state: Arrays, net: Any) -> Report | None:
        """The report on held-out rows, or None if their outputs overflow."""

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        return self.stepper.run(state, step, rates(self.job.settings, step, count, self.steps))

    def boundary(self, step: int) -> int:
        return next_multiple(step, -(-self.steps // self.checks))

    def held_out(self) -> np.ndarray:
        return self.job.arrays["held_out"][:KEPT_ROWS].copy()

    def review(self, state: Arrays, best: Network) -> Verdict:
        report = self.report(state, best)
        if report is None:
            return Verdict("diverged", "diverged: the outputs overflow; lower the rate")
        if report.gaussian is False:
            return Verdict("inadequate", "the result is not Gaussian; see the report", report)
        return Verdict(report=report)
