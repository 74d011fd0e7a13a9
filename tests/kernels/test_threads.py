"""Threading layers, forks, busy machines and other processors."""

import os
import platform
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
from scripts import python, start

from spacefill.base import machine
from spacefill.kernels.runtime import cpu_load
from spacefill.kernels.vector import pointers, team, tiles

# Kernels get every thread, however busy the cores are.
IDLE = """
import numpy as np, spacefill as sf
from spacefill import kernels
kernels.runtime.cpu_load.CPULoad.next_threads = lambda self, threads: 1000
"""
MAPPING = f"""{IDLE}
net, x = sf.Network.random((3, 17, 5), rng=0), np.linspace(-2, 2, 30_000).reshape(-1, 3)
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module", params=["omp", "tbb", "workqueue"])
def layer(request):
    """The environment for two threads under a threading layer."""
    # pip puts TBB where the loader does not look.
    folders = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(Path(sys.prefix, "lib"))])
    environment = {
        "NUMBA_THREADING_LAYER": request.param,
        "NUMBA_NUM_THREADS": "2",
        "LD_LIBRARY_PATH": os.pathsep.join(folders),
    }
    probe = start("import numba; numba.get_num_threads()", **environment)
    if "No threading layer could be loaded" in probe.communicate()[1]:
        pytest.skip(f"needs {request.param}")
    return environment


def test_python_threads_and_a_crowded_team_get_the_serial_answers(layer):
    script = f"""{MAPPING}
from concurrent.futures import ThreadPoolExecutor
def job(seed):
    return net(x + seed).tobytes(), sf.estimate_sf(net, n_targets=2048, rng=seed)
def teams():
    rows = x.astype(np.float32) ** np.arange(3, dtype=np.float32)
    squared, index = np.empty(len(x), np.float32), np.empty(len(x), np.int64)
    kernels.nearest_other(rows, squared, index)
    runs = sf.evolve((5, 10, 25), generations=5, rng=0), sf.descend((5, 64, 25), steps=20, rng=0)
    return [array.tobytes() for array in (squared, index, *(run.network.params for run in runs))]
with ThreadPoolExecutor(4) as pool:
    together = list(pool.map(job, range(20))), teams()
sf.set_threads(1)
print(together == (list(map(job, range(20))), teams()))
"""
    assert python(script, **layer | {"NUMBA_NUM_THREADS": "8"}) == "True"


def test_a_waiting_member_pauses():
    @numba.njit
    def wait(room):
        return team.next_item(pointers.integers(tiles.workspace(room)), 1)

    wait.compile("(float32[::1],)")
    (assembly,) = wait.inspect_asm().values()
    pause = "isb" if platform.machine().lower() in ("aarch64", "arm64") else "pause"
    assert pause in assembly.split()


def test_a_long_kernel_does_not_hold_up_another_threads(layer):
    script = f"""{IDLE}
import os, threading, time
# NaN defeats the indexes, so this search compares every pair of a million rows.
rows, out = np.full((10**6, 8), np.nan, np.float32), np.empty(10**6, np.float32)
kernels.nearest_other(rows[:9], out[:9], np.empty(9, np.int64))
kernels.fill_normal(1, 2, out)
arguments = rows, out.copy(), np.empty(10**6, np.int64)
long = threading.Thread(target=kernels.nearest_other, args=arguments, daemon=True)
long.start()
while not kernels.runtime.threads._SHARED[kernels.runtime.threads.RUNNING]:
    time.sleep(0.001)
again = np.empty_like(out)
kernels.fill_normal(1, 2, again)
print(np.array_equal(out, again), long.is_alive(), flush=True)
os._exit(0)
"""
    assert python(script, **layer) == "True True"


@needs_fork
def test_a_kernel_leaves_forks_and_the_start_method_alone(layer):
    script = f"""{MAPPING}
import multiprocessing, os, warnings
warnings.filterwarnings("ignore", "This process", DeprecationWarning)  # Python's, of any thread.
expected = net(x)
multiprocessing.set_start_method("spawn")
if (child := os.fork()) == 0:
    os._exit(0 if np.array_equal(net(x), expected) else 1)
print(os.waitpid(child, 0)[1], np.array_equal(net(x), expected))
"""
    assert python(script, **layer) == "0 True"


@needs_fork
def test_a_killed_fork_does_not_hang_its_parent():
    script = """
import os, signal, time, warnings, spacefill as sf
warnings.simplefilter("ignore")  # Of forks.
sf.get_threads()
for _ in range(20):
    if (child := os.fork()) == 0:
        while True:
            sf.get_threads()
    time.sleep(0.02)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    signal.alarm(60)
    sf.get_threads()
"""
    python(script)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
@pytest.mark.parametrize("layer", ["omp"], indirect=True)
def test_a_fork_gets_one_thread_only_if_it_inherits_openmp(layer, tmp_path):
    if ") 0 " in Path("/proc/self/stat").read_text():  # Linux gives the state as a letter.
        pytest.skip("QEMU hides the flag that marks a fork")
    (tmp_path / "jobs.py").write_text("""
import ctypes, multiprocessing
def count():
    ctypes.CDLL("libgomp.so.1")
    import spacefill
    return spacefill.get_threads()
