"""Executors and islands, on threads, processes and a real dask cluster on loopback."""

import contextlib
import operator
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from scripts import python, start
from spacefill_cli.main import commands

import spacefill as sf
from spacefill.experiments.records import RunLog
from spacefill.parallel import clusters, executors, processes
from spacefill.training.genetic import method
from spacefill.training.genetic.classic import Classic
from spacefill.training.genetic.islands import _Islands
from spacefill.training.methods import job_for
from spacefill.training.tasks.table import TableTargets

LAYERS = (2, 7, 3)
ISLANDS = {"islands": 3, "epoch": 10, "pop": 16, "generations": 45}


def islands(**options):
    return sf.evolve(LAYERS, rng=0, **ISLANDS | options)


def ring_of(**options):
    return method.trainer(job_for("ga", layers=LAYERS, rng=0, **ISLANDS | options), None)


def sweep(**options):
    rows = sf.sweep("gd", {"n": [0, 10, 100]}, 2, **{"steps": 50, **options})
    return [row | {"seconds": None} for row in rows]


def assert_same(result, expected):
    assert np.array_equal(result.network.params, expected.network.params)
    assert result.sf == expected.sf
    np.testing.assert_equal(result.history, expected.history)


def wait_for(condition):
    deadline = time.monotonic() + 120  # Long enough to compile the kernels.
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def loopback_cluster(workers):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0", silence_logs=50,
    )  # fmt: skip


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(2) as local:
        yield local


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        opened = sf.open_executor(request.getfixturevalue("cluster").scheduler_address)
    else:
        opened = (
            ThreadPoolExecutor(2) if request.param == "threads" else sf.open_executor(workers=2)
        )
    with opened as result:
        yield result


def test_sweeps_equal_the_local_ones(executor):
    assert sweep(executor=executor) == sweep()


def test_studies_equal_the_local_ones(executor):
    assert sf.study("lipschitz", 2, quick=True, executor=executor) == sf.study(
        "lipschitz", 2, quick=True
    )


@pytest.mark.parametrize("preset", [None, "original"])
def test_islands_equal_the_local_ones(executor, preset):
    assert_same(islands(executor=executor, preset=preset), islands(preset=preset))


def test_islands_on_a_table_are_validated_at_the_same_steps_on_workers(monkeypatch):
    checked, losses = [], TableTargets.losses
    monkeypatch.setattr(
        TableTargets, "losses", lambda *a: checked.append(a[1].params) or losses(*a)
    )
    problem = sf.Problem(data=np.random.default_rng(0).normal(size=(200, 3)))
    with ThreadPoolExecutor(1) as pool:
        for executor in None, pool:
            islands(problem=problem, executor=executor)
    np.testing.assert_array_equal(*np.array_split(checked, 2))


@pytest.mark.parametrize("stop", [10, 13])
def test_islands_resume_elsewhere_at_or_between_migrations(executor, tmp_path, stop):
    stopped = islands(out=tmp_path / "ga.npz", callback=lambda progress: progress.step == stop)
    assert stopped.nit == stop
    assert_same(sf.resume(stopped.path, executor=executor), islands())


def test_an_error_comes_after_the_other_results(executor):
    seen = {}
    with pytest.raises(ZeroDivisionError):
        for index, value in executors.finished_tasks(divmod, [(1, 0), (7, 2), (9, 2)], executor):
            seen[index] = value
    assert seen == {1: (3, 1), 2: (4, 1)}


@pytest.mark.parametrize(
    ("run", "compare"),
    [
        (lambda **options: sweep(steps=20_000, **options), np.testing.assert_equal),
        (lambda **options: islands(pop=200, generations=200, epoch=100, **options), assert_same),
    ],
    ids=["sweep", "islands"],
)
def test_killing_a_busy_worker_changes_nothing(cluster, run, compare):
    def busy_worker():
        for nanny in cluster.workers.values():
            state = cluster.scheduler.workers.get(nanny.worker_address)
            if state and state.processing:
                return nanny.pid

    with Client(cluster, set_as_default=False) as client, ThreadPoolExecutor(1) as caller:
        client.wait_for_workers(2)
        running = caller.submit(run, executor=client.get_executor(pure=False))
        psutil.Process(wait_for(busy_worker)).kill()
        assert not running.done()
        compare(running.result(), run())


