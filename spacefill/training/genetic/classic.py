"""The classic genetic algorithm, with the operators of RECURSIVE_NODES.

The state's "size" multiplies every mutation. Its "elite" are the last generation's best specimens,
and its "champion" is the best of the whole run. Losses on the proxy's fixed pairs are *exact*, so
the kernel keeps the champion. Losses on SF are sampled, so it is picked on validation draws.
"""

import functools
import math
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.kernels.genetic.generations import HISTORY, LEAST, SIZE, Breeding, run_generations
from spacefill.kernels.runtime.ahead import compile_ahead
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.spec.initializers import FITTED, PILOTED
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GASettings
from spacefill.training.gradient.optimizers import usual_sf_rate
from spacefill.training.setup import by_layer, steepness, targets_per_set
from spacefill.training.starts.candidates import candidate
from spacefill.training.tasks.gaussian import validation_sf
from spacefill.training.tasks.table import best_constant
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, next_multiple

from .families import OVERFLOWED
from .objective import Objective
from .polish import Polisher

CHAMPION_INTERVAL = 50  # Generations between checks of the leader on the validation draws.
GENERATIONS = 1000  # With WORK_PER_SPECIMEN, a default run takes a few seconds.
# Cheap networks get more sets, up to this many multiply-adds a specimen. That steadies the
# ranking, and keeps the serial share of a generation small.
WORK_PER_SPECIMEN = 1.6e6
# Founders that are fitted to the problem take milliseconds each, so a population grows from a few.
FITTED_FOUNDERS, PILOTED_FOUNDERS = 4, 32
# Selection can improve about this many genes at once. Fitted founders that have more genes get
# smaller mutations in proportion.
SELECTABLE_GENES = 20


def with_length_and_draws(job: Job) -> GASettings:
    """The settings with defaults for the generations, and for the draws that score a specimen."""
    s = job.settings.filled(targets=targets_per_set(job.targets.n))
    sets = WORK_PER_SPECIMEN / set_work(job.network, job.targets.n, s.targets)
    return s.filled(generations=GENERATIONS, sets=round(min(max(sets, 2), 32)))


def defaults(job: Job) -> GASettings:
    net, problem = job.network, job.targets
    shrink = min(SELECTABLE_GENES / len(net.params), 1.0) if job.settings.init in FITTED else 1.0
    return with_length_and_draws(job).filled(
        loss_gap=shrink * _usual_gap(problem, net.outputs),
        # Adam's first steps move every weight by the whole rate, so keep it well under the usual.
        polish_rate=usual_sf_rate(net) / 8,
    )


