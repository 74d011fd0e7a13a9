"""How each trainer's work divides among cores."""

import time
from unittest import mock

import numba
import numpy as np
from speed import on_one_thread, one_thread
from timing import duration, race, shape, table

import spacefill as sf
from spacefill.kernels.genetic.generations import _choose_parents, run_generations
from spacefill.kernels.gradient.descent import descend_steps
from spacefill.kernels.runtime.jit import Kernel
from spacefill.kernels.vector.pointers import doubles, scalars

REPEATS = 1000


@numba.njit
def _select_repeatedly(plan, population, losses, runs, elite, notes):
    for generation, own in enumerate(losses):
        for specimen, loss in enumerate(own):
            doubles(scalars(runs))[specimen] = loss
        _choose_parents(
            plan, scalars(population), len(own), generation, 1.0, scalars(runs),
            elite, scalars(notes), scalars(notes) + 2,
        )  # fmt: skip


def _selection_seconds(arguments):
    """The part of a generation that one thread does alone, on losses in a new order each time."""
    plan, populations, elite = arguments[1], arguments[9], arguments[11]
    pop = len(populations) // 2
    losses, runs = np.random.default_rng(0).random((REPEATS, pop)), np.zeros(7 * pop, np.int64)
    state = plan, populations, losses, runs, elite, np.ones(5)
    return race({"": lambda: _select_repeatedly(*state)})[""] / REPEATS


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
        began, steps = time.perf_counter(), train().nit
    loops = [made for made in calls if made[0] in (run_generations, descend_steps)]
    (_, first, _), (loop, _, last) = loops[0], loops[-1]
    arguments = latest[loop]
    inside = sum(b - a for k, a, b in calls if k._parallel and first <= a and b <= last)
    serial = last - first - inside
    if loop is run_generations:
        serial, items = serial + steps * _selection_seconds(arguments), len(arguments[9]) // 2
    else:
        blocks = len(arguments[6])
        items = f"{arguments[0].parts}" + f", and {blocks} in SOAP" * bool(blocks)
    return first - began, last - first, serial, items


def scaling():
    """Default runs on one thread and on all. `serial` is the share of the steps' time, on one
    thread, that is in no parallel phase. `items` is how many threads a step could use."""
    rows = np.random.default_rng(0).exponential(size=(10_000, 10))

    def job(train, layers, n=100, **options):
        name = f"`{train.__name__}` {shape(layers)}, n = {n:,}"
        return name, lambda: train(layers, sf.Problem(n, 2), rng=0, **options)

    jobs = [
        job(sf.evolve, (1, 10, 2)),
        job(sf.evolve, (5, 10, 25)),
        job(sf.evolve, (2, 64, 64, 8)),
        job(sf.descend, (5, 10, 25)),
        job(sf.descend, (1, 64, 64, 2), 10_000, steps=500),
        job(sf.descend, (8, 256, 256, 64), 1000, steps=100),
        ("`gaussianize` 10,000 x 10", lambda: sf.gaussianize(rows, rng=0)),
    ]

    def row(name, train):
        times = race({"one": on_one_thread(train), "all": train}, 2)
        setup, steps, serial, items = _profile(train)
        speed = [*map(duration, times.values()), f"{times['one'] / times['all']:.2f}x"]
        return [name, *speed, duration(setup), f"{serial / steps:.1%}", items]

    header = ["job", "one thread", "all", "speed-up", "set-up", "serial", "items"]
    return table(header, (row(*case) for case in jobs))


SECTIONS = [scaling]
