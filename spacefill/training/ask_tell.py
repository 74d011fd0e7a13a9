"""The genetic algorithm with the loop in the caller's hands."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.model.network import Network
from spacefill.spec.fields import refuse_given
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings

from .genetic.method import USUAL_INITS, told_defaults, told_trainer
from .genetic.objective import Objective
from .genetic.told import ToldClassic
from .methods import OnSF, arguments_of, prepared
from .starts.candidates import with_start
from .tasks.own_loss import checked_losses
from .tasks.shapes import Start
from .trainer import Job


@dataclass(frozen=True)
class _Arguments(GASettings, OnSF):
    pass


@dataclass(frozen=True)
class _Self:
    self: Any


@dataclass(frozen=True)
class _MethodArguments(_Arguments, _Self):
    pass


def _job(
    layers: Start, problem: Any, preset: str | None = None, rng: Any = None, **given: Any
) -> Job:
    """The job for a loop that the caller runs. Nothing validates it, so no rows are set aside."""
    only_for_evolve = "seconds", "skips", "holdout", "validation", "lead_in", "stages"
    refuse_given(GASettings.resolve(None, given), "evolve", *only_for_evolve)
    every_row = {"holdout": 0, "validation": 0} if getattr(problem, "units", None) else {}
    inputs = {"layers": layers, "problem": problem, "preset": preset, "rng": rng}
    job = prepared("ga", inputs | given | every_row)
    # Without a problem, the loss may have nothing to do with SF, so the start is a plain one.
    job = with_start(job, USUAL_INITS["loss" if problem is None else job.settings.objective])
    return job.with_settings(told_defaults(job).applicable(given))


@arguments_of(_Arguments)
def batch_objective(layers: Start, problem: Problem | None = None, **settings: Any) -> Objective:
    """SF as a function of a batch of parameter vectors, for another optimiser to drive.

    Parameters
    ----------
    layers, problem, **settings
        As for `evolve`. `sets` and `targets` say how many draws score a specimen.

    Returns
    -------
    callable
        It maps (specimens, parameters) to losses, on new draws at each call. Its
        `network.with_params(vector)` makes a network.
    """
    return Objective(_job(layers, problem, **settings))


class GeneticAlgorithm:
    """`ask` for a population, score it any way you like, and `tell` the losses.

    Parameters
    ----------
    layers, problem, **settings
        As for `evolve` with a `loss` of your own. With a `problem`, the start suits that SF.

    Examples
    --------
    >>> ga = GeneticAlgorithm((1, 10, 2), pop=50, rng=0)
    >>> for _ in range(100):
    ...     ga.tell(ga.objective(ga.ask()))
    >>> net = ga.recommendation
    """

    @arguments_of(_MethodArguments)
    def __init__(self, layers: Start, problem: Problem | None = None, **settings: Any) -> None:
        job = _job(layers, problem, **settings)
        if job.settings.islands > 1:
            raise ValueError("islands need evolve, which can take a `loss` of your own")
        self._trainer = trainer = told_trainer(job)
        self.objective = (
            trainer.classic.objective if isinstance(trainer, ToldClassic) else Objective(job)
        )
        self.seed, self.generation = job.seed, 0
        self._state = trainer.start()
        self._asked = trainer.ask(self._state, 0)
        self._best, self._least = trainer.current(self._state).params, math.inf

    def ask(self) -> np.ndarray:
        """A copy of the population, (pop, parameters). It stays the same until `tell`."""
        return self._asked.specimens.copy()

    def tell(
        self, losses: ArrayLike, specimens: ArrayLike | None = None, *,
        pressures: tuple[float, float] | None = None,
    ) -> None:  # fmt: skip
        """Breed the next generation.

        Parameters
        ----------
        losses : array_like, shape (pop,)
            Lower is better, and NaN ranks last.
        specimens : array_like, shape (pop, parameters), optional
            The rows of `ask`, in its order, as you changed them before scoring. Children inherit
            the changes.
        pressures : (float, float), optional
            Replaces (survival_pressure, roulette_pressure) for this generation.
        """
        told = self._asked.specimens
        scores = checked_losses(losses, len(told))
        if specimens is not None:
            changed = checks.finite_array("specimens", specimens)
            if changed.shape != told.shape:
                raise ValueError(f"specimens must have shape {told.shape}, got {changed.shape}")
            told = changed
        if pressures is not None:
            survival, roulette = (checks.real("each pressure", value) for value in pressures)
            pressures = survival, roulette
        leader = np.argsort(scores, kind="stable")[0]
        if scores[leader] < self._least:
            self._best, self._least = told[leader].copy(), scores[leader]
        asked = self._asked._replace(specimens=told)
        self._state = self._trainer.tell(
            self._state, self.generation, asked, scores, pressures
        ).state
        self.generation += 1
        self._asked = self._trainer.ask(self._state, self.generation)

    @property
    def recommendation(self) -> Network:
        """The network to use. Unlike `best`, it owes little to lucky scores."""
        return self.objective.network.with_params(self._trainer.current(self._state).params)

    @property
    def best(self) -> Network:
        """The specimen with the lowest loss of all that were told."""
        return self.objective.network.with_params(self._best)
