"""Sweeps and islands on several workers. Named so as not to hide dask's `distributed`."""

import contextlib
import time

import numpy as np
from options import sized
from timing import agree, duration, one_thread, shape, table

import spacefill as sf
from spacefill.formats.archive import group
from spacefill.training.genetic.method import trainer
from spacefill.training.methods import job_for

EPOCHS = 4


@contextlib.contextmanager
def cluster(workers):
    from distributed import LocalCluster

    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
        ) as local,
        sf.open_executor(local.scheduler_address) as executor,
    ):  # fmt: skip
        yield executor


def timed_sweep(executor):
    """The seconds that a sweep takes once the workers have loaded their kernels, and its scores."""
    grid = {"rate": [0.01, 0.03]}
    sf.sweep("gd", grid, 2, layers=(5, 10, 25), steps=2000, executor=executor)
    began = time.perf_counter()
    rows = sf.sweep("gd", grid, sized(8, 1), layers=(5, 10, 25), steps=5000, executor=executor)
    return time.perf_counter() - began, np.array([row["sf"] for row in rows])


def sweep_scaling():
    """A sweep of 16 descents at 5,10,25 on one-thread workers that have already started."""
    engines = {"processes": lambda count: sf.open_executor(workers=count), "dask": cluster}
    rows = []
    for name, engine in engines.items():
        with engine(1) as executor:
            one, expected = timed_sweep(executor)
        with engine(2) as executor:
            two, scores = timed_sweep(executor)
        agree(name, scores, expected, 0)
        rows.append([name, duration(one), duration(two), f"{one / two:.2f}x"])
    return table(["engine", "one worker", "two workers", "speed-up"], rows)


def evolving_share(layers, executor):
    """The default epoch, and the share of two workers' time that goes to evolving."""
    job = job_for("ga", layers=layers, islands=2, epoch=sized(None, 5), rng=0)
    epoch = job.settings.epoch
    with contextlib.closing(trainer(job, executor)) as ring:
        epochs = min(EPOCHS, ring.steps // epoch - 1)
        state = ring.advance(ring.start(), 0, epoch).state
        began = time.perf_counter()
        ring.advance(state, epoch, epochs * epoch)
        together = time.perf_counter() - began
        with one_thread():
            began = time.perf_counter()
            ring.first.advance(group("0", state), epoch, epochs * epoch)
            alone = time.perf_counter() - began
    return [f"{epoch:,}", duration(alone / epochs), f"{alone / together:.0%}"]


def migration():
    """Two islands of 200 specimens on two one-thread workers, with the default epoch.

    The share is the time of one island's epochs alone, over that of both with their migrations.
    """
    header = ["layers", "workers", "epoch", "an epoch alone", "time spent evolving"]
    rows = []
    for name, opened in (("processes", sf.open_executor(workers=2)), ("dask", cluster(2))):
        with opened as executor:
            for layers in (1, 10, 2), (5, 10, 25), (2, 32, 32, 2):
                evolving_share(layers, executor)  # Loads the kernels.
                rows.append([shape(layers), name, *evolving_share(layers, executor)])
    return table(header, rows)


SECTIONS = [sweep_scaling, migration]
