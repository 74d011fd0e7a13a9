"""The genetic algorithm's job, defaults and trainer."""

import functools
import math
from collections.abc import Callable
from typing import Any

from spacefill.measure.terms import set_work
from spacefill.parallel.clusters import AnyExecutor
from spacefill.spec.fields import Inapplicable
from spacefill.spec.initializers import AUTO
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings
from spacefill.training.stages.plan import stage_jobs, stages_of
from spacefill.training.stages.staged import staged
from spacefill.training.starts.candidates import with_start
from spacefill.training.tasks.gaussian import GaussianTargets
from spacefill.training.tasks.own_loss import Loss, OwnLoss, own_loss_job
from spacefill.training.tasks.shapes import Start
from spacefill.training.tasks.table import TableTargets, sf_job
from spacefill.training.trainer import Job, Trainer

from . import classic, families, strategy
from .islands import Archipelago
from .told import Told, ToldClassic

TASKS = GaussianTargets, TableTargets, OwnLoss
# An epoch takes about half a second, so dask's overhead of tens of milliseconds is under a tenth.
EPOCH_WORK = 6e10
TOLD_EPOCH = 50  # The cost of the caller's loss is unknown, so its epoch is this many generations.
USUAL_INITS = {"sf": AUTO, "proxy": "spread", "loss": "original"}


def prepare(
    layers: Start, settings: GASettings, seed: int, problem: Problem, loss: Loss | None = None
) -> Job:
    if (settings.objective == "loss") != (loss is not None):
        raise Inapplicable("the loss objective goes with a Python function, given as loss=")
    if settings.objective == "proxy" and settings.algorithm != "classic":
        raise Inapplicable("the proxy objective needs `algorithm=classic`")
    if loss is None:
        return sf_job(layers, problem, settings, seed)
    return own_loss_job(layers, settings, seed, loss)


def defaults(job: Job) -> GASettings:
    job = with_start(job, USUAL_INITS[job.settings.objective])
    if job.settings.objective == "loss":
        return told_defaults(job)
    if job.settings.algorithm == "classic":
        s: Any = classic.defaults(job)
        work = s.pop * s.sets * set_work(job.network, job.targets.n, s.targets)
    else:
        s = families.defaults(job)
        job = job.with_settings(s)
        work = families.step_work(stage_jobs(job, stages_of(job))[0])
    return s.filled(epoch=math.ceil(EPOCH_WORK / work))


def told_defaults(job: Job) -> GASettings:
    """The settings of a run that is told its losses, once its start is settled."""
    if job.settings.polish:
        raise Inapplicable("polish takes gradients, so it needs evolve's own objectives")
    if job.settings.algorithm == "classic":
        return classic.defaults(job).filled(epoch=TOLD_EPOCH)
    return strategy.defaults(classic.with_length_and_draws(job)).filled(epoch=TOLD_EPOCH)


def told_trainer(job: Job) -> Told:
    return ToldClassic(job) if job.settings.algorithm == "classic" else strategy.Strategy(job)


def trainer(job: Job, executor: AnyExecutor | None) -> Trainer:
    kind: Callable[[Job], Any] = functools.partial(staged, families.Families)
    if job.settings.objective == "loss":
        kind = told_trainer
    elif job.settings.algorithm == "classic":
        kind = classic.Classic
    if job.settings.islands > 1:
        return Archipelago(job, kind, executor)
    if executor is not None:
        raise ValueError("workers each run an island, so they need `islands` of 2 or more")
    return kind(job)
