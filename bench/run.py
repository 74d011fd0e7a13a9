"""Measure, and rewrite the tables in docs/research/benchmarks.md.

    python bench/run.py                 every table
    python bench/run.py fresh epoch     just those

A table sits between the comments <!-- name --> and <!-- /name -->.
"""

import importlib.metadata
import inspect
import platform
import re
import sys
from pathlib import Path

import commands
import cores
import folding
import gaussianization
import machines
import peak
import quality
import remote
import speed
import tables
import torch_loss

import spacefill as sf

PAGE = Path(__file__).parents[1] / "docs" / "research" / "benchmarks.md"
LIBRARIES = ("numba", "numpy", "scipy", "jax", "evosax", "torch", "cma", "scikit-learn")


def machine():
    """Measured on:"""
    from llvmlite import binding

    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES)
    processor = f"{sf.get_threads()} cores of a {binding.get_host_cpu_name()} processor"
    return f"{processor}, Python {platform.python_version()}, {versions}."


def write(name, text):
    pattern = re.compile(f"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    page, found = pattern.subn(lambda m: f"{m[1]}{text}\n{m[2]}", PAGE.read_text())
    if not found:
        raise SystemExit(f"{PAGE} has no place for {name}")
    PAGE.write_text(page)


def main(wanted):
    modules = speed, torch_loss, peak, quality, folding, cores, gaussianization, tables, remote
    modules += machines, commands
    sections = {s.__name__: s for s in [machine, *(s for m in modules for s in m.SECTIONS)]}
    if unknown := set(wanted) - set(sections):
        raise SystemExit(f"no table called {', '.join(unknown)}; choose from {', '.join(sections)}")
    for name in wanted or sections:
        print(f"## {name}", flush=True)
        speed.LOST.clear()
        body = sections[name]()
        lost = f"\n\nLost: {'; '.join(speed.LOST)}." if speed.LOST else ""
        write(name, f"{inspect.getdoc(sections[name])}\n\n{body}{lost}")


if __name__ == "__main__":
    main(sys.argv[1:])
