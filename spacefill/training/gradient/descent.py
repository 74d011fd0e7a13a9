"""Gradient descent on SF, on pairs, or by stretching, as a trainer."""

import dataclasses
import functools
import math
from concurrent.futures import Executor
from typing import Any

import numpy as np

from spacefill.kernels.gradient import soap
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.model.whitening import fold_whitening
from spacefill.spec.initializers import PILOTED, TAUGHT
from spacefill.spec.optimizers import OPTIMIZERS
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings
from spacefill.training.holdout import sf_job
from spacefill.training.setup import (
    USUAL_SPREAD,
    Start,
    proxy_pairs,
    targets_per_set,
    validation_sf,
    with_start,
)
from spacefill.training.starts.pupils import (
    check_taught,
    has_teacher,
    is_heavily_clipped,
    is_narrow,
)
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, Verdict

from .batches import pair_batch, sf_batch, sf_work, stretch_batch
from .lessons import has_lesson, make_start, rate_share
from .optimizers import fresh_state, layer_scales, usual_sf_rate, usual_soap_rate
from .pairs import checked_pairs, pairs_job
from .race import WINNER, Stage, stages
from .schedule import rates, with_optimizer
from .stepper import Stepper

# The default number of steps spends about this many multiply-adds, within these limits.
WORK, FEWEST_STEPS, MOST_STEPS = 2.5e10, 2000, 64_000
MOST_TARGETS = 4096
# Networks that must fold their range are furthest from the bound, and gain most from more steps.
FOLDING_EFFORT = 1.5
# Small networks have poor local optima, and can afford a start for each so many steps.
STEPS_PER_START, MOST_STARTS, SHORTEST_RACE = 8000, 8, 200
# The winning start goes on at this share of the rate, so that it stays in its basin.
WINNER_RATE = 0.5
STRETCH_RATE = 0.05
# At power 1, a small, far group of rows pulls too weakly to draw any output to it.
LEAD_IN = 0.25
# SOAP is the default where its own arithmetic is under this share of the gradient's.
SOAP_SHARE = 0.25


def prepare(
    layers: Start, settings: GDSettings, seed: int, problem: Problem, pairs: Any = None
) -> Job:
    if pairs is None:
        return sf_job(layers, problem, settings, seed)
    return pairs_job(layers, settings, seed, problem, pairs)


