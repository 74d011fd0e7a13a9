"""Gradient descent on SF, on pairs, or by stretching, as a trainer."""

import functools
import math
from typing import Any, Literal, NamedTuple

import numpy as np

from spacefill.kernels.gradient import soap
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.parallel.clusters import AnyExecutor
from spacefill.spec.initializers import AUTO, PILOTED
from spacefill.spec.optimizers import OPTIMIZERS
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings
from spacefill.training.setup import USUAL_SPREAD, proxy_pairs, targets_per_set, with_lead_in
from spacefill.training.stages.plan import staged_defaults
from spacefill.training.stages.staged import staged
from spacefill.training.starts.candidates import is_inherited, with_start
from spacefill.training.starts.halving import Halving, Round, usual_starts
from spacefill.training.starts.teachers import has_spiral
from spacefill.training.task import Verdict
from spacefill.training.tasks.gaussian import GaussianTargets, validation_sf
from spacefill.training.tasks.pairs import Pairs, pairs_job
from spacefill.training.tasks.shapes import Start
from spacefill.training.tasks.table import TableTargets, sf_job
from spacefill.training.trainer import Advance, Arrays, Job, Trainer

from .batches import pair_batch, sf_batch, sf_work, stretch_batch
from .optimizers import folding, fresh_state, layer_scales, usual_sf_rate, usual_soap_rate
from .pretraining import Pretraining, is_pretrained
from .schedule import rates, with_optimizer
from .stepper import Stepper

TASKS = GaussianTargets, TableTargets, Pairs
# The default number of steps spends about this many multiply-adds, within these limits.
WORK, FEWEST_STEPS, MOST_STEPS = 2.4e10, 2000, 64_000
# Networks that must fold their range are furthest from the bound, and gain most from more steps.
FOLDING_EFFORT = 0.55
MOST_TARGETS = 4096  # A gradient from so many is steady, and more would only slow the steps.
TRIAL_STEPS = 600  # It takes about this many to tell a good start from a poor one, at n = 100.
STRETCH_RATE = 0.05  # Stretching gets this share of the usual rate, since a step sees one target.
DIVERGED = 1.5  # A rise in the loss by this factor is far beyond the noise in measuring it.
# SOAP is the default where its own arithmetic is under this share of the gradient's.
SOAP_SHARE = 0.25
PRETRAINING_SHARE = 0.4  # A deep start with a teacher spends this share of a turn fitting it.
LATER_RATE = 0.6  # After its first round, a start takes shorter steps, so as to stay in its basin.
# A fitted spiral is nearly right, and the usual rate would shake its arms into one another.
SPIRAL_RATE = 0.05


class Turn(NamedTuple):
    """One start trains on one loss until step `end`. Its rates' schedule is `first` to `last`."""

    end: int
    first: int
    last: int
    start: int
    loss: Literal["teacher", "squared", "objective"]


def prepare(
    layers: Start, settings: GDSettings, seed: int, problem: Problem, pairs: Any = None
) -> Job:
    if pairs is None:
        return sf_job(layers, problem, settings, seed)
    return pairs_job(layers, settings, seed, problem, pairs)


def defaults(job: Job) -> GDSettings:
    job = with_start(job, AUTO if job.settings.objective == "sf" else "spread")
    return staged_defaults(job, _defaults_for, lambda one: _work(one, one.settings))


def _defaults_for(job: Job) -> GDSettings:
    net, n, s = job.network, job.targets.n, job.settings
    # A large set is steady enough by itself, and more steps then gain more than more sets.
    sets = round(min(max(4 * (250 / n) ** 0.4, 1), 4))
    s = s.filled(sets=sets, targets=targets_per_set(n, MOST_TARGETS))
    work, soap_work = _work(job, s), soap.step_work(soap.block_table(net.topology))
    worth_it = soap_work < SOAP_SHARE * work and s.objective != "stretch"
    s = s.filled(optimizer="soap" if worth_it else "adam")
    work += soap_work if s.optimizer == "soap" else 0
    affordable = WORK * (1 + FOLDING_EFFORT * folding(net)) / work
    fewest = FEWEST_STEPS * (min(4 / sets, 2) if s.objective == "sf" else 1)
    steps = fewest if _same_draws(s) else min(max(affordable, fewest), MOST_STEPS)
    s = s.filled(steps=int(steps))
    # A larger n needs finer folds, which take longer to form. Deeper starts differ more.
    trial = TRIAL_STEPS * math.sqrt(n / 100) / max(len(net.layers) / 2 - 1, 1)
    s = s.filled(starts=usual_starts(job, s.steps / trial))
    s = s.filled(lead_in=0.0) if s.optimizer == "lipschitz" else with_lead_in(job, s)
    return with_optimizer(s, _usual_rate(job, s), _same_draws(s))


def trainer(job: Job, executor: AnyExecutor | None) -> Trainer:
    return staged(Descent, job)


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
    net = job.network
    adam_on_sf = s.optimizer == "adam" and s.objective != "proxy"
    rate = usual_sf_rate(net) if adam_on_sf else OPTIMIZERS[s.optimizer].rate
    if s.optimizer == "soap" and s.objective != "proxy":
        rate = usual_soap_rate(net)
    if s.objective != "stretch":
        return rate
    # Stretching multiplies the rate by a loss.
    return rate * STRETCH_RATE / _constant_loss(job)


