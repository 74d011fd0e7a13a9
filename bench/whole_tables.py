"""The Gaussianizer on tables with categories and gaps: its samples, and the speed of its calls."""

import subprocess
import tempfile
from pathlib import Path

import datasets
import numpy as np
from baseline import in_baseline
from datasets import fitted
from options import OPTIONS, Unavailable, cached, sized
from peers import cart
from timing import duration, race, table, timed

TABLES = "adult", "credit_default", "shoppers", "earthquakes", "housing"
FOREST_TABLES, FOREST_ROWS = ("adult", "shoppers", "housing"), 3000
CHECKED_FOR_COPIES = 500
LOST = []


def forest_samples(rows, is_text, count):
    """arfpy's rows, and the processor time of its fit."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "rows.npz"), Path(__file__).parent / "peers" / "forests.py"
        np.savez(path, rows=rows, is_text=is_text, count=count)
        subprocess.run([OPTIONS.arf_python, "-W", "ignore", script, path], check=True)
        with np.load(path) as file:
            return file["rows"], float(file["seconds"])


def _sampled(frame, seed, most_rows=None):
    """As many samples as there are held-out rows, as codes, and the seconds of the fit."""
    seen, held = datasets.split(frame, seed)
    net, seconds = timed(fitted, seen[:most_rows], rng=seed)
    return datasets.codes(net.sample(len(held), seed, as_frame=True), frame), seconds


def _auc_and_seconds(frame, seed, most_rows=None):
    drawn, seconds = _sampled(frame, seed, most_rows)
    held = datasets.codes(datasets.split(frame, seed)[1], frame)
    return datasets.tree_auc(held, drawn), seconds


def default_fits():
    """For each table, each seed's AUC and seconds."""
    return {
        name: np.transpose([_auc_and_seconds(frame, seed) for seed in range(sized(3, 1))])
        for name, frame in datasets.real_tables(*TABLES).items()
    }


def sample_quality():
    """AUC of default fits, where 0.5 is ideal: the median and range of 3 seeds and their splits."""
    releases = [default_fits(), *([in_baseline(default_fits)] if OPTIONS.baseline else [])]

    def cells(aucs, seconds):
        auc = f"{np.median(aucs):.3f} ({aucs.min():.3f}-{aucs.max():.3f})"
        return auc, duration(np.median(seconds))

    def row(name, frame):
        found = (cell for fits in releases for cell in cells(*fits[name]))
        return [name, "{:,} x {}".format(*frame.shape), *found]

    header = ["table", "size", "AUC", "fit"]
    header += ["the baseline's AUC", "its fit"] if OPTIONS.baseline else []
    return table(header, (row(*case) for case in datasets.real_tables(*TABLES).items()))


def beside_cart():
    """Beside sequential CART, for one seed. Each cell has our figure, and then CART's.

    CART is written on scikit-learn's trees, with synthpop's leaves of 5 rows. Its time includes its
    samples. Of 500 samples, a copy equals one training row in three quarters of its cells. The last
    column shows how often real, unseen rows do.
    """

    def row(name, frame):
        seen, held = (datasets.codes(part, frame) for part in datasets.split(frame, 0))
        ours, seconds = _sampled(frame, 0)
        job = seen, datasets.is_text(frame), len(held), np.random.default_rng(0)
        theirs, peer_seconds = timed(cart.samples, *job)
        aucs = [datasets.tree_auc(held, rows) for rows in (ours, theirs)]
        copies = [datasets.copied_share(x[:CHECKED_FOR_COPIES], seen) for x in (ours, theirs, held)]
        if abs(aucs[1] - 0.5) < abs(aucs[0] - 0.5):
            LOST.append(f"AUC on {name}")
        if peer_seconds < seconds:
            LOST.append(f"time on {name}")
        return [
            name, "{:.3f}, {:.3f}".format(*aucs), f"{duration(seconds)}, {duration(peer_seconds)}",
            "{:.1%}, {:.1%}".format(*copies), f"{copies[2]:.1%}",
        ]  # fmt: skip

    cases = datasets.real_tables(*TABLES).items()
    return table(["table", "AUC", "fit", "copies", "unseen rows'"], (row(*case) for case in cases))


def forests():
    """Beside arfpy's adversarial random forests, with the defaults of each.

    arfpy takes minutes on a whole table, so both fit 3,000 rows of three tables, for one seed. Its
    time is that on the one core that it uses. It gets gaps and very common values as categories,
    and its numbers are moved to the nearest that their column has.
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

    cases = datasets.real_tables(*sized(FOREST_TABLES, FOREST_TABLES[-1:])).items()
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


def call_speed():
    """Time a row for a map of the default size, through the API."""
    count = sized(100_000, 200)

    def timed_rows(name, times):
        return [[name, size, *map(duration, seconds)] for size, seconds in times.items()]

    def rows():
        ours = number_times(count)
        yield from timed_rows("10 columns of numbers", ours)
        if OPTIONS.baseline:
            for size, seconds in in_baseline(number_times, count).items():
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


SECTIONS = [sample_quality, beside_cart, forests, call_speed]
