"""The genetic algorithm's job, defaults and trainer."""

import dataclasses
import math
from typing import Any

from spacefill.measure.terms import set_work
from spacefill.parallel.clusters import AnyExecutor
from spacefill.spec.initializers import AUTO
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings
from spacefill.training.setup import with_start
from spacefill.training.starts.candidates import check_init
from spacefill.training.tasks.gaussian import GaussianTargets
from spacefill.training.tasks.shapes import Start
from spacefill.training.tasks.table import TableTargets, sf_job
from spacefill.training.trainer import Job, Trainer

from . import classic, families
from .islands import Archipelago

TASKS = GaussianTargets, TableTargets
# An epoch takes half a second or so, beside which dask's tens of milliseconds are under a tenth.
EPOCH_WORK = 6e10
# Evolving a classic run's founders takes up to about so many of its generations.
FOUNDERS_COST = 50


def prepare(layers: Start, settings: GASettings, seed: int, problem: Problem) -> Job:
    return sf_job(layers, problem, settings, seed)


def defaults(job: Job) -> GASettings:
    s: Any = job.settings
    s = s.filled(algorithm="classic" if s.asks_for_classic() else "families")
    is_short = s.seconds and (s.generations or math.inf) < FOUNDERS_COST
    evolves_founders = s.objective == "sf" and not (is_short and s.algorithm == "classic")
    s = with_start(dataclasses.replace(job, settings=s), AUTO if evolves_founders else "spread")
    job = dataclasses.replace(job, settings=s)
    check_init(job)
    if s.algorithm == "classic":
        s = classic.defaults(job)
        work = s.pop * s.sets * set_work(job.network, job.targets.n, s.targets)
    else:
        s = families.defaults(job)
        work = families.generation_work(job.network, job.targets.n, s, s.pop)
    return s.filled(epoch=math.ceil(EPOCH_WORK / work))


def trainer(job: Job, executor: AnyExecutor | None) -> Trainer:
    kind = classic.Classic if job.settings.algorithm == "classic" else families.Families
    if job.settings.islands > 1:
        return Archipelago(job, kind, executor)
    if executor is not None:
        raise ValueError("workers each run an island, so they need `islands` of 2 or more")
    return kind(job)
