"""Whole commands, as a user meets them: first run, warm run and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from options import sized
from timing import duration, table

# ru_maxrss survives exec, so a child of this large process would report its parent's memory.
REPORTING = (
    "import atexit, sys; from spacefill_cli.main import main; "
    "atexit.register(lambda: print(*[line for line in open('/proc/self/status') "
    "if 'VmHWM' in line], file=sys.stderr)); main()"
)
COMMANDS = [
    "--help",
    "bound --dim 25",
    "ga --pop 200 --out ga.npz --force",
    "ga --pop 200 --layers 4,64,64,784 --out wide.npz --force",
    "gd --layers 5,10,25 --out gd.npz --force",
    "sf gd.npz",
    "sf gd.npz --n 100000",
    "sample gd.npz --count 1000000 --out samples.npy --force",
    "gaussianize table.csv --out map.npz --force",
    "apply map.npz million.npy --out mapped.npy --force",
    "apply map.npz million.csv --out mapped.csv --force",
]


def run_command(command, folder, cache, **environment):
    """Its seconds and peak MiB."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", REPORTING, *command.split()], cwd=folder, check=True, text=True,
        env={**os.environ, "NUMBA_CACHE_DIR": str(cache), **environment}, capture_output=True,
    )  # fmt: skip
    return time.perf_counter() - began, int(done.stderr.split()[-2]) / 1024


def commands():
    """Wall time of whole commands. The tables have 10 columns: 10,000 rows, and a million."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = np.random.default_rng(0).exponential(size=(sized(10**6, 1000), 10))
        np.save(folder / "million.npy", rows)
        np.savetxt(folder / "million.csv", rows, "%.7g", ",")
        np.savetxt(folder / "table.csv", rows[:10_000], "%.7g", ",")

        def row(index, command):
            cache = folder / f"cache{index}"
            first = run_command(command, folder, cache)[0]
            warm, memory = min(run_command(command, folder, cache) for _ in range(2))
            shown = command.split(" --out")[0]
            return [f"`spacefill {shown}`", duration(first), duration(warm), f"{memory:.0f} MiB"]

        header = ["command", "with an empty cache", "warm", "peak memory, warm"]
        return table(header, (row(*case) for case in enumerate(COMMANDS)))


SECTIONS = [commands]