def test_islands_survive_losing_every_worker_between_epochs(cluster):
    def kill_all(progress):
        for nanny in list(cluster.workers.values()) * (progress.step == 20):
            psutil.Process(nanny.pid).kill()

    problem = sf.Problem(data=np.random.default_rng(0).normal(size=(3000, 3)))
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        result = islands(problem=problem, executor=client, callback=kill_all)
        assert not any(client.run(lambda: list(clusters.INSTALLED)).values())
    assert_same(result, islands(problem=problem))


def test_a_dask_client_or_its_own_executor_gives_the_local_results(cluster):
    data = np.random.default_rng(0).normal(size=(3000, 3))
    with Client(cluster, set_as_default=False) as client:
        for executor in client, client.get_executor(pure=False):
            assert sweep(data=data, executor=executor) == sweep(data=data)
            slow = [(3 * executors.POLL_SECONDS,)]
            assert executors.map_tasks(time.sleep, slow, executor) == [None]


def test_another_kind_of_executor_is_refused():
    with pytest.raises(TypeError, match="Executor or a dask Client, got int"):
        islands(executor=2)


def test_common_data_is_not_carried_by_each_task(executor, monkeypatch):
    rows, sizes, submit = np.arange(100_000.0), [], executor.submit

    def measuring(*task):
        sizes.append(len(pickle.dumps(task)))
        return submit(*task)

    monkeypatch.setattr(executor, "submit", measuring)
    found = executors.finished_tasks(operator.getitem, [(i,) for i in range(6)], executor, rows)
    assert dict(found) == {i: i for i in range(6)}
    assert max(sizes) < 1000 or isinstance(executor, ThreadPoolExecutor)


def test_a_scheduler_lost_between_epochs_is_one_plain_error():
    with loopback_cluster(1) as doomed, sf.open_executor(doomed.scheduler_address) as executor:

        def lose_it(progress):
            doomed.close()
            wait_for(lambda: clusters.CLIENTS[executor].status == "closed")

        with pytest.raises(ConnectionError, match="scheduler has gone away"):
            islands(executor=executor, callback=lose_it)


def test_migration_copies_the_best_to_the_next_island():
    def after_an_epoch(migrants):
        ring = ring_of(algorithm="classic", migrants=migrants)
        return ring.advance(ring.start(), 0, ISLANDS["epoch"]).state

    joined, apart = after_an_epoch(4), after_an_epoch(0)
    for source, target in ((0, 1), (1, 2), (2, 0)):
        population, best = joined[f"{target}/population"], apart[f"{source}/elite"][:4]
        replaced = (population != apart[f"{target}/population"]).any(axis=1)
        assert np.array_equal(population[replaced], best)


def test_islands_differ_but_share_the_proxy_task():
    ring = ring_of(preset="original")
    first, second = (ring.start()[f"{island}/population"] for island in (0, 1))
    assert not np.array_equal(first, second)
    built = map(_Islands(ring.job, Classic).built, (0, 1))
    assert np.array_equal(*(island.objective(first) for island in built))


def test_islands_with_one_start_evolve_apart():
    start = sf.Network.random(LAYERS, rng=0)
    ring = method.trainer(job_for("ga", layers=start, rng=0, **ISLANDS), None)
    state = ring.advance(ring.start(), 0, 3).state
    assert len({state[f"{island}/candidates"].tobytes() for island in range(3)}) == 3


def test_a_better_parent_migrates_round_the_ring():
    ring = ring_of(starts=1)
    state, good = ring.start(), sf.descend(LAYERS, steps=2000, rng=0).network.params
    state["0/candidates"][:] = good
    state["1/candidates"][:] = state["2/candidates"][:] = 0
    after = ring.at_boundary(state, ISLANDS["epoch"])
    assert np.array_equal(after["0/candidates"][0], good)
    assert np.array_equal(after["1/candidates"][0], good)
    assert not after["2/candidates"].any()


