"""How each trainer's work divides among cores."""

import time
from unittest import mock

import numpy as np
from datasets import dependent, fitted
from options import sized
from speed import on_one_thread, one_thread
from timing import duration, race, shape, table

import spacefill as sf
from spacefill.kernels.genetic.families import run_families
from spacefill.kernels.gradient.descent import descend_steps
from spacefill.kernels.runtime.jit import Kernel


def _profile(train):
    """On one thread: the set-up, the rest, its time in no parallel loop, and the items in one."""
    call, calls, latest = Kernel.__call__, [], {}

    def timed_call(kernel, *arguments):
        began = time.perf_counter()
        result = call(kernel, *arguments)
        calls.append((kernel, began, time.perf_counter()))
        latest[kernel] = arguments
        return result

    with one_thread(), mock.patch.object(Kernel, "__call__", timed_call):
        began = time.perf_counter()
        train()
    loops = [made for made in calls if made[0] in (run_families, descend_steps)]
    (_, first, _), (loop, _, last) = loops[0], loops[-1]
    arguments = latest[loop]
    inside = sum(b - a for k, a, b in calls if k.parallel and first <= a and b <= last)
    serial = last - first - inside
    if loop is run_families:
        items = arguments[1].broods
    else:
        blocks = len(arguments[6])
        items = f"{arguments[0].parts}, and {blocks} in SOAP" if blocks else arguments[0].parts
    return first - began, last - first, serial, items


def scaling():
    """Default runs on one thread and on all, set-up included.

    `serial` is the share of the steps' time, on one thread, that is in no parallel kernel. `items`
    is how many threads a step could use.
    """
    rng = np.random.default_rng(0)
    tables = {
        "independent": rng.exponential(size=(10_000, 10)),
        "dependent": dependent(10_000, rng),
    }

    def job(train, layers, n=100, **options):
        name = f"`{train.__name__}` {shape(layers)}, n = {n:,}"
        options |= sized({}, {"generations" if train is sf.evolve else "steps": 9})
        return name, lambda: train(layers, sf.Problem(n, 2), rng=0, **options)

    jobs = [
        job(sf.evolve, (1, 10, 2)),
        job(sf.evolve, (5, 10, 25)),
        job(sf.evolve, (2, 64, 64, 8)),
        job(sf.descend, (5, 10, 25)),
        job(sf.descend, (1, 64, 64, 2), 10_000, steps=500),
        job(sf.descend, (8, 256, 256, 64), 1000, steps=100),
    ]
    jobs += [
        (f"`gaussianize` 10,000 x 10, {name}", lambda rows=rows: fitted(rows, steps=sized(None, 9)))
        for name, rows in tables.items()
    ]

    def row(name, train):
        times = race({"one": on_one_thread(train), "all": train}, 2)
        setup, steps, serial, items = _profile(train)
        speed = [*map(duration, times.values()), f"{times['one'] / times['all']:.2f}x"]
        return [name, *speed, duration(setup), f"{serial / steps:.1%}", items]

    header = ["job", "one thread", "all", "speed-up", "set-up", "serial", "items"]
    return table(header, (row(*case) for case in jobs))


SECTIONS = [scaling]
