"""Simulate many cores, by timing each item of work on one and replaying those times.

`cores.py` runs this as a script, with a cache folder of its own, since it compiles the kernels with
a clock in the team's loop. The replay takes no time to synchronise threads, and no slowdown from
sharing memory.
"""

import heapq
import json
import math
import sys
import time
from unittest import mock

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from spacefill.kernels.runtime.jit import Kernel
from spacefill.kernels.runtime.workers import inline
from spacefill.kernels.vector import team
from spacefill.kernels.vector.pointers import Pointer

CORES = (4, 8, 16, 32)
# The number of entries, and then each item's cycles. The closing of a phase is negative.
LOG = np.zeros(20_000_000, np.int64)
I64 = ir.IntType(64)


@intrinsic
def cycles(typing):
    def codegen(context, builder, signature, args):
        counter = ir.FunctionType(I64, [])
        name = "llvm.readcyclecounter"
        return builder.call(cgutils.get_or_insert_function(builder.module, counter, name), [])

    return types.int64(), codegen


@intrinsic
def log_pointer(typing):
    def codegen(context, builder, signature, args):
        return builder.inttoptr(I64(LOG.ctypes.data), ir.IntType(8).as_pointer())

    return Pointer(types.int64)(), codegen


@inline
def timed_serve(job, board):
    member, log = team.join(board), log_pointer()
    while True:
        item = team.next_item(board, member)
        if item == team.DISBANDED:
            return
        began = cycles()
        if item == team.CLOSE:
            team.close_phase(job, board)
        else:
            team.do_item(job, board, item, member)
        log[0] += 1
        log[log[0]] = began - cycles() - 1 if item == team.CLOSE else cycles() - began


def makespan(items, cores):
    """Each item goes to the first core that is free."""
    if len(items) <= cores:
        return max(items, default=0)
    ends = [0] * cores
    for item in items:
        heapq.heapreplace(ends, ends[0] + item)
    return max(ends)


def team_shares(log):
    """For each number of cores, the share of a team's one-thread time that it would take."""
    spans, items = np.zeros(len(CORES)), []
    for entry in log.tolist():
        if entry >= 0:
            items.append(entry)
        else:
            spans += [makespan(items, cores) - entry for cores in CORES]
            items = []
    return spans / np.abs(log).sum()


def simulated(train):
    """The seconds on one thread, and the share of each number of cores that would be busy."""
    call, calls = Kernel.__call__, []

    def timed_call(kernel, *arguments):
        first, began = LOG[0], time.thread_time()
        result = call(kernel, *arguments)
        calls.append((kernel.__name__, time.thread_time() - began, first, LOG[0], arguments[-1]))
        return result

    train()  # Compiles.
    LOG[0] = 0
    with mock.patch.object(Kernel, "__call__", timed_call):
        began = time.thread_time()
        train()
        seconds = time.thread_time() - began
    # All else counts as serial: Python, and the small kernels that make starts.
    spans, serial = np.zeros(len(CORES)), seconds
    for name, took, first, last, out in calls:
        if last > first:
            spans += took * team_shares(LOG[first + 1 : last + 1])
        elif name.endswith("_terms"):  # An estimator's sets are equal items.
            spans += [took * math.ceil(len(out) / cores) / len(out) for cores in CORES]
        else:
            continue
        serial -= took
    return seconds, serial, (seconds / (spans + serial) / CORES).tolist()


if __name__ == "__main__":
    team.serve = timed_serve
    import cores

    for name, train in cores.jobs(quick="--quick" in sys.argv).items():
        print(json.dumps([name, *simulated(train)]), flush=True)
