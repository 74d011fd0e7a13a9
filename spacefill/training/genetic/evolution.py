"""The genetic algorithm, as a trainer."""

import math

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.model.network import Network
from spacefill.spec.initializers import PILOTED
from spacefill.spec.problem import Problem
from spacefill.training.setup import by_layer, starting_networks, steepness, validation_sf
from spacefill.training.trainer import Advance, Arrays, Job, Trainer

from .objective import Objective
from .polish import Polisher

# A spread start takes a pilot batch to make, so a population grows from this many founders.
FOUNDERS = 32
# Generations between checks of the leader on the validation draws.
CHAMPION_INTERVAL = 50
# The share of the error in the loss gap, on a log scale, that a generation corrects.
STEERING = 0.1
HISTORY = ("loss", "median_loss", "mutation_size")


def _gene_scales(start: Network, problem: Problem) -> np.ndarray:
    """Noise for each gene, in proportion to the size of its layer's weights."""
    gains = [2.0] * (len(start.layers) - 2) + [0.8 * problem.centre_and_spread()[1]]
    sizes = [
        10 * gain / math.sqrt(fan_in) for gain, fan_in in zip(gains, start.layers, strict=False)
    ]
    if len(sizes) > 1:
        sizes[0] = 0.7 * max(steepness(start), 1.0)
    return by_layer(start, sizes, sizes if start.bias else [0.0] * len(sizes))


def crowned(state: Arrays, score: float) -> Arrays:
    """The state with its leader as champion, if the leader's score is the best so far."""
    if score < state["champion_sf"]:
        return {**state, "champion": state["elite"][0], "champion_sf": np.array(float(score))}
    return state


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
        self.first = next(starting_networks(job))
        ones = [1.0] * (len(net.layers) - 1)
        self.scales = by_layer(net, ones, ones if net.bias else [0.0] * len(ones))
        if s.adapt:
            self.scales = _gene_scales(self.first, self.problem)
        self.mutation = kernels.Mutation(
            s.mutation == "dense",
            s.mutation_rate,
            s.mutation_shrink,
            s.mutation_jitter,
            s.mutation_noise,
        )
        self.mating = kernels.Mating(
            s.consanguinity + 1,
            s.parents - 1,
            s.crossover == "dense",
            s.crossover_decay,
            s.crossover_reach,
        )
        self.polisher = Polisher(job, self.first) if s.polish else None
        self.keys = {name: job.key(name) for name in ("select", "breed", "mutate", "validation")}
        self.elite_size = min(s.pop, max(s.migrants, 8))

    def start(self) -> Arrays:
        s = self.settings
        distinct = min(s.pop, FOUNDERS) if s.init in PILOTED else s.pop if s.init else 1
        starts = starting_networks(self.job)
        founders = np.array([next(starts).params for _ in range(distinct)])
        population = founders[np.arange(s.pop) % distinct]
        self._mutate(population, 1.0, 0)
        return {
            "population": population,
            "lineage": kernels.new_lineage(s.pop, s.tree_depth - 1),
            "size": np.array(1.0),
            "elite": np.tile(self.first.params, (self.elite_size, 1)),
            "champion": self.first.params,
            "champion_sf": np.array(self._validate(self.first.params, 64)),
        }

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        rows, failure = [], None
        for generation in range(step, step + count):
            if self.polisher:
                polished = self.polisher(state["population"], generation, self.cooling(generation))
                state = {**state, "population": polished}
            losses = self.objective.losses(state["population"], generation)
            following, row = self.next_generation(state, losses, generation)
            if not math.isfinite(row[0]):
                failure = (
                    "every specimen overflowed; lower mutation_noise, or use a bounded activation"
                )
                break
            state = following
            if self.settings.objective == "proxy":  # On fixed pairs, a loss is exact.
                state = crowned(state, row[0])
            elif generation % CHAMPION_INTERVAL == 0:
                state = crowned(state, self._validate(state["elite"][0], 64))
            rows.append(row)
        columns = np.array(rows).reshape(-1, len(HISTORY)).T
        return Advance(state, dict(zip(HISTORY, columns, strict=True)), failure)

    def next_generation(
        self, state: Arrays, losses: np.ndarray, generation: int,
        pressures: tuple[float, float] | None = None, size: float | None = None,
    ) -> tuple[Arrays, tuple[float, ...]]:  # fmt: skip
        """The state after these losses, and the row of history. NaN ranks last.

        `size` is that of the mutations. By default it is steered, which needs losses from 0 up.
        """
        s, population, lineage = self.settings, state["population"], state["lineage"]
        order = losses.argsort(kind="stable")
        fitness, first_child = np.empty(s.pop), np.empty(s.pop + 1, np.int64)
        kernels.rank(order, s.rank_height, s.rank_stretch, s.rank_exponent, fitness)
        survival, roulette = pressures or (s.survival_pressure, s.roulette_pressure)
        kernels.select(fitness, survival, roulette, self.keys["select"], generation, first_child)
        mating = (
            self.mating if generation >= s.clone_generations else self.mating._replace(most_mates=0)
        )
        children, child_lineage = np.empty_like(population), np.empty_like(lineage)
        kernels.breed(
            population, fitness, lineage, first_child, mating, self.keys["breed"], generation,
            children, child_lineage, np.empty(s.pop, np.int64),
        )  # fmt: skip
        good, median = float(losses[order[s.pop // 10]]), float(losses[order[s.pop // 2]])
        if size is None:
            size = self._steered(float(state["size"]), good, median, generation) if s.adapt else 1.0
        self._mutate(children, size, generation + 1)
        following = {
            **state,
            "population": children,
            "lineage": child_lineage,
            "size": np.array(size),
            "elite": population.take(order[: self.elite_size], axis=0),
        }
        return following, (losses[order[0]], median, size)

    def _mutate(self, population: np.ndarray, size: float, generation: int) -> None:
        topology, seed = self.job.network.topology, self.keys["mutate"]
        kernels.mutate(population, topology, self.mutation, size, self.scales, seed, generation)

    def cooling(self, generation: int) -> float:
        left = (1 + math.cos(math.pi * min(generation / self.steps, 1))) / 2
        return self.settings.final_gap + (1 - self.settings.final_gap) * left

    def _steered(self, size: float, good: float, median: float, generation: int) -> float:
        """Larger mutations spread the losses out, so steer their size to hold a shrinking gap.

        Letting each specimen inherit its own size works worse: small sizes win at once, and the
        search stalls.
        """
        cooling = self.cooling(generation)
        wanted, gap = self.settings.loss_gap * cooling * abs(good), median - good
        error = -1.0 if not gap < math.e * wanted else math.log(wanted / max(gap, wanted / math.e))
        return min(max(size * math.exp(STEERING * error), 0.01 * cooling), 10.0)

    def _validate(self, params: np.ndarray, sets: int) -> float:
        if self.settings.objective != "sf" or not np.isfinite(params).all():
            return math.inf
        network = self.job.network.with_params(params)
        return validation_sf(network, self.problem, self.keys["validation"], sets)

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
