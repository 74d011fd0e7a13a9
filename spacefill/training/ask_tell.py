"""The genetic algorithm with the loop in the caller's hands."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.kernels.genetic.tasks import ToldTask
from spacefill.kernels.runtime.jit import read_only
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings

from .genetic.evolution import Evolution
from .genetic.objective import Objective
from .holdout import refuse_given
from .methods import OnSF, arguments_of, ga_job
from .setup import Start
from .trainer import Job

WANTED_SUCCESS = 0.55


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
    """The caller decides when to stop and how to score, so every row is a target."""
    refuse_given(
        GASettings.resolve(None, given), "evolve", "seconds", "skips", "holdout", "validation"
    )
    every_row = {"holdout": 0, "validation": 0} if getattr(problem, "units", None) else {}
    return ga_job(layers, problem, preset, rng, given | every_row)


@arguments_of(_Arguments)
def batch_objective(layers: Start, problem: Problem | None = None, **settings: Any) -> Objective:
    """The function that `evolve` minimises, for another optimiser to drive.

    It maps (specimens, parameters) to losses. Its `network.with_params(vector)` makes a network.
    """
    return Objective(_job(layers, problem, **settings))


class GeneticAlgorithm:
    """`ask` for a population, score it any way you like, and `tell` the losses (lower is better).

    It takes the settings of `evolve`. `generations` sets the pace at which mutations shrink.
    """

    @arguments_of(_MethodArguments)
    def __init__(self, layers: Start, problem: Problem | None = None, **settings: Any) -> None:
        job = _job(layers, problem, **settings)
        if job.settings.islands > 1 or job.settings.polish:
            raise ValueError("islands and polish need evolve, which owns the objective")
        self._evolution = Evolution(job)
        self._state = self._evolution.start() | {"champion_sf": np.array(math.inf)}
        self._median = math.nan
        self.objective, self.seed, self.generation = self._evolution.objective, job.seed, 0

    def ask(self) -> np.ndarray:
        """A copy of the population, (pop, parameters). It stays the same until `tell`."""
        return self._state["population"].copy()

    def tell(self, losses: ArrayLike, *, pressures: tuple[float, float] | None = None) -> None:
        """Breed the next generation. NaN ranks last.

        `pressures` replaces (survival_pressure, roulette_pressure) for this generation.
        """
        scores, pop = checks.real_array("losses", losses), self._evolution.settings.pop
        if scores.shape != (pop,):
            raise ValueError(f"losses must have shape ({pop},), got {scores.shape}")
        plan, state = self._evolution.plan._replace(exact=True), self._state
        if pressures is not None:
            survival, roulette = (checks.real("each pressure", value) for value in pressures)
            plan = plan._replace(survival=survival, roulette=roulette)
        scores = read_only(np.array(scores, np.float64))
        # The GA's own objective has a true zero to steer by. Of other losses, only order counts.
        if self._evolution.settings.adapt and not np.array_equal(scores, self.objective.latest):
            plan = plan._replace(loss_gap=-1.0)
            state = state | {"size": np.array(self._size_by_success(scores))}
        done = self._evolution.breed(state, self.generation, 1, ToldTask(0, 0, 0, scores), plan)
        self._state, self._median = done.state, done.history["median_loss"][0]
        self.generation += 1

    def _size_by_success(self, scores: np.ndarray) -> float:
        """Mutations grow while most specimens beat the last median, under a falling ceiling."""
        cooling = self._evolution.cooling(self.generation)
        surplus = np.mean(scores < self._median) - WANTED_SUCCESS
        size = float(self._state["size"]) * math.exp(surplus / 2)
        return max(min(size, 10 * cooling**3), 0.01 * cooling)

    @property
    def best(self) -> Network:
        """The specimen with the lowest loss of all that were told."""
        return self.objective.network.with_params(self._state["champion"])
