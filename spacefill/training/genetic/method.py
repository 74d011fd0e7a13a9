"""The genetic algorithm's job, defaults and trainer."""

from concurrent.futures import Executor

import numpy as np

from spacefill.measure.terms import set_work
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings
from spacefill.training.gradient.optimizers import usual_sf_rate
from spacefill.training.holdout import sf_job
from spacefill.training.setup import Start, targets_per_set, with_start
from spacefill.training.trainer import Job, Trainer

from .evolution import Evolution
from .islands import Archipelago

# Cheap networks get more sets, up to this many multiply-adds a specimen. That steadies the
# ranking, and keeps the serial share of a generation small.
WORK_PER_SPECIMEN = 1.6e6


def prepare(layers: Start, settings: GASettings, seed: int, problem: Problem) -> Job:
    return sf_job(layers, problem, settings, seed)


def defaults(job: Job) -> GASettings:
    net, problem = job.network, job.targets
    s = with_start(job, "spread").filled(targets=targets_per_set(problem.n))
    return s.filled(
        sets=min(max(round(WORK_PER_SPECIMEN / set_work(net, problem.n, s.targets)), 2), 32),
        loss_gap=_usual_gap(problem, net.outputs),
        # Adam's first steps move every weight by the whole rate, so keep it well under the usual.
        polish_rate=usual_sf_rate(net) / 8,
    )


def trainer(job: Job, executor: Executor | None) -> Trainer:
    if job.settings.islands > 1:
        return Archipelago(job, executor)
    if executor is not None:
        raise ValueError("an executor or scheduler runs islands, so it needs two or more of them")
    return Evolution(job)


def _usual_gap(problem: Problem, outputs: int) -> float:
    """Distances concentrate as dimensions are added, so specimens differ less."""
    dimensions = float(outputs)
    if problem.data is not None:
        rows = problem.data[:: -(-len(problem.data) // 2000)].astype(np.float64)
        rows -= rows.mean(axis=0)
        covariance = np.einsum("ij,ik->jk", rows, rows)
        dimensions = np.trace(covariance) ** 2 / np.sum(covariance**2) if rows.any() else 1.0
    return min(2.5 / dimensions**2, 0.7) * problem.power / 2
