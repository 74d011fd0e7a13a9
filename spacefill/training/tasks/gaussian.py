"""SF on Gaussian targets, where every draw is new and nothing can be memorised."""

import math
from dataclasses import dataclass

import numpy as np

from spacefill.base.seeds import key
from spacefill.measure.estimate import Estimate, estimate_sf
from spacefill.measure.terms import network_terms, set_work, targets_per_term
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.training.task import Outcome, Task, Verdict
from spacefill.training.trainer import Job

# If a set costs more multiply-adds than this, there are fewer sets in proportion.
WORK_PER_SET, FEWEST_SETS = 2e7, 4
# The first is enough for a curve of progress. The second tells networks apart by about 1%.
WATCHED_SETS, COMPARED_SETS = 32, 256


def set_losses(net: Network, problem: Problem, seed: int, sets: int) -> np.ndarray:
    """SF on each of up to `sets` sets that `seed` fixes, for comparing networks."""
    usual, targets = targets_per_term(problem.n), targets_per_term(problem.n, net.outputs)
    affordable = sets * min(usual / targets, WORK_PER_SET / set_work(net, problem.n, targets))
    terms = network_terms(net, problem, np.array([problem.n]), targets, False)
    losses = np.empty((int(min(sets, max(FEWEST_SETS, affordable))), 1))
    for stream, first in enumerate(range(0, len(losses), terms.per_call)):
        terms.draw(seed, stream, losses[first : first + terms.per_call], lambda done: None)
    return np.nan_to_num(losses[:, 0], nan=math.inf, posinf=math.inf)


def validation_sf(job: Job, params: np.ndarray, sets: int) -> float:
    """The SF of the job's network with these parameters, on the same draws at every call."""
    if not np.isfinite(params).all():
        return math.inf
    net = job.network.with_params(params)
    return float(set_losses(net, job.targets, job.key("validation"), sets).mean())


def verdict_on(sf: Estimate) -> Verdict:
    if math.isfinite(sf.value):
        return Verdict()
    return Verdict("diverged", "the outputs overflow; lower the rate or the weights")


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianTargets(Task):
    problem: Problem

    @property
    def targets(self) -> Problem:
        """The problem that training sees."""
        return self.problem

    def losses(self, net: Network, seed: int) -> np.ndarray:
        return set_losses(net, self.problem, key(seed, "comparison"), COMPARED_SETS)

    def watch(self, net: Network, seed: int) -> float:
        return float(set_losses(net, self.problem, key(seed, "watch"), WATCHED_SETS).mean())

    def outcome(self, net: Network, seed: int) -> Outcome:
        sf = estimate_sf(net, self.problem, rng=key(seed, "final"))
        return Outcome(verdict_on(sf), sf)
