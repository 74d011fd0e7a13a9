"""Threads that stay together inside one `prange`, through many short phases of work.

A launch for each phase would cost microseconds, and wait for any thread that had lost its core.
Here each member does its own share of a phase's items, which keeps their memory in its cache, and
then any that others have not begun. So a lone thread can do it all. The first to join leads: when
a phase has ended, it opens the next or disbands the team.

`serve` is the one loop that members run. A job is a named tuple, with an `@item_of` worker that
does one item, and a `@closer_of` worker that ends a phase.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from spacefill.kernels.runtime.backend import pool_threads
from spacefill.kernels.runtime.processor import IS_ARM, IS_X86
from spacefill.kernels.runtime.workers import by_type, inline, worker

from .pointers import Ptr, integers
from .tiles import workspace

MOST_ITEMS = MOST_MEMBERS = 256
WORK_PER_MEMBER = 5e4  # Below this, synchronising threads costs more than it saves.
CLOSE, DISBANDED = -1, -2
# The board is int64 in cache lines: one of news, one that counts the items that
# helpers ended, one for each member, and one for each item.
# A ticket is a phase's number times 2^32, plus its count of items.
_LINE = 8
_TICKET, MEMBERS, KIND, STEP, ITEMS, _JOINED = range(6)
_ENDED, _SEATS, _CLAIMS = _LINE, 2 * _LINE, (2 + MOST_MEMBERS) * _LINE
_SEEN, _CURSOR, _LIMIT, _HELD, _ALONE, _DUE = range(6)
BOARD = (_CLAIMS + MOST_ITEMS * _LINE) // 16  # In vectors.
_PATIENCE = 64  # About a microsecond of waiting, before taking over another member's items.
_I64 = ir.IntType(64)
_FULL_SYSTEM = ir.IntType(32)(15)  # The only option of ARM's `isb`.


def _atomic(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, builder.bitcast(args[0], _I64.as_pointer()), args[1])

    return intrinsic(lambda typing, at, value: (types.int64(at, types.int64), codegen))


def _call(builder: Any, name: str, *args: Any) -> None:
    declared = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.call(cgutils.get_or_insert_function(builder.module, declared, name), args)


def _peek_after_pause(builder: Any, at: Any, pausing: Any) -> Any:
    with builder.if_then(builder.icmp_signed(">", pausing, _I64(0))):
        if IS_X86:
            _call(builder, "llvm.x86.sse2.pause")
        elif IS_ARM:  # `yield` does nothing on most ARM cores, whereas `isb` waits as `pause` does.
            _call(builder, "llvm.aarch64.isb", _FULL_SYSTEM)
    return builder.load_atomic(at, "acquire", 8)


# Each returns what was there before.
_peek = _atomic(_peek_after_pause)
_add = _atomic(lambda builder, at, value: builder.atomic_rmw("add", at, value, "acq_rel"))
_raise_to = _atomic(lambda builder, at, value: builder.atomic_rmw("max", at, value, "acq_rel"))
_post = _atomic(
    lambda builder, at, value: (builder.store_atomic(value, at, "release", 8), value)[1]
)


@worker
def threads_for(work: float) -> int:
    """How many members to form a team of, for about `work` multiply-adds in a step."""
    return max(int(min(work / WORK_PER_MEMBER, min(pool_threads(), MOST_MEMBERS))), 1)


@worker
def form_team(board: Ptr, members: int, kind: int, items: int) -> None:
    for i in range(BOARD * 16):
        board[i] = 0
    board[MEMBERS] = members
    open_phase(board, kind, items)


@inline
def join(board: Ptr) -> int:
    """A member's number. Numbering by arrival ensures that the leader is running."""
    return _add(board + _JOINED, 1)


@inline
def open_phase(board: Ptr, kind: int, items: int) -> None:
    """A phase of one item is the leader's alone, and the others never hear of it."""
    seat = board + _SEATS
    board[KIND], board[ITEMS], seat[_ALONE] = kind, items, 2 * (items == 1)
    if items > 1:
        seat[_SEEN], seat[_CURSOR], seat[_LIMIT] = (seat[_SEEN] | 2**32 - 1) + 1 + items, 0, 0
        seat[_DUE] += items
        _post(board + _TICKET, seat[_SEEN])


@inline
def disband(board: Ptr) -> None:
    board[_SEATS + _SEEN] = _post(board + _TICKET, -1)


@worker
def steps_done(room: np.ndarray) -> int:
    """It takes the array that starts with the board, which a pointer would not keep alive."""
    return integers(workspace(room))[STEP]


@worker
def next_item(board: Ptr, member: int) -> int:
    """End this member's last item, and wait for another, for CLOSE or for DISBANDED."""
    seat, members = board + (_SEATS + member * _LINE), board[MEMBERS]
    if seat[_ALONE]:
        seat[_ALONE] -= 1
        return 0 if seat[_ALONE] else CLOSE
    while seat[_SEEN] >= 0:
        ticket, items = seat[_SEEN], seat[_SEEN] & 2**32 - 1
        start = (member * items + members - 1) // members
        share = ((member + 1) * items + members - 1) // members - start
        while seat[_CURSOR] < share or seat[_CURSOR] < seat[_LIMIT]:
            cursor = seat[_CURSOR]
            seat[_CURSOR] = cursor + 1
            # Others' items are taken from the far end, which their owners would reach last.
            item = start + cursor if cursor < share else (start + share - 1 - cursor) % items
            claim = board + (_CLAIMS + item * _LINE)
            if _peek(claim, 0) < ticket and _raise_to(claim, ticket) < ticket:
                seat[_HELD] += 1
                return item
        held, seat[_HELD] = seat[_HELD], 0
        if member == 0:
            seat[_DUE] -= held
        elif held:
            _add(board + _ENDED, held)
        news, waited = False, 0
        while not news and waited < _PATIENCE:
            seen = _peek(board + (_TICKET if member else _ENDED), waited)
            news, waited = seen != ticket if member else seen == seat[_DUE], waited + 1
        if not news:
            seat[_LIMIT] = items
        elif member == 0:
            return CLOSE
        else:
            seat[_SEEN], seat[_CURSOR], seat[_LIMIT] = seen, 0, 0
    return DISBANDED


def _do_item(job: Any, board: Ptr, item: int, member: int) -> None:
    """Do one of the board's ITEMS, in the phase that its KIND names."""
    raise NotImplementedError


def _close_phase(job: Any, board: Ptr) -> None:
    """Finish a phase, and call `open_phase` or `disband`."""
    raise NotImplementedError


do_item, item_of = by_type(_do_item)
close_phase, closer_of = by_type(_close_phase)


@inline
def serve(job: Any, board: Ptr) -> None:
    """Join the team, and work until it disbands."""
    member = join(board)
    while True:
        item = next_item(board, member)
        if item == DISBANDED:
            return
        if item == CLOSE:
            close_phase(job, board)
        else:
            do_item(job, board, item, member)
