"""Evolving on a loss of one's own, beside pycma and evosax."""

import functools
import math

import numpy as np
from baseline import in_baseline
from control import TASKS
from numba import njit
from options import OPTIONS, sized
from peers import strategies as peers
from timing import agree, duration, race, shape, table
from trainers import score

import spacefill as sf
from spacefill.kernels import serial

SEEDS = 10
SIGMAS = 0.3, 1.0
LOST = []


def _seeds():
    return range(sized(SEEDS, 1))


def _generations(task):
    return sized(task.generations, 3)


def _evolved(task, seed):
    options = {"pop": task.pop, "output_activation": task.activation, "rng": seed}
    run = sf.evolve(task.layers, loss=task, generations=_generations(task), **options)
    return run.network.params


def _asked_and_told(task, seed):
    ga = sf.GeneticAlgorithm(task.layers, pop=task.pop, output_activation=task.activation, rng=seed)
    for generation in range(_generations(task)):
        ga.tell(task(ga.ask(), [seed, generation]))
    return ga.recommendation.params


def _by_peer(strategy, task, seed, **settings):
    start = sf.Network.random(task.layers, "tanh", task.activation, rng=seed).params
    count = _generations(task)
    progress, generations = iter(np.arange(count + 1) / count), iter(range(count))

    def objective(specimens):
        return task(specimens, [seed, next(generations)])

    return strategy(objective, start, seed, progress.__next__, pop=task.pop, **settings)


def _median_cost(search, task):
    return np.median([task.score(search(task, seed)) for seed in _seeds()])


def ask_and_tell_costs():
    return {name: _median_cost(_asked_and_told, task) for name, task in TASKS.items()}


def control_tasks():
    """The cost after equal numbers of evaluations, as the median of 10 seeds. Lower is better.

    The tasks are in `bench/control.py`. A controller is scored on 200 episodes that no run saw.
    Ours is `evolve(loss=)` with its defaults. pycma has a full covariance, and evosax runs its
    Sep_CMA_ES. Each is shown with first steps of 0.3 and of 1, and the ratio is to pycma's better.
    The baseline runs through ask and tell.
    """
    pycma = functools.partial(_by_peer, peers.pycma, diagonal=False)
    evosax = functools.partial(_by_peer, peers.evosax, name="Sep_CMA_ES")
    before = in_baseline(ask_and_tell_costs) if OPTIONS.baseline else {}

    def row(name, task):
        ours = _median_cost(_evolved, task)
        theirs = {
            peer: [_median_cost(functools.partial(search, sigma=sigma), task) for sigma in SIGMAS]
            for peer, search in (("pycma", pycma), ("evosax", evosax))
        }
        for peer, costs in theirs.items():
            if min(costs) < ours:
                LOST.append(f"{name} to {peer}, by {ours / min(costs) - 1:.1%}")
        return [
            name, shape(task.layers), f"{task.pop} x {task.generations}", f"{ours:.4g}",
            *("{:.4g}, {:.4g}".format(*costs) for costs in theirs.values()),
            f"{ours / min(theirs['pycma']):.2f}", f"{before[name]:.4g}" if before else "",
        ]  # fmt: skip

    header = ["task", "layers", "evaluations", "spacefill", "pycma", "evosax", "over pycma's"]
    return table([*header, "baseline"], (row(*case) for case in TASKS.items()))


def ask_and_tell():
    """SF after 100 generations of `ga.tell(ga.objective(ga.ask()))`, over that of the start.

    There are 50 specimens and 10 seeds. With a problem, the start is already trained on SF.
    """

    def ratio(layers, problem, seed):
        ga = sf.GeneticAlgorithm(layers, problem, pop=50, rng=seed)
        start = score(ga.recommendation, problem)
        for _ in range(sized(100, 3)):
            ga.tell(ga.objective(ga.ask()))
        return score(ga.recommendation, problem) / start

    def row(layers, problem):
        ratios = [ratio(layers, problem, seed) for seed in _seeds()]
        given = "none" if problem is None else f"power {problem.power}"
        return [shape(layers), given, f"{np.median(ratios):.3f}", f"{max(ratios):.3f}"]

    cases = [(layers, p) for layers in ((1, 10, 2), (5, 10, 25)) for p in (None, sf.Problem())]
    return table(["layers", "problem", "median", "worst"], (row(*case) for case in cases))


