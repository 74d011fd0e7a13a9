"""What the default genetic algorithm gains, beside other strategies and with more compute."""

import functools
import time
import warnings

import datasets
import numpy as np
from baseline import in_baseline
from options import sized
from timing import duration, shape, table, timed
from trainers import TRAINERS, Case, excess, timed_run, timed_runs, trained

import spacefill as sf
from spacefill.measure.ideal import efficiency

SQUARED = sf.Problem(power=2)
NARROW = (1, *[4] * 8, 2)
NAMED = [
    (1, 10, 2), NARROW, (1, 32, 32, 2), (5, 10, 25), (2, 20, 20, 50), (2, 16, 16, 400),
    (4, 64, 64, 784),
]  # fmt: skip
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


def _default_cases():
    return [Case((1, 10, 2), power=1, seed=seed) for seed in range(sized(10, 1))]


def _median_time(runs):
    return duration(np.median([run.seconds for run in runs]))


def default_run():
    """`spacefill ga --pop 200`, which is layers 1,10,2 at n = 100 and power 1, over 10 seeds."""

    def row(trainer):
        runs = timed_runs(trainer, _default_cases())
        values = *np.quantile([run.sf() for run in runs], [0, 0.5, 1]), sf.lower_bound(2)
        return [trainer, *(f"{value:.4f}" for value in values), _median_time(runs)]

    header = ["method", "best SF", "median", "worst", "bound", "time"]
    return table(header, map(row, ("GA", "descent")))


def named_shapes():
    """Default runs at n = 100 and power 2, as the median of 3 seeds: SF, efficiency and time."""

    def cell(trainer, layers):
        runs = timed_runs(trainer, [Case(layers, seed=seed) for seed in range(sized(3, 1))])
        value = np.median([run.sf(n_targets=sized(2**18, 1024)) for run in runs])
        return f"{value:.5g}, {efficiency(layers, SQUARED, value):.2f}, {_median_time(runs)}"

    def row(layers):
        limits = sf.ideal_sf(layers, SQUARED), sf.lower_bound(layers[-1], SQUARED)
        cells = cell("GA", layers), cell("descent", layers)
        return [shape(layers), *cells, *(f"{limit:.5g}" for limit in limits)]

    return table(["layers", "GA", "descent", "ideal", "bound"], map(row, NAMED))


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


def _random_case(index):
    rng = np.random.default_rng([2024, index])
    hidden = rng.integers(6, 41, rng.integers(1, 6)).tolist()
    outputs, n = (
        np.exp(rng.uniform(np.log([2, 30]), np.log([40, 300]))).round().astype(int).tolist()
    )
    layers = (int(rng.integers(1, 6)), *hidden, outputs)
    return Case(layers, n, int(rng.integers(1, 3)), index)


def _random_cases(count=20):
    return [_random_case(index) for index in range(sized(count, 2))]


def random_shapes():
    """Excess after default runs on 20 shapes drawn at random, with one seed each.

    They have 1 to 5 inputs, 1 to 5 hidden layers of 6 to 40 units, 2 to 40 outputs, and an n of 30
    to 300. The classic GA is `algorithm="classic"`.
    """

    def rows():
        found = []
        for case in _random_cases():
            runs = [timed_run(trainer, case) for trainer in TRAINERS]
            found.append([(run.excess(), run.seconds) for run in runs])
            yield [*case.cells(), *(f"{value:.4f}" for value, _ in found[-1])]
        excesses, seconds = np.transpose(found)
        summaries = {
            "the GA's excess over this one's, median": np.median(excesses[0] / excesses, axis=1),
            "the same, worst": np.max(excesses[0] / excesses, axis=1),
            "the GA's time over this one's, median": np.median(seconds[0] / seconds, 1),
        }
        for name, ratios in summaries.items():
            yield [name, "", "", "", *(f"{ratio:.2f}" for ratio in ratios[1:])]

    return table(["layers", "n", "power", *TRAINERS], rows())


def since_baseline():
    """Excess and time over the baseline's, for the default run's seeds and the 20 random shapes.

    Each cell has the median ratio, and then the worst. Under 1 is better. Both excesses are over
    today's bound.
    """

    def row(name, cases, trainer):
        pairs = zip(
            timed_runs(trainer, cases), in_baseline(timed_runs, trainer, cases), strict=True
        )
        ratios = [(run.excess() / old.excess(), run.seconds / old.seconds) for run, old in pairs]
        return [
            name,
            trainer,
            *(f"{np.median(x):.2f}, {x.max():.2f}" for x in np.transpose(ratios)),
        ]

    groups = {"1,10,2 at power 1": _default_cases(), "random shapes": _random_cases()}
    rows = (row(*group, trainer) for group in groups.items() for trainer in ("GA", "descent"))
    return table(["runs", "trainer", "excess", "time"], rows)


def more_compute():
    """Excess with four times the population, or the generations, on the first 4 random shapes.

    In brackets is the share of the default run's gap to descent that closes, where it has one.
    """

    def rows():
        shares = []
        for case in _random_cases(4):
            default = timed_run("GA", case)
            usual, goal = default.excess(), timed_run("descent", case).excess()
            larger = timed_run("GA", case, pop=800, generations=default.steps).excess()
            longer = timed_run("GA", case, generations=4 * default.steps).excess()
            cells = [f"{larger:.4f}", f"{longer:.4f}"]
            if usual > goal:
                shares.append([(usual - value) / (usual - goal) for value in (larger, longer)])
                cells = [f"{a} ({b:.0%})" for a, b in zip(cells, shares[-1], strict=True)]
            yield [*case.cells(), f"{usual:.4f}", *cells, f"{goal:.4f}"]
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


SECTIONS = [
    default_run, named_shapes, random_shapes, since_baseline, more_compute, table_targets,
    strategies,
]  # fmt: skip
