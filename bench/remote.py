"""Sweeps and islands on several workers. Named so as not to hide dask's `distributed`."""

import contextlib
import time

import numpy as np
from timing import agree, duration, shape, table

import spacefill as sf
from spacefill.training.genetic.islands import Archipelago
from spacefill.training.methods import ga_job

EPOCH, MIGRANTS = 50, 4
LINK_BYTES_PER_SECOND = 1.25e8  # One gigabit.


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
    rows = sf.sweep("gd", grid, 8, layers=(5, 10, 25), steps=5000, executor=executor)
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
    return table(["engine", "one worker", "two workers", "speed-up (target 1.7x)"], rows)


def epoch_seconds(layers, executor, islands, epoch, epochs):
    """The time of an epoch in a run that is under way, and the run's last state."""
    settings = {
        "islands": islands,
        "epoch": epoch,
        "migrants": MIGRANTS,
        "generations": epoch * (epochs + 2),
    }
    ring = Archipelago(ga_job(layers, None, None, 0, settings), executor)
    with contextlib.closing(ring):
        state = ring.advance(ring.start(), 0, 2 * epoch).state
        began = time.perf_counter()
        state = ring.advance(state, 2 * epoch, epochs * epoch).state
        return (time.perf_counter() - began) / epochs, state


def migration_row(layers, executor):
    threads = sf.get_threads()
    sf.set_threads(1)
    both, expected = epoch_seconds(layers, None, 2, EPOCH, 10)
    sf.set_threads(threads)
    two, state = epoch_seconds(layers, executor, 2, EPOCH, 10)
    agree("the islands", state["0/population"], expected["0/population"], 0)
    # With one generation to an epoch, what is left after evolving is the cost of the tasks.
    alone = both / 2
    hundred = epoch_seconds(layers, executor, 100, 1, 10)[0] - 100 * alone / EPOCH / 2
    moved = 2 * state["0/elite"][:MIGRANTS].nbytes
    overhead = hundred + 100 * moved / LINK_BYTES_PER_SECOND
    return [
        shape(layers), duration(alone), f"{moved / 1e3:,.1f} kB", f"{alone / two:.0%}",
        duration(hundred), f"{alone / (alone + overhead):.0%}",
        f"{9 * overhead * EPOCH / alone:,.0f}",
    ]  # fmt: skip


def migration():
    """Islands of 200 specimens, on two one-thread dask workers on loopback."""
    header = [
        "layers", "an island's 50 generations", "migrants moved for each island",
        "2 workers: time spent evolving", "migration, 100 islands",
        "100 workers: time spent evolving", "`--epoch` for 90%",
    ]  # fmt: skip
    with cluster(2) as executor:
        rows = [
            migration_row(layers, executor) for layers in ((1, 10, 2), (5, 10, 25), (2, 32, 32, 2))
        ]
    return table(header, rows) + (
        "\n\nThe last two columns are projections. They charge each epoch the measured time for "
        "100 islands, as if more workers did not shorten it and none of it overlapped with "
        "evolving, and the migrants' bytes on a gigabit link."
    )


SECTIONS = [sweep_scaling, migration]
