"""The default genetic algorithm: a family grows from each start, and the better half goes on."""

import math
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.kernels.genetic.broods import Brood, SmallBrood, brood_size
from spacefill.kernels.genetic.families import Blending, means_size, run_families
from spacefill.kernels.runtime.ahead import compile_ahead
from spacefill.kernels.search.finder import plan, search_work
from spacefill.kernels.vector.simd import LANES
from spacefill.measure.terms import power_of_two_up_to, set_work
from spacefill.model.network import Network
from spacefill.spec.settings import GASettings
from spacefill.training.setup import targets_per_set, with_lead_in
from spacefill.training.stages.plan import staged_defaults
from spacefill.training.starts.halving import Halving, usual_starts
from spacefill.training.tasks.gaussian import validation_sf
from spacefill.training.trainer import Advance, Arrays, Job

# A default run costs WORK multiply-adds, which is a second or two on two cores. A large problem
# gets more, as much as scoring SETS sets would cost.
WORK, SETS = 2.2e11, 2.5e5
# This many pairs share a search of their parent. More would save searches, but see fewer targets.
PAIRS_PER_BROOD = 6
EVEN_BROODS = 16  # Broods come in multiples of this, which usual numbers of cores divide.
BROOD_ROWS = 128  # Small sets are drawn several at a time, to fill the tiles.
MOMENTUM = 0.8  # A blend is noisy, so a move averages about five of them.
# The last layer's step, as a share of the distance to the targets. It shrinks with more outputs.
FITTING_SIZE = 0.085
# Sizes are stated for a round of this length. A shorter one must take longer steps to get anywhere.
USUAL_ROUND, SHORT_ROUND, HASTE = 3000, 100, 0.25
WARM_UP = 8  # Steps grow over this many generations, while the running means settle.
TRIAL_SCORES = 8000  # About the fewest specimens that tell a good start from a poor one.
# The arrays that hold a row for each family, in the kernel's order.
FAMILY_ARRAYS = ("candidates", "velocities", "shapes", "means")
OVERFLOWED = "every specimen overflowed; use smaller mutations, or a bounded activation"


def _mutant_tiles(net: Network, rows: int) -> int:
    """The tiles that score a mutant: half of a brood's rows, or more if shaping it is costly."""
    return math.ceil(max(rows / 2, min(rows, max(net.layers))) / LANES)


def _target_work(net: Network) -> float:
    """The cost of drawing a target and adding it to its nearest output's sums."""
    return 200 + 60 * net.outputs


def _pair_work(net: Network, layer: int, rows: int) -> float:
    """The cost of shaping a mutation of one layer, and running two mutants from that layer on."""
    fan_in, fan_out = net.layers[layer : layer + 2]
    shaping = (fan_in + 1) * (fan_in + 100) * LANES * math.ceil(fan_out / LANES)
    passes = sum(weights.size + 20 * len(weights) for weights in net.weights[layer:])
    return shaping + 2 * LANES * _mutant_tiles(net, rows) * passes


