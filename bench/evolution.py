"""What the default genetic algorithm gains, beside other strategies and with more compute."""

import functools
import time
import warnings

import datasets
import numpy as np
from options import sized
from timing import duration, shape, table, timed

import spacefill as sf

SQUARED = sf.Problem(power=2)
NARROW = (1, *[4] * 8, 2)
NAMED = [(1, 10, 2), NARROW, (1, 32, 32, 2), (5, 10, 25), (2, 20, 20, 50)]
TRAINERS = {
    "GA": (sf.evolve, "generations"),
    "classic GA": (functools.partial(sf.evolve, algorithm="classic"), "generations"),
    "descent": (sf.descend, "steps"),
}
# For each shape, pycma's and evosax's best settings, from tools/tune_strategies.py.
TUNED = {
    (1, 10, 2): (
        {"diagonal": True, "sigma": 0.03, "pop": 50, "sets": 2},
        {"name": "PGPE", "rate": 0.03, "sigma": 0.01, "pop": 50, "sets": 2},
    ),
    NARROW: (
        {"diagonal": True, "sigma": 0.03, "pop": 50, "sets": 2},
        {"name": "Open_ES", "rate": 0.03, "sigma": 0.03, "pop": 50, "sets": 8},
    ),
    (5, 10, 25): (
        {"diagonal": True, "sigma": 0.01, "pop": 200, "sets": 2},
        {"name": "Open_ES", "rate": 0.01, "sigma": 0.1, "pop": 200, "sets": 1},
    ),
    (2, 20, 20, 50): (
        {"diagonal": True, "sigma": 0.1, "pop": 200, "sets": 2},
        {"name": "SNES", "sigma": 0.01, "pop": 50, "sets": 8},
    ),
}
LOST = []


def trained(trainer, layers, problem, seed, **options):
    train, unit = TRAINERS[trainer]
    return train(layers, problem, rng=seed, **sized({}, {unit: 20}) | options)


def score(net, problem):
    return sf.estimate_sf(net, problem, rng=12345).value


def excess(net, problem):
    return score(net, problem) / sf.lower_bound(net.outputs, problem) - 1


def _runs(trainer, layers, problem, seeds):
    """Each seed's network, and the median time."""
    trained(trainer, layers, problem, 0, **{TRAINERS[trainer][1]: 4})  # Compiles.
    runs = [timed(trained, trainer, layers, problem, seed) for seed in range(sized(seeds, 1))]
    return [run.network for run, _ in runs], np.median([seconds for _, seconds in runs])


def default_run():
    """`spacefill ga --pop 200`, which is layers 1,10,2 at n = 100 and power 1, over 10 seeds."""
    problem = sf.Problem()

    def rows():
        for trainer in "GA", "descent":
            nets, seconds = _runs(trainer, (1, 10, 2), problem, 10)
            values = np.quantile([score(net, problem) for net in nets], [0, 0.5, 1])
            bound = sf.lower_bound(2, problem)
            yield [trainer, *(f"{value:.4f}" for value in (*values, bound)), duration(seconds)]

    return table(["method", "best SF", "median", "worst", "bound", "time"], rows())


def named_shapes():
    """Default runs at n = 100 and power 2, as the median of 3 seeds: SF, its excess, and time."""

    def cell(trainer, layers):
        nets, seconds = _runs(trainer, layers, SQUARED, 3)
        value = np.median([score(net, SQUARED) for net in nets])
        over = value / sf.lower_bound(layers[-1], SQUARED) - 1
        return f"{value:.4g}, {over:.4f}, {duration(seconds)}"

    rows = ([shape(layers), cell("GA", layers), cell("descent", layers)] for layers in NAMED)
    return table(["layers", "GA", "descent"], rows)


def table_targets():
    """Targets from a table, through two hidden layers of 32 from 2 inputs, as with `--data`.

    SF is that on the rows which a run holds out, as the median of 3 seeds.
    """

    def row(name, frame):
        numbers = frame.select_dtypes("number")
        layers, medians = (2, 32, 32, numbers.shape[1]), []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            problem = sf.Problem(data=numbers)
            for trainer in "GA", "descent":
                runs = [trained(trainer, layers, problem, seed) for seed in range(sized(3, 1))]
                medians.append(np.median([run.sf.value for run in runs]))
        return [name, *(f"{value:.4g}" for value in medians), f"{medians[0] / medians[1]:.2f}"]

    cases = datasets.real_tables("randhie", "housing").items()
    return table(["table", "GA", "descent", "ratio"], (row(*case) for case in cases))


def random_case(index):
    rng = np.random.default_rng([2024, index])
    hidden = rng.integers(6, 41, rng.integers(1, 6)).tolist()
    outputs, n = (
        np.exp(rng.uniform(np.log([2, 30]), np.log([40, 300]))).round().astype(int).tolist()
    )
    return (int(rng.integers(1, 6)), *hidden, outputs), sf.Problem(n, int(rng.integers(1, 3)))


