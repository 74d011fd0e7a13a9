"""Compiling on several cores. numba and LLVM each hold a lock, so that takes other processes."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from .cache import writable_folder
from .threads import get_threads

_SCRIPT = """
import os, pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
for kernel, signature in pickle.load(sys.stdin.buffer):
    kernel.compile(signature)
os._exit(0)
"""
_ASKED: set[tuple[Any, Any]] = set()
_PENDING: dict[tuple[Any, Any], "subprocess.Popen[bytes]"] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_PENDING.clear)


def compile_ahead(*kernels: Any, types: Sequence[type] = ()) -> None:
    """Start on those of `kernels` that the cache lacks, while the caller compiles others.

    `types` has the named tuples that stand for a kernel's arguments of no fixed type.
    """
    jobs = [job for kernel in kernels if (job := _missing(kernel, tuple(types)))]
    helpers = min(len(jobs), get_threads() - 1) if jobs and writable_folder() else 0
    if getattr(sys, "frozen", False):  # sys.executable would be the user's own program.
        return
    for share in (jobs[first::helpers] for first in range(helpers)):
        with contextlib.suppress(OSError):  # Then the caller compiles them after all.
            process = subprocess.Popen(
                [sys.executable, "-c", _SCRIPT], stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )  # fmt: skip
            atexit.register(_stop, process)
            assert process.stdin
            with process.stdin:
                process.stdin.write(pickle.dumps(sys.path) + pickle.dumps(share))
            _PENDING.update(dict.fromkeys(share, process))


def _missing(kernel: Any, types: tuple[type, ...]) -> tuple[Any, Any] | None:
    if (kernel, types) in _ASKED:
        return None
    _ASKED.add((kernel, types))
    signature = kernel.signature_for(*types)
    known = signature in kernel.overloads or kernel._cache.has(signature)
    return None if known else (kernel, signature)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def wait_for(kernel: Any, signature: Any) -> None:
    """If another process is compiling this kernel, wait until it has saved it or has ended."""
    process = _PENDING.pop((kernel, signature), None)
    while process and process.poll() is None and not kernel._cache.has(signature):
        time.sleep(0.01)
