"""The genetic algorithm with the loop in the caller's hands."""

import dataclasses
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

from .genetic.classic import with_scoring
from .genetic.objective import Objective
from .genetic.told import ToldClassic, ToldFamilies
from .methods import OnSF, arguments_of, prepared, settled
from .tasks.shapes import Start
from .trainer import Job

# A family needs several pairs to blend. Its first mutations move each layer's sums by this much.
MOST_FAMILIES, SMALLEST_FAMILY, FIRST_SIZE = 4, 16, 0.2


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
    only_for_evolve = "seconds", "skips", "holdout", "validation", "lead_in"
    refuse_given(GASettings.resolve(None, given), "evolve", *only_for_evolve)
    every_row = {"holdout": 0, "validation": 0} if getattr(problem, "units", None) else {}
    inputs = {"layers": layers, "problem": problem, "preset": preset, "rng": rng}
    job = prepared("ga", inputs | given | every_row)
    settings = with_scoring(job)
    if not (settings.algorithm == "classic" or settings.asks_for_classic()):
        starts = min(max(settings.pop // SMALLEST_FAMILY, 1), MOST_FAMILIES)
        settings = settings.filled(starts=starts, mutation_size=FIRST_SIZE)
    return settled("ga", dataclasses.replace(job, settings=settings), given)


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
        As for `evolve`. `generations` sets the pace at which mutations shrink.

    Examples
    --------
    >>> ga = GeneticAlgorithm((1, 10, 2), pop=50, generations=100, rng=0)
    >>> for _ in range(100):
    ...     ga.tell(ga.objective(ga.ask()))
    >>> net = ga.recommendation
    """

    @arguments_of(_MethodArguments)
    def __init__(self, layers: Start, problem: Problem | None = None, **settings: Any) -> None:
        job = _job(layers, problem, **settings)
        if job.settings.islands > 1 or job.settings.polish:
            raise ValueError("islands and polish need evolve, which owns the objective")
        self._breeder: ToldClassic | ToldFamilies
        if job.settings.algorithm == "classic":
            self._breeder = ToldClassic(job)
            self.objective = self._breeder.trainer.objective
        else:
            self._breeder, self.objective = ToldFamilies(job), Objective(job)
        self.seed, self.generation = job.seed, 0
        self._best, self._least = self._breeder.recommendation.copy(), math.inf

    def ask(self) -> np.ndarray:
        """A copy of the population, (pop, parameters). It stays the same until `tell`."""
        return self._breeder.population.copy()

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
        told, scores = self._breeder.population, checks.real_array("losses", losses)
        if scores.shape != (len(told),):
            raise ValueError(f"losses must have shape ({len(told)},), got {scores.shape}")
        if specimens is not None:
            changed = checks.finite_array("specimens", specimens)
            if changed.shape != told.shape:
                raise ValueError(f"specimens must have shape {told.shape}, got {changed.shape}")
            told = changed
        if pressures is not None:
            survival, roulette = (checks.real("each pressure", value) for value in pressures)
            pressures = survival, roulette
        scores = np.array(scores, np.float64)
        leader = np.argsort(scores, kind="stable")[0]
        if scores[leader] < self._least:
            self._best, self._least = told[leader].copy(), scores[leader]
        self._breeder.breed(self.generation, told, scores, pressures)
        self.generation += 1

    @property
    def recommendation(self) -> Network:
        """The centre of the leading family. Unlike `best`, it owes little to lucky scores."""
        return self.objective.network.with_params(self._breeder.recommendation)

    @property
    def best(self) -> Network:
        """The specimen with the lowest loss of all that were told."""
        return self.objective.network.with_params(self._best)
