"""Fitting a run into `seconds`.

A short trial fixes the run's length. If the machine then slows down, the run skips stretches of
its schedule. Both are saved as settings, so the run can be repeated and resumed without a clock.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from .trainer import Arrays, Trainer

Skips = tuple[tuple[int, int], ...]
# A run takes about WATCHES rough scores, to draw its curve. Each costs as much as several steps.
WATCHES, FEWEST_STEPS_BETWEEN_WATCHES = 40, 25
# The trial times CHUNKS chunks, so that one may run undisturbed. CHUNK is each one's share of the
# budget.
CHUNKS, CHUNK = 5, 0.008
MORE_STARTS = 0.2  # Making the starts after the first may take this share of the budget.
# A run plans to end at AIM times the budget, and skips steps only if it would pass LIMIT times it.
AIM, LIMIT = 0.98, 1.05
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
    """`clock` gives the seconds used so far. The other times are measured by `try_out`."""

    seconds: float
    clock: Callable[[], float]
    starting: float = 0.0  # Building a trainer and its first state.
    stepping: float = 0.0  # One step, on average.
    # The shares of the steps at which stages begin and end, and of the training time by then.
    step_shares: Sequence[float] = (0.0, 1.0)
    time_shares: Sequence[float] = (0.0, 1.0)
    watching: float = 0.0  # One rough score, and one validation.
    ending: float = 0.0  # Choosing and scoring the result.
    reviewed: tuple[float, float] | None = None  # The progress and the time of the last review.

    def try_out(self, build: Callable[[], Trainer]) -> None:
        """Time each part of a run, on a trainer for the job at any length."""
        began = self.clock()
        with closing(build()) as trainer:
            task, seed, state = trainer.job.task, trainer.job.seed, trainer.start()
            self.starting = self.clock() - began
            edges, times = [*trainer.stage_starts, trainer.steps], [0.0]
            self.watching = self._time(trainer.watch, state)
            for first, stop in itertools.pairwise(edges):
                times.append((stop - first) * self._step_time(trainer, state, first, stop))
                if stop < trainer.steps:
                    state = trainer.skip(state, first, stop)
            self.stepping = sum(times) / trainer.steps
            self.step_shares = [edge / trainer.steps for edge in edges]
            self.time_shares = (np.cumsum(times) / sum(times)).tolist()
            net = trainer.current(state)
            losses = self._time(task.losses, net, seed)
            choosing = self._time(trainer.best, state) + self._time(trainer.review, state)
            self.ending = choosing + 2 * losses + self._time(task.outcome, net, seed)
            if task.stopping:
                self.watching += losses + self._time(task.training_loss, net, seed)

    def most_starts(self, build: Callable[[], Trainer]) -> int:
        """How many starts to afford, by timing a trainer that has one."""
        with closing(build()) as trainer:
            return 1 + int(MORE_STARTS * self.seconds / (self._time(trainer.start) + 1e-9))

    def _time(self, function: Callable[..., object], *arguments: object) -> float:
        began = self.clock()
        function(*arguments)
        return self.clock() - began

    def _step_time(self, trainer: Trainer, begun: Arrays, first: int, stop: int) -> float:
        """A step's time in the fastest of a few chunks, since a run can skip steps but add none."""
        state, step, count, times = begun, first, trainer.least_chunk, list[float]()
        span = CHUNK * self.seconds / len(trainer.stage_starts)
        deadline = self.clock() + 2 * CHUNKS * span
        while len(times) < CHUNKS:
            # The first chunk may have had to load code, so up to half the budget goes on a second.
            if times and self.clock() > (deadline if len(times) > 1 else self.seconds / 2):
                break
            began = self.clock()
            done = trainer.advance(state, step, min(count, stop - step))
            took, taken = self.clock() - began + 1e-9, max(len(done.history["loss"]), 1)
            state, step = done.state, step + taken
            over = done.failure or step >= stop
            if over or took > span / 2:
                times.append(took / taken)
            if over:
                state, step = begun, first
            count = max(trainer.least_chunk, int(min(span * taken / took, 16 * count)))
        return min(times)

    def length(self) -> int:
        """How many steps fit in the time that is left."""
        left = AIM * self.seconds - self.clock() - self.starting - self.ending
        in_long_run = (left - WATCHES * self.watching) / self.stepping
        in_short_run = left / (self.stepping + self.watching / FEWEST_STEPS_BETWEEN_WATCHES)
        return int(max(in_long_run, in_short_run, 1))

    def surplus(self, step: int, steps: int) -> int:
        """How many steps to skip now, so as to end in time."""
        now, training = self.clock(), self.seconds - self.ending
        # Progress counts in steps of average cost, since those of different stages differ.
        done = steps * float(np.interp(step / steps, self.step_shares, self.time_shares))
        last, then = self.reviewed = self.reviewed or (done, now)
        if done <= last or not any(then < share * training <= now for share in REVIEWS):
            return 0
        pace, resumed = (done - last) / (now - then), done
        if now < HOPEFUL * training:
            pace = max(pace, 1 / self.stepping)
        if now + (steps - done) / pace + self.ending > LIMIT * self.seconds:
            resumed = steps - pace * (training - now)
        self.reviewed = resumed, now
        stop = steps * np.interp(resumed / steps, self.time_shares, self.step_shares)
        return min(int(stop - step), steps - step - 1)