def count_in_child(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply(count)
""")
    script = """
import ctypes, os, time
from jobs import count, count_in_child
print(count_in_child("forkserver"), count_in_child("fork"))
ctypes.CDLL("libgomp.so.1")
print(count_in_child("forkserver"), count_in_child("fork"), flush=True)
parent = os.getpid()
if os.fork() == 0:
    while os.getppid() == parent:
        time.sleep(0.01)
    print(count(), flush=True)
os._exit(0)
"""
    assert python(script, tmp_path, **layer).split() == ["2", "2", "2", "1", "1"]


def test_serial_kernels_run_in_a_users_prange_and_pickle_with_it(tmp_path):
    pytest.importorskip("cloudpickle")
    path = str(tmp_path / "functions")
    save = f"""
import cloudpickle, numba, pickle
from spacefill.kernels import fill_normal, serial
one = serial.fill_normal
@numba.njit(parallel=True)
def looping(out):
    for row in numba.prange(len(out)):
        one(1, row, out[row])
def plain(out):
    for row in range(len(out)):
        fill_normal(1, row, out[row])
with open({path!r}, "wb") as file:
    file.write(pickle.dumps(looping) + cloudpickle.dumps(plain))
"""
    load = f"""{IDLE}
import pickle
outs = np.zeros((2, 8, 20_000), np.float32)
with open({path!r}, "rb") as file:
    for out in outs:
        pickle.load(file)(out)
print(np.array_equal(*outs), outs.std().round(1))
"""
    python(save)
    assert python(load, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS="2") == "True 1.0"


def test_a_missing_layer_is_one_clear_error():
    errors = start(MAPPING + "net(x)", NUMBA_THREADING_LAYER="other").communicate()[1]
    assert errors.count("Traceback") == 1 and "'other' is unknown" in errors


@needs_fork
def test_pytorchs_forked_workers_and_thread_counts_are_safe():
    pytest.importorskip("torch")
    script = f"""
import threadpoolctl, torch, warnings
warnings.simplefilter("ignore")  # Of forks, and of more workers than cores.
torch.set_num_threads(3)
torch.ones(10**6).exp().sum()
def sample(_):
    exec({MAPPING!r}, globals())
    return net.sample(30_000, rng=0)
def in_worker():
    options = dict(num_workers=1, collate_fn=sample, timeout=240, multiprocessing_context="fork")
    return next(iter(torch.utils.data.DataLoader([0], **options)))
first = in_worker()
import spacefill.kernels
second, counts = in_worker(), threadpoolctl.threadpool_info()
own = sample(0)
print((first == own).all(), (second == own).all(), torch.get_num_threads())
print(all(library in threadpoolctl.threadpool_info() for library in counts))
"""
    assert python(script, NUMBA_NUM_THREADS="2").split() == ["True", "True", "3", "True"]


@pytest.mark.parametrize(
    ("cores", "others", "first", "settled"),
    [
        (2, 0, 1, 2), (2, 0.3, 2, 2), (2, 1, 2, 1), (2, 2, 2, 1), (2, 10, 2, 1), (2, 0, 8, 2),
        (64, 0, 1, 64), (64, 1, 64, 63), (64, 40, 1, 24), (64, 40, 64, 24), (64, 64, 64, 1),
        (64, 320, 64, 1),
    ],
)  # fmt: skip
def test_threads_settle_on_the_free_cores(cores, others, first, settled, monkeypatch):
    clock = SimpleNamespace(now=0.0, spare=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(cpu_load, "time", clock)
    monkeypatch.setattr(cpu_load, "_spare_seconds", lambda: clock.spare)
    watcher, counts = cpu_load.CPULoad(), [first]
    assert watcher.next_threads(first) == first  # No time has passed.
    for _ in range(12):
        # A fair scheduler shares the cores among all that want one.
        taken = others * min(1, cores / (others + counts[-1]))
        clock.now, clock.spare = clock.now + 0.05, clock.spare + 0.05 * (cores - taken)
        counts.append(watcher.next_threads(counts[-1]))
    assert counts[-3:] == [settled] * 3


def test_a_cpu_limit_sets_the_default_thread_count():
    script = "import spacefill as sf; print(sf.get_threads())"
    assert python(script, LOKY_MAX_CPU_COUNT="1", NUMBA_NUM_THREADS=None) == "1"
    assert python(script, LOKY_MAX_CPU_COUNT="1", NUMBA_NUM_THREADS="2") == "2"


@pytest.mark.parametrize("file", ["memory.max", "job/memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_memory_limit_counts(file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("1000000\n")
    (tmp_path / "own").write_text("0::/job/step\n1:memory:/")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert machine.memory_limit.__wrapped__() == 1_000_000


def test_results_are_right_on_a_generic_processor():
    script = """
import numpy as np, spacefill as sf
from spacefill import kernels
net = sf.Network.random((6, 19, 5), "sine", "tanh", bias="random", rng=0)
x = np.linspace(-30, 30, 1800, dtype=np.float32).reshape(-1, 6)
losses, slopes = np.empty(300, np.float32), np.empty_like(net.params)
input_slopes = np.empty_like(x)
kernels.backward(net.params, net.topology, x, x[:, :5] / 99, 2, losses, slopes, input_slopes)
print(*losses, *slopes / 100, *input_slopes.ravel())
"""
    generic, native = (
        [float(word) for word in python(script, NUMBA_CPU_NAME=name).split()]
        for name in ("generic", None)
    )
    assert generic == pytest.approx(native, abs=2e-4)
