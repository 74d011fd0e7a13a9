"""The trainers' public functions, and resuming any of them."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike
from spacefill.base.seeds import seed_from
from spacefill.formats.archive import FORMAT, blaming, group
from spacefill.kernels.runtime.clock import working_time
from spacefill.migrations.runs import migrated
from spacefill.model import storage
from spacefill.model.network import Network
from spacefill.parallel.clusters import AnyExecutor
from spacefill.spec.fields import Inapplicable
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.spec.initializers import FITTED
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings, GDSettings

from .budget import Budget
from .catalog import METHODS
from .controls import Controls
from .loop import WATCHED, Position, Run, first_state
from .result import Result, result_from
from .stopping import validated
from .tasks.own_loss import Loss
from .tasks.pairs import pair_options
from .tasks.shapes import Start, check_start, problem_for
from .trainer import Job, Trainer

P = ParamSpec("P")
R = TypeVar("R")


def prepared(name: str, options: dict[str, Any]) -> Job:
    """A method's job, from the arguments of its function. Defaults are still to be settled."""
    method, given = METHODS[name], dict(options)
    layers, preset, rng = (given.pop(name, None) for name in ("layers", "preset", "rng"))
    inputs = {name: given.pop(name) for name in method.inputs if name in given}
    if not method.takes_rows:
        inputs["problem"] = problem_for(inputs.get("problem"), preset)
    if preset and inputs.get("pairs") is not None:  # The original fits every pair.
        given = {"holdout": 0, "validation": 0} | given
    if isinstance(layers, Network):
        check_start(layers, given)
    settings = method.settings.resolve(preset, given)
    for name in (settings.LENGTH, "skips"):
        if settings.seconds and given.get(name) is not None:
            raise Inapplicable(f"`seconds` sets the run's length, so leave `{name}` out")
    return method.code.prepare(layers, settings, seed_from(rng), **inputs)


def settled(name: str, job: Job, given: dict[str, Any]) -> Job:
    """The job with every default resolved, so that no later release changes its run."""
    return job.with_settings(METHODS[name].code.defaults(job).applicable(given))


def job_for(name: str, /, **options: Any) -> Job:
    """The job that a method's function would run on these arguments."""
    return settled(name, prepared(name, options), options)


def train(name: str, /, **options: Any) -> Result:
    """Run a method on the arguments of its function."""
    controls = Controls.taken_from(options)
    executor = options.pop("executor", None) if "executor" in METHODS[name].inputs else None
    with working_time() as clock:
        job = prepared(name, options)
        budget = Budget(job.settings.seconds, clock) if job.settings.seconds else None
        if budget:
            job = _fitted(name, job, options, executor, budget)
        else:
            job = settled(name, job, options)
        return Run(name, _trainer(name, job, executor), controls, budget=budget).go()


def _fitted(
    name: str, job: Job, given: dict[str, Any], executor: AnyExecutor | None, budget: Budget
) -> Job:
    """The settled job, with the length that fits the budget in place of `seconds`."""

    def with_length(job: Job) -> Job:
        fewest = 2 * (getattr(job.settings, "starts", None) or 0)
        return job.with_settings(**{job.settings.LENGTH: max(budget.length(), fewest)})

    build, trial = METHODS[name].code.trainer, settled(name, job, given)
    starts_slowly = getattr(trial.settings, "init", None) in FITTED
    if starts_slowly:  # Time the steps from a plain start, which is quick to make.
        trial = trial.with_settings(init="spread", starts=1)
    budget.try_out(lambda: build(trial, executor))
    planned = settled(name, with_length(job), given)
    if starts_slowly:  # Make the real starts now, and give the steps the time that is then left.
        starts = planned.settings.starts
        if starts and given.get("starts") is None:
            most = budget.most_starts(lambda: build(planned.with_settings(starts=1), executor))
            starts = min(starts, most)
        with closing(build(planned.with_settings(starts=starts), executor)) as trainer:
            trainer.start()
        planned = settled(name, with_length(job.with_settings(starts=starts)), given)
    return planned.with_settings(seconds=None)


def _trainer(name: str, job: Job, executor: AnyExecutor | None) -> Trainer:
    return validated(METHODS[name].code.trainer(job, executor))


def arguments_of(model: Callable[P, Any]) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """Show a dataclass's fields as a function's arguments, to type checkers, editors and help."""

    def decorate(function: Any) -> Any:
        returns = inspect.signature(function).return_annotation
        function.__signature__ = inspect.signature(model).replace(return_annotation=returns)
        return function

    return decorate


@dataclass(frozen=True)
class OnSF:
    layers: Start
    problem: Problem | None = None
    _: KW_ONLY
    preset: str | None = None
    rng: Any = None


