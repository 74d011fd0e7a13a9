"""A stopwatch that stands still while kernels are compiled or loaded."""

import contextlib
import time
from collections.abc import Callable, Iterator

from numba.core import event


@contextlib.contextmanager
def working_time() -> Iterator[Callable[[], float]]:
    """Gives a function that returns the seconds since entry, compilation aside."""
    began, compiling = time.perf_counter(), event.TimingListener()

    def seconds() -> float:
        paused = compiling.duration if compiling.done else 0.0
        return time.perf_counter() - began - paused

    with event.install_listener("numba:compiler_lock", compiling):
        yield seconds
