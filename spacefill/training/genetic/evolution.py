"""The genetic algorithm, as a trainer."""

import functools
import math
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.kernels.genetic.generations import HISTORY, LEAST, SIZE, Breeding, run_generations
from spacefill.kernels.runtime.ahead import compile_ahead
from spacefill.model.network import Network
from spacefill.spec.initializers import TAUGHT
from spacefill.spec.problem import Problem
from spacefill.training.setup import by_layer, starting_networks, steepness, validation_sf
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, next_multiple

from .founders import first_mutation_size, founders
from .objective import Objective
from .polish import Polisher

# Generations between checks of the leader on the validation draws. A taught run has many cheap
# generations, so there it is this for each thousand.
CHAMPION_INTERVAL = 50
OVERFLOWED = "every specimen overflowed; lower mutation_noise, or use a bounded activation"


def _gene_scales(start: Network, problem: Problem) -> np.ndarray:
    """Noise for each gene, in proportion to the size of its layer's weights."""
    gains = [2.0] * (len(start.layers) - 2) + [0.8 * problem.centre_and_spread()[1]]
    sizes = [
        10 * gain / math.sqrt(fan_in) for gain, fan_in in zip(gains, start.layers, strict=False)
    ]
    if len(sizes) > 1:
        sizes[0] = 0.7 * max(steepness(start), 1.0)
    return by_layer(start, sizes, sizes if start.bias else [0.0] * len(sizes))


