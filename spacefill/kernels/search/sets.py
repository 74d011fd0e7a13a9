"""The nearest-output search for many sets at once, where a call for each would cost more."""

from typing import Any

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Ints, OutFloats, OutInts, Sets, kernel, signed
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import scalars
from spacefill.kernels.vector.tiles import floats_for, tiles_for, workspace

from .finder import SmallSize, plan
from .leaves import Points
from .nearest import match_tile, nearest, own_size, spoil_if_not_finite

_parallel: Any = nearest
_nearest = _parallel.serial


def nearest_in_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    """`nearest` for each pair of sets that `point_sets` and `target_sets` list, end to end."""
    indexed = plan(points.shape[1], targets.shape[1], points.shape[2])
    (_index_sets if indexed else _scan_sets)(
        points, point_sets, targets, target_sets, squared, index
    )


@kernel
def _index_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    count = targets.shape[1]
    for pair in prange(len(point_sets)):
        part = slice(signed(pair) * count, (signed(pair) + 1) * count)
        own, wanted = points[point_sets[pair]], targets[target_sets[pair]]
        _nearest(own, wanted, squared[part], index[part])


@worker
def _scan_pair(
    points: Sets, own: int, targets: Sets, wanted: int, start: int,
    squared: OutFloats, index: OutInts, scratch: np.ndarray,
) -> None:  # fmt: skip
    (_, n, width), m, room = points.shape, targets.shape[1], workspace(scratch)
    rows = Points(scalars(points) + own * n * width, width, 1, n, width, m, room)
    source, out = scalars(targets) + wanted * m * width, scalars(squared) + start
    for tile in range(tiles_for(m)):
        match_tile(SmallSize(0), rows, source, tile, False, out, scalars(index) + start, room)
    spoil_if_not_finite(rows.at, n * width, out, m)


@kernel
def _scan_sets(
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints,
    squared: OutFloats, index: OutInts,
) -> None:  # fmt: skip
    """With no index, which compiles in a fifth of the time."""
    size = floats_for(own_size(points.shape[2]))
    for pair in prange(len(point_sets)):
        start, scratch = signed(pair) * targets.shape[1], np.empty(size, np.float32)
        _scan_pair(
            points, point_sets[pair], targets, target_sets[pair], start, squared, index, scratch
        )
