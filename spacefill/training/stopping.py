"""Early stopping: one rule for every task that has validation rows."""

import dataclasses
import math

import numpy as np

from spacefill.formats.archive import group, grouped
from spacefill.model.network import Network

from .task import Stopping, Verdict
from .trainer import Advance, Arrays, Trainer, next_multiple

FEWEST_STEPS_BETWEEN_CHECKS = 25  # A check costs as much as several steps.
FIRST_CHECK = 8  # Few rows can be memorised at once, so early checks come at each power of two.


def exceeds(losses: np.ndarray, others: np.ndarray, errors: float) -> bool:
    """Whether losses on the same rows are higher than others by so many standard errors."""
    with np.errstate(invalid="ignore", over="ignore"):
        differences = losses - others
        margin = errors * differences.std() / math.sqrt(max(len(differences) - 1, 1))
        return not differences.mean() <= margin  # NaN counts as higher.


def validated(trainer: Trainer) -> Trainer:
    rule = trainer.job.task.stopping
    return EarlyStopping(trainer, rule) if rule else trainer


class EarlyStopping(Trainer):
    """Wraps a trainer, and stops it once it only memorises its rows.

    Losses are noisy, so a later network is kept unless it is clearly worse than the best. The state
    gains a group "checked", with the parameters that are `kept`, the validation losses of the
    `first` network and the best `scores`, the least training loss `seen`, and the count of `stale`
    checks since the best.
    """

    def __init__(self, inner: Trainer, rule: Stopping) -> None:
        super().__init__(inner.job)
        self.inner, self.rule, self.least_chunk = inner, rule, inner.least_chunk
        self.evaluations_per_step, self.may_keep_start = inner.evaluations_per_step, False
        self.stage_starts = inner.stage_starts
        self.interval = max(math.ceil(self.steps / rule.checks), FEWEST_STEPS_BETWEEN_CHECKS)

    def _checked(self, record: Arrays, net: Network, counts: bool) -> Arrays:
        """The record after validating `net`. A bad check uses up patience only if it `counts`."""
        task, seed = self.job.task, self.job.seed
        losses, training = task.losses(net, seed), task.training_loss(net, seed)
        memorising = training is None or training < (1 - self.rule.least_gain) * record["seen"]
        if training is not None and memorising:
            record = record | {"seen": np.array(training)}
        is_proven = self.rule.proof is None or exceeds(record["first"], losses, self.rule.proof)
        kept = {"kept": net.flat} if is_proven else {}
        if losses.mean() < record["scores"].mean():
            return record | kept | {"scores": losses, "stale": np.array(0)}
        if not exceeds(losses, record["scores"], self.rule.tolerance):
            return record | kept
        return record | {"stale": np.array(record["stale"] + (counts and memorising))}

    def start(self) -> Arrays:
        state = self.inner.start()
        first = self.inner.current(state)
        losses = self.job.task.losses(first, self.job.seed)
        record = {
            "kept": first.flat,
            "first": losses,
            "scores": losses,
            "seen": np.array(math.inf),
            "stale": np.array(0),
        }
        return state | grouped("checked", record)

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        done = self.inner.run(state, step, count)
        return dataclasses.replace(done, state=state | done.state)

    def idle(self, state: Arrays, step: int, stop: int) -> Arrays:
        return state | self.inner.idle(state, step, stop)

    def _next_check(self, step: int) -> int:
        early = max(1 << step.bit_length(), FIRST_CHECK)
        return early if early < self.interval else next_multiple(step, self.interval)

    def boundary(self, step: int) -> int:
        return min(self.inner.boundary(step), self._next_check(step))

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        if step == min(self.inner.boundary(step - 1), self.steps):
            state = state | self.inner.at_boundary(state, step)
        if step != self._next_check(step - 1) or step == self.steps:
            return state
        net = self.inner.current(state)
        record = self._checked(group("checked", state), net, step >= self.interval)
        return state | grouped("checked", record)

    def is_done(self, state: Arrays) -> bool:
        return bool(state["checked/stale"] >= self.rule.patience)

    def current(self, state: Arrays) -> Network:
        return self.inner.current(state)

    def best(self, state: Arrays) -> Network:
        record = self._checked(group("checked", state), self.inner.best(state), False)
        return self.job.network.with_flat(record["kept"])

    def check(self, state: Arrays) -> None:
        self.inner.check(state)

    def close(self) -> None:
        self.inner.close()

    def review(self, state: Arrays) -> Verdict:
        return self.inner.review(state)
