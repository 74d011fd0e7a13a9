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
from options import OPTIONS, cached, sized
from timing import duration, race, table, timed

TABLES = "adult", "credit_default", "shoppers", "earthquakes", "housing"
LOST = []


def forest_samples(rows, is_text, count):
    """arfpy's rows, and the processor time of its fit."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "rows.npz"), Path(__file__).parent / "peers" / "forests.py"
        np.savez(path, rows=rows, is_text=is_text, count=count)
        subprocess.run([OPTIONS.arf_python, "-W", "ignore", script, path], check=True)
        with np.load(path) as file:
            return file["rows"], float(file["seconds"])


def sample_quality():
    """AUC at telling generated rows from held-out ones, where 0.5 is ideal, and the time to fit.

    Ours is the median and range of 3 seeds, each with its own split. arfpy's adversarial random
    forests have their defaults and the first seed's split alone, and their time is that on the one
    core that they use. They get gaps as categories or flags, and their numbers are moved to the
    nearest that the column has.
    """

    def one_seed(frame, seed):
        seen, held = datasets.split(frame, seed)
        net, seconds = timed(fitted, seen, rng=seed)
        drawn = net.sample(len(held), seed, as_frame=True)
        return datasets.tree_auc(*(datasets.codes(x, frame) for x in (held, drawn))), seconds

    def forests(frame):
        seen, held = (datasets.codes(part, frame) for part in datasets.split(frame, 0))
        drawn, seconds = cached(forest_samples)(seen, datasets.is_text(frame), len(held))
        return datasets.tree_auc(held, drawn), seconds

    def row(name, frame):
        fitted(frame[:500], steps=2)  # Compiles.
        aucs, seconds = np.transpose([one_seed(frame, seed) for seed in range(sized(3, 1))])
        auc, peer = np.median(aucs), ["not run", ""]
        if OPTIONS.arf_python:
            peer_auc, peer_seconds = forests(frame)
            peer = [f"{peer_auc:.3f}", duration(peer_seconds)]
            if abs(peer_auc - 0.5) < abs(auc - 0.5):
                LOST.append(f"{name}, to arfpy")
        ours = f"{auc:.3f} ({aucs.min():.3f}-{aucs.max():.3f})", duration(np.median(seconds))
        return [name, "{:,} x {}".format(*frame.shape), *ours, *peer]

    header = ["table", "size", "AUC", "fit", "arfpy's AUC", "its fit"]
    return table(header, (row(*case) for case in datasets.real_tables(*TABLES).items()))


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


SECTIONS = [sample_quality, call_speed]
