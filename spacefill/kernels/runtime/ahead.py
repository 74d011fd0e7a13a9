"""Compiling on several cores. numba and LLVM each hold a lock, so that takes other processes."""

import atexit
import contextlib
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numba
from numba.core import event

from .folders import log, writable_folder
from .threads import get_threads

_SCRIPT = """
import gc, sys
gc.disable()
sys.path[:] = sys.argv[1:]
import os, pickle
kernel, signature = pickle.load(sys.stdin.buffer)
kernel.compile(signature)
os._exit(0)
"""
_ASKED: set[tuple[Any, Any]] = set()
_HELPERS: dict[tuple[Any, Any], threading.Thread] = {}  # Each thread ends with its process.


def compile_ahead(kernel: Any, types: Sequence[type] = ()) -> None:
    """Start on `kernel` if the cache lacks it, while the caller compiles others.

    Parameters
    ----------
    kernel : Kernel
        A slow one to compile, that will be called soon.
    types : sequence of type
        The named tuples that stand for its arguments of no fixed type.
    """
    # A pool's workers fill the cores already, and a frozen program would start itself again.
    if multiprocessing.parent_process() or getattr(sys, "frozen", False) or not sys.executable:
        return
    job = _missing(kernel, tuple(types))
    if job and writable_folder() and get_threads() > 1:
        with contextlib.suppress(OSError):  # Then the caller compiles it after all.
            _start(job)


def _missing(kernel: Any, types: tuple[type, ...]) -> tuple[Any, Any] | None:
    if (kernel, types) in _ASKED:
        return None
    _ASKED.add((kernel, types))
    signature = kernel.signature_for(*types)
    return None if kernel.is_cached(signature) else (kernel, signature)


def _start(job: tuple[Any, Any]) -> None:
    process = subprocess.Popen(
        [sys.executable, "-c", _SCRIPT, *map(str, sys.path)],
        env=os.environ | {"NUMBA_CACHE_DIR": str(numba.config.CACHE_DIR)},
        stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
    )  # fmt: skip
    helper = threading.Thread(target=process.communicate, args=[pickle.dumps(job)], daemon=True)
    helper.start()
    _HELPERS[job] = helper
    atexit.register(_stop, process, os.getpid())


def _stop(process: "subprocess.Popen[bytes]", parent: int) -> None:
    if os.getpid() == parent:  # A fork inherits what is to run at exit.
        process.kill()
        process.wait()


def wait_for(kernel: Any, signature: Any) -> None:
    """If another process is compiling this kernel, wait until it has ended."""
    if helper := _HELPERS.get((kernel, signature)):
        log.info("waiting for %s", kernel.__name__)
        with event.trigger_event("numba:compiler_lock"):  # The clock counts it as compiling.
            helper.join()
