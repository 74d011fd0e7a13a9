"""One search, which picks its method from the sizes. Every method gives the same bits.

`index_stage` readies the points, and `find` then takes a tile of targets at a time. Both take a
named tuple first. If its class is `Small` they only scan, so a small job compiles nothing else.
"""

import math
from typing import Any, NamedTuple

from spacefill.kernels.runtime.processor import IS_X86
from spacefill.kernels.runtime.workers import by_type, inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, integers, scalars
from spacefill.kernels.vector.simd import LANES, at_most, splat, total
from spacefill.kernels.vector.tiles import poison, tiles_for

from .leaves import FAULTY, LEVELS, NO_MATCH, SCREEN, Points, fill_leaf, leaves_size
from .scan import scan
from .screen import find_centre, measure_reach, round_leaves, screen, screen_size
from .sorting import SORTING_SPARE, arrange
from .tree import WALKING_SPARE, fill_boxes, lay_out_tree, tree_size, walk

PRUNED, SCREENED = 1, 2
STAGES, BRANCHES = 3, 32
# Pruning often fails in more, so there a tile's targets try it in groups: one, five, and the rest.
FEW_DIMENSIONS, GROUP_GROWTH = 4, 6


class Small:
    """Marks the named tuple of a job for which `plan` gives 0."""


class AnySize(NamedTuple):
    unused: int


class SmallSize(AnySize, Small):
    pass


@inline
def _dense_cost(n: int, width: int, screened: bool) -> float:
    """About the nanoseconds for one target against all points, as are the other costs here."""
    return n * (0.0055 * width + 0.008) + 25 + width if screened else n * (0.012 * width + 0.015)


@inline
def _visit_cost(width: int) -> float:
    """Visits in few dimensions are short, so the processor overlaps more of them."""
    return min(2 + 1.7 * width, 10 + 0.7 * width)


@worker
def plan(n: int, m: int, width: int) -> int:
    """Which indexes would pay for themselves, with `m` targets."""
    plain, rough = _dense_cost(n, width, False), _dense_cost(n, width, True)
    # Only x86 multiplies and adds 16-bit pairs in one instruction. On ARM the scan takes fewer.
    screens = IS_X86 and 4 < width <= 4096 and m * (plain - rough) > n * (2.0 + width)
    # In many dimensions pruning only pays on a curve or a sheet, so it must cost little to try.
    walk = _visit_cost(width) * min(3 + width * width / 2, 40)
    saving = m * ((rough if screens else plain) - walk)
    if saving > n * (10.0 + 3 * width) * (1 + width / 8):
        return PRUNED + SCREENED * (screens and width > 6)
    return SCREENED * screens


def search_work(n: int, m: int, width: int) -> float:
    """About the multiply-adds that a search takes as long as."""
    scanning = n * m * (width + 1.0)
    if not plan(n, m, width) & PRUNED:
        return scanning
    return min(scanning, 1500.0 * n + m * (400.0 + 28 * width) * (3 + width**2))


@worker
def index_size(n: int, width: int) -> int:
    """The vectors that `Points.room` needs for up to n points. A scan leaves them untouched."""
    return leaves_size(n, width) + tree_size(n, width) + screen_size(n, width)


@inline
def spare_size(width: int) -> int:
    """The vectors that each thread needs."""
    return max(SORTING_SPARE, WALKING_SPARE + 2) + width


