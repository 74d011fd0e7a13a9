"""How close descent comes to the bound where inputs are few."""

from options import sized
from timing import duration, race, shape, table, timed
from trainers import score

import spacefill as sf

SECONDS = 4
DESCENTS = [
    ((1, 32, 32, 2), 1000), ((1, 32, 32, 3), 1000), ((1, 64, 64, 2), 10_000),
    ((1, 64, 64, 25), 100), ((1, 64, 64, 25), 1000), ((2, 48, 48, 4), 2000),
    ((2, 64, 64, 8), 10_000),
]  # fmt: skip


def _excess(layers, n, **options):
    problem = sf.Problem(n, 2)
    run, seconds = timed(sf.descend, layers, problem, rng=0, **options)
    return f"{score(run.network, problem) / run.bound:.3f}", duration(seconds)


def folded_descent():
    """SF over the bound for tanh at power 2, for one seed."""

    def row(layers, n):
        budgeted = _excess(layers, n, seconds=sized(SECONDS, 0.2))
        return [shape(layers), f"{n:,}", *_excess(layers, n), *budgeted]

    header = ["layers", "n", "default", "time", f"`seconds={SECONDS}`", "time"]
    return table(header, (row(*case) for case in sized(DESCENTS, DESCENTS[:1])))


def step_cost():
    """A step of Adam for a trained network, on n outputs and n targets, less the run's set-up."""

    def row(layers):
        start = sf.descend(layers, sf.Problem(1000, 2), rng=0).network

        def step(n):
            def run(steps):
                options = {"sets": 1, "targets": n, "optimizer": "adam", "rate": 1e-4, "rng": 0}
                return lambda: sf.descend(start, sf.Problem(n, 2), steps=steps, **options)

            count = sized(4_000_000, 100_000) // n
            times = race({"long": run(count + 1), "short": run(1)}, 2)
            return (times["long"] - times["short"]) / count

        times = [step(n) for n in (1000, 10_000, 100_000)]
        return [shape(layers), *map(duration, times), f"{times[-1] / times[0]:.0f}x"]

    header = ["layers", "n = 1,000", "10,000", "100,000", "growth"]
    return table(header, (row(layers) for layers in ((1, 32, 32, 2), (2, 32, 32, 4))))


SECTIONS = [folded_descent, step_cost]
