"""Successive halving: starts train in rounds, and the better half of them goes on to the next."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from spacefill.model.network import Network
from spacefill.training.tasks.gaussian import validation_sf
from spacefill.training.trainer import Arrays, Job, Trainer

from .candidates import Candidate, candidate, is_inherited, scatters

# The share of a run in which starts compete. Each round gets as much of it.
TRIAL_SHARE = 0.35
SLOW_TRIAL = 10  # Where starts are slow to tell apart, a trial must be this many times as long.
MOST_STARTS = 256  # Each takes a millisecond or more to make, on one core.
# The sets that rank the starts before training, when they differ widely, and after each round.
FIRST_SETS, SETS = 16, 128


class Round(NamedTuple):
    """The steps from `first` up to `end`, in which the best `count` starts train."""

    first: int
    end: int
    count: int  # type: ignore[assignment]


def rounds(starts: int, steps: int) -> list[Round]:
    counts = [math.ceil(starts / 2**halvings) for halvings in range((starts - 1).bit_length() + 1)]
    trials = max(len(counts) - 1, 1)
    firsts = [int(TRIAL_SHARE * steps * number / trials) for number in range(len(counts))]
    return list(map(Round, firsts, [*firsts[1:], steps], counts))


def usual_starts(job: Job, trials: float) -> int:
    """How many starts suit a run that could pay for `trials` short trials.

    The number of starts and the length of each one's trial both grow as the square root of that.
    Trials must be longer on a table, whose shape is slow to learn from any start, and for networks
    that scatter, whose starts are all alike.
    """
    if job.settings.init is None or job.settings.objective != "sf":
        return 1
    if job.targets.data is not None or scatters(job):
        trials /= SLOW_TRIAL
    return min(max(round(math.sqrt(trials)), 1), MOST_STARTS)


class Halving(Trainer):
    """A trainer whose state has a row of `candidates` for each start, and their `ranking`."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.rounds = rounds(job.settings.starts, self.steps)

    def candidate(self, index: int) -> Candidate:
        if is_inherited(self.job, index):
            return Candidate(self.job.network)
        return self.job.once(candidate, index)

    def start(self) -> Arrays:
        starts = [self.candidate(index) for index in range(self.job.settings.starts)]
        state = {
            "candidates": np.array([start.network.params for start in starts]),
            "ranking": np.arange(len(starts)),
        }
        if not self.job.inherits:  # A later stage ranks its starts in `inheriting`.
            state = self.ranked(state, len(starts), FIRST_SETS)
        return self.begun(state, 0)

    def inheriting(self, state: Arrays, params: np.ndarray) -> Arrays:
        """The first state, with these parameters as its last start."""
        state = state | {"candidates": np.vstack([state["candidates"][:-1], params])}
        return self.begun(self.ranked(state, len(state["ranking"]), FIRST_SETS), 0)

    @abstractmethod
    def begun(self, state: Arrays, step: int) -> Arrays:
        """The state with all that the method needs to train from `step` on."""

    def round_at(self, step: int) -> Round:
        return next(one for one in self.rounds if step < one.end)

    def boundary(self, step: int) -> int:
        return self.round_at(step).end

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        if step == self.steps:
            return state
        ended = self.round_at(step - 1)
        if step == ended.end:
            state = self.ranked(state, ended.count, SETS)
        return self.begun(state, step)

    def ranked(self, state: Arrays, count: int, sets: int) -> Arrays:
        """The state with the first `count` of its ranking in order of SF."""
        if count == 1:
            return state
        rivals, rest = np.split(state["ranking"], [count])
        scores = [validation_sf(self.job, state["candidates"][index], sets) for index in rivals]
        ranking = np.concatenate([rivals[np.argsort(scores, kind="stable")], rest])
        return state | {"ranking": ranking}

    def current(self, state: Arrays) -> Network:
        """The start that leads."""
        return self.job.network.with_params(state["candidates"][state["ranking"][0]])

    def check(self, state: Arrays) -> None:
        if not np.array_equal(np.sort(state["ranking"]), np.arange(self.job.settings.starts)):
            raise ValueError("its ranking does not list each start once")
