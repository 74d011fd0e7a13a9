"""The genetic algorithm's job, defaults and trainer."""

import dataclasses
from concurrent.futures import Executor

import numpy as np

from spacefill.measure.terms import set_work
from spacefill.spec.initializers import TAUGHT
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings
from spacefill.training.gradient.optimizers import usual_sf_rate
from spacefill.training.holdout import sf_job
from spacefill.training.setup import Start, targets_per_set, with_start
from spacefill.training.starts.pupils import (
    can_be_taught,
    check_taught,
    has_teacher,
    is_heavily_clipped,
    is_narrow,
)
from spacefill.training.trainer import Job, Trainer

from .evolution import Evolution
from .founders import can_afford_teaching, is_fine_tuned
from .islands import Archipelago

# Cheap networks get more sets, up to this many multiply-adds a specimen. That steadies the
# ranking, and keeps the serial share of a generation small.
WORK_PER_SPECIMEN = 1.6e6
GENERATIONS, FINE_GENERATIONS, SEARCH_SETS, TEACHING_SHARE = 1000, 300, 3, 0.18


def prepare(layers: Start, settings: GASettings, seed: int, problem: Problem) -> Job:
    return sf_job(layers, problem, settings, seed)


def defaults(job: Job) -> GASettings:
    net, problem = job.network, job.targets
    learns = len(net.layers) == 3 or not is_narrow(net)
    learns &= not is_heavily_clipped(problem)
    teaching = can_be_taught(job) and learns and can_afford_teaching(job)
    s = with_start(job, TAUGHT if teaching else "spread")
    s = s.filled(targets=targets_per_set(problem.n))
    sets = min(max(WORK_PER_SPECIMEN / set_work(net, problem.n, s.targets), 2), 32)
    if s.init == TAUGHT:
        check_taught(job)
        s = _after_teaching(dataclasses.replace(job, settings=s), sets * GENERATIONS)
    return s.filled(
        generations=GENERATIONS,
        sets=round(sets),
        loss_gap=_usual_gap(problem, net.outputs),
        # Adam's first steps move every weight by the whole rate, so keep it well under the usual.
        polish_rate=usual_sf_rate(net) / 8,
    )


def _after_teaching(job: Job, all_sets: float) -> GASettings:
    """A search gains from many generations. Fine-tuning must tell small differences from noise.

    A network with more genes follows its teacher more closely, so it has less reason to stray.
    """
    all_sets *= 1 - TEACHING_SHARE
    if is_fine_tuned(job):
        generations, gap = FINE_GENERATIONS, 0.01
    else:
        generations = int(round(all_sets / min(all_sets / GENERATIONS, SEARCH_SETS), -2))
        gap = min(19 / len(job.network.params), 0.6) if has_teacher(job) else 1.0
    return job.settings.filled(
        generations=generations,
        sets=round(all_sets / generations),
        loss_gap=gap * _usual_gap(job.targets, job.network.outputs),
    )


def trainer(job: Job, executor: Executor | None) -> Trainer:
    if job.settings.islands > 1:
        return Archipelago(job, executor)
    if executor is not None:
        raise ValueError("workers each run an island, so they need `islands` of 2 or more")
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