def _usual_gap(problem: Problem, outputs: int) -> float:
    """The default `loss_gap`. Distances concentrate in many dimensions, so losses differ less."""
    dimensions = float(outputs)
    if problem.data is not None:
        rows = problem.data[:: -(-len(problem.data) // 2000)].astype(np.float64)
        rows -= rows.mean(axis=0)
        covariance = np.einsum("ij,ik->jk", rows, rows)
        dimensions = np.trace(covariance) ** 2 / np.sum(covariance**2) if rows.any() else 1.0
    return min(2.5 / dimensions**2, 0.7) * problem.power / 2


def _gene_scales(start: Network, problem: Problem) -> np.ndarray:
    """Noise for each gene, in proportion to the size of its layer's weights."""
    gains = [2.0] * (len(start.layers) - 2) + [0.8 * problem.centre_and_spread()[1]]
    sizes = [
        10 * gain / math.sqrt(fan_in) for gain, fan_in in zip(gains, start.layers, strict=False)
    ]
    if len(sizes) > 1:
        sizes[0] = 0.7 * max(steepness(start), 1.0)
    return by_layer(start, sizes)


class Classic(Trainer):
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
        if s.objective != "loss":
            compile_ahead(run_generations, types=[type(self.objective.task)])
        self.mutation = kernels.Mutation(
            s.mutation == "dense", s.mutation_rate, s.mutation_shrink, s.mutation_jitter,
            s.mutation_noise,
        )  # fmt: skip
        self.mating = kernels.Mating(
            s.consanguinity + 1, s.parents - 1, s.crossover == "dense", s.crossover_decay,
            s.crossover_reach,
        )  # fmt: skip
        # Full-size mutations would undo the work that went into fitted founders.
        self.first_size = 0.02 if s.init in FITTED else 1.0
        self.plan = Breeding(
            s.rank_height, s.rank_stretch, s.rank_exponent, s.survival_pressure,
            s.roulette_pressure,
            s.loss_gap if s.adapt else -1.0, min(self.first_size / 2, 0.01),
            s.clone_generations, s.objective == "proxy",
            *map(job.key, ("select", "breed", "mutate")),
        )  # fmt: skip
        self.may_keep_start = s.objective == "sf"
        self.elite_size = min(s.pop, max(s.migrants, 8))

    def scales(self, first: np.ndarray) -> np.ndarray:
        """Each gene's share of the noise, for a population that grows from these parameters."""
        net = self.job.network
        if self.settings.adapt:
            return _gene_scales(net.with_params(first), self.problem)
        return by_layer(net, [1.0] * (len(net.layers) - 1))

    @functools.cached_property
    def polisher(self) -> Polisher:
        return Polisher(self.job, candidate(self.job, 0).network)

    def _founders(self) -> np.ndarray:
        """Rows of parameters for the population to grow from. Fitted ones come best first."""
        job, s = self.job, self.settings
        if s.init is None:
            return job.network.params[None]
        if s.init in FITTED and self.problem.n == 1:
            # At n = 1 the best network is a constant, which small mutations could never reach.
            net, rows = job.network.copy(), self.problem.data
            if rows is not None and net.bias:
                net.biases[-1][:] = best_constant(rows, self.problem.power)
            return net.params[None]
        if s.init in FITTED:
            starts = [job.once(candidate, index).network.params for index in range(FITTED_FOUNDERS)]
            return np.array(sorted(starts, key=lambda params: self._validate(params, sets=64)))
        rng = np.random.default_rng([job.key("start"), 0])
        count = min(s.pop, PILOTED_FOUNDERS) if s.init in PILOTED else s.pop
        drawn = (job.network.redrawn(s.init, s.bias, job.targets, rng) for _ in range(count))
        return np.array([net.params for net in drawn])

    def start(self) -> Arrays:
        s, size = self.settings, self.first_size
        found = self._founders()
        population, scales = found[np.arange(s.pop) % len(found)], self.scales(found[0])
        net, seed = self.job.network.topology, self.plan.mutate_seed
        kernels.mutate(population, net, self.mutation, size, scales, seed, 0)
        return {
            "population": population,
            "lineage": kernels.new_lineage(s.pop, s.tree_depth - 1),
            "size": np.array(size),
            "founder": found[0],
            "elite": np.tile(found[0], (self.elite_size, 1)),
            "champion": found[0],
            "champion_sf": np.array(self._validate(found[0], sets=64)),
        }

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        if self.settings.polish:
            polished = self.polisher(state["population"], step, self.cooling(step))
            state = {**state, "population": polished}
        return self.breed(state, step, count, self.objective.task, self.plan)

    def boundary(self, step: int) -> int:
        if self.settings.polish:
            return step + 1
        return self.steps if self.plan.exact else next_multiple(step - 1, CHAMPION_INTERVAL) + 1

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        """The leader becomes champion if it is the best so far on the validation draws."""
        if self.plan.exact or step % CHAMPION_INTERVAL != 1:
            return state
        if (score := self._validate(state["elite"][0], sets=64)) < state["champion_sf"]:
            return {**state, "champion": state["elite"][0], "champion_sf": np.array(score)}
        return state

    def breed(self, state: Arrays, step: int, count: int, task: Any, plan: Breeding) -> Advance:
        """`count` generations, each scored on `task`."""
        pop, rows = self.settings.pop, np.empty((count, len(HISTORY)))
        # Each array has two halves, which hold the parents and the children in turn.
        populations, lineages = (np.concatenate([state[n]] * 2) for n in ("population", "lineage"))
        elite = np.vstack([state["elite"], state["champion"]])
        scalars = np.array([state["size"], state["champion_sf"]])
        done = run_generations(
            task, plan, self.mating, self.mutation, self.job.network.topology,
            self.scales(state["founder"]), step, self.cooling(np.arange(step, step + count)),
            float(pop * self.objective.work), populations, lineages, elite, scalars, rows,
        )  # fmt: skip
        half = slice(done % 2 * pop, (done % 2 + 1) * pop)
        following = {
            **state, "population": populations[half], "lineage": lineages[half],
            "elite": elite[:-1], "champion": elite[-1],
            "size": np.array(scalars[SIZE]), "champion_sf": np.array(scalars[LEAST]),
        }  # fmt: skip
        history = dict(zip(HISTORY, rows[:done].T, strict=True))
        return Advance(following, history, OVERFLOWED if done < count else None)

    def cooling(self, generation: Any) -> Any:
        """A factor that falls along a cosine from 1 to `final_gap`, and then stays there."""
        left = (1 + np.cos(np.pi * np.minimum(generation / self.steps, 1))) / 2
        return self.settings.final_gap + (1 - self.settings.final_gap) * left

    def _validate(self, params: np.ndarray, sets: int) -> float:
        on_sf = self.settings.objective == "sf"
        return validation_sf(self.job, params, sets) if on_sf else math.inf

    def with_migrants(self, state: Arrays, source: Arrays) -> Arrays:
        """Migrants replace evenly spaced children, and take their positions in the lineage."""
        population, count = state["population"].copy(), self.settings.migrants
        rows = np.linspace(0, len(population), count, endpoint=False).astype(int)
        population[rows] = source["elite"][:count]
        return state | {"population": population}

    def check(self, state: Arrays) -> None:
        first, stop = state["lineage"].T
        specimens = np.arange(self.settings.pop)
        nested = (np.diff(first, axis=0) <= 0).all() and (np.diff(stop, axis=0) >= 0).all()
        rooted = (first[0] == specimens).all() and (stop[0] == specimens + 1).all()
        if not (nested and rooted and first.min() >= 0 and stop.max() <= len(specimens)):
            raise ValueError("its lineage is not a tree")

    def standing(self, state: Arrays) -> float | None:
        return float(state["champion_sf"]) if self.plan.exact else None

    def current(self, state: Arrays) -> Network:
        return self.job.network.with_params(state["elite"][0])

    def best(self, state: Arrays) -> Network:
        """A generation's winner is partly lucky, so the finalists meet on many more draws."""
        if self.settings.objective != "sf":
            return self.job.network.with_params(state["champion"])
        means = [state[name].mean(axis=0, dtype=np.float64) for name in ("elite", "population")]
        finalists = [*state["elite"][:4], *means, state["champion"]]
        winner = min(finalists, key=lambda params: self._validate(params, sets=1024))
        return self.job.network.with_params(winner)
