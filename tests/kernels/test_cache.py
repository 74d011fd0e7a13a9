"""Compiled kernels on disk, in users' own caches, and from a helper process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from scripts import finish, python, start

import spacefill
from spacefill.kernels.runtime import folders

# The cheapest kernel to compile. It prints its result, and how many kernels it compiled.
RANK = """
import numpy as np
from spacefill import kernels
fitness = np.empty(2)
kernels.rank(np.arange(2), 1.0, 1.0, 3.0, fitness)
print(fitness[1], sum(kernels.rank.stats.cache_misses.values()))
"""
AHEAD = """
import psutil
from spacefill import kernels
from spacefill.kernels.runtime import ahead, threads
def helpers():
    assert threads.get_threads() == 2
    before = psutil.Process().children()
    ahead.compile_ahead(kernels.rank)
    return [child for child in psutil.Process().children() if child not in before]
"""
CALLERS = """
import numba, numpy as np
from spacefill import kernels

@numba.njit(cache=True)
def direct(out):
    kernels.fill_normal(1, 2, out[0])

@numba.njit(cache=True)
def indirect(out):
    direct(out)

@numba.njit(cache=True, parallel=True)
def looping(out):
    for row in numba.prange(len(out)):
        kernels.serial.fill_normal(1, 2, out[row])

def run(function):
    out, expected = np.zeros((2, 20_000), np.float32), np.empty(20_000, np.float32)
    function(out)
    kernels.fill_normal(1, 2, expected)
    print(np.array_equal(out[0], expected), sum(function.stats.cache_hits.values()))
"""


def installed_in(folder):
    """A private copy of the package, which scripts run in `folder` import."""
    shutil.copytree(Path(spacefill.__file__).parent, folder / "spacefill")
    return folder


@pytest.fixture
def install(tmp_path):
    return installed_in(tmp_path)


@pytest.fixture
def cold(tmp_path):
    return {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}


def test_the_cache_is_shared_and_survives_damage_and_edits(install):
    def run():
        return python(RANK, install, NUMBA_CACHE_DIR=None)

    racers = [start(RANK, install, NUMBA_CACHE_DIR=None) for _ in range(3)]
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


def test_a_run_leaves_nothing_that_imports_once_the_installed_files_are_gone(install):
    installed = set(install.rglob("*"))
    python(RANK, install, NUMBA_CACHE_DIR=None, PYTHONDONTWRITEBYTECODE="1")
    left = [path for path in set(install.rglob("*")) - installed if path.is_file()]
    assert left
    assert not any(path.relative_to(install).parts[0].isidentifier() for path in left)


def test_building_removes_the_folder_that_0_2_left(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (site_packages,) = tmp_path.glob("[Ll]ib/**/site-packages")
    (interpreter,) = [*tmp_path.glob("bin/python"), *tmp_path.glob("Scripts/python.exe")]
    (site_packages / "setuptools.py").write_text("def setup(): pass")
    (folder := site_packages / "spacefill/kernels/__pycache__").mkdir(parents=True)
    (folder / "rank.0.0.kernel").touch()
    subprocess.run([interpreter, "-IB", Path(__file__).parents[2] / "setup.py"], check=True)
    assert [path.name for path in site_packages.iterdir()] == ["setuptools.py"]


def test_a_shared_cache_keeps_every_install_and_few_that_are_gone(tmp_path):
    def run(install):
        return python(RANK, install, NUMBA_CACHE_DIR=str(shared))

    shared = tmp_path / "cache"
    first, second = installed_in(tmp_path / "first"), installed_in(tmp_path / "second")
    with (second / "spacefill/kernels/vector/elementary.py").open("a") as source:
        source.write("# Another version.\n")
    assert run(first) == "-1.0 1"
    (own,) = shared.iterdir()
    os.utime(own, (0, 0))
    for number in range(20):
        gone = shutil.copytree(own, shared / f"spacefill-{number:016x}")
        (gone / "install").write_text(str(tmp_path / "gone"))
        os.utime(gone)
    (shared / "spacefill-notes").mkdir()
    assert run(second) == "-1.0 1"
    assert run(first) == "-1.0 0"
    assert len(list(shared.rglob("*.kernel"))) == 2 + folders.MISSING_INSTALLS_KEPT
    assert (shared / "spacefill-notes").exists()


def test_a_read_only_install_uses_a_warm_cache_or_says_what_to_set(install):
    # Modes would not stop root from writing.
    read_only = """
import os, sys
def refuse(event, args):
    if event == "os.mkdir" or event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
        raise PermissionError
sys.addaudithook(refuse)
"""
    second = "kernels.select(fitness, 0.0, 0.0, 1, 2, np.empty(3, np.int64))"
    advice = "Compiling kernels for this run alone. Set NUMBA_CACHE_DIR to a writable folder."
    unwarmed = start(read_only + RANK + second, install, NUMBA_CACHE_DIR=None)
    assert finish(unwarmed, errors=advice) == "-1.0 1"
    assert python(RANK, install, NUMBA_CACHE_DIR=None) == "-1.0 1"
    assert python(read_only + RANK, install, NUMBA_CACHE_DIR=None) == "-1.0 0"


@pytest.mark.skipif(os.name != "posix", reason="needs the POSIX table of users")
def test_a_user_with_no_home_folder_uses_the_cache_beside_the_package(install):
    unlisted_user = "import pwd; pwd.getpwuid = pwd.getpwnam = {}.__getitem__"
    unset = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"])
    assert [python(unlisted_user + RANK, install, **unset) for _ in "12"] == ["-1.0 1", "-1.0 0"]


def test_users_cached_functions_run_again(tmp_path, cold):
    def run(*names):
        scripts = [f"import callers; callers.run(callers.{name})" for name in names]
        return list(map(finish, [start(script, tmp_path, **cold) for script in scripts]))

    (tmp_path / "callers.py").write_text(CALLERS)
    assert run("direct") == ["True 0"]  # It compiles the kernel too.
    assert run("indirect", "looping") == ["True 0"] * 2
    assert run("direct", "indirect", "looping") == ["True 1"] * 3
    for index in tmp_path.rglob("callers.*.nbi"):
        index.unlink()
    assert run("direct", "looping") == ["True 0"] * 2  # These find the kernels warm.
    assert run("direct", "looping") == ["True 1"] * 2


def test_a_helper_compiles_for_its_parent_and_leaves_no_zombie(cold):
    script = f"{AHEAD}(helper,) = helpers(){RANK}print(helper.is_running())"
    assert python(script, **cold).split() == ["-1.0", "0", "False"]


def test_the_parent_compiles_what_a_dead_helper_did_not(cold):
    assert python(f"{AHEAD}helpers()[0].kill(){RANK}", **cold) == "-1.0 1"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_ends_the_wait_and_the_helper(cold):
    script = f"""{AHEAD}
import signal
(helper,) = helpers()
helper.suspend()
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    kernels.rank.compile(kernels.rank.signature_for())
except KeyboardInterrupt:
    print(helper.pid)
"""
    assert not psutil.pid_exists(int(python(script, **cold)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_pools_worker_starts_no_helper(cold):
    script = f"""{AHEAD}
import multiprocessing
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(helpers))
"""
    assert python(script, NUMBA_THREADING_LAYER="workqueue", **cold) == "[]"


def test_without_a_compiler_the_command_says_so_in_one_line():
    process = start(
        "from spacefill_cli.main import commands; commands(['gd', '--steps', '1'])",
        NUMBA_DISABLE_JIT="1",
    )
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 2 and "unset NUMBA_DISABLE_JIT" in line
