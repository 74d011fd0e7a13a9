"""Fitting a run into `seconds`.

A short trial fixes the run's length. If the machine then slows down, the run skips stretches of
its schedule. Both are saved as settings, so the run can be repeated and resumed without a clock.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .trainer import Trainer

Skips = tuple[tuple[int, int], ...]
# Shares of the budget: for each of the trial's chunks, the planned end, and the latest end.
CHUNKS, CHUNK, AIM, LIMIT = 5, 0.008, 0.98, 1.05
# The pace is reviewed at these shares. A slowdown may pass, so until HOPEFUL only the time that is
# already lost is made up for.
REVIEWS, HOPEFUL = (0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.97, 1.03), 0.75


def parse_skips(text: str | None) -> Skips:
    if not re.fullmatch(r"(\d+-\d+(,|$))*", text or ""):
        raise ValueError(f"skips must be ranges of steps, such as 70-80,95-99; got {text!r}")
    return tuple((int(a), int(b)) for a, b in re.findall(r"(\d+)-(\d+)", text or ""))


def skips_text(skips: Skips) -> str | None:
    return ",".join(f"{first}-{stop}" for first, stop in skips) or None


@dataclass
class Budget:
    """`clock` gives the seconds used so far."""

    seconds: float
    clock: Callable[[], float]
    ending: float = 0.0  # What choosing and scoring the result takes.
    pace: float = 0.0  # Steps a second in the trial.
    reviewed: tuple[int, float] | None = None

    def length(self, trainer: Trainer, watches: int) -> int:
        """How many steps fit, by a trial of the job at any length.

        The best pace counts, because a run can skip steps but cannot add any.
        """
        job, began = trainer.job, self.clock()
        first = state = trainer.start()
        starting, step, count = self.clock() - began, 0, trainer.least_chunk
        costs: list[float] = []
        while len(costs) < CHUNKS and (not costs or self.clock() < self.seconds / 5):
            began = self.clock()
            done = trainer.advance(state, step, min(count, trainer.steps - step))
            took, taken = self.clock() - began, max(len(done.history["loss"]), 1)
            state, step = done.state, step + taken
            over = done.failure or step >= trainer.steps or trainer.is_done(state)
            if over or took > CHUNK * self.seconds / 2:
                costs.append(took / taken)
            if over:
                state, step = first, 0
            count = max(
                trainer.least_chunk,
                int(min(CHUNK * self.seconds * taken / (took + 1e-9), 16 * count)),
            )
        began = self.clock()
        best = trainer.best(state)
        trainer.review(state)
        for net in trainer.current(first), best:
            job.task.losses(net, job.seed)
        job.task.outcome(best, job.seed)
        self.ending, began = self.clock() - began, self.clock()
        job.task.watch(trainer.current(state), job.seed)
        left = AIM * self.seconds - self.clock() - watches * (self.clock() - began)
        self.pace = 1 / (min(costs) + 1e-12)
        return max(int((left - starting - self.ending) * self.pace), 1)

    def surplus(self, step: int, steps: int) -> int:
        """How many steps to skip now, so as to end in time."""
        now, training = self.clock(), self.seconds - self.ending
        last, then = self.reviewed = self.reviewed or (step, now)
        if step == last or not any(then < share * training <= now for share in REVIEWS):
            return 0
        pace, left, surplus = (step - last) / (now - then), steps - step, 0
        if now < HOPEFUL * training:
            pace = max(pace, self.pace)
        if now + left / pace + self.ending > LIMIT * self.seconds:
            surplus = min(int(left - pace * (training - now)), left - 1)
        self.reviewed = step + surplus, now
        return surplus
