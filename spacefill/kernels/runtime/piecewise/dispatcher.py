"""A kernel as a numba dispatcher, with our own linking and cache."""

import contextlib
import gc
import time
from collections.abc import Callable, Iterator
from typing import Any

from numba.core.cpu_options import ParallelOptions
from numba.core.registry import CPUDispatcher

from ..ahead import wait_for
from ..base import OPTIONS, BaseKernel, prange_only
from ..threads import POOL
from .cache import KernelCache
from .linking import KernelCompiler


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """The compiler makes many objects and frees few, so collecting only wastes time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class Kernel(BaseKernel, CPUDispatcher):
    """Compiles one signature, and is safe across threads and forks."""

    _can_compile = True  # Hides the fast dispatch's flag of this name from `compile`.

    def __init__(self, function: Callable[..., Any], *, parallel: bool) -> None:
        BaseKernel.__init__(self, function, parallel=parallel)
        loops = ParallelOptions(prange_only() if parallel else False)
        options = {"nopython": True, "no_cfunc_wrapper": True, "parallel": loops, **OPTIONS}
        CPUDispatcher.__init__(self, function, {}, options, KernelCompiler)
        self._cache = KernelCache(function.__qualname__)
        # numba's fast dispatch converts arguments to a signature only if it may not compile.
        CPUDispatcher._can_compile.__set__(self, False)

    def converts(self, actual: Any, declared: Any) -> bool:
        return self.typingctx.can_convert(actual, declared) is not None

    def is_cached(self, signature: Any) -> bool:
        return signature in self.overloads or self._cache.has(signature)

    def get_call_template(self, args: Any, kwargs: Any) -> Any:
        """Typing for a call from other compiled code."""
        _, args = self.fold_argument_types(args, kwargs)
        return super().get_call_template(self.checked_signature(args), {})

    def compile(self, signature: Any) -> Any:
        wait_for(self, signature)
        POOL.refresh()
        with _without_gc():
            return super().compile(signature)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if time.monotonic() > POOL.next_refresh:
            POOL.refresh()
        try:
            return CPUDispatcher.__call__(self, *args, **kwargs)
        except TypeError:  # Nothing is compiled for these arguments yet.
            pass
        values = self.in_order(args, kwargs)
        self.compile(self.checked_signature(map(self.typeof_pyval, values)))
        return CPUDispatcher.__call__(self, *values)