def _index_stage(job: Any, points: Points, stage: int, item: int, items: int, spare: Ptr) -> None:
    """Do one of `items` shares of a stage. All must end before the next stage begins."""
    n, width, header = points.n, points.width, integers(points.room)
    methods, leaves, size = plan(n, points.m, width), tiles_for(n), 1
    while size * BRANCHES < leaves:
        size *= 2
    if methods and stage == 0 and item == 0:
        header[FAULTY], header[SCREEN] = 0, leaves_size(n, width) + tree_size(n, width)
        for i in range(n):
            scalars(bit_vectors(points.room + 1))[i] = i
        if methods & PRUNED:
            lay_out_tree(points)
            arrange(points, 0, size * BRANCHES * LANES, size * LANES, spare)
        if methods & SCREENED:
            find_centre(points)
    for branch in range(item, (leaves + size - 1) // size if methods and stage else 0, items):
        first, stop = branch * size, min((branch + 1) * size, leaves)
        if stage == 1:
            if methods & PRUNED:
                arrange(points, first * LANES, size * LANES, LANES, spare)
            for leaf in range(first, stop):
                fill_leaf(points, leaf)
            if methods & PRUNED:
                fill_boxes(points, 1, first, stop)
            if methods & SCREENED:
                measure_reach(points, branch, first, stop)
        elif methods & SCREENED:
            round_leaves(points, first, stop)
    if methods & PRUNED and stage == 2 and item == 0:
        for level in range(2, header[LEVELS] + 1):
            leaves = tiles_for(leaves)
            fill_boxes(points, level, 0, leaves)


def _scan_all(
    job: Any, points: Points, tile: Ptr, own: int, best: Ptr, winners: Ptr, spare: Ptr
) -> None:
    best[0] = poison(tile, points.width) + math.inf
    if winners is not None:
        winners[0] = splat(0.0, 1)
    scan(points.at, points.point_step, points.step, points.n, tile, points.width, best, winners, 0)


@worker
def _scan_others(points: Points, tile: Ptr, own: int, best: Ptr, winners: Ptr) -> None:
    best[0], winners[0], first = splat(math.inf, 1), splat(0.0, 1), 0
    # The tile's own points go one at a time, so that each can skip its own lane.
    while first < points.n:
        inside = own <= first < own + LANES
        count, lane = 1 if inside else own if first == 0 else points.n - first, first - own
        before = scalars(best)[lane * inside], scalars(winners)[lane * inside]
        head = points.at + first * points.point_step
        scan(head, points.point_step, points.step, count, tile, points.width, best, winners, first)
        if inside:
            scalars(best)[lane], scalars(winners)[lane] = before
        first += count


@worker
def _match(points: Points, tile: Ptr, own: int, matches: Ptr, spare: Ptr) -> bool:
    """Match each target by the indexes, unless a scan would be quicker or NaN needs one."""
    methods = plan(points.n, points.m, points.width)
    if not methods or integers(points.room)[FAULTY] or total(poison(tile, points.width)) != 0:
        return False
    dense = _dense_cost(points.n, points.width, methods & SCREENED > 0)
    allowed = int(dense / _visit_cost(points.width))
    for lane in range(LANES):
        matches[lane] = NO_MATCH
    first, stop = 0, 1 if points.width > FEW_DIMENSIONS else LANES
    left = allowed // 4 if methods & PRUNED else -1
    while first < LANES and left >= 0:
        left = walk(points, tile, own, first, stop, left + (stop - first) * allowed, matches, spare)
        first, stop = stop, min(GROUP_GROWTH * stop, LANES)
    return left >= 0 or (methods & SCREENED > 0 and screen(points, tile, own, matches, spare))


def _find(
    job: Any, points: Points, tile: Ptr, own: int, best: Ptr, winners: Ptr, spare: Ptr
) -> None:
    """The squared distance from each of a tile of targets to its nearest point, and its number.

    `winners` may be None. If the targets are the points from `own` on, each skips itself;
    otherwise `own` is -1.
    """
    matches = integers(spare)
    if _match(points, tile, own, matches, spare + 2):
        for lane in range(LANES):
            scalars(bit_vectors(best))[lane] = matches[lane] >> 32
            if winners is not None:
                scalars(winners)[lane] = matches[lane]
    elif winners is not None and own >= 0:
        _scan_others(points, tile, own, best, winners)
    else:
        find(SmallSize(0), points, tile, own, best, winners, spare)


index_stage, _stage_of = by_type(_index_stage)
find, _find_of = by_type(_find)
_find_of(Small)(_scan_all)


@_stage_of(Small)
def _no_index(job: Any, points: Points, stage: int, item: int, items: int, spare: Ptr) -> None:
    pass


@worker
def lower(job: Any, points: Points, targets: Ptr, best: Ptr, spare: Ptr) -> None:
    """Index the points, and lower `best` to each of their `m` targets' least squared distance."""
    for stage in range(STAGES):
        index_stage(job, points, stage, 0, 1, spare)
    for t in range(tiles_for(points.m)):
        before = best[t]
        find(job, points, targets + t * points.width, -1, best + t, None, spare)
        best[t] = at_most(best[t], before)