def _constant_loss(job: Job) -> float:
    """About the loss of the best constant output."""
    return (job.network.outputs * job.targets.deviation**2) ** (job.targets.power / 2)


def _turn_start(this: Round, turn: int) -> int:
    return this.first + turn * (this.end - this.first) // this.count


class Descent(Halving):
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
        self.may_keep_start = s.objective == "sf" or isinstance(job.task, Pairs)

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        task, net = self.job.task, self.job.network
        if not isinstance(task, Pairs):
            return proxy_pairs(self.job)
        if (task.x.shape, task.y.shape) != ((len(task.y), net.inputs), (len(task.x), net.outputs)):
            raise ValueError("its pairs do not match its network")
        return task.x, task.y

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
        s, spread = self.settings, self.problem.deviation  # Steps must reach the far rows too.
        scales = layer_scales(start, s.layer_rates, spread)
        if s.layer_rates != "auto" or s.optimizer in ("adam", "soap"):
            return fresh_state(start, scales, s)
        if s.objective == "proxy" and s.init not in PILOTED:  # The plain textbook rule.
            scales = layer_scales(start, "equal")
        elif s.optimizer != "adadelta":
            # These steps are proportional to the gradient, which shrinks as a layer's size grows.
            scales = scales**2 * np.float32(USUAL_SPREAD / spread) ** self.problem.power
        return fresh_state(start, scales, s)

    def _pretraining(self, index: int) -> Pretraining:
        return self.job.once(Pretraining, index, self.stepper.cost)

    def start(self) -> Arrays:
        for index in range(self.settings.starts):
            if is_pretrained(self.job, index):
                self._pretraining(index)  # Made now, so that a budget can count it.
        return super().start()

    def _turn(self, ranking: np.ndarray, step: int) -> Turn:
        """The starts that are left take turns, each with a schedule of its own."""
        this = self.round_at(step)
        rank = ((step - this.first + 1) * this.count - 1) // (this.end - this.first)
        begin, end = _turn_start(this, rank), _turn_start(this, rank + 1)
        start = int(ranking[rank])
        pretraining = PRETRAINING_SHARE if is_pretrained(self.job, start) else 0
        first = begin + int(pretraining * (end - begin))
        squared = first + int((self.settings.lead_in or 0) * (end - first))
        if step < first:
            return Turn(first, begin, first, start, "teacher")
        if step < squared:
            return Turn(squared, first, end, start, "squared")
        return Turn(end, first, end, start, "objective")

    def boundary(self, step: int) -> int:
        """The next step at which a turn could end, since this method cannot see the ranking."""
        starts = self.settings.starts
        # Even, odd and inherited starts differ in whether they are pretrained.
        rankings = (np.full(starts, start) for start in {0, min(1, starts - 1), starts - 1})
        return min(self._turn(ranking, step).end for ranking in rankings)

    def begun(self, state: Arrays, step: int) -> Arrays:
        turn = self._turn(state["ranking"], step)
        if step > turn.first:
            return state
        net = self.job.network.with_params(state["candidates"][turn.start])
        state = state | self._fresh(net)
        if turn.loss == "teacher":
            state |= Pretraining.begun(net, self.problem.centre_and_spread()[1])
        return state

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        turn, per_step = self._turn(state["ranking"], step), self.updates_per_step
        done, length = step - turn.first, turn.last - turn.first
        if turn.loss == "teacher":
            stepper = self._pretraining(turn.start).stepper
            result = self._pretraining(turn.start).run(state, done, count, length)
        else:
            stepper = self.squaring if self.squaring and turn.loss == "squared" else self.stepper
            scheduled = self._rate_share(turn) * rates(self.settings, done, count, length)
            result = stepper.run(state, step * per_step, scheduled.repeat(per_step), per_step)
        candidates = state["candidates"].copy()
        candidates[turn.start] = stepper.params(result.state)
        unknown = result.history["loss"] * np.nan
        history = {name: result.history.get(name, unknown) for name in self.stepper.history_names}
        return Advance(result.state | {"candidates": candidates}, history, result.failure)

    def _rate_share(self, turn: Turn) -> float:
        net = self.job.network
        on_spiral = has_spiral(self.problem, net.inputs, net.outputs)
        if on_spiral and is_pretrained(self.job, turn.start):
            return SPIRAL_RATE
        is_trained = turn.first >= self.rounds[0].end or is_inherited(self.job, turn.start)
        return self.job.pace * (LATER_RATE if is_trained else 1.0)

    def review(self, state: Arrays) -> Verdict:
        """Detect divergence with no overflow. Bounded activations saturate, and stay finite."""
        before = self._score(self.candidate(0).network)
        after = self._score(self.current(state))
        # Sound steps can raise a well-trained start's loss by this factor, but not to a constant's.
        if after <= max(DIVERGED * before, _constant_loss(self.job)):
            return Verdict()
        return Verdict(
            "diverged", f"diverged: the loss rose from {before:.4g} to {after:.4g}; lower the rate"
        )

    def _score(self, net: Network) -> float:
        if self.settings.objective != "proxy":
            return validation_sf(self.job, net.params, 64)
        x, y = self._pairs
        distances = np.linalg.norm(net(x) - y.astype(np.float64), axis=1)
        return float(np.mean(distances**self.problem.power))
