"""numba is left as it was found, and its public decorators alone give the same results."""

import os
import shutil
from pathlib import Path

import pytest
from scripts import python, start

import spacefill

# Cheap cases of a compiled caller, a parallel loop, and workers that are chosen by type.
CASES = """
import hashlib, numba, numpy as np, spacefill as sf
from spacefill import kernels
@numba.njit
def draw(out):
    kernels.fill_normal(np.int32(1), stream=2, out=out)
net, draws = sf.Network.random((3, 7, 2), rng=0), np.empty(3000, np.float32)
draw(draws)
outputs = net(draws.reshape(-1, 3))
score = sf.estimate_sf(net, n_targets=256, rng=0).value
print(hashlib.sha256(draws.tobytes() + outputs.tobytes()).hexdigest(), score)
"""
# It prints a draw, and logs each compilation.
DRAW = """
import logging, sys, numpy as np
from spacefill import kernels
logging.getLogger("spacefill.compile").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("spacefill.compile").setLevel(logging.INFO)
out = np.empty(64, np.float32)
kernels.fill_uniform(1, 2, out)
print(out[0])
"""
PLAIN = {"SPACEFILL_PLAIN_NUMBA": "1", "NUMBA_NUM_THREADS": "2"}


def test_numbas_functions_and_classes_stay_as_they_were(tmp_path):
    script = f"""
import gc, multiprocessing, sys, numba
def attributes():
    modules = [module for name, module in sys.modules.items() if name.startswith("numba")]
    classes = [c for module in modules for c in vars(module).values() if isinstance(c, type)]
    owners = modules + [c for c in classes if c.__module__.startswith("numba")]
    return {{(owner, name): value for owner in owners for name, value in vars(owner).items()}}
def is_patch(value):
    function = getattr(value, "__func__", value)
    return str(getattr(function, "__module__", "")).startswith("spacefill")
def compare(*event):
    now = attributes()
    changed.update(key for key, value in before.items() if now.get(key, value) is not value)
    changed.update(key for key, value in now.items() if is_patch(value))
class WhileCompiling(numba.core.event.Listener):
    on_start = on_end = compare
# numba sets some attributes itself, on first use.
numba.njit(lambda: numba.get_num_threads())()
before, changed = attributes(), set()
numba.core.event.register("numba:compile", WhileCompiling())
{DRAW}
compare()
print({{key for key in changed if not isinstance(before.get(key), int)}}, gc.isenabled())
"""
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)).splitlines()[-1] == "set() True"


def test_an_untested_numba_is_used_through_its_public_modules():
    script = """
import builtins, numba
numba.__version__, used, usual = "0.99.0", set(), builtins.__import__
def noting(name, globals=None, locals=None, fromlist=(), level=0):
    if name.startswith("numba") and (globals or {}).get("__name__", "").startswith("spacefill"):
        used.update(f"{name}.{each}" for each in fromlist or ())
    return usual(name, globals, locals, fromlist, level)
builtins.__import__ = noting
import spacefill as sf
for name in sf.__all__:
    getattr(sf, name)
print(*used)
"""
    used = set(python(script).split())
    assert "numba.extending.overload" in used
    others = {name for name in used if name.rpartition(".")[0] not in ("numba", "numba.extending")}
    assert others == {"numba.core.cgutils", "numba.core.event"}  # Both are in numba's manual.


def test_the_plain_path_gives_the_same_bits():
    assert python(CASES, **PLAIN) == python(CASES)


def test_the_plain_path_names_a_wrong_argument():
    errors = start(DRAW.replace("float32", "float64"), **PLAIN).communicate()[1]
    assert "TypeError: fill_uniform: out must be" in errors


def test_the_plain_cache_is_outside_the_package_and_survives_damage_and_edits(tmp_path):
    def run():
        environment = {**PLAIN, "NUMBA_NUM_THREADS": "1", "NUMBA_CACHE_DIR": None}
        return python(DRAW, tmp_path, **environment).splitlines()

    package = shutil.copytree(Path(spacefill.__file__).parent, tmp_path / "spacefill")
    compiling, draw = run()
    assert run() == [draw]
    (cached,) = tmp_path.rglob("*.nbc")
    assert package not in cached.parents
    cached.write_bytes(b"")
    assert run() == [draw]
    assert run() == [compiling, draw]
    source = package / "kernels/vector/simd.py"  # The kernel is in another file.
    source.write_text(source.read_text().replace('"or_"', '"and_"'))
    assert run()[1] != draw
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_the_plain_path_is_safe_in_threads_and_forks(layer):
    script = """
import numba, os, warnings, numpy as np
from concurrent.futures import ThreadPoolExecutor
from spacefill import kernels
from spacefill.kernels.vector.team import threads_for
warnings.simplefilter("ignore")  # Of forks.
kernels.runtime.cpu_load.CPULoad.next_threads = lambda self, threads: 2
def draw(_=None):
    out = np.empty(10**6, np.float32)
    kernels.fill_normal(1, 2, out)
    return out.sum()
expected, team = draw(), numba.njit(lambda: threads_for(1e9))
print(team())
with ThreadPoolExecutor(4) as pool:
    print(set(pool.map(draw, range(100))) == {expected}, flush=True)
if (child := os.fork()) == 0:
    os._exit(int(draw() != expected))
print(os.waitpid(child, 0)[1])
"""
    assert python(script, NUMBA_THREADING_LAYER=layer, **PLAIN).split() == ["2", "True", "0"]
