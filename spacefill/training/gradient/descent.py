"""Gradient descent on SF, on pairs, or by stretching, as a trainer."""

import bisect
import functools
import math
from concurrent.futures import Executor
from typing import Any

import numpy as np

from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.model.whitening import fold_whitening
from spacefill.spec.initializers import PILOTED
from spacefill.spec.optimizers import OPTIMIZERS
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings
from spacefill.training.holdout import sf_job
from spacefill.training.setup import (
    USUAL_SPREAD,
    Start,
    proxy_pairs,
    starting_networks,
    targets_per_set,
    validation_sf,
    with_start,
)
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, Verdict

from .batches import pair_batch, sf_batch, stretch_batch
from .optimizers import fresh_state, layer_scales, usual_sf_rate
from .pairs import checked_pairs, pairs_job
from .schedule import rates, with_optimizer
from .stepper import Stepper

# The default number of steps spends about this many multiply-adds, within these limits.
WORK, FEWEST_STEPS, MOST_STEPS = 2.5e10, 2000, 64_000
# Small networks have poor local optima, and can afford a start for each so many steps.
STEPS_PER_START, MOST_STARTS = 8000, 8
# The winning start goes on at this share of the rate, so that it stays in its basin.
WINNER_RATE = 0.5
STRETCH_RATE = 0.05
# At power 1, a small, far group of rows pulls too weakly to draw any output to it.
LEAD_IN = 0.25


def prepare(
    layers: Start, settings: GDSettings, seed: int, problem: Problem, pairs: Any = None
) -> Job:
    if pairs is None:
        return sf_job(layers, problem, settings, seed)
    return pairs_job(layers, settings, seed, problem, pairs)