def _described(index):
    layers, problem = random_case(index)
    return [",".join(map(str, layers)), problem.n, problem.power]


@functools.cache
def _random_run(trainer, index, **options):
    """Its excess, its number of generations or steps, and its processor time."""
    layers, problem = random_case(index)
    began = time.process_time()
    run = trained(trainer, layers, problem, index, **options)
    seconds = time.process_time() - began
    return excess(run.network, problem), run.nit, seconds


def random_shapes():
    """Excess after default runs on 20 shapes drawn at random, with one seed each.

    They have 1 to 5 inputs, 1 to 5 hidden layers of 6 to 40 units, 2 to 40 outputs, and an n of 30
    to 300. The classic GA is `algorithm="classic"`, whose founders come from a short default run.
    """

    def rows():
        found = []
        for index in range(sized(20, 2)):
            found.append([_random_run(trainer, index) for trainer in TRAINERS])
            yield [*_described(index), *(f"{run[0]:.4f}" for run in found[-1])]
        excesses, _, seconds = np.transpose(found)
        summaries = {
            "the GA's excess over this one's, median": np.median(excesses[0] / excesses, axis=1),
            "the same, worst": np.max(excesses[0] / excesses, axis=1),
            "the GA's processor time over this one's, median": np.median(seconds[0] / seconds, 1),
        }
        for name, ratios in summaries.items():
            yield [name, "", "", "", *(f"{ratio:.2f}" for ratio in ratios[1:])]

    return table(["layers", "n", "power", *TRAINERS], rows())


def more_compute():
    """Excess with four times the population, or the generations, on the first 8 random shapes.

    In brackets is the share of the default run's gap to descent that closes, where it has one.
    """

    def rows():
        shares = []
        for index in range(sized(8, 2)):
            (usual, generations, _), goal = (
                _random_run("GA", index),
                _random_run("descent", index)[0],
            )
            larger = _random_run("GA", index, pop=800, generations=generations)[0]
            longer = _random_run("GA", index, generations=4 * generations)[0]
            cells = [f"{larger:.4f}", f"{longer:.4f}"]
            if usual > goal:
                shares.append([(usual - value) / (usual - goal) for value in (larger, longer)])
                cells = [f"{a} ({b:.0%})" for a, b in zip(cells, shares[-1], strict=True)]
            yield [*_described(index), f"{usual:.4f}", *cells, f"{goal:.4f}"]
        if shares:
            yield ["median", "", "", "", *(f"{x:.0%}" for x in np.median(shares, axis=0)), ""]

    header = ["layers", "n", "power", "default", "population x 4", "generations x 4", "descent"]
    return table(header, rows())


def spread_start(layers, seed):
    return sf.Network.random(layers, init="spread", problem=SQUARED, rng=seed)


def strategy_excess(strategy, start, seed, seconds, clock=time.perf_counter, *, sets, **settings):
    """Where a peer ends after `seconds`, not counting its compilation."""
    objective = sf.batch_objective(start.layers, SQUARED, sets=sets, rng=seed)
    run = functools.partial(strategy, objective, start.params, seed, **settings)
    run(iter([0.0, 0.0, 1.0]).__next__)
    began = clock()
    params = run(lambda: (clock() - began) / seconds)
    return excess(start.with_params(params), SQUARED) if np.isfinite(params).all() else np.inf


def strategies():
    """Excess at n = 100 and power 2, from the same spread start, as the median of 3 seeds.

    Each peer gets the time that the default GA took from that start, and spacefill's own objective.
    Its settings, and evosax's strategy, are the best that `bench/tools/tune_strategies.py` found
    for that shape. The GA's are its defaults.
    """
    from peers import strategies as peers

    def one_seed(layers, seed):
        start = spread_start(layers, seed)
        trained("GA", start, SQUARED, seed, generations=4)  # Compiles.
        run, seconds = timed(trained, "GA", start, SQUARED, seed)
        theirs = [
            strategy_excess(strategy, start, seed, seconds, **settings)
            for strategy, settings in zip((peers.pycma, peers.evosax), TUNED[layers], strict=True)
        ]
        return seconds, excess(start, SQUARED), excess(run.network, SQUARED), *theirs

    def row(layers):
        seconds, *values = np.median([one_seed(layers, s) for s in range(sized(3, 1))], axis=0)
        if min(values[2:]) < values[1]:
            LOST.append(shape(layers))
        cells = (f"{value:.4f}" for value in values)
        return [shape(layers), duration(seconds), *cells, TUNED[layers][1]["name"]]

    header = ["layers", "time", "start", "GA", "pycma", "evosax", "its strategy"]
    return table(header, map(row, TUNED))


SECTIONS = [default_run, named_shapes, strategies, random_shapes, more_compute, table_targets]
