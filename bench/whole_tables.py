"""The Gaussianizer on tables with categories and gaps: its samples, and the speed of its calls."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import numpy as np
from datasets import fitted
from options import OPTIONS, Unavailable, cached, sized
from timing import duration, race, table, timed

TABLES = "adult", "credit_default", "shoppers", "earthquakes", "housing"
FOREST_ROWS = 8000
LOST = []


def forest_samples(rows, is_text, count):
    """arfpy's rows, and the processor time of its fit."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "rows.npz"), Path(__file__).parent / "peers" / "forests.py"
        np.savez(path, rows=rows, is_text=is_text, count=count)
        subprocess.run([OPTIONS.arf_python, "-W", "ignore", script, path], check=True)
        with np.load(path) as file:
            return file["rows"], float(file["seconds"])


def _auc_and_seconds(frame, seed, most_rows=None):
    seen, held = datasets.split(frame, seed)
    fitted(seen[:500], steps=2)  # Compiles.
    net, seconds = timed(fitted, seen[:most_rows], rng=seed)
    drawn = net.sample(len(held), seed, as_frame=True)
    return datasets.tree_auc(*(datasets.codes(rows, frame) for rows in (held, drawn))), seconds


def sample_quality():
    """AUC of default fits, where 0.5 is ideal: the median and range of 3 seeds and their splits."""

    def row(name, frame):
        aucs, seconds = np.transpose([_auc_and_seconds(frame, seed) for seed in range(sized(3, 1))])
        auc = f"{np.median(aucs):.3f} ({aucs.min():.3f}-{aucs.max():.3f})"
        return [name, "{:,} x {}".format(*frame.shape), auc, duration(np.median(seconds))]

    cases = datasets.real_tables(*TABLES).items()
    return table(["table", "size", "AUC", "fit"], (row(*case) for case in cases))


def forests():
    """Beside arfpy's adversarial random forests, with the defaults of each.

    arfpy takes minutes on a whole table, so both fit at most 8,000 rows, for one seed. Its time is
    that on the one core that it uses. It gets gaps and very common values as categories, and its
    numbers are moved to the nearest that their column has.
    """
    if not OPTIONS.arf_python:
        raise Unavailable("it needs --arf-python")

    def row(name, frame):
        auc, seconds = _auc_and_seconds(frame, 0, FOREST_ROWS)
        seen, held = (datasets.codes(part, frame) for part in datasets.split(frame, 0))
        job = seen[:FOREST_ROWS], datasets.is_text(frame), len(held)
        drawn, peer_seconds = cached(forest_samples)(*job)
        peer_auc = datasets.tree_auc(held, drawn)
        if abs(peer_auc - 0.5) < abs(auc - 0.5):
            LOST.append(name)
        return [name, f"{auc:.3f}", duration(seconds), f"{peer_auc:.3f}", duration(peer_seconds)]

    cases = datasets.real_tables(*TABLES).items()
    return table(["table", "AUC", "fit", "arfpy's AUC", "its fit"], (row(*case) for case in cases))


def _call_times(net, rows):
    """Seconds a row for each call, on one row and on all."""
    times = {}
    for some in rows[:1], rows:
        outputs = net(some)
        calls = {
            "map": lambda some=some: net(some),
            "density": lambda some=some: net.log_density(some),
            "inverse": lambda outputs=outputs: net.inverse(outputs),
            "sample": lambda some=some: net.sample(len(some), 0),
        }
        times[f"{len(some):,}"] = [seconds / len(some) for seconds in race(calls, 3).values()]
    return times


def number_times(count):
    rows = datasets.dependent(count + 10_000, np.random.default_rng(0))
    return _call_times(fitted(rows[count:], steps=500), rows[:count])


def _baseline_times(count):
    code = f"import json, whole_tables; print(json.dumps(whole_tables.number_times({count})))"
    environment = os.environ | {"PYTHONPATH": str(OPTIONS.baseline.resolve())}
    command = [sys.executable, "-c", code]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent, env=environment))


def call_speed():
    """Time a row for a map of the default size, through the API."""
    count = sized(100_000, 200)

    def timed_rows(name, times):
        return [[name, size, *map(duration, seconds)] for size, seconds in times.items()]

    def rows():
        ours = number_times(count)
        yield from timed_rows("10 columns of numbers", ours)
        if OPTIONS.baseline:
            for size, seconds in _baseline_times(count).items():
                gains = (f"{gain:.1f}x" for gain in np.divide(seconds, ours[size]))
                yield ["the same, speed over the baseline's", size, *gains]
        if OPTIONS.tables:
            frame = datasets.real_table("adult")
            net = fitted(frame, steps=100)
            yield from timed_rows("adult, as an array", _call_times(net, net.sample(count, 0)))
            drawn = net.sample(count, 0, as_frame=True)
            for name, size, *cells in timed_rows("adult, from a frame", _call_times(net, drawn)):
                yield [name, size, *cells[:2], "", ""]

    return table(["table", "rows", "map", "density", "inverse", "sample"], rows())


SECTIONS = [sample_quality, forests, call_speed]