def defaults(job: Job) -> GDSettings:
    s = with_start(job, "spread").filled(sets=4, targets=targets_per_set(job.targets.n))
    affordable = int(min(max(WORK / _work(job, s), FEWEST_STEPS), MOST_STEPS))
    s = s.filled(steps=FEWEST_STEPS if _same_draws(s) else affordable)
    starts = min(max(s.steps // STEPS_PER_START, 1), MOST_STARTS)
    s = s.filled(starts=starts if s.objective == "sf" and s.init else 1)
    tabular = job.from_widths and "y_scales" in job.arrays and job.targets.power == 1
    s = s.filled(lead_in=LEAD_IN if tabular and s.optimizer != "lipschitz" else 0.0)
    return with_optimizer(s, _usual_rate(job, s), _same_draws(s))


def trainer(job: Job, executor: Executor | None) -> Trainer:
    return Descent(job)


def _batch_size(s: GDSettings) -> int:
    return min(s.batch or s.n_pairs, s.n_pairs)


def _same_draws(s: GDSettings) -> bool:
    return s.objective == "proxy" and _batch_size(s) == s.n_pairs


def _work(job: Job, s: Any) -> float:
    """About the multiply-adds in an update."""
    net, n = job.network, job.targets.n
    if s.objective == "sf":
        return s.sets * (set_work(net, n, s.targets) + 2 * set_work(net, min(n, s.targets), 0))
    if s.objective == "stretch":
        return set_work(net, 128, 1)
    return 3 * set_work(net, max(_batch_size(s), 32), 1)


def _usual_rate(job: Job, s: Any) -> float:
    net, problem = job.network, job.targets
    adam_on_sf = s.optimizer == "adam" and s.objective != "proxy"
    rate = usual_sf_rate(net) if adam_on_sf else OPTIMIZERS[s.optimizer].rate
    if s.objective != "stretch":
        return rate
    # Stretching multiplies the rate by a loss, and each step sees a single target.
    spread = problem.centre_and_spread()[1]
    return rate * STRETCH_RATE / (net.outputs * spread**2) ** (problem.power / 2)


class Descent(Trainer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        s, self.problem = job.settings, job.targets
        self.settings, self.updates_per_step = s, 2 if s.objective == "stretch" else 1
        batch, facts = self._batch(), (_same_draws(s), _work(job, s))
        self.stepper = Stepper(job.network, batch, s, self.problem.power, *facts)
        self.squaring = Stepper(job.network, batch, s, 2, *facts) if s.lead_in else None
        self.evaluations_per_step = self.updates_per_step * self.stepper.gradients_per_update
        if s.starts > 1 and not (s.objective == "sf" and s.init and 2 * s.starts <= self.steps):
            raise ValueError("starts needs the sf objective, layer widths, and two steps a start")
        # Between these steps lie a trial for each start, if there are several, and the last stage.
        trial = self.steps // (2 * s.starts)
        self.edges = [trial * i for i in range(s.starts + (s.starts > 1))] + [self.steps]
        self.lead_in = int((s.lead_in or 0) * self.edges[1])

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        job = self.job
        if job.problem is not None:
            return proxy_pairs(job)
        return checked_pairs(job.arrays["x"], job.arrays["y"], job.network.layers)

    def _batch(self) -> Any:
        s, job, net = self.settings, self.job, self.job.network
        if s.objective == "sf":
            return sf_batch(net, self.problem, s.sets, s.targets, job.key("draws"))
        if s.objective == "stretch":
            return stretch_batch(net, self.problem, s, job.key("draws"))
        x, y = self._pairs
        if not _same_draws(s):  # Users' rows often come sorted.
            order = np.random.default_rng(job.key("shuffle")).permutation(len(x))
            x, y = x[order], y[order]
        return pair_batch(net, x, y, min(_batch_size(s), len(x)))

    def _start(self, index: int) -> Network:
        return next(starting_networks(self.job, index))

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

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        stage, per_step = bisect.bisect(self.edges, step) - 1, self.updates_per_step
        begin, end = self.edges[stage : stage + 2]
        share = WINNER_RATE if begin > 0 and end == self.steps else 1.0
        stepper = (
            self.squaring if self.squaring and step < self._lead_in_end(step) else self.stepper
        )
        scheduled = share * rates(self.settings, step - begin, count, end - begin)
        return stepper.run(state, step * per_step, scheduled.repeat(per_step), per_step)

    def _lead_in_end(self, step: int) -> int:
        """Each start has a lead-in, and the winner of a race needs no second one."""
        begin = self.edges[bisect.bisect(self.edges, step) - 1]
        return begin if 0 < begin == self.edges[-2] else begin + self.lead_in

    def boundary(self, step: int) -> int:
        if step < (end := self._lead_in_end(step)):
            return end
        return self.edges[bisect.bisect(self.edges, step)]

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        """Score the start whose trial has ended, and go on with the next one or the winner."""
        if step == self.steps or step not in self.edges:
            return state
        tried = self.stepper.network(state)
        score = validation_sf(tried, self.problem, self.job.key("validation"), 512)
        if score < state["winner_sf"]:
            state = {**state, "winner": tried.params, "winner_sf": np.array(score)}
        if step < self.edges[-2]:
            return {**state, **self._fresh(self._start(self.edges.index(step)))}
        winner = self._fresh(tried.with_params(state["winner"]))
        return {**state, **winner, "winner_sf": np.array(math.inf)}

    def current(self, state: Arrays) -> Network:
        """While starts are on trial, the best one so far."""
        if math.isfinite(state["winner_sf"]):
            return self.job.network.with_params(state["winner"])
        net, arrays = self.stepper.network(state), self.job.arrays
        return fold_whitening(net, arrays["mean"], arrays["matrix"]) if "mean" in arrays else net

    def review(self, state: Arrays) -> Verdict:
        """Bounded activations saturate where others overflow, so the loss stays finite."""
        before, after = self._score(self._start(0)), self._score(self.stepper.network(state))
        if after <= 1.5 * before:
            return Verdict()
        return Verdict(
            "diverged", f"diverged: the loss rose from {before:.4g} to {after:.4g}; lower the rate"
        )

    def _score(self, net: Network) -> float:
        if self.settings.objective != "proxy":
            return validation_sf(net, self.problem, self.job.key("validation"), 64)
        x, y = self._pairs
        distances = np.linalg.norm(net(x) - y.astype(np.float64), axis=1)
        return float(np.mean(distances**self.problem.power))
