"""How each trainer's work divides among cores."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from datasets import dependent, fitted
from options import OPTIONS, sized
from timing import duration, on_one_thread, race, shape, table

import spacefill as sf

CORES = (4, 8, 16, 32)


def jobs():
    """Runs by their names. Settings are the defaults, apart from the steps that a name gives."""

    def job(train, layers, n=100, **options):
        steps = "".join(f", {count} {unit}" for unit, count in options.items())
        options |= sized({}, {"generations" if train is sf.evolve else "steps": 9})
        name = f"`{train.__name__}` {shape(layers)}, n = {n:,}{steps}"
        return name, lambda: train(layers, sf.Problem(n, 2), rng=0, **options)

    runs = [
        job(sf.evolve, (1, 10, 2)),
        job(sf.evolve, (5, 10, 25)),
        job(sf.evolve, (4, 64, 64, 784)),
        job(sf.descend, (5, 10, 25)),
        job(sf.descend, (1, 64, 64, 2), 10_000, steps=500),
        job(sf.descend, (8, 256, 256, 64), 1000, steps=100),
    ]
    rng, count = np.random.default_rng(0), sized(10_000, 300)
    tables = {"independent": rng.exponential(size=(count, 10)), "dependent": dependent(count, rng)}
    return dict(runs) | {
        f"`gaussianize` 10,000 x 10, {name}": functools.partial(fitted, rows, steps=sized(None, 9))
        for name, rows in tables.items()
    }


def scaling():
    """Measured runs on one thread and on all, set-up included."""

    def row(name, train):
        one, every = race({"one": on_one_thread(train), "all": train}, 2).values()
        return [name, duration(one), duration(every), f"{one / every:.2f}x"]

    return table(["job", "one thread", "all", "speed-up"], (row(*job) for job in jobs().items()))


def simulated_cores():
    """**Simulated, not measured:** the share of more cores that would be busy, and the speed-up.

    `bench/replay.py` times every item of work on one thread, and replays each phase's items on as
    many cores as the run would ask for. Only the trainers' teams and the estimators are divided.
    All else counts as serial, set-up included. Threads synchronise at no cost in the replay, and do
    not compete for memory, so a real machine will do less well.
    """

    def row(name, seconds, serial, speed_ups):
        cells = (f"{x / cores:.0%}, {x:.1f}x" for x, cores in zip(speed_ups, CORES, strict=True))
        return [name, duration(seconds), f"{serial / seconds:.1%}", *cells]

    command = [sys.executable, Path(__file__).with_name("replay.py"), *["--quick"] * OPTIONS.quick]
    with tempfile.TemporaryDirectory() as cache:
        lines = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    header = ["job", "one thread", "serial", *(f"{cores} cores" for cores in CORES)]
    return table(header, (row(*json.loads(line)) for line in lines.splitlines()))


SECTIONS = [scaling, simulated_cores]
