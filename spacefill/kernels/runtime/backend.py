"""Chooses how to compile. Both ways give the same bits."""

import os

import numba
from numba import config

# Add a release of numba once the whole test suite has passed with it listed here.
TESTED_VERSIONS = ("0.63.", "0.64.", "0.65.", "0.66.", "0.67.", "0.68.")

if config.DISABLE_JIT:
    raise ImportError("spacefill's kernels exist only as compiled code; unset NUMBA_DISABLE_JIT")

if numba.__version__.startswith(TESTED_VERSIONS) and os.getenv("SPACEFILL_PLAIN_NUMBA") != "1":
    from .piecewise.dispatcher import Kernel
    from .piecewise.linking import pool_threads
    from .piecewise.workers import define
else:
    from .plain import Kernel, define, pool_threads  # type: ignore[assignment]

__all__ = ["Kernel", "define", "pool_threads"]
