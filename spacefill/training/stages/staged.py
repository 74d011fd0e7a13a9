"""A trainer that runs another on each stage in turn, and hands its best network on."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from spacefill.formats.archive import group, grouped, numbered
from spacefill.model.network import Network
from spacefill.training.starts.halving import Halving
from spacefill.training.task import Verdict
from spacefill.training.trainer import Advance, Arrays, Job, Trainer

from .plan import stage_jobs, stages_of, stand_in
from .subspace import Subspace


def staged(kind: Callable[[Job], Halving], job: Job) -> Any:
    """The trainer of this kind for a job, whether or not it has stages."""
    return Staged(kind, job) if len(stages_of(job)) > 1 else kind(job)


class Staged(Trainer):
    """The state holds each stage's arrays under its number, and the current number as "stage"."""

    def __init__(self, kind: Callable[[Job], Halving], job: Job) -> None:
        super().__init__(job)
        stages = stages_of(job)
        self.trainers = [kind(one) for one in stage_jobs(job, stages)]
        self.stage_starts = [0, *itertools.accumulate(stage.steps for stage in stages[:-1])]
        self.evaluations_per_step = self.trainers[0].evaluations_per_step

    def _now(self, state: Arrays) -> tuple[int, Any, Arrays]:
        """The current stage's number, trainer and state."""
        index = int(state["stage"])
        return index, self.trainers[index], group(str(index), state)

    def _subspace(self, trainer: Trainer) -> Subspace | None:
        narrower = trainer.job.network.outputs < self.job.network.outputs
        return self.job.once(Subspace) if narrower else None

    def start(self) -> Arrays:
        return {"stage": np.array(0)} | numbered(trainer.start() for trainer in self.trainers)

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        index, trainer, inner = self._now(state)
        done = trainer.advance(inner, step - self.stage_starts[index], count)
        history = dict(done.history)
        if subspace := self._subspace(trainer):
            for name in history.keys() & {"loss", "median_loss"}:
                history[name] = subspace.whole_sf(history[name])
        return Advance(state | grouped(str(index), done.state), history, done.failure)

    def idle(self, state: Arrays, step: int, stop: int) -> Arrays:
        index, trainer, inner = self._now(state)
        first = self.stage_starts[index]
        return state | grouped(str(index), trainer.skip(inner, step - first, stop - first))

    def boundary(self, step: int) -> int:
        return next((first for first in self.stage_starts if first > step), self.steps)

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        if step == self.steps:
            return state
        index, trainer, inner = self._now(state)
        following, net = self.trainers[index + 1], trainer.best(inner)
        if net.outputs < following.job.network.outputs:
            net = self.current(state)
        inner = following.inheriting(group(str(index + 1), state), net.params)
        return state | grouped(str(index + 1), inner) | {"stage": np.array(index + 1)}

    def current(self, state: Arrays) -> Network:
        _, trainer, inner = self._now(state)
        subspace = self._subspace(trainer)
        return subspace.lifted(trainer.current(inner)) if subspace else trainer.current(inner)

    def watch(self, state: Arrays) -> float | None:
        """Gaussian targets are watched in the subspace, where that costs less and is steadier."""
        _, trainer, inner = self._now(state)
        subspace, whole = self._subspace(trainer), self.job.targets
        if subspace is None or whole.data is not None:
            return super().watch(state)
        task = stand_in(self.job, whole.n, subspace.network.outputs).task
        return subspace.whole_sf(task.watch(trainer.current(inner), self.job.seed))

    def with_migrants(self, state: Arrays, source: Arrays) -> Arrays:
        index, trainer, inner = self._now(state)
        return state | grouped(str(index), trainer.with_migrants(inner, self._now(source)[2]))

    def check(self, state: Arrays) -> None:
        if not 0 <= state["stage"] < len(self.trainers):
            raise ValueError("its stage is not one of those in its settings")
        for index, trainer in enumerate(self.trainers):
            trainer.check(group(str(index), state))

    def review(self, state: Arrays) -> Verdict:
        _, trainer, inner = self._now(state)
        return trainer.review(inner)