def defaults(job: Job) -> GDSettings:
    net, n, folding = job.network, job.targets.n, has_teacher(job)
    s = with_start(job, TAUGHT if folding else "spread")
    if s.init == TAUGHT:
        check_taught(job)
    # A large set is steady enough by itself, and more steps then gain more than more sets.
    sets = 4 if n < 500 else 2 if n < 5000 else 1
    s = s.filled(sets=sets, targets=targets_per_set(n, MOST_TARGETS))
    work, own = _work(job, s), soap.step_work(soap.block_table(net.topology))
    worth_it = folding or (own < SOAP_SHARE * work and s.objective != "stretch")
    s = s.filled(optimizer="soap" if worth_it else "adam")
    affordable = WORK * (FOLDING_EFFORT if folding else 1) / (work + own * (s.optimizer == "soap"))
    fewest = FEWEST_STEPS * (2 if s.objective == "sf" and s.sets < 4 else 1)
    s = s.filled(steps=fewest if _same_draws(s) else int(min(max(affordable, fewest), MOST_STEPS)))
    # Teachers suit a few wide layers of tanh on Gaussian targets. Elsewhere the spread start races.
    doubtful = net.activation != "tanh" or len(net.layers) > 5 or job.targets.data is not None
    doubtful |= is_narrow(net) or is_heavily_clipped(job.targets)
    racing = folding and s.init == TAUGHT and doubtful and s.steps >= SHORTEST_RACE
    starts = min(max(s.steps // STEPS_PER_START, 1 + racing), MOST_STARTS)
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
        return s.sets * sf_work(net, n, s.targets)
    if s.objective == "stretch":
        return set_work(net, 128, 1)
    return 3 * set_work(net, max(_batch_size(s), 32), 1)


def _usual_rate(job: Job, s: Any) -> float:
    net, problem = job.network, job.targets
    adam_on_sf = s.optimizer == "adam" and s.objective != "proxy"
    rate = usual_sf_rate(net) if adam_on_sf else OPTIMIZERS[s.optimizer].rate
    if s.optimizer == "soap" and s.objective != "proxy":
        rate = usual_soap_rate(net, has_teacher(job))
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
        self.stages = stages(s, [has_lesson(job, start) for start in range(s.starts)])
        self._start = functools.lru_cache(2)(functools.partial(make_start, job))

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

    def _fresh(self, start: Network) -> Arrays:
        s, spread = self.settings, self.problem.centre_and_spread()[1]
        scales = layer_scales(start, s.layer_rates, spread)
        if s.layer_rates != "auto" or s.optimizer in ("adam", "soap"):
            return fresh_state(start, scales, s)
        if s.objective == "proxy" and s.init not in PILOTED:  # The plain textbook rule.
            scales = layer_scales(start, "equal")
        elif s.optimizer != "adadelta":
            # These steps are proportional to the gradient, which shrinks as a layer's size grows.
            scales = scales**2 * np.float32(USUAL_SPREAD / spread) ** self.problem.power
        return fresh_state(start, scales, s)

    def _begun(self, stage: Stage) -> Arrays:
        start, spread = self._start(stage.start), self.problem.centre_and_spread()[1]
        lesson = start.lesson_state(spread) if stage.loss == "teacher" else {}
        return self._fresh(start.network) | lesson

    def start(self) -> Arrays:
        state = self._begun(self.stages[0])
        state |= {"winner": self.stepper.network(state).params, "winner_sf": np.array(math.inf)}
        return state | ({"winner_share": np.array(1.0)} if self.settings.init == TAUGHT else {})

    def _stage(self, step: int) -> Stage:
        return next(stage for stage in self.stages if step < stage.end)

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        stage, per_step = self._stage(step), self.updates_per_step
        done, length = step - stage.first, stage.last - stage.first
        if stage.loss == "teacher":
            learnt = self._start(stage.start).learn(state, done, count, length, self.stepper.cost)
            names = self.stepper.history_names
            rows = {n: learnt.history.get(n, learnt.history["loss"] * np.nan) for n in names}
            return dataclasses.replace(learnt, history=rows)
        if stage.start == WINNER:
            share = WINNER_RATE * float(state.get("winner_share", 1.0))
        else:
            share = rate_share(self.job, stage.start)
        stepper = self.squaring if self.squaring and stage.loss == "squared" else self.stepper
        scheduled = share * rates(self.settings, done, count, length)
        return stepper.run(state, step * per_step, scheduled.repeat(per_step), per_step)

    def boundary(self, step: int) -> int:
        return self._stage(step).end

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        """Score the start whose trial has ended, and go on with the next one or the winner."""
        if step == self.steps:
            return state
        ended, stage, tried = self._stage(step - 1), self._stage(step), self.stepper.network(state)
        if ended.start == stage.start:
            return {**state, **self._fresh(tried)} if ended.loss == "teacher" else state
        score = validation_sf(tried, self.problem, self.job.key("validation"), 512)
        if score < state["winner_sf"]:
            state = {**state, "winner": tried.params, "winner_sf": np.array(score)}
            if "winner_share" in state:
                state["winner_share"] = np.array(rate_share(self.job, ended.start))
        if stage.start != WINNER:
            return {**state, **self._begun(stage)}
        winner = self._fresh(tried.with_params(state["winner"]))
        return {**state, **winner, "winner_sf": np.array(math.inf)}

    def current(self, state: Arrays) -> Network:
        """While starts are on trial, the best one so far."""
        if math.isfinite(state["winner_sf"]):
            return self.job.network.with_params(state["winner"])
        net, arrays = self.stepper.network(state), self.job.arrays
        return fold_whitening(net, arrays["mean"], arrays["matrix"]) if "mean" in arrays else net

    def review(self, state: Arrays, best: Network) -> Verdict:
        """Bounded activations saturate where others overflow, so the loss stays finite."""
        before, after = (
            self._score(self._start(0).network),
            self._score(self.stepper.network(state)),
        )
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
