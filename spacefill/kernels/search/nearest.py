"""The search as kernels on rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import OutFloats, OutInts, Rows, kernel
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector import team
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, integers, scalars
from spacefill.kernels.vector.simd import LANES
from spacefill.kernels.vector.team import BOARD, ITEMS, KIND, MEMBERS, MOST_ITEMS
from spacefill.kernels.vector.tiles import floats_for, rows_to_tiles, tiles_for, workspace

from .finder import BRANCHES, STAGES, AnySize, find, index_size, index_stage, plan, spare_size
from .leaves import Points


@worker
def _team_and_room(points: Rows, m: int) -> tuple[int, int]:
    n, width = points.shape
    members = team.threads_for(float(n) * (m + LANES) * (width + 1))
    index = index_size(n, width) if plan(n, m, width) else 0
    return members, floats_for(BOARD + members * member_size(width) + index)


@worker
def member_size(width: int) -> int:
    return 2 + width + spare_size(width)


@worker
def _begin(points: Rows, m: int, members: int, room: np.ndarray) -> None:
    indexed = plan(len(points), m, points.shape[1]) > 0
    items = 1 if indexed else min(tiles_for(m), 8 * members, MOST_ITEMS)
    team.form_team(integers(workspace(room)), members, 0 if indexed else STAGES, items)


@worker
def match_tile(
    job: Any, points: Points, targets: Ptr, number: int, others: bool, squared: Ptr, index: Ptr,
    best: Ptr,
) -> None:  # fmt: skip
    """One tile of the rows at `targets`. `best` has room for `member_size` vectors."""
    start, width = number * LANES, points.width
    winners, tile, count = bit_vectors(best + 1), best + 2, min(points.m - start, LANES)
    rows_to_tiles(targets + start * width, count, width, tile)
    find(job, points, tile, start if others else -1, best, winners, tile + width)
    for lane in range(count):
        squared[start + lane], index[start + lane] = scalars(best)[lane], scalars(winners)[lane]


class _Search(NamedTuple):
    """A phase for each of the STAGES of the points' index, and then one that matches targets."""

    points: Points
    targets: Ptr
    others: bool
    squared: Ptr
    nearest: Ptr
    scratch: Ptr


@team.item_of(_Search)
def _do_share(search: _Search, board: Ptr, item: int, member: int) -> None:
    points, stage, items = search.points, board[KIND], board[ITEMS]
    best, tiles = search.scratch + member * member_size(points.width), tiles_for(points.m)
    if stage < STAGES:
        index_stage(AnySize(0), points, stage, item, items, best + (2 + points.width))
        return
    targets, squared, index = search.targets, search.squared, search.nearest
    for tile in range(item * tiles // items, (item + 1) * tiles // items):
        match_tile(AnySize(0), points, targets, tile, search.others, squared, index, best)


@team.closer_of(_Search)
def _next_phase(search: _Search, board: Ptr) -> None:
    stage = board[KIND] + 1
    if stage > STAGES:
        return team.disband(board)
    items = min(tiles_for(search.points.m), MOST_ITEMS) if stage == STAGES else BRANCHES
    team.open_phase(board, stage, items)


@worker
def _join(
    rows: Rows, targets: Rows, others: bool, squared: OutFloats, index: OutInts,
    room: np.ndarray,
) -> None:  # fmt: skip
    (n, width), board, scratch = rows.shape, integers(workspace(room)), workspace(room) + BOARD
    index_room = scratch + board[MEMBERS] * member_size(width)
    points = Points(scalars(rows), width, 1, n, width, len(targets), index_room)
    search = _Search(points, scalars(targets), others, scalars(squared), scalars(index), scratch)
    team.serve(search, board)


@worker
def spoil_if_not_finite(values: Ptr, count: int, squared: Ptr, targets: int) -> None:
    found = False
    for i in range(count):
        found |= not abs(values[i]) < math.inf
    for i in range(targets if found else 0):
        squared[i] = math.nan


@kernel
def nearest(points: Rows, targets: Rows, squared: OutFloats, index: OutInts) -> None:
    """For each row of `targets`, the nearest row of `points` and the squared distance to it.

    Ties go to the lower index. A target that is not finite gets NaN, as do all if a point is not.
    """
    if not 0 < len(points) < 2**32 or points.shape[1] != targets.shape[1] or points.size == 0:
        raise ValueError("nearest: points must be non-empty and as wide as targets")
    if len(squared) != len(targets) or len(index) != len(targets):
        raise ValueError("nearest: squared and index must have an entry for each target")
    if len(targets) == 0:
        return
    members, size = _team_and_room(points, len(targets))
    room = np.empty(size, np.float32)
    _begin(points, len(targets), members, room)
    for _member in prange(members):
        _join(points, targets, False, squared, index, room)
    spoil_if_not_finite(scalars(points), points.size, scalars(squared), len(squared))


@kernel
def nearest_other(rows: Rows, squared: OutFloats, index: OutInts) -> None:
    """For each of the finite `rows`, the nearest other row and the squared distance to it."""
    if rows.shape[1] == 0 or len(squared) != len(rows) or len(index) != len(rows):
        raise ValueError("nearest_other: squared and index must have an entry for each row")
    if len(rows) == 0:
        return
    members, size = _team_and_room(rows, len(rows))
    room = np.empty(size, np.float32)
    _begin(rows, len(rows), members, room)
    for _member in prange(members):
        _join(rows, rows, True, squared, index, room)