@dataclass(frozen=True, kw_only=True)
class _Evolve(Controls, GASettings, OnSF):
    loss: Loss | None = None
    executor: AnyExecutor | None = None


@dataclass(frozen=True, kw_only=True)
class _Descend(Controls, GDSettings, OnSF):
    pairs: tuple[Any, Any] | None = None


@dataclass(frozen=True)
class _Gaussianize(Controls, GaussianizeSettings):
    rows: Any
    layers: Sequence[int] | None = None
    _: KW_ONLY
    columns: Sequence[str] | None = None
    kinds: Mapping[Any, str] | None = None
    given: Sequence[str | int] | None = None
    rng: Any = None


@dataclass(frozen=True)
class _Resume(Controls):
    path: PathLike
    _: KW_ONLY
    loss: Loss | None = None
    executor: AnyExecutor | None = None


@arguments_of(_Evolve)
def evolve(layers: Start, problem: Problem | None = None, **options: Any) -> Result:
    """Lower SF, or a loss of your own, with the genetic algorithm.

    Parameters
    ----------
    layers : sequence of int, or Network
        The widths from inputs to outputs, or a network to start from, which is left as it is.
    problem : Problem, optional
        The targets, n and the power. By default, `Problem()`.
    preset : {"original"}, optional
        The original program's run, at power 2 unless a problem is given.
    rng : int or numpy.random.Generator, optional
        The seed. By default one is drawn, and `result.seed` holds it.
    loss : callable, optional
        `loss(specimens, seed)` replaces SF. It is called once in each generation, with a float32
        array of shape (pop, parameters) and an integer seed for any random draws. It returns a loss
        for each row. Lower is better, and only the order counts.
    executor : Executor or dask Client, optional
        Where to run the islands, if `islands` is 2 or more.
    **options
        The fields of `GASettings`, such as `pop`, `generations` and `seconds`, and those of
        `Controls`, such as `callback` and `out`.

    Returns
    -------
    Result
        The network, and its SF on draws or rows that training never used. With a `loss`, `sf` is
        None, and `history["champion_loss"]` has the network's loss in each generation.

    Examples
    --------
    >>> result = sf.evolve((1, 10, 2), pop=50, generations=200, rng=0)
    >>> result.bound < result.sf.value < result.start_sf
    True
    >>> near_one = lambda specimens, seed: ((specimens - 1) ** 2).sum(axis=1)
    >>> sf.evolve((2, 1), loss=near_one, pop=20, generations=200, rng=0).network.params.round(2)
    array([1., 1., 1.], dtype=float32)
    """
    if options.get("loss") is not None:
        if problem is not None or options.get("objective") not in (None, "loss"):
            raise Inapplicable("a loss of your own replaces SF; leave problem and objective out")
        options["objective"] = "loss"
    return train("ga", layers=layers, problem=problem, **options)


@arguments_of(_Descend)
def descend(layers: Start, problem: Problem | None = None, **options: Any) -> Result:
    """Lower SF by gradient descent, or fit pairs of inputs and outputs.

    Parameters
    ----------
    layers : sequence of int, or Network
        The widths from inputs to outputs, or a network to start from, which is left as it is.
    problem : Problem, optional
        The targets, n and the power. By default, `Problem()`.
    pairs : (x, y), optional
        Two arrays or data frames, with a row for each pair, to fit in place of SF. The fit is by
        least squares, unless `problem` has power 1. Some pairs are set aside, to stop the run and
        to score it; `holdout=0, validation=0` fits them all.
    preset : {"original"}, optional
        The original program's run, at power 2 unless a problem is given.
    rng : int or numpy.random.Generator, optional
        The seed. By default one is drawn, and `result.seed` holds it.
    **options
        The fields of `GDSettings`, such as `steps`, `seconds` and `optimizer`, and those of
        `Controls`, such as `callback` and `out`.

    Returns
    -------
    Result
        The network, and its SF on draws or rows that training never used. For pairs, `sf` is None
        and the score is `holdout.loss`.

    Examples
    --------
    >>> sf.descend((1, 10, 2), steps=500, rng=0).gained
    True
    >>> x = np.linspace(-2, 2, 200)
    >>> sf.descend((1, 16, 1), pairs=(x, np.sin(x)), rng=0).holdout.loss < 0.01
    True
    """
    if options.get("pairs") is not None:
        problem, options = problem or Problem(power=2), pair_options(layers, options)
    return train("gd", layers=layers, problem=problem, **options)