def optimiser_time():
    """The optimiser's own time for a generation, from runs of 100 on a loss that costs nothing.

    Set-up counts. pycma has a full covariance, which is its default, and then a diagonal one.
    evosax runs Sep_CMA_ES, with one call into JAX for each generation.
    """
    count = sized(100, 3)

    def loss(specimens, seed=None):
        return np.square(np.asarray(specimens)[:, :4]).sum(axis=1)

    def row(layers, pop):
        start = sf.Network.random(layers, rng=0).params

        def peer(strategy, **settings):
            progress = iter(np.arange(count + 1) / count)
            return strategy(loss, start, 0, progress.__next__, pop=pop, sigma=0.3, **settings)

        contestants = {
            "ours": lambda: sf.evolve(layers, loss=loss, pop=pop, generations=count, rng=0),
            "full": lambda: peer(peers.pycma, diagonal=False),
            "diagonal": lambda: peer(peers.pycma, diagonal=True),
            "evosax": lambda: peer(peers.evosax, name="Sep_CMA_ES"),
        }
        ours, *theirs = (seconds / count for seconds in race(contestants, 2).values())
        if min(theirs) < ours:
            LOST.append(f"{len(start):,} weights and {pop} specimens")
        cells = (f"{duration(seconds)} ({seconds / ours:.1f}x)" for seconds in theirs)
        return [f"{len(start):,}", pop, duration(ours), *cells]

    cases = [((3, 16, 1), 32), ((7, 111, 1), 32), ((7, 111, 1), 200)]
    header = ["weights", "specimens", "spacefill", "pycma", "pycma, diagonal", "evosax"]
    return table(header, (row(*case) for case in sized(cases, cases[:1])))


@njit
def _kernel_steps(params, net, x, out, count):
    for _ in range(count):
        serial.forward(params, net, x, out)
        x[0, 0] = out[0, 0]


@njit(fastmath=True)
def _plain_steps(params, widths, x, out, count):
    values, following = np.empty(widths.max(), np.float32), np.empty(widths.max(), np.float32)
    for _ in range(count):
        for i in range(widths[0]):
            values[i] = x[0, i]
        at = 0
        for layer in range(len(widths) - 1):
            inputs, units = widths[layer], widths[layer + 1]
            for j in range(units):
                total = params[at + units * inputs + j]
                for i in range(inputs):
                    # An unsigned index spares numba's test for negative ones, so this vectorises.
                    total += params[np.uint64(at + j * inputs + i)] * values[i]
                following[j] = math.tanh(total)
            at += units * (inputs + 1)
            for j in range(units):
                values[j] = following[j]
        for j in range(widths[-1]):
            out[0, j] = values[j]
        x[0, 0] = out[0, 0]


def one_row():
    """One row through `kernels.serial.forward` in compiled code, beside a plain `@njit` loop.

    As in a controller, each row depends on the last output. The loop is in float32, with
    `fastmath`, and allocates nothing for a row.
    """
    count = 10_000

    def row(layers):
        net = sf.Network.random(layers, bias="random", rng=0)

        def run(steps, description, count=count):
            x, out = np.ones((1, net.inputs), np.float32), np.empty((1, net.outputs), np.float32)
            steps(net.params, description, x, out, count)
            return out

        ours = functools.partial(run, _kernel_steps, net.topology)
        plain = functools.partial(run, _plain_steps, np.array(layers))
        agree("the plain loop", plain(3), ours(3), 1e-4)
        times = [seconds / count for seconds in race({"ours": ours, "plain": plain}).values()]
        if times[1] < times[0]:
            LOST.append(shape(layers))
        return [shape(layers), *map(duration, times), f"{times[1] / times[0]:.1f}x"]

    shapes = (2, 8, 1), (3, 16, 1), (5, 12, 1), (8, 16, 16, 2), (17, 64, 64, 6)
    return table(["layers", "spacefill", "plain loop", "ratio"], map(row, shapes))


SECTIONS = [control_tasks, ask_and_tell, optimiser_time, one_row]