def broods_and_pairs(pop: int, families: int = 1) -> tuple[int, int]:
    """Each family's broods, and each brood's pairs. Equal broods keep every core equally busy."""
    broods = max(pop // 2 // PAIRS_PER_BROOD, 1)
    if broods > EVEN_BROODS:
        broods -= broods % EVEN_BROODS
    broods = max(broods // families, 1)
    return broods, pop // 2 // families // broods


def generation_work(net: Network, n: int, s: Any, pop: int) -> float:
    """About the multiply-adds in a generation."""
    (broods, pairs), rows = broods_and_pairs(pop), s.sets * n
    search = s.sets * (set_work(net, n, s.targets) + s.targets * _target_work(net))
    parent = search + rows * net.weights[-1].size
    mutated = range(max(len(net.layers) - 2, 1))
    pair = sum(_pair_work(net, layer, rows) for layer in mutated) / len(mutated)
    return broods * (parent + pairs * pair)


def _with_brood(job: Job, s: GASettings) -> GASettings:
    """Settings with the sets and targets of a brood."""
    net, n = job.network, job.targets.n
    # For a given cost, noise is least if targets per row go as sqrt(a row's cost / a target's).
    target_work = search_work(n, n, net.outputs) / n + _target_work(net)
    per_row = 6 * math.sqrt(set_work(net, 1, 0) / target_work)
    targets = 2 ** max(round(math.log2(per_row * n)), 5)  # Sobol points come in powers of two.
    return s.filled(sets=max(round(BROOD_ROWS / n), 1), targets=targets)


def defaults(job: Job) -> GASettings:
    return staged_defaults(job, _defaults_for, step_work)


def step_work(job: Job) -> float:
    return generation_work(job.network, job.targets.n, job.settings, job.settings.pop)


def _defaults_for(job: Job) -> GASettings:
    net, n = job.network, job.targets.n
    s: Any = _with_brood(job, with_lead_in(job, job.settings))
    affordable = max(WORK, SETS * set_work(net, n, targets_per_set(n)))
    s = s.filled(generations=round(affordable / generation_work(net, n, s, GASettings.pop)))
    starts = usual_starts(job, s.generations * s.pop / TRIAL_SCORES)
    # Halving a power of two leaves the broods equal in number in every round.
    # A table's shape is slow to learn from any start, so there the number is rounded down.
    starts = 2 ** round(math.log2(starts)) if job.targets.data is None else starts
    starts = power_of_two_up_to(min(starts, broods_and_pairs(s.pop)[0]))
    return s.filled(starts=starts, mutation_size=_usual_size(job))


def _usual_size(job: Job) -> float:
    """The default `mutation_size`. Its exponents were fitted to runs of random shapes and sizes."""
    net, n = job.network, job.targets.n
    hidden = net.layers[1:-1] or net.layers[:1]
    if job.targets.data is not None:  # A start is far from a table's shape, and must travel.
        return 0.11 / math.sqrt(len(hidden))
    # Steps shrink with depth, as layers' moves add up, and with width, as blends get noisier.
    size = 0.022 / math.sqrt(len(hidden)) * (20 / np.mean(hidden)) ** 0.7
    # Behind a narrower layer, much of the distance lies in directions that outputs cannot take.
    reach = math.sqrt(min(hidden[-1] / net.outputs, 1))
    return float(size * reach * (n / 100) ** 0.3)


class Families(Halving):
    """Each round shares the population among the families that are left."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        s, net, problem = job.settings, job.network, job.targets
        if 2 * s.starts > s.pop:
            raise ValueError(f"each of {s.starts} starts needs two specimens, and pop is {s.pop}")
        self.evaluations_per_step = 2 * math.prod(broods_and_pairs(s.pop))
        self.work = generation_work(net, problem.n, s, s.pop)
        kind: Any = Brood if plan(problem.n, s.targets, net.outputs) else SmallBrood
        law = kernels.target_law(problem, net.outputs, s.targets)
        tiles = _mutant_tiles(net, s.sets * problem.n)
        self.brood = kind(s.sets, problem.n, s.targets, tiles, *law)
        reports = 2 * len(net.params) * (s.pop // (2 * PAIRS_PER_BROOD) + 4 * s.starts)
        scratch = 2 * LANES * int(brood_size(self.brood, net.topology))
        checks.fits_in_memory(f"a population of {s.pop:,}", 4 * (reports + scratch))
        compile_ahead(run_families, types=[kind])

    def begun(self, state: Arrays, step: int) -> Arrays:
        net, count = self.job.network, len(state["candidates"])
        fresh = {
            "shapes": np.tile(kernels.new_shapes(net.topology), (count, 1)),
            "means": np.zeros((count, means_size(len(net.topology)))),
        }
        return fresh | state | {"velocities": np.zeros_like(state["candidates"])}

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        job, s, this = self.job, self.job.settings, self.round_at(step)
        alive, length = state["ranking"][: this.count], this.end - this.first
        haste = job.pace * (USUAL_ROUND / (length + SHORT_ROUND)) ** HASTE
        size = s.mutation_size * haste
        squared = step < s.lead_in * self.steps
        blending = Blending(
            *broods_and_pairs(s.pop, this.count), size,
            FITTING_SIZE * haste / job.network.outputs**0.4, MOMENTUM,
            2 if squared else job.targets.power, job.network.bias,
            job.key("shapes"), job.key("draws"),
        )  # fmt: skip
        ages = np.arange(step, step + count) - this.first
        coolings = np.minimum((ages + 1) / WARM_UP, 1) * (1 + np.cos(np.pi * ages / length)) / 2
        arrays = [state[name][alive] for name in FAMILY_ARRAYS]
        parents, velocities, shapes, means = arrays
        losses = np.empty((count, this.count))
        done = run_families(
            self.brood, blending, job.network.topology, step, coolings, self.work,
            parents, velocities, shapes, means, losses,
        )  # fmt: skip
        following = {name: state[name].copy() for name in FAMILY_ARRAYS}
        sound = np.isfinite(parents).all(axis=1)  # One that overflowed stays as it was.
        for name, rows in zip(FAMILY_ARRAYS, arrays, strict=True):
            following[name][alive[sound]] = rows[sound]
        ordered = np.sort(losses[:done])
        history = {
            "loss": ordered[:, 0],
            "median_loss": ordered[:, this.count // 2],
            "mutation_size": size * coolings[:done],
        }
        return Advance(state | following, history, OVERFLOWED if done < count else None)

    def boundary(self, step: int) -> int:
        lead_in = math.ceil(self.job.settings.lead_in * self.steps)
        return min(super().boundary(step), lead_in if step < lead_in else self.steps)

    def with_migrants(self, state: Arrays, source: Arrays) -> Arrays:
        """Keep the best of the leader, the other island's leader and their mean.

        The mean can win only if the two are close relatives.
        """
        leader = state["ranking"][0]
        local, migrant = state["candidates"][leader], source["candidates"][source["ranking"][0]]
        rivals = local, migrant, (local + migrant) / 2
        winner = min(rivals, key=lambda params: validation_sf(self.job, params, 64))
        if winner is local:
            return state
        following = {name: state[name].copy() for name in FAMILY_ARRAYS}
        following["candidates"][leader] = winner
        following["velocities"][leader] = following["means"][leader] = 0
        return state | following
