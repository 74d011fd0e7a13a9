"""The nearest-output search for many sets at once, where a call for each would cost more."""

from typing import Any

from numba import prange

from spacefill.kernels.runtime.jit import Ints, OutFloats, OutInts, Sets, kernel, signed

from .nearest import nearest

_parallel: Any = nearest
_nearest = _parallel.serial


@kernel
def nearest_in_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    """`nearest` for each pair of sets that `point_sets` and `target_sets` list, end to end."""
    count = targets.shape[1]
    for pair in prange(len(point_sets)):
        part = slice(signed(pair) * count, (signed(pair) + 1) * count)
        own, wanted = points[point_sets[pair]], targets[target_sets[pair]]
        _nearest(own, wanted, squared[part], index[part])
