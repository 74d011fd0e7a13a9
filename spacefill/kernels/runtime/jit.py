"""How kernels are compiled: the decorators, and the argument types that signatures use.

`@kernel` is `@njit(parallel=True)` with the one signature that its annotations spell, compiled
on first use and cached on disk. Scratch whose size is worked out before a `prange` loop is
allocated once for each thread, not for each item.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import types

from .backend import Kernel

F = TypeVar("F", bound=Callable[..., Any])


def _array(dtype: Any, dimensions: int, *, written: bool = False) -> Any:
    # Inputs are typed read-only, so read-only and writable arrays share one compilation.
    return types.Array(dtype, dimensions, "C", readonly=not written)


Floats = Annotated[np.ndarray, _array(types.float32, 1)]
Rows = Annotated[np.ndarray, _array(types.float32, 2)]
Sets = Annotated[np.ndarray, _array(types.float32, 3)]
Doubles = Annotated[np.ndarray, _array(types.float64, 1)]
DoubleRows = Annotated[np.ndarray, _array(types.float64, 2)]
Bytes = Annotated[np.ndarray, _array(types.uint8, 1)]
Flags = Annotated[np.ndarray, _array(types.uint8, 2)]
Ints = Annotated[np.ndarray, _array(types.int64, 1)]
Topology = Annotated[np.ndarray, _array(types.int64, 2)]
Lineage = Annotated[np.ndarray, _array(types.int64, 3)]
Bits = Annotated[np.ndarray, _array(types.uint32, 3)]
OutFloats = Annotated[np.ndarray, _array(types.float32, 1, written=True)]
OutRows = Annotated[np.ndarray, _array(types.float32, 2, written=True)]
OutSets = Annotated[np.ndarray, _array(types.float32, 3, written=True)]
OutDoubles = Annotated[np.ndarray, _array(types.float64, 1, written=True)]
OutDoubleRows = Annotated[np.ndarray, _array(types.float64, 2, written=True)]
OutDoubleSets = Annotated[np.ndarray, _array(types.float64, 3, written=True)]
OutInts = Annotated[np.ndarray, _array(types.int64, 1, written=True)]
OutLineage = Annotated[np.ndarray, _array(types.int64, 3, written=True)]

# prange counts in unsigned integers, which numba turns into floats when they meet signed ones.
signed: Callable[[Any], Any] = np.int64


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view. Arrays inside named tuples need one, or each flag would compile anew."""
    view = array.view()
    view.flags.writeable = False
    return view


def kernel(function: F) -> F:
    """Compile `function` on first use, with its `prange` loops in parallel."""
    return cast(F, Kernel(function, parallel=True))


def serial_kernel(function: F) -> F:
    """Compile `function` on first use, for the calling thread alone."""
    return cast(F, Kernel(function, parallel=False))
