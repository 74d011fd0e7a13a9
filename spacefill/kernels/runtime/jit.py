"""How kernels are compiled: the decorators, and the argument types that signatures use.

`@kernel` is `@njit(parallel=True)` with the one signature that its annotations spell, compiled
on first use and cached on disk. Scratch whose size is worked out before a `prange` loop is
allocated once for each thread, not for each item.
"""

import functools
import importlib
import inspect
import time
import types as python_types
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numpy as np
from numba import config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu_options import ParallelOptions
from numba.core.registry import CPUDispatcher

from .ahead import wait_for
from .cache import KernelCache
from .linking import KernelCompiler
from .shortcuts import hurried
from .threads import POOL

if config.DISABLE_JIT:
    raise ImportError("spacefill's kernels exist only as compiled code; unset NUMBA_DISABLE_JIT")

F = TypeVar("F", bound=Callable[..., Any])


def _array(dtype: Any, dimensions: int, *, written: bool = False) -> Any:
    # Inputs are typed read-only, so read-only and writable arrays share one compilation.
    return types.Array(dtype, dimensions, "C", readonly=not written)


Floats = Annotated[np.ndarray, _array(types.float32, 1)]
Rows = Annotated[np.ndarray, _array(types.float32, 2)]
Sets = Annotated[np.ndarray, _array(types.float32, 3)]
Doubles = Annotated[np.ndarray, _array(types.float64, 1)]
Ints = Annotated[np.ndarray, _array(types.int64, 1)]
Topology = Annotated[np.ndarray, _array(types.int64, 2)]
Lineage = Annotated[np.ndarray, _array(types.int64, 3)]
Bits = Annotated[np.ndarray, _array(types.uint32, 3)]
OutFloats = Annotated[np.ndarray, _array(types.float32, 1, written=True)]
OutRows = Annotated[np.ndarray, _array(types.float32, 2, written=True)]
OutSets = Annotated[np.ndarray, _array(types.float32, 3, written=True)]
OutDoubles = Annotated[np.ndarray, _array(types.float64, 1, written=True)]
OutDoubleRows = Annotated[np.ndarray, _array(types.float64, 2, written=True)]
OutInts = Annotated[np.ndarray, _array(types.int64, 1, written=True)]
OutLineage = Annotated[np.ndarray, _array(types.int64, 3, written=True)]

# prange counts in unsigned integers, which numba turns into floats when they meet signed ones.
signed: Callable[[Any], Any] = np.int64

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# No fastmath: NaN must survive, and results must not depend on what LLVM chooses to fuse.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True}
# Only explicit prange loops run in parallel.
_LOOPS = dict.fromkeys(
    ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"), False
)


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view. Arrays inside named tuples need one, or each flag would compile anew."""
    view = array.view()
    view.flags.writeable = False
    return view


def _numba_type(annotation: Any) -> Any:
    """The type that an annotation fixes, or None if it is left to the caller's value."""
    if hasattr(annotation, "_fields"):
        fields = [
            _numba_type(field) for field in get_type_hints(annotation, include_extras=True).values()
        ]
        return types.BaseTuple.from_types(fields, annotation)
    return _SCALARS.get(annotation) or getattr(annotation, "__metadata__", [None])[0]


def _find(module: str, name: str, serial: bool) -> "Kernel":
    found = getattr(importlib.import_module(module), name)
    return found.serial if serial else found


class Kernel(CPUDispatcher):
    """A numba dispatcher that compiles one signature, and is safe across threads and forks."""

    _can_compile = True  # Hides the fast dispatch's flag of this name from `compile`.

    def __init__(self, function: Callable[..., Any], *, parallel: bool) -> None:
        loops = ParallelOptions({**_LOOPS, "prange": True} if parallel else False)
        options = {"nopython": True, "parallel": loops, **_OPTIONS}
        super().__init__(function, {}, options, KernelCompiler)
        self._cache = KernelCache(function.__qualname__)
        self._parallel = parallel
        # numba's fast dispatch converts arguments to a signature only if it may not compile.
        CPUDispatcher._can_compile.__set__(self, False)
        parameters = inspect.signature(function).parameters.values()
        self._annotations = {p.name: p.annotation for p in parameters}

    def signature_for(self, *open_types: type) -> tuple[Any, ...]:
        """The signature with these named tuples for the arguments that have no fixed type."""
        given = map(_numba_type, open_types)
        return tuple(_numba_type(kind) or next(given) for kind in self._annotations.values())

    def _declared_signature(self, given: Any) -> tuple[Any, ...]:
        signature = []
        for (name, annotation), actual in zip(self._annotations.items(), given, strict=True):
            # numba converts nothing inside a named tuple.
            declared = None if hasattr(annotation, "_fields") else _numba_type(annotation)
            if declared and self.typingctx.can_convert(actual, declared) is None:
                raise TypeError(f"{self.__name__}: {name} must be {declared}, got {actual}")
            signature.append(declared or actual)
        return tuple(signature)

    def get_call_template(self, args: Any, kwargs: Any) -> Any:
        """Typing for a call from other compiled code."""
        _, args = self._compiler.fold_argument_types(args, kwargs)
        return super().get_call_template(self._declared_signature(args), {})

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:  # So that the wait counts as compiling.
            wait_for(self, signature)
        POOL.look()
        with global_compiler_lock, hurried():
            return super().compile(signature)

    @functools.cached_property
    def serial(self) -> "Kernel":
        """The same source, compiled with `prange` as a plain loop."""
        if not self._parallel:
            return self
        source = self.py_func
        twin = python_types.FunctionType(source.__code__, source.__globals__)
        functools.update_wrapper(twin, source).__qualname__ = f"{source.__qualname__}_serial"
        return Kernel(twin, parallel=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.__module__, self.__name__, not self._parallel)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if time.monotonic() > POOL.next_look:
            POOL.look()
        try:
            return CPUDispatcher.__call__(self, *args, **kwargs)
        except TypeError:  # Nothing is compiled for these arguments yet.
            pass
        values = inspect.signature(self.py_func).bind(*args, **kwargs).args
        self.compile(self._declared_signature([self.typeof_pyval(value) for value in values]))
        return CPUDispatcher.__call__(self, *values)


def kernel(function: F) -> F:
    return cast(F, Kernel(function, parallel=True))


def serial_kernel(function: F) -> F:
    return cast(F, Kernel(function, parallel=False))
