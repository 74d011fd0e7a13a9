"""The plain search: a tile of targets against every point.

Differences are squared directly. Expanding the square would lose the small distances that SF is
made of.
"""

from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, stack
from spacefill.kernels.vector.simd import REGISTER_LANES, fma, lowest, lowest_at

# Points scanned side by side. With 16 registers, more than one would spill the running sums.
POINTS = 4 if REGISTER_LANES == 16 else 1


@worker
def scan(
    points: Ptr, point_step: int, step: int, count: int,
    targets: Ptr, width: int, best: Ptr, winners: Ptr, first: int,
) -> None:  # fmt: skip
    """Lower best[0] to each lane's least squared distance from a tile of targets to `points`.

    Coordinate k of point i is points[i * point_step + k * step]. Unless `winners` is None, its
    lanes get first + i whenever point i is nearer than all before it.
    """
    least, head, i = best[0], targets[0], 0
    if winners is not None:
        winner = winners[0]
    # A short last block overlaps the one before it, and too few points are each taken repeatedly.
    span, apart = (POINTS, point_step) if count >= POINTS else (1, 0)
    while i < count:
        i = min(i, count - span)
        column = points + i * point_step
        gaps = stack(column, apart, POINTS) - head
        block = gaps * gaps
        for k in range(1, width):
            gaps = stack(column + k * step, apart, POINTS) - targets[k]
            block = fma(gaps, gaps, block)
        if winners is not None:
            winner = lowest_at(block, least, first + i, winner)
        least = lowest(block, least)
        i += span
    best[0] = least
    if winners is not None:
        winners[0] = winner
