"""Breeding from losses that the caller works out. Only their order counts."""

import math

import numpy as np

from spacefill import kernels
from spacefill.kernels.genetic.tasks import ToldTask
from spacefill.kernels.runtime.jit import read_only
from spacefill.spec.initializers import AUTO
from spacefill.training.starts.halving import rounds
from spacefill.training.trainer import Job

from .classic import Classic
from .founders import founders

Pressures = tuple[float, float] | None
# The caller's loss may depend on more than the outputs, so its mutations are shaped only mildly.
RIDGE, RESHAPING = 0.1, 10
PATH_SHARE = 0.3  # A move's share in the running mean that the next one is compared with.
# Noise alone gives no agreement, and so shortens the steps, to this share of the mutations.
WANTED_AGREEMENT, LEAST_STEP = 0.05, 0.3
LEAST_COOLING = 0.01  # Where the schedule stays, if the caller goes on past its end.
# Families compete as in a run this long at most, since the caller may stop at any time.
LONGEST_TRIAL = 50
# In the classic algorithm, mutations grow while this share of specimens beats the last median.
WANTED_SUCCESS = 0.55


class _Family:
    """A parent, and the length of its steps, which grows while they agree and shrinks while not.

    Mutations are as large as the steps, but no smaller than a floor that falls through the run.
    Noise shortens the steps, and would drown mutations that shrank with them.
    """

    def __init__(self, job: Job, parent: np.ndarray) -> None:
        self.job, self.parent, self.step = job, parent.copy(), job.settings.mutation_size
        self.shapes, self.path = kernels.new_shapes(job.network.topology), np.zeros(len(parent))

    def mutate(self, generation: int, stream: int, out: np.ndarray) -> None:
        s, net, seed = self.job.settings, self.job.network, self.job.key(f"mutate {stream}")
        if generation % RESHAPING == 0:
            pilot = self.job.key(f"shapes {generation}")
            kernels.measure_shapes(self.parent, net.topology, net.bias, RIDGE, pilot, self.shapes)
        cooling = max(math.cos(math.pi / 2 * min(generation / s.generations, 1)), LEAST_COOLING)
        self.step = min(max(self.step, LEAST_STEP * s.mutation_size * cooling**2), cooling**2)
        self.size = max(self.step, s.mutation_size * cooling**1.5)
        sizes = np.full(len(net.topology), self.size)
        kernels.mutate_pairs(self.parent, net.topology, self.shapes, sizes, seed, generation, out)

    def blend(self, asked: np.ndarray, told: np.ndarray, fitness: np.ndarray) -> None:
        # The centre is the parent, with whatever the caller did to most of the specimens.
        changes = told - asked
        centre = self.parent + np.median(changes[::2] + changes[1::2], axis=0) / 2
        winners = centre.copy()
        kernels.blend_pairs(told, fitness, winners)
        self.parent = centre + (winners - centre) * np.float32(self.step / (self.size or 1))
        move = (winners - centre) / (asked.std(axis=0, dtype=np.float64) + 1e-30)
        if length := math.sqrt(np.sum(move * move)):
            self.step *= math.exp(np.sum(move * self.path) / length - WANTED_AGREEMENT)
            self.path += PATH_SHARE * (move / length - self.path)


class ToldFamilies:
    """Families share the population in equal parts. What is left over is the leading parent."""

    def __init__(self, job: Job) -> None:
        s, parents = job.settings, list(founders(job, job.settings.starts))
        if s.init == AUTO and len(parents) > 1:  # The caller's loss may not want a folded range.
            smooth = job.network.redrawn("smooth", s.bias, job.targets, job.key("smooth"))
            parents[-1] = smooth.params
        self.job, self.families = job, [_Family(job, parent) for parent in parents]
        self.rounds = rounds(len(parents), min(s.generations, LONGEST_TRIAL))
        self._mutate(0)

    def _parts(self) -> list[slice]:
        size = self.job.settings.pop // len(self.families) // 2 * 2
        return [slice(place * size, (place + 1) * size) for place in range(len(self.families))]

    def _mutate(self, generation: int) -> None:
        self.population = np.tile(self.recommendation, (self.job.settings.pop, 1))
        for stream, (family, part) in enumerate(zip(self.families, self._parts(), strict=True)):
            family.mutate(generation, stream, self.population[part])

    def breed(
        self, generation: int, specimens: np.ndarray, losses: np.ndarray, pressures: Pressures
    ) -> None:
        standings = []
        # NaN ranks last, and equal losses rank alike.
        places = np.searchsorted(np.sort(losses), losses)
        for family, part in zip(self.families, self._parts(), strict=True):
            own = np.searchsorted(np.sort(places[part]), places[part])
            fitness = 1 - 2 * own / len(own)
            if pressures:  # As in the classic algorithm, a specimen under both has no part.
                fitness = fitness.clip(min(pressures))
            family.blend(self.population[part], specimens[part], fitness)
            standings.append(places[part].mean())
        count = next((one.count for one in self.rounds if generation + 1 < one.end), 1)
        self.families = [self.families[i] for i in np.argsort(standings, kind="stable")[:count]]
        self._mutate(generation + 1)

    @property
    def recommendation(self) -> np.ndarray:
        return self.families[0].parent


class ToldClassic:
    def __init__(self, job: Job) -> None:
        self.trainer, self._median = Classic(job), math.nan
        self.state = self.trainer.start()

    @property
    def population(self) -> np.ndarray:
        return self.state["population"]

    def breed(
        self, generation: int, specimens: np.ndarray, losses: np.ndarray, pressures: Pressures
    ) -> None:
        trainer, state = self.trainer, self.state | {"population": specimens}
        plan = trainer.plan
        if pressures:
            plan = plan._replace(survival=pressures[0], roulette=pressures[1])
        # The GA's own objective has a true zero to steer by.
        if trainer.settings.adapt and not np.array_equal(losses, trainer.objective.latest):
            plan = plan._replace(loss_gap=-1.0)
            state["size"] = np.array(self._size_by_success(generation, losses))
        done = trainer.breed(state, generation, 1, ToldTask(0, 0, 0, read_only(losses)), plan)
        self.state, self._median = done.state, done.history["median_loss"][0]

    def _size_by_success(self, generation: int, losses: np.ndarray) -> float:
        """Mutations grow while most specimens beat the last median, under a falling ceiling."""
        cooling = self.trainer.cooling(generation)
        surplus = np.mean(losses < self._median) - WANTED_SUCCESS
        size = float(self.state["size"]) * math.exp(surplus / 2)
        return max(min(size, 10 * cooling**3), 0.01 * cooling)

    @property
    def recommendation(self) -> np.ndarray:
        """A median, since a mean would mix founders that are no kin."""
        return np.median(self.population, axis=0)
