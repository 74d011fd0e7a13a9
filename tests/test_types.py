"""A type checker sees the package's names, keywords and results."""

import os
from pathlib import Path

import pytest

import spacefill as sf

CLEAN = """\
import math
import spacefill as sf
problem = sf.Problem(n=math.inf, clip=None)
result = sf.descend((1, 4, 2), problem, steps=3, rng=0, out="run.npz")
sf.evolve(layers=result.network, pop=10, callback=lambda progress: progress.step > 3)
sf.gaussianize([[1.0]], steps=3).network.save("map.npz")
sf.resume("run.npz", overwrite=True).success
sf.GeneticAlgorithm((1, 4, 2), problem, pop=10).ask()
class Client:  # As dask declares it.
    def get_executor(self, **kwargs): ...
sf.evolve((1, 4, 2), islands=2, executor=Client())
sf.sweep("gd", {}, executor=Client())
"""
FAULTS = [
    "sf.desend((1, 4, 2))",
    "sf.evolve((1, 4, 2), pop='many')",
    "sf.descend((1, 4, 2), stepz=3)",
    "sf.GeneticAlgorithm((1, 4, 2), popsize=3)",
    "sf.evolve((1, 4, 2), executor=2)",
    "result.netwrok",
    "sf.Problem(n='ten')",
]


def test_mypy_flags_each_fault_and_nothing_else(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(Path(sf.__file__).parents[1]))
    config = tmp_path / "mypy.ini"
    config.write_text(
        f"[mypy]\ncache_dir = {os.devnull}\nfollow_imports = silent\nno_site_packages = True\n"
    )
    script = CLEAN + "\n".join(FAULTS)
    report = mypy.run(["--config-file", str(config), "-c", script])[0]
    flagged = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert [script.splitlines()[number - 1] for number in sorted(flagged)] == FAULTS, report
