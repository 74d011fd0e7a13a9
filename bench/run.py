"""Measure, print each table as it grows, and rewrite it in docs/research/benchmarks.md.

A name is a part, such as `evolution`, or one of its tables, such as `speed.fresh`.
On the page, a table sits between the comments <!-- name --> and <!-- /name -->.
If a table fails, the others are still measured, and the exit status is 1.
"""

import argparse
import contextlib
import importlib
import inspect
import os
import re
import time
import traceback
from pathlib import Path

from options import OPTIONS, Unavailable

PAGE = Path(__file__).parents[1] / "docs" / "research" / "benchmarks.md"
PARTS = (
    "platform_info", "evolution", "wide", "own_loss", "quality", "folding", "speed", "torch_loss",
    "peak", "whole_tables", "small_tables", "many_columns", "gaussianization", "given", "filling",
    "tables", "cores", "remote", "machines", "commands",
)  # fmt: skip
# These hold OpenBLAS to an older processor's kernels, which would slow the peers.
BLAS_LIMITS = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"


def write(name, text):
    pattern = re.compile(f"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    page, found = pattern.subn(lambda m: f"{m[1]}{text}\n{m[2]}", PAGE.read_text())
    if not found:
        raise LookupError(f"{PAGE} has no place for {name}")
    PAGE.write_text(page)


def sections_of(name):
    """Each table that a name stands for, with its module. Only that module's peers are imported."""
    part, _, wanted = name.partition(".")
    if part not in PARTS:
        raise LookupError(f"no part called {part}; choose from {', '.join(PARTS)}")
    module = importlib.import_module(part)
    sections = {section.__name__: section for section in module.SECTIONS}
    if wanted and wanted not in sections:
        raise LookupError(f"{part} has no table called {wanted}; choose from {', '.join(sections)}")
    return [(module, section) for key, section in sections.items() if wanted in ("", key)]


def measure(module, section):
    """The table's text, with the cases that its module noted as lost."""
    caption, lost = inspect.getdoc(section), getattr(module, "LOST", [])
    print(f"\n<!-- {section.__name__} -->\n{caption}\n", flush=True)
    lost.clear()
    began = time.perf_counter()
    body = section()
    losses = f"\n\nLost: {'; '.join(lost)}." if lost else ""
    print(f"{losses[1:]}\n<!-- took {time.perf_counter() - began:.0f} s -->", flush=True)
    return f"{caption}\n\n{body}{losses}"


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=PARTS, help=f"default: {' '.join(PARTS)}")
    add("--tables", type=Path, help="the folder of real tables that datasets.py names")
    add("--outliers", type=Path, help="a folder of .npz sets with rows X and labels y")
    add("--only", nargs="+", metavar="TABLE", help="just these real tables; implies --no-write")
    add("--cache", type=Path, help="a folder that keeps slow peers' results")
    add("--baseline", type=Path, help="a folder from which an earlier release can be imported")
    add("--arf-python", help="an interpreter that can run arfpy")
    add("--quick", action="store_true", help="a trial at tiny sizes; implies --no-write")
    add("--no-write", action="store_true", help="leave the page alone")
    parser.parse_args(namespace=OPTIONS)


@contextlib.contextmanager
def surviving(name, failed):
    """Report an exception and add `name` to `failed`, so that the rest of a long run goes on."""
    try:
        yield
    except Unavailable as reason:
        print(f"Skipped {name}: {reason}.", flush=True)
    except Exception:
        traceback.print_exc()
        failed.append(name)


def main():
    for name in BLAS_LIMITS:  # Before anything loads NumPy.
        os.environ.pop(name, None)
    parse()
    sections, failed = [], []
    for name in OPTIONS.names:
        with surviving(name, failed):
            sections += sections_of(name)
    for module, section in sections:
        with surviving(f"{module.__name__}.{section.__name__}", failed):
            text = measure(module, section)
            if not (OPTIONS.quick or OPTIONS.only or OPTIONS.no_write):
                write(section.__name__, text)
    if failed:
        raise SystemExit(f"Failed, and left as they were on the page: {' '.join(failed)}")


if __name__ == "__main__":
    main()
