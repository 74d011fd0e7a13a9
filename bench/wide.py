"""Few inputs with many outputs, and many draws: the bound, and training beside earlier ways."""

import numpy as np
from baseline import in_baseline
from options import sized
from scipy.optimize import minimize_scalar
from timing import duration, table, timed
from trainers import Case, Run, timed_run, timed_runs

import spacefill as sf
from spacefill.measure.ideal import efficiency

SHAPES, SHAPES_BESIDE_JAX = 8, 3
JAX_TUNING_STEPS, JAX_STEPS = 200, 2000
# The gain is a small part of SF here, so it takes more targets than usual to measure it.
TARGETS = 2**18
LOST = []


def _best_simulated_gain(outputs, problem):
    """The most that n outputs gain over 0, from a sphere or a cube's corners of any radius."""
    rng, squares, reaches = np.random.default_rng(0), [], []
    for _ in range(sized(100, 2)):
        targets = rng.standard_normal((256, outputs), np.float32) * problem.scale
        targets = targets.clip(-problem.clip, problem.clip)
        normal = rng.standard_normal((problem.n, outputs), np.float32)
        laws = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (normal, np.sign(normal))]
        squares.append((targets**2).sum(axis=1))
        reaches.append([(targets @ directions.T).max(axis=1) for directions in laws])
    squares, half = np.concatenate(squares, dtype=float), problem.power / 2

    def gain(reach):
        # Outputs have one norm, so the nearest is that which reaches furthest toward the target.
        def change(radius):
            return np.mean((squares - 2 * radius * reach + radius**2) ** half - squares**half)

        return -minimize_scalar(change, bounds=(0, 10 * problem.scale)).fun

    return max(map(gain, np.concatenate(reaches, axis=1, dtype=float)))


def bound_tightness():
    """The gain that the bound allows at n = 100, over that of the best distribution tried.

    A ratio of 1 means that the bound can be reached. The distributions are spheres and the corners
    of cubes, at their best radius, simulated in NumPy on 100 sets of 256 targets.
    """

    def row(outputs, scale, power):
        problem = sf.Problem(power=power, scale=scale)
        collapsed, bound = sf.collapsed_sf(outputs, problem), sf.lower_bound(outputs, problem)
        gain = _best_simulated_gain(outputs, problem)
        values = (f"{value:.5g}" for value in (collapsed, bound, collapsed - gain))
        return [f"{outputs:,}", scale, power, *values, f"{(collapsed - bound) / gain:.2f}"]

    laws = [(25, 0.3), (100, 0.3), (784, 0.3), (5000, 0.3), (25, 1)]
    cases = [(*law, power) for law in sized(laws, laws[1:2]) for power in (1, 2)]
    header = ["outputs", "scale", "power", "collapsed", "bound", "best distribution", "ratio"]
    return table(header, (row(*case) for case in cases))


def _random_case(index):
    rng = np.random.default_rng([2027, index])
    first = rng.integers(8, 65, rng.integers(0, 3)).tolist()
    last, outputs = np.exp(rng.uniform(np.log([8, 100]), np.log([64, 1000]))).round().astype(int)
    layers = (int(rng.integers(1, 6)), *first, int(last), int(outputs))
    return Case(layers, power=1 + index % 2, seed=index)


def _sf(run):
    return run.sf(n_targets=sized(TARGETS, 1024))


def _gain(run):
    return sf.collapsed_sf(run.case.layers[-1], run.case.problem) - _sf(run)


def _efficiency(run):
    return efficiency(run.case.layers, run.case.problem, _sf(run))


def wide_shapes():
    """Default runs on 8 shapes drawn at random, with one seed each, beside the baseline's.

    They have 1 to 5 inputs, 1 to 3 hidden layers of 8 to 64 units, and 100 to 1,000 outputs. Gain
    and time are also given over those of the baseline's default run.
    """
    cases = [_random_case(index) for index in range(sized(SHAPES, 1))]

    def rows():
        for trainer in "GA", "descent":
            ratios = []
            for before in in_baseline(timed_runs, trainer, cases):
                run = timed_run(trainer, before.case)
                ratios.append([_gain(run) / _gain(before), run.seconds / before.seconds])
                own = f"{_efficiency(run):.2f}", duration(run.seconds), duration(before.seconds)
                yield [trainer, *run.case.cells(), *own, *(f"{x:.3f}" for x in ratios[-1])]
            gains, times = np.transpose(ratios)
            summaries = {"median": np.median(ratios, axis=0), "worst": (gains.min(), times.max())}
            for name, summary in summaries.items():
                yield [trainer, name, *[""] * 5, *(f"{x:.3f}" for x in summary)]

    header = ["trainer", "layers", "n", "power", "efficiency", "time", "the baseline's"]
    return table([*header, "gain over its", "time over its"], rows())


def _jax_run(case):
    from peers import jitted as jax

    def trainer(steps):
        descend = jax.sf_descent(sf.Network(case.layers), steps, power=case.power)

        def train(rate, gain):
            start = jax.spread_start(case.layers, "tanh", case.seed, gain)
            # The best outputs have about the same norm however many they are.
            start.weights[-1][:] *= 5 / np.sqrt(case.layers[-1])
            params, seconds = timed(descend, start, rate, case.seed)
            return Run(case, params, steps, seconds)

        return train

    short, full = trainer(sized(JAX_TUNING_STEPS, 2)), trainer(sized(JAX_STEPS, 2))
    grid = [(rate, gain) for rate in (0.003, 0.01, 0.03) for gain in (1, 4)]
    best = min(grid, key=lambda choice: short(*choice).sf())
    full(*best)  # Compiles.
    return full(*best)


def wide_beside_jax():
    """Efficiency and time on the first 3 of those shapes, beside 2,000 steps of Adam in JAX.

    JAX follows the recipe under [Descent](#descent), from a last layer that is scaled down for its
    width. Its rate and gain are the best of 6 in runs of 200 steps, which are not in its time.
    """

    def row(case):
        runs = timed_run("GA", case), timed_run("descent", case), _jax_run(case)
        if _sf(runs[2]) < _sf(runs[1]):
            LOST.append(f"descent's efficiency at {case.cells()[0]}")
        return [*case.cells(), *(f"{_efficiency(r):.2f}, {duration(r.seconds)}" for r in runs)]

    cases = map(_random_case, range(sized(SHAPES_BESIDE_JAX, 1)))
    return table(["layers", "n", "power", "GA", "descent", "JAX"], map(row, cases))


def many_draws():
    """Default descent at a large n, for one seed, beside the baseline's. Both use all cores."""
    cases = [
        Case((2, 32, 32, 100), 10_000),
        Case((3, 32, 32, 12), 10_000),
        Case((1, 32, 32, 2), 3000),
    ]

    def row(before):
        run = timed_run("descent", before.case)
        cells = (cell for r in (run, before) for cell in (f"{r.sf():.4g}", duration(r.seconds)))
        return [*run.case.cells(), *cells, f"{run.seconds / before.seconds:.3f}"]

    header = ["layers", "n", "power", "SF", "time", "the baseline's SF", "its time"]
    earlier = in_baseline(timed_runs, "descent", sized(cases, cases[-1:]))
    return table([*header, "time over its"], map(row, earlier))


SECTIONS = [bound_tightness, wide_shapes, wide_beside_jax, many_draws]
