"""Gradient descent on SF, on pairs, or by stretching, as a trainer."""

import functools
import math
from concurrent.futures import Executor
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.measure.terms import set_work
from spacefill.model.initializers import PILOTED
from spacefill.model.network import Network
from spacefill.model.whitening import fold_whitening
from spacefill.spec.optimizers import OPTIMIZERS
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings
from spacefill.training.setup import (
    USUAL_SPREAD,
    proxy_pairs,
    starting_networks,
    targets_per_set,
    validation_sf,
)
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, joined

from .batches import pair_batch, sf_batch, stretch_batch
from .optimizers import cosine, fresh_state, layer_scales, usual_sf_rate
from .pairs import checked_pairs
from .stepper import Stepper

# The default number of steps spends about this many multiply-adds, within these limits.
WORK, FEWEST_STEPS, MOST_STEPS = 2.5e10, 2000, 64_000
# Small networks have poor local optima, and can afford a start for each so many steps.
STEPS_PER_START, MOST_STARTS = 8000, 8
# The winning start goes on at this share of the rate, so that it stays in its basin.
WINNER_RATE = 0.5
STRETCH_RATE = 0.05


class Descent(Trainer):
    method, settings_type = "gd", GDSettings

    def __init__(self, job: Job, executor: Executor | None = None) -> None:
        super().__init__(job, executor)
        s: GDSettings = job.settings
        self.settings, net = s, job.network
        # With the user's own pairs there is no SF, and their targets stand in for the problem's.
        self.problem = job.problem or Problem(data=job.arrays["y"], power=int(job.arrays["power"]))
        self.updates_per_step = 2 if s.objective == "stretch" else 1
        batch, work, same_draws = self._batch()
        self.stepper = Stepper(net, batch, s, self.problem.power, same_draws, work)
        self.evaluations_per_step = self.updates_per_step * self.stepper.gradients_per_update
        usual = 2000 if same_draws else int(min(max(WORK / work, FEWEST_STEPS), MOST_STEPS))
        self.steps = s.steps or usual
        checks.fits_in_memory(f"the history of {self.steps:,} steps", 64 * self.steps)
        restartable = s.objective == "sf" and s.init is not None
        if (s.starts or 1) > 1 and not (restartable and 2 * (s.starts or 1) <= self.steps):
            raise ValueError("starts needs the sf objective, layer widths, and two steps a start")
        starts = s.starts or (min(self.steps // STEPS_PER_START, MOST_STARTS) if restartable else 1)
        # Stages end at these steps: a trial for each start if there are several, then the last.
        trial = self.steps // (2 * max(starts, 1))
        self.ends = [trial * (i + 1) for i in range(starts if starts > 1 else 0)] + [self.steps]
        self.rate = self._usual_rate() if s.rate is None else s.rate
        steady = same_draws and self.stepper.is_lipschitz
        self.schedule = s.schedule or ("constant" if steady else "cosine")

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        job = self.job
        if job.problem is not None:
            return proxy_pairs(job, job.problem)
        return checked_pairs(job.arrays["x"], job.arrays["y"], job.network.layers)

    def _usual_rate(self) -> float:
        s, net = self.settings, self.job.network
        adam_on_sf = s.optimizer == "adam" and s.objective != "proxy"
        rate = usual_sf_rate(net) if adam_on_sf else OPTIMIZERS[s.optimizer].rate
        if s.objective != "stretch" or s.optimizer == "lipschitz":
            return rate
        # Stretching multiplies the rate by a loss, and each step sees a single target.
        spread = self.problem.centre_and_spread()[1]
        return rate * STRETCH_RATE / (net.outputs * spread**2) ** (self.problem.power / 2)

    def _batch(self) -> tuple[Any, float, bool]:
        """The batch, about the multiply-adds in an update, and whether it never changes."""
        s, job, net, problem = self.settings, self.job, self.job.network, self.problem
        if s.objective == "sf":
            targets = s.targets or targets_per_set(problem.n)
            work = set_work(net, problem.n, targets) + 2 * set_work(net, min(problem.n, targets), 0)
            return sf_batch(net, problem, s.sets, targets, job.key("draws")), s.sets * work, False
        if s.objective == "stretch":
            return stretch_batch(net, problem, s, job.key("draws")), set_work(net, 128, 1), False
        x, y = self._pairs
        size = min(s.batch or len(x), len(x))
        if size < len(x):  # Users' rows often come sorted.
            order = np.random.default_rng(job.key("shuffle")).permutation(len(x))
            x, y = x[order], y[order]
        return pair_batch(net, x, y, size), 3 * set_work(net, max(size, 32), 1), size == len(x)

    def _start(self, index: int) -> Network:
        return next(starting_networks(self.job, self.problem, index))

    def _fresh(self, start: Network) -> Arrays:
        s, spread = self.settings, self.problem.centre_and_spread()[1]
        scales = layer_scales(start, s.layer_rates, spread)
        if s.layer_rates != "auto" or s.optimizer == "adam":
            return fresh_state(start, scales, s)
        if s.objective == "proxy" and s.init not in PILOTED:  # The plain textbook rule.
            scales = layer_scales(start, "equal")
        elif s.optimizer != "adadelta":
            # These steps are proportional to the gradient, which shrinks as a layer's size grows.
            scales = scales**2 * np.float32(USUAL_SPREAD / spread) ** self.problem.power
        return fresh_state(start, scales, s)

    def start(self) -> Arrays:
        first = self._start(0)
        return {**self._fresh(first), "winner": first.params, "winner_sf": np.array(math.inf)}

    def advance(self, state: Arrays, step: int, count: int) -> Advance:
        stop, chunks, per_step = step + count, [], self.updates_per_step
        for stage, (begin, end) in enumerate(zip([0, *self.ends], self.ends, strict=False)):
            steps = np.arange(max(step, begin), min(stop, end))
            if len(steps) == 0:
                continue
            peak = self.rate * (WINNER_RATE if 0 < stage == len(self.ends) - 1 else 1.0)
            shape = cosine(steps - begin, end - begin) if self.schedule == "cosine" else 1.0
            rates = np.broadcast_to(peak * shape, len(steps)).repeat(per_step)
            done = self.stepper.run(state, int(steps[0]) * per_step, rates, per_step)
            state = done.state
            chunks.append(done.history)
            if done.failure:
                return Advance(state, joined(chunks), done.failure)
            if stop >= end and end < self.steps:
                state = self._after_trial(state, stage)
        return Advance(state, joined(chunks))

    def _after_trial(self, state: Arrays, stage: int) -> Arrays:
        tried = self.stepper.network(state)
        score = validation_sf(tried, self.problem, self.job.key("validation"), 512)
        if score < state["winner_sf"]:
            state = {**state, "winner": tried.params, "winner_sf": np.array(score)}
        if stage + 2 < len(self.ends):
            return {**state, **self._fresh(self._start(stage + 1))}
        winner = self._fresh(tried.with_params(state["winner"]))
        return {**state, **winner, "winner_sf": np.array(math.inf)}

    def current(self, state: Arrays) -> Network:
        """While starts are on trial, the best one so far."""
        if math.isfinite(state["winner_sf"]):
            return self.job.network.with_params(state["winner"])
        net, arrays = self.stepper.network(state), self.job.arrays
        return fold_whitening(net, arrays["mean"], arrays["matrix"]) if "mean" in arrays else net

    def review(self, state: Arrays) -> tuple[str | None, Any]:
        """Bounded activations saturate where others overflow, so the loss stays finite."""
        before, after = self._score(self._start(0)), self._score(self.stepper.network(state))
        if after <= 1.5 * before:
            return None, None
        return f"diverged: the loss rose from {before:.4g} to {after:.4g}; lower the rate", None

    def _score(self, net: Network) -> float:
        if self.settings.objective != "proxy":
            return validation_sf(net, self.problem, self.job.key("validation"), 64)
        x, y = self._pairs
        distances = np.linalg.norm(net(x) - y.astype(np.float64), axis=1)
        return float(np.mean(distances**self.problem.power))