def test_the_default_epoch_is_longer_for_cheaper_generations():
    cheap, dear = (job_for("ga", layers=w, islands=2).settings for w in (LAYERS, (8, 64, 64, 8)))
    assert cheap.epoch > 4 * dear.epoch
    assert all(2 < s.generations / s.epoch < 20 for s in (cheap, dear))


def test_local_workers_start_with_one_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    before = dict(os.environ)
    with sf.open_executor(workers=1) as pool:
        assert set(pool.map(os.getenv, processes.THREAD_VARIABLES)) == {"1"}
    assert dict(os.environ) == before


def test_a_callers_own_executor_gets_one_thread_a_task():
    script = """
from concurrent.futures import ThreadPoolExecutor
import threadpoolctl, spacefill as sf, spacefill.parallel.executors as e
blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
blas.limit(limits=2)
def counts(): return sf.get_threads(), blas.info()[0]["num_threads"]
with ThreadPoolExecutor(1) as pool:
    print(*e.map_tasks(counts, [()], pool), pool.submit(counts).result())
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "(1, 1) (2, 2)"


def test_a_dead_local_worker_is_one_plain_error():
    with pytest.raises(ChildProcessError, match="worker died"), sf.open_executor(workers=1) as pool:
        executors.map_tasks(os._exit, [(1,)], pool)


def test_local_workers_end_with_a_killed_parent():
    script = """
import os, time, spacefill as sf
with sf.open_executor(workers=1) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    pool.submit(time.sleep, 1000).result()
"""
    with start(script) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        parent.communicate(timeout=120)  # Ends when no worker holds the pipe.
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(lambda: worker.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_starting_workers_ignore_ctrl_c_and_an_error_abandons_their_tasks():
    script = """
import contextlib, os, psutil, signal, time, spacefill as sf
with contextlib.suppress(KeyError), sf.open_executor(workers=2) as pool:
    ready = pool.submit(int)
    while not ready.done():
        for child in psutil.Process().children():
            child.send_signal(signal.SIGINT)
        time.sleep(0.005)
    futures = [pool.submit(time.sleep, 1000) for _ in range(20)]
    print(ready.result(), futures[-1].cancel())
    raise KeyError
"""
    assert python(script) == "0 True"


def test_a_future_orphaned_by_a_closed_dask_client_ends_the_wait(cluster, monkeypatch):
    with Client(cluster, set_as_default=False) as client:
        executor = client.get_executor()
    monkeypatch.setattr(executor, "submit", lambda *task: Future())
    with pytest.raises(ConnectionError, match="gone away"):
        executors.map_tasks(abs, [(1,)], executor)


def refusal(tmp_path, address):
    words = ["sweep", "gd", "--scheduler", address, "--out", str(tmp_path / "runs.csv")]
    result = CliRunner().invoke(commands, words)
    assert result.exit_code == 2 and not list(tmp_path.iterdir())
    (line,) = result.stderr.splitlines()
    return line


@pytest.fixture
def dead_address():
    with socket.socket() as held:  # Bound but not listening, so nothing else can answer.
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


def test_an_unreachable_scheduler_is_one_line(tmp_path, monkeypatch, dead_address):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.3)
    assert f"no dask scheduler answers at {dead_address}" in refusal(tmp_path, dead_address)


def test_a_missing_extra_is_one_line(tmp_path, monkeypatch, dead_address):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install distributed" in refusal(tmp_path, dead_address)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("where", [[], ["--workers", "2"]])
def test_ctrl_c_keeps_finished_rows_and_abandons_running_ones(tmp_path, where):
    out = tmp_path / "runs.csv"
    # All but the first run would take hours, so waiting for them fails the test.
    words = ["sweep", "gd", "n=10,1000000,1000001,1000002,1000003,1000004,1000005", "steps=20000"]
    process = subprocess.Popen(
        [sys.executable, "-m", "spacefill_cli", *words, "--out", out, *where],
        stderr=subprocess.PIPE, text=True, start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    try:
        wait_for(lambda: out.exists() and out.stat().st_size)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        errors = process.communicate(timeout=60)[1]  # Ends when no worker holds the pipe.
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130 and errors.endswith("Interrupted.\n")
    assert "Traceback" not in errors
    assert [row["n"] for row in RunLog(out).rows.values()] == [10]
