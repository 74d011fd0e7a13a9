"""Trainers that are told their losses: by the caller's function, or in the caller's own loop."""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from spacefill.kernels.genetic.tasks import ToldTask
from spacefill.kernels.runtime.jit import read_only
from spacefill.model.network import Network
from spacefill.training.task import Verdict
from spacefill.training.tasks.own_loss import checked_losses
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, joined

from .classic import Classic

Pressures = tuple[float, float] | None
SEEDS = 2**31  # The caller's loss gets a seed under this, which any random generator accepts.
# The classic algorithm's mutations grow while this share of specimens beats the last median.
WANTED_SUCCESS = 0.55
CLASSIC_SIZES = 1e-4, 10.0


class Asked(NamedTuple):
    """A generation's specimens, and whatever else the trainer will need to breed from them."""

    specimens: np.ndarray
    draws: Any = None


class Told(Trainer):
    """A generation is `ask`, the caller's losses, and `tell`. Only the losses' order counts.

    The state's "standing" is a recent loss of the current network's, by which islands are ranked.
    """

    may_keep_start = False

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.evaluations_per_step = job.settings.pop

    @abstractmethod
    def ask(self, state: Arrays, step: int) -> Asked:
        """The same specimens for the same state and step."""

    @abstractmethod
    def tell(
        self, state: Arrays, step: int, asked: Asked, losses: np.ndarray, pressures: Pressures
    ) -> Advance:
        """Breed from the specimens, which the caller may have changed."""

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        rows = []
        for generation in range(step, step + count):
            asked, seed = self.ask(state, generation), self.job.key(f"shared loss {generation}")
            losses = self.job.task.loss(asked.specimens.copy(), seed % SEEDS)
            losses = checked_losses(losses, len(asked.specimens))
            done = self.tell(state, generation, asked, losses, None)
            state = done.state
            rows.append(done.history)
        return Advance(state, joined(rows))

    def standing(self, state: Arrays) -> float:
        return float(np.nan_to_num(state["standing"], nan=math.inf, posinf=math.inf))

    def review(self, state: Arrays) -> Verdict:
        if np.isnan(state["standing"]):
            return Verdict("diverged", "the loss was NaN for the best network found")
        return Verdict()


class ToldClassic(Told):
    """The classic algorithm. Its standing is the population's median loss."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.classic = Classic(job)

    def start(self) -> Arrays:
        return self.classic.start() | {"standing": np.array(math.inf)}

    def ask(self, state: Arrays, step: int) -> Asked:
        return Asked(state["population"])

    def tell(
        self, state: Arrays, step: int, asked: Asked, losses: np.ndarray, pressures: Pressures
    ) -> Advance:
        classic, state = self.classic, state | {"population": asked.specimens}
        plan = classic.plan
        if pressures:
            plan = plan._replace(survival=pressures[0], roulette=pressures[1])
        # `loss_gap` is a ratio of losses, so it is used only for those of SF itself. The caller's
        # losses may have any offset, and are steered by the share of specimens that improve.
        if classic.settings.adapt and not np.array_equal(losses, classic.objective.latest):
            plan = plan._replace(loss_gap=-1.0)
            surplus = np.mean(losses < state["standing"]) - WANTED_SUCCESS
            state["size"] = np.array(np.clip(state["size"] * math.exp(surplus / 2), *CLASSIC_SIZES))
        done = classic.breed(state, step, 1, ToldTask(0, 0, 0, read_only(losses)), plan)
        standing = np.array(done.history["median_loss"][0])
        return Advance(done.state | {"standing": standing}, done.history)

    def current(self, state: Arrays) -> Network:
        """The population's median, since a mean would mix founders that are not related."""
        return self.job.network.with_params(np.median(state["population"], axis=0))

    def with_migrants(self, state: Arrays, source: Arrays) -> Arrays:
        return self.classic.with_migrants(state, source)

    def check(self, state: Arrays) -> None:
        self.classic.check(state)