@arguments_of(_Gaussianize)
def gaussianize(rows: Any, layers: Sequence[int] | None = None, **options: Any) -> Result:
    """Train a network that maps a table's rows to N(0, I), and by default back again.

    Parameters
    ----------
    rows : array_like, data frame, Table or callable
        The table, with 50 rows or more. A frame may mix numbers, categories and dates, and have
        gaps; the `sliced` and `moments` losses use its numbers alone. A function `draw(count)`
        returns the rows, and is passed a generator if it has a parameter called `rng`.
    layers : sequence of int, optional
        The widths from inputs to outputs. By default they suit the table.
    columns : sequence of str, optional
        The columns to use, or names for those of an array. Names are saved with the network.
    kinds : mapping, optional
        What some columns hold, by name: "number", "category", "date", or "skip" to leave one out.
        A spelling such as "%d/%m/%Y" declares a date too. The others are inferred.
    given : sequence of str or int, optional
        The columns that `network.sample(given=...)` will name. They go first in the map, which
        makes draws given them exact.
    rng : int or numpy.random.Generator, optional
        The seed. By default one is drawn, and `result.seed` holds it.
    **options
        The fields of `GaussianizeSettings`, such as `loss`, `steps` and `seconds`, and those of
        `Controls`, such as `callback` and `out`.

    Returns
    -------
    Result
        Its `network` takes raw rows. With the default loss that is a `Flow`, which also has an
        inverse and a density, and draws new rows. Its `report` judges the map on held-out rows.

    Examples
    --------
    >>> rows = np.random.default_rng(0).exponential(size=(500, 2))
    >>> net = sf.gaussianize(rows, columns=["x", "y"], given=["x"], steps=50, rng=0).network
    >>> net.sample(3, given={"x": 0.5}, rng=0).shape
    (3, 2)
    """
    return train("gaussianize", rows=rows, layers=layers, **options)


@arguments_of(_Resume)
def resume(
    path: PathLike, *, loss: Loss | None = None, executor: AnyExecutor | None = None, **options: Any
) -> Result:
    """Finish the run in a checkpoint, with the result that it would have had unbroken.

    Parameters
    ----------
    path : path-like
        A file that a run wrote as its `out`. A run that has already ended is returned as it is.
    loss : callable, optional
        The function that `evolve` was given, if any. No file holds it.
    executor : Executor or dask Client, optional
        Where to run its islands. It need not be the one that the run began on.
    **options
        The fields of `Controls`. The result replaces the checkpoint, unless `out` is given.

    Returns
    -------
    Result

    Examples
    --------
    >>> stopped = sf.descend((1, 4, 2), steps=40, out="paused.npz", callback=lambda at: at.step > 9)
    >>> stopped.nit, sf.resume("paused.npz").nit
    (10, 40)
    """
    if others := sorted(options.keys() - {field.name for field in dataclasses.fields(Controls)}):
        raise TypeError(f"resume does not take {others[0]!r}: a run keeps its settings")
    saved = storage.read(path)
    result = result_from(saved, path)
    resumable = "start" in saved.meta or saved.meta.get("resumable")
    if options.get("out") is None:
        if not resumable:
            return result
        options |= {"out": path, "overwrite": True}
    controls = Controls(**options)
    if not resumable:
        result.save(options["out"], overwrite=controls.overwrite)
        return dataclasses.replace(result, path=Path(options["out"]))
    if executor is not None and result.settings.get("islands", 1) == 1:
        raise ValueError("executor runs islands, and this run has none")
    if (result.settings.get("objective") == "loss") != callable(loss):
        raise ValueError(
            "give spacefill.resume a function as loss= if, and only if, evolve had one for this run"
        )
    with blaming(path):
        saved = migrated(saved)
        start = storage.network_from(saved.meta["start"], group("start", saved.arrays))
        settings = METHODS[result.method].settings.resolve(None, saved.meta["settings"])
        kinds = {kind.__name__: kind for kind in METHODS[result.method].code.TASKS}
        fields = group("job", saved.arrays) | ({"loss": loss} if loss else {})
        task = kinds[saved.meta["task"]](problem=result.problem, **fields)
        job = Job(start, task, settings, result.seed)
        trainer = _trainer(result.method, job, executor)
        position = _position(trainer, result, saved)
    return Run(result.method, trainer, controls, result).go(position)


def _position(trainer: Trainer, result: Result, saved: storage.Saved) -> Position:
    """A checkpoint's position. Kernels trust the state, so its arrays must match a new run's."""
    fresh, state = first_state(trainer), group("state", saved.arrays)
    if saved.meta["format"] < FORMAT:
        state = fresh | state
    for name, model in fresh.items():
        if (state[name].shape, state[name].dtype) != (model.shape, model.dtype):
            raise ValueError(f"its {name} does not match its settings")
        state[name] = np.asarray(state[name], order="C")
    trainer.check(state)
    step = checks.whole("its step", saved.meta["step"], 0, trainer.steps)
    watch = tuple(
        zip(*(result.watch[name].tolist() for name in WATCHED if result.watch), strict=True)
    )
    return Position(state, step, result.nit, result.seconds, 1, watch)
