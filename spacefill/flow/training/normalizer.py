"""What the two Gaussianizers share: their rows, and steps on one schedule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill.training.gradient.schedule import rates
from spacefill.training.gradient.stepper import Stepper
from spacefill.training.task import Task
from spacefill.training.trainer import Advance, Arrays, Job, Trainer

KEPT_ROWS = 2000  # Of those held out, for pictures.


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(Task):
    """Rows to map to N(0, I). Those that are held out are raw."""

    training: np.ndarray
    validation: np.ndarray
    held_out: np.ndarray

    def result_fields(self) -> dict[str, Any]:
        return {"held_out": self.held_out[:KEPT_ROWS].copy()}


class Normalizer(Trainer):
    def __init__(self, job: Job, stepper: Stepper) -> None:
        super().__init__(job)
        self.stepper, self.evaluations_per_step = stepper, stepper.gradients_per_update

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        return self.stepper.run(state, step, rates(self.job.settings, step, count, self.steps))