class Evolution(Trainer):
    """A generation scores the population, ranks it, breeds, and mutates the children."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        s, net = job.settings, job.network
        self.settings, self.problem = s, job.targets
        self.evaluations_per_step = s.pop * (1 + s.polish)
        per_specimen = 16 * len(net.params) + 32 * s.tree_depth + 64
        checks.fits_in_memory(
            f"a population of {s.islands * s.pop:,}", s.islands * s.pop * per_specimen
        )
        self.objective = Objective(job)
        compile_ahead(run_generations, types=[type(self.objective.task)])
        self.mutation = kernels.Mutation(
            s.mutation == "dense", s.mutation_rate, s.mutation_shrink, s.mutation_jitter,
            s.mutation_noise,
        )  # fmt: skip
        self.mating = kernels.Mating(
            s.consanguinity + 1, s.parents - 1, s.crossover == "dense", s.crossover_decay,
            s.crossover_reach,
        )  # fmt: skip
        self.plan = Breeding(
            s.rank_height, s.rank_stretch, s.rank_exponent, s.survival_pressure,
            s.roulette_pressure,
            s.loss_gap if s.adapt else -1.0, min(first_mutation_size(job) / 2, 0.01),
            s.clone_generations, s.objective == "proxy",
            *map(job.key, ("select", "breed", "mutate")),
        )  # fmt: skip
        thousands = max(self.steps // 1000, 1) if s.init == TAUGHT else 1
        self.champion_interval = CHAMPION_INTERVAL * thousands
        self.elite_size = min(s.pop, max(s.migrants, 8))

    @functools.cached_property
    def founders(self) -> list[Network]:
        return founders(self.job)

    @functools.cached_property
    def first(self) -> Network:
        return (
            self.founders[0] if self.settings.init == TAUGHT else next(starting_networks(self.job))
        )

    @functools.cached_property
    def scales(self) -> np.ndarray:
        if self.settings.adapt:
            return _gene_scales(self.first, self.problem)
        ones = [1.0] * (len(self.job.network.layers) - 1)
        return by_layer(self.job.network, ones, [float(self.job.network.bias)] * len(ones))

    @functools.cached_property
    def polisher(self) -> Polisher | None:
        return Polisher(self.job, self.first) if self.settings.polish else None

    def start(self) -> Arrays:
        s, found = self.settings, np.array([founder.params for founder in self.founders])
        population, size = found[np.arange(s.pop) % len(found)], first_mutation_size(self.job)
        net, seed = self.job.network.topology, self.plan.mutate_seed
        kernels.mutate(population, net, self.mutation, size, self.scales, seed, 0)
        return {
            "population": population,
            "lineage": kernels.new_lineage(s.pop, s.tree_depth - 1),
            "size": np.array(size),
            "elite": np.tile(self.first.params, (self.elite_size, 1)),
            "champion": self.first.params,
            "champion_sf": np.array(self._validate(self.first.params, 64)),
        }

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        if self.polisher:
            polished = self.polisher(state["population"], step, self.cooling(step))
            state = {**state, "population": polished}
        return self.breed(state, step, count, self.objective.task, self.plan)

    def boundary(self, step: int) -> int:
        if self.polisher:
            return step + 1
        return (
            self.steps if self.plan.exact else next_multiple(step - 1, self.champion_interval) + 1
        )

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        """The leader becomes champion if it is the best so far on the validation draws."""
        if self.plan.exact or step % self.champion_interval != 1:
            return state
        if (score := self._validate(state["elite"][0], 64)) < state["champion_sf"]:
            return {**state, "champion": state["elite"][0], "champion_sf": np.array(score)}
        return state

    def breed(self, state: Arrays, step: int, count: int, task: Any, plan: Breeding) -> Advance:
        """`count` generations, each scored on `task`."""
        pop, rows = self.settings.pop, np.empty((count, len(HISTORY)))
        populations, lineages = (np.concatenate([state[n]] * 2) for n in ("population", "lineage"))
        elite = np.vstack([state["elite"], state["champion"]])
        notes = np.array([state["size"], state["champion_sf"]])
        done = run_generations(
            task, plan, self.mating, self.mutation, self.job.network.topology, self.scales, step,
            self.cooling(np.arange(step, step + count)), float(pop * self.objective.work),
            populations, lineages, elite, notes, rows,
        )  # fmt: skip
        half = slice(done % 2 * pop, (done % 2 + 1) * pop)
        following = {
            **state, "population": populations[half], "lineage": lineages[half],
            "elite": elite[:-1], "champion": elite[-1],
            "size": np.array(notes[SIZE]), "champion_sf": np.array(notes[LEAST]),
        }  # fmt: skip
        history = dict(zip(HISTORY, rows[:done].T, strict=True))
        return Advance(following, history, OVERFLOWED if done < count else None)

    def cooling(self, generation: Any) -> Any:
        left = (1 + np.cos(np.pi * np.minimum(generation / self.steps, 1))) / 2
        return self.settings.final_gap + (1 - self.settings.final_gap) * left

    def _validate(self, params: np.ndarray, sets: int) -> float:
        if self.settings.objective != "sf" or not np.isfinite(params).all():
            return math.inf
        network = self.job.network.with_params(params)
        return validation_sf(network, self.problem, self.job.key("validation"), sets)

    def check(self, state: Arrays) -> None:
        first, stop = state["lineage"].T
        own = np.arange(self.settings.pop)
        nested = (np.diff(first, axis=0) <= 0).all() and (np.diff(stop, axis=0) >= 0).all()
        rooted = (first[0] == own).all() and (stop[0] == own + 1).all()
        if not (nested and rooted and first.min() >= 0 and stop.max() <= len(own)):
            raise ValueError("its lineage is not a tree")

    def current(self, state: Arrays) -> Network:
        return self.job.network.with_params(state["elite"][0])

    def best(self, state: Arrays) -> Network:
        """A generation's winner is partly lucky, so the finalists meet on many more draws."""
        if self.settings.objective != "sf":
            return self.job.network.with_params(state["champion"])
        means = [state[name].mean(axis=0, dtype=np.float64) for name in ("elite", "population")]
        finalists = [*state["elite"][:4], *means, state["champion"], self.first.params]
        return self.job.network.with_params(min(finalists, key=lambda p: self._validate(p, 1024)))
