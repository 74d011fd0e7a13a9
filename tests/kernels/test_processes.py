"""The compile cache, threads, forks and other processors, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import spacefill
from spacefill.base import machine

# The cheapest kernel to compile. It prints its result, and how many kernels it compiled.
RANK = """
import numpy as np
from spacefill import kernels
fitness = np.empty(2)
kernels.rank(np.arange(2), 1.0, 1.0, 3.0, fitness)
print(fitness[1], sum(kernels.rank.stats.cache_misses.values()))
"""
MAPPING = """
import numpy as np, spacefill as sf
net, x = sf.Network.random((3, 17, 5), rng=0), np.linspace(-2, 2, 30_000).reshape(-1, 3)
"""


def start(script, folder=None, **environment):
    environment = {k: v for k, v in (os.environ | environment).items() if v is not None}
    return subprocess.Popen(
        [sys.executable, "-c", script], cwd=folder, env=environment, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    )  # fmt: skip


def finish(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return output.strip()


def python(*arguments, **environment):
    return finish(start(*arguments, **environment))


@pytest.fixture
def install(tmp_path):
    """A private copy of the package, which scripts run in `tmp_path` import."""
    source = Path(spacefill.__file__).parent
    shutil.copytree(source, tmp_path / "spacefill", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_the_cache_is_shared_and_survives_damage_and_edits(install):
    def run():
        return python(RANK, install, NUMBA_CACHE_DIR=None)

    racers = [start(RANK, install, NUMBA_CACHE_DIR=None) for _ in range(4)]
    assert {finish(racer).split()[0] for racer in racers} == {"-1.0"}
    assert run() == "-1.0 0"
    (cached,) = install.rglob("*.kernel")
    whole = cached.read_bytes()
    for damaged in b"", whole[:2000] + bytes(100) + whole[2100:]:
        cached.write_bytes(damaged)
        assert run() == "-1.0 1"
    with (install / "spacefill/kernels/vector/elementary.py").open("a") as other_file:
        other_file.write("# An edit.\n")
    assert run() == "-1.0 1"
    assert len(list(install.rglob("*.kernel"))) == 1


def test_it_runs_with_nowhere_to_write(install):
    # Files where the folders should be stop even root from writing.
    (install / "spacefill/kernels/__pycache__").touch()
    (install / "home").touch()
    home = str(install / "home")
    assert python(RANK, install, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=None) == "-1.0 1"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_four_threads_get_the_serial_answers(layer):
    script = f"""{MAPPING}
from concurrent.futures import ThreadPoolExecutor
def job(seed):
    return net(x + seed).tobytes(), sf.estimate_sf(net, n_targets=2048, rng=seed)
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(job, range(100))) == [job(seed) for seed in range(100)])
"""
    assert python(script, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2") == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_the_same_answer():
    script = f"""{MAPPING}
import os
expected = net(x)
if (child := os.fork()) == 0:
    os._exit(0 if np.array_equal(net(x), expected) else 1)
print(os.waitpid(child, 0)[1])
"""
    assert python(script, NUMBA_NUM_THREADS="2") == "0"


def test_pytorchs_thread_count_is_left_alone():
    pytest.importorskip("torch")
    script = f"import torch; torch.set_num_threads(1); torch.get_num_threads()\n{MAPPING}"
    assert python(script + "net(x); print(torch.get_num_threads())", NUMBA_NUM_THREADS="2") == "1"


@pytest.mark.parametrize(
    "files",
    [
        {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"},
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ],
)
def test_a_cpu_quota_sets_the_default_thread_count(files, tmp_path):
    for name, text in {**files, "own": "0::/job/step\n1:cpu:/"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    script = f"""
import pathlib, spacefill.base.machine as machine, spacefill as sf
machine.CGROUP_ROOT = pathlib.Path({str(tmp_path)!r})
machine.OWN_CGROUPS = machine.CGROUP_ROOT / "own"
print(sf.get_threads())
"""
    assert python(script, NUMBA_NUM_THREADS=None) == "1"


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("1000000\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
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
