"""The trainers' public functions, and resuming any of them."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.base.files import PathLike
from spacefill.base.seeds import seed_from
from spacefill.model import storage
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings, GaussianizeSettings, GDSettings

from .genetic.evolution import Evolution
from .genetic.islands import Archipelago
from .gradient.descent import Descent
from .gradient.gaussianizer import Gaussianizer, gaussianize_job
from .gradient.pairs import pairs_job
from .loop import Controls, Position, Run
from .result import Result, result_from
from .setup import Start, new_job, problem_for
from .trainer import Job, Trainer

TRAINERS: dict[str, type[Trainer]] = {
    trainer.method: trainer for trainer in (Evolution, Descent, Gaussianizer)
}


def _trainer_type(method: str, settings: Any, executor: Executor | None) -> type[Trainer]:
    several = getattr(settings, "islands", 1) > 1
    if executor is not None and not several:
        raise ValueError("an executor or scheduler runs islands, so it needs two or more of them")
    return Archipelago if several else TRAINERS[method]


def ga_job(
    layers: Start, problem: Problem | None, preset: str | None, rng: Any, given: dict[str, Any]
) -> Job:
    settings = GASettings.resolve(preset, given)
    return new_job(layers, problem_for(problem, preset), settings, given, rng)


def evolve(
    layers: Start,
    problem: Problem | None = None,
    *,
    pop: int | None = None,
    generations: int | None = None,
    objective: str | None = None,
    preset: str | None = None,
    rng: Any = None,
    executor: Executor | None = None,
    **options: Any,
) -> Result:
    """Lower SF with the genetic algorithm, from layer widths or from a `Network`.

    `options` are the fields of `GASettings` and of `Controls`. `executor` runs the islands.
    """
    controls = Controls.taken_from(options)
    given = {"pop": pop, "generations": generations, "objective": objective, **options}
    job = ga_job(layers, problem, preset, rng, given)
    trainer_type = _trainer_type("ga", job.settings, executor)
    return Run(trainer_type(job, executor), controls).go()


def descend(
    layers: Start,
    problem: Problem | None = None,
    *,
    steps: int | None = None,
    objective: str | None = None,
    optimizer: str | None = None,
    pairs: tuple[ArrayLike, ArrayLike] | None = None,
    preset: str | None = None,
    rng: Any = None,
    **options: Any,
) -> Result:
    """Lower SF by gradient descent, from layer widths or from a `Network`.

    `pairs=(x, y)` fits those pairs instead, by least squares unless `problem` has power 1.
    `options` are the fields of `GDSettings` and of `Controls`.
    """
    controls = Controls.taken_from(options)
    given = {"steps": steps, "objective": objective, "optimizer": optimizer, **options}
    if pairs is None:
        settings = GDSettings.resolve(preset, given)
        job = new_job(layers, problem_for(problem, preset), settings, given, rng)
    else:
        job = pairs_job(layers, pairs, problem or Problem(power=2), preset, rng, given)
    return Run(Descent(job), controls).go()


def gaussianize(
    rows: Any,
    layers: Sequence[int] | None = None,
    *,
    columns: Sequence[str] | None = None,
    rng: Any = None,
    **options: Any,
) -> Result:
    """Train a network that maps raw rows to N(0, I). `result.report` says how well it does.

    `rows` is an array, a data frame, or a function `draw(count)` that returns one; it is passed
    a generator if it has a parameter called `rng`. `columns` names the columns in the saved file.
    `options` are the fields of `GaussianizeSettings` and of `Controls`.
    """
    controls = Controls.taken_from(options)
    settings = GaussianizeSettings.resolve(None, options)
    labels = list(getattr(rows, "columns", ()))
    if columns is None and labels and all(isinstance(label, str) for label in labels):
        columns = labels
    job = gaussianize_job(rows, layers, settings, columns, seed_from(rng))
    return Run(Gaussianizer(job), controls).go()


def resume(path: PathLike, *, executor: Executor | None = None, **controls: Any) -> Result:
    """Finish the run in a checkpoint, with the result that it would have had unbroken.

    The result replaces the checkpoint, unless `out` names another file. A run that has already
    ended is returned as it is. `controls` are the fields of `Controls`.
    """
    saved = storage.read(path)
    result = result_from(saved, path)
    if controls.get("out") is None:
        controls |= {"out": path, "overwrite": True}
    if not saved.meta.get("resumable"):
        if controls["out"] is path:
            return result
        result.save(controls["out"], overwrite=controls.get("overwrite", False))
        return dataclasses.replace(result, path=controls["out"])
    with storage.blaming(path):
        settings = TRAINERS[result.method].settings_type(**result.settings)
        start = saved.network.with_params(saved.arrays["start"])
        start.input_offset = None  # Training works on whitened rows.
        job = Job(start, result.problem, settings, result.seed, storage.group("job", saved.arrays))
    trainer_type = _trainer_type(result.method, settings, executor)
    with storage.blaming(path):
        trainer = trainer_type(job, executor)
        position = _position(trainer, result, storage.group("state", saved.arrays))
    return Run(trainer, Controls(**controls), result).go(position)


def _position(trainer: Trainer, result: Result, state: dict[str, np.ndarray]) -> Position:
    """Kernels trust the state, so it must be laid out exactly like a new run's."""
    for name, model in trainer.start().items():
        if (state[name].shape, state[name].dtype) != (model.shape, model.dtype):
            raise ValueError(f"its {name} does not match its settings")
        state[name] = np.asarray(state[name], order="C")
    trainer.check(state)
    step = checks.whole("its step", result.nit, 0, trainer.steps)
    watch = tuple(zip(*(column.tolist() for column in result.watch.values()), strict=True))
    return Position(state, step, result.seconds, 1, watch)
