"""The machines that people have: busy ones, and ones that have compiled nothing yet."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import run_command
from datasets import dependent
from options import OPTIONS, sized
from timing import duration, table

import spacefill as sf

ROUNDS = 3
CROWDS = 0, 1, 5  # Spinning processes for each core.
SPIN = "import os; parent = os.getppid(); print(flush=True)\nwhile os.getppid() == parent: pass"
FIRST_RUNS = ["ga --pop 200", "gd --layers 5,10,25", "gaussianize table.csv"]


def _jobs():
    """Each takes a tenth of a second or two on one thread."""
    layers, rows = (5, 10, 25), dependent(2000, np.random.default_rng(0))[:, :4]
    net, endless = sf.Network.random(layers, rng=0), sf.Problem(n=np.inf)
    return {
        "`evolve`": lambda: sf.evolve(layers, generations=200, rng=0),
        "`descend`": lambda: sf.descend(layers, steps=2000, rng=0),
        "`gaussianize`": lambda: sf.gaussianize(rows, steps=400, rng=0),
        "`estimate_sf`, shared": lambda: sf.estimate_sf(net, n_targets=2**21, rng=0),
        "`estimate_sf`, fresh": lambda: sf.estimate_sf(net, None, "fresh", 2**17, rng=0),
        "`estimate_sf`, n = inf": lambda: sf.estimate_sf(net, endless, n_targets=4096, rng=0),
    }


@contextlib.contextmanager
def _spinning(count):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = subprocess.Popen([sys.executable, "-c", SPIN], stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            process.stdout.readline()
        yield


def _over_one_thread(job, threads):
    """The ratio of total times, since the best time would hide a stall."""
    spent = [0.0, 0.0]
    for _ in range(sized(ROUNDS, 1)):
        for place, count in enumerate((1, threads)):
            sf.set_threads(count)
            began = time.perf_counter()
            job()
            spent[place] += time.perf_counter() - began
    return spent[1] / spent[0]


def busy():
    """Time with default threads over time on one thread, beside processes that spin."""
    jobs, cores = _jobs(), sf.get_threads()
    for job in jobs.values():
        job()  # Compiles.
    columns = []
    for crowd in sized(CROWDS, (0, 0, 0)):
        with _spinning(crowd * cores):
            columns.append([_over_one_thread(job, cores) for job in jobs.values()])
    header = ["job", "speed-up when idle", *(f"beside {crowd * cores}" for crowd in CROWDS[1:])]
    rows = (
        [name, f"{1 / idle:.2f}x", *(f"{ratio:.2f}" for ratio in crowded)]
        for name, idle, *crowded in zip(jobs, *columns, strict=True)
    )
    return table(header, rows)


def cold_start():
    """Wall time of a command's first run, with an empty cache, and of its later runs.

    The table has 10,000 rows of 10 columns. Plain numba, which spacefill falls back on with a
    release of numba that it has not been tested with, is timed for `ga` alone.
    """
    baseline, firsts = OPTIONS.baseline, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "table.csv", dependent(10_000, np.random.default_rng(0)), "%.7g", ",")

        def row(index, command):
            def seconds(cache, **environment):
                words = f"{command} --seed 0 --out run.npz --force"
                return run_command(words, folder, folder / f"{cache}{index}", **environment)[0]

            first, warm = seconds("own"), min(seconds("own") for _ in range(2))
            firsts.append(first)
            plain = ""
            if index == 0 and not OPTIONS.quick:
                plain = duration(seconds("plain", SPACEFILL_PLAIN_NUMBA="1"))
            cells = [duration(first), f"{first / firsts[0]:.2f}", duration(warm), plain]
            if baseline:
                before = seconds("other", PYTHONPATH=str(baseline.resolve()))
                cells += [duration(before), f"{first / before:.2f}"]
            return [f"`spacefill {command}`", *cells]

        header = ["command", "first run", "over `ga`'s", "warm", "first run, plain numba"]
        header += ["baseline's first run", "first over the baseline's"] if baseline else []
        return table(header, (row(*case) for case in enumerate(FIRST_RUNS)))


SECTIONS = [busy, cold_start]
