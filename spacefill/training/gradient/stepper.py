"""What every trainer that follows a gradient shares: running the descent kernel."""

import math
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.kernels.gradient import soap, updates
from spacefill.kernels.gradient.descent import descend_steps
from spacefill.kernels.runtime.ahead import compile_ahead
from spacefill.kernels.vector.simd import LANES
from spacefill.training.trainer import Advance, Arrays

from .optimizers import Trainable, rule_for


class Stepper:
    """An optimiser on a batch.

    `work` is about the multiply-adds in one update, and `clip` limits the gradient's norm.
    """

    def __init__(
        self, shape: Trainable, batch: Any, settings: Any, power: int, same_draws: bool,
        work: float, clip: float = math.inf,
    ) -> None:  # fmt: skip
        self.shape, self.batch, self.work = shape, batch, work
        self.rule = rule_for(settings, power, same_draws, clip)
        soaping = self.rule.kind == updates.SOAP
        self.blocks = soap.block_table(shape.topology) if soaping else shape.topology[:0]
        self.is_lipschitz = self.rule.kind == updates.LIPSCHITZ
        self.history_names = [n for n in updates.HISTORY if self.is_lipschitz or n != "lipschitz"]
        self.cost = work + soap.step_work(self.blocks)
        per_part = batch.scratch * LANES + len(shape.params)
        state = 3 * (updates.SLOT_COUNT + soaping * 2 * soap.MATRICES) * len(shape.params)
        checks.fits_in_memory("a step of descent", 4 * (batch.parts * per_part + state))
        compile_ahead(descend_steps, types=(type(batch), type(self.rule)))

    @property
    def gradients_per_update(self) -> int:
        if not self.is_lipschitz:
            return 1
        if self.rule.power == 1 and self.rule.smooth_secant:  # Its secant is on the squared loss.
            return 3
        return 1 if self.rule.same_draws else 2

    def run(self, state: Arrays, first: int, rates: np.ndarray, per_step: int = 1) -> Advance:
        """One update for each rate. History has a row for the first of each `per_step`."""
        new = {name: state[name].copy() for name in ("slots", "memory", "factors") if name in state}
        rows = np.empty((len(rates), len(updates.HISTORY)), np.float32)
        done = descend_steps(
            self.batch, self.rule, self.shape.topology, first, rates,
            float(self.work), self.blocks,
            new["slots"], new["memory"], new.get("factors", np.empty(0, np.float32)), rows,
        )  # fmt: skip
        history = {n: rows[:done:per_step, updates.HISTORY.index(n)] for n in self.history_names}
        failure = None
        if done < len(rates):
            cure = "rescale the data" if self.is_lipschitz else "lower the rate, or use lipschitz"
            failure = (
                f"diverged at step {(first + done) // per_step + 1}: the loss overflowed; {cure}"
            )
        return Advance(state | new, history, failure)

    def params(self, state: Arrays) -> np.ndarray:
        """On fixed rows, lipschitz keeps the parameters of least loss. Others keep their last."""
        slot = updates.BEST if self.is_lipschitz and self.rule.same_draws else updates.PARAMS
        return state["slots"][slot, : len(self.shape.params)]
