"""The genetic algorithm with the loop in the caller's hands."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.model.network import Network
from spacefill.spec.problem import Problem

from .genetic.evolution import Evolution
from .genetic.objective import Objective
from .methods import ga_job
from .setup import Start


def batch_objective(
    layers: Start, problem: Problem | None = None, *, rng: Any = None, **settings: Any
) -> Objective:
    """The function that `evolve` minimises, for another optimiser to drive.

    It maps (specimens, parameters) to losses. Its `network.with_params(vector)` makes a network.
    """
    return Objective(ga_job(layers, problem, settings.pop("preset", None), rng, settings))


class GeneticAlgorithm:
    """`ask` for a population, score it any way you like, and `tell` the losses (lower is better).

    It takes the settings of `evolve`. `generations` sets the pace at which mutations shrink.
    """

    def __init__(
        self, layers: Start, problem: Problem | None = None, *,
        preset: str | None = None, rng: Any = None, **settings: Any,
    ) -> None:  # fmt: skip
        job = ga_job(layers, problem, preset, rng, settings)
        if job.settings.islands > 1 or job.settings.polish:
            raise ValueError("islands and polish need evolve, which owns the objective")
        self._evolution = Evolution(job)
        self._state = self._evolution.start()
        self.objective, self.seed, self.generation = self._evolution.objective, job.seed, 0

    def ask(self) -> np.ndarray:
        """A copy of the population, (pop, parameters). It stays the same until `tell`."""
        return self._state["population"].copy()

    def tell(self, losses: ArrayLike, *, pressures: tuple[float, float] | None = None) -> None:
        """Breed the next generation. NaN ranks last.

        `pressures` replaces (survival_pressure, roulette_pressure) for this generation.
        """
        scores, size = checks.real_array("losses", losses), self._evolution.settings.pop
        if scores.shape != (size,):
            raise ValueError(f"losses must have shape ({size},), got {scores.shape}")
        if pressures is not None:
            survival, roulette = (checks.real("each pressure", value) for value in pressures)
            pressures = survival, roulette
        self._state, _ = self._evolution.next_generation(
            self._state, scores.astype(np.float64), self.generation, pressures
        )
        self.generation += 1

    @property
    def best(self) -> Network:
        """The specimen with the lowest loss in the last generation told."""
        return self._evolution.current(self._state)
