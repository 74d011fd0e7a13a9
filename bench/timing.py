"""Timing on a noisy machine, and Markdown tables of the results."""

import contextlib
import functools
import itertools
import time

import numpy as np

import spacefill as sf
from spacefill.kernels.runtime.clock import working_time

ROUNDS = 4
SLOT_SECONDS = 0.05


def _family(name):
    return name.split("/")[0], "columns" in name


def _wait_until_idle():
    """BLAS and OpenMP threads spin after a call, and would take a core from the next contestant."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return


def race(contestants, rounds=ROUNDS, again=lambda best: False):
    """Each function's best time in seconds. They take turns, so all meet the same noise.

    While `again(best)` holds, all get more turns, up to three times as many.
    """
    best = {}
    for name, function in contestants.items():
        function()  # Compiles.
        best[name] = np.inf
    for turn in range(3 * rounds):
        if turn >= rounds and not again(best):
            break
        for name, function in contestants.items():
            # A variant far behind its library's best cannot catch up.
            kin = [t for other, t in best.items() if _family(other) == _family(name)]
            if turn and best[name] > 1.7 * min(kin):
                continue
            _wait_until_idle()
            with getattr(function, "setting", contextlib.nullcontext)():
                end = time.perf_counter() + SLOT_SECONDS
                while (began := time.perf_counter()) < end:
                    function()
                    best[name] = min(best[name], time.perf_counter() - began)
    return best


def timed(function, *arguments, **options):
    """One call's result and seconds, less any that numba spent compiling."""
    with working_time() as seconds:
        return function(*arguments, **options), seconds()


@contextlib.contextmanager
def one_thread():
    threads = sf.get_threads()
    sf.set_threads(1)
    try:
        yield
    finally:
        sf.set_threads(threads)


def on_one_thread(function):
    """A contestant for `race`."""
    contestant = functools.partial(function)
    contestant.setting = one_thread
    return contestant


def by_library(times):
    """The best of each library's variants, which are named library/variant."""
    best = {}
    for name, seconds in times.items():
        library = name.split("/")[0]
        best[library] = min(seconds, best.get(library, np.inf))
    return best


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)):
        if seconds >= 0.9995 * size or unit == "ns":
            return f"{seconds / size:.3g} {unit}"


def shape(layers):
    if len(layers) > 6:
        return f"{layers[0]},{layers[1]}x{len(layers) - 2},{layers[-1]}"
    return ",".join(map(str, layers))


def table(header, rows):
    """Markdown, which is also printed as each row arrives."""
    lines = []
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        lines.append("| " + " | ".join(map(str, row)) + " |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def agree(name, value, expected, tolerance):
    """Nothing is timed unless it gives the right answer."""
    gap = np.max(np.abs(np.asarray(value, np.float64) - expected))
    if not gap <= tolerance:
        raise AssertionError(f"{name} is off by {gap:.3g}, more than {tolerance:.3g}")
