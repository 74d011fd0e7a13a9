"""Sweeps and islands on several workers. Named so as not to hide dask's `distributed`."""

import contextlib
import pickle
import time

import numpy as np
from timing import agree, duration, race, shape, table

import spacefill as sf
from spacefill.training.genetic.islands import Archipelago
from spacefill.training.methods import ga_job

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


def migration_row(layers, executor):
    job = ga_job(layers, None, None, 0, {"islands": 2})
    local, remote, epoch = Archipelago(job), Archipelago(job, executor), job.settings.epoch
    island, state = local.islands[0], local.start()
    for name, array in remote.advance(state, 0, epoch).state.items():
        if name.endswith("population"):
            agree(name, array, local.advance(state, 0, epoch).state[name], 0)
    own = island.start()

    def migrate(ring):
        """All that an epoch does but evolve: send the islands out, rebuild them, get them back."""
        returned = ring._on_each("advance", [(own, 0, 0)] * len(ring.islands))
        ring._migrated([done.state for done in returned])

    hundred = Archipelago(ga_job(layers, None, None, 0, {"islands": 100}), executor)
    threads = sf.get_threads()
    sf.set_threads(1)
    times = race(
        {"epoch": lambda: island.advance(own, 0, epoch), "two": lambda: migrate(remote)}, 3
    )
    sf.set_threads(threads)
    began = time.perf_counter()
    migrate(hundred)
    all_hundred = time.perf_counter() - began
    moved = len(pickle.dumps((island.job, own))) + len(pickle.dumps(island.advance(own, 0, epoch)))
    overhead = all_hundred + 100 * moved / LINK_BYTES_PER_SECOND
    return [
        shape(layers), duration(times["epoch"]), f"{moved / 1e3:,.0f} kB", duration(times["two"]),
        duration(all_hundred), f"{times['epoch'] / (times['epoch'] + overhead):.0%}",
        f"{9 * overhead * epoch / times['epoch']:,.0f}",
    ]  # fmt: skip


def migration():
    """A migration between islands of 200 specimens, on two one-thread dask workers on loopback."""
    header = [
        "layers", "an island's 50 generations", "moved for each island", "migration, 2 islands",
        "migration, 100 islands", "100 workers: time spent evolving", "`--epoch` for 90%",
    ]  # fmt: skip
    with cluster(2) as executor:
        rows = [
            migration_row(layers, executor) for layers in ((1, 10, 2), (5, 10, 25), (2, 32, 32, 2))
        ]
    return table(header, rows) + (
        "\n\nThe last two columns are projections. They charge each epoch the measured time for "
        "100 islands, as if more workers did not shorten it, and their bytes on a gigabit link."
    )


SECTIONS = [sweep_scaling, migration]
