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
from cores import CORES, jobs
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from options import OPTIONS
from threadpoolctl import threadpool_limits
from timing import one_thread

from spacefill.kernels.runtime.jit import Kernel
from spacefill.kernels.runtime.workers import inline
from spacefill.kernels.vector import team
from spacefill.kernels.vector.pointers import Pointer

# LOG holds the place of its last entry, the threads that the latest team wanted, and then each
# item's cycles. The closing of a phase is negative.
LAST, WANTED = 0, 1
LOG = np.zeros(100_000_000, np.int64)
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
def noted_threads_for(work):
    log_pointer()[WANTED] = max(int(work / team.WORK_PER_MEMBER), 1)
    return 1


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
        log[LAST] += 1
        log[log[LAST]] = began - cycles() - 1 if item == team.CLOSE else cycles() - began


def makespan(items, cores):
    """Each item goes to the first core that is free."""
    if len(items) <= cores:
        return max(items, default=0)
    ends = [0] * cores
    for item in items:
        heapq.heapreplace(ends, ends[0] + item)
    return max(ends)


def team_shares(log, wanted):
    """For each number of cores, the share of a team's one-thread time that it would take."""
    spans, items = np.zeros(len(CORES)), []
    for entry in log.tolist():
        if entry >= 0:
            items.append(entry)
        else:
            spans += [makespan(items, min(cores, wanted)) - entry for cores in CORES]
            items = []
    return spans / np.abs(log).sum()


def simulated(train):
    """The seconds on one thread, those that are serial, and each number of cores' speed-up."""
    call, teams, estimates = Kernel.__call__, [], []

    def timed_call(kernel, *arguments):
        first, began = LOG[LAST], time.thread_time()
        result = call(kernel, *arguments)
        took = time.thread_time() - began
        if LOG[LAST] > first:
            teams.append((took, LOG[first + 1 : LOG[LAST] + 1], LOG[WANTED]))
        elif kernel.__name__.endswith("shared_terms"):  # An estimator's sets are equal items.
            estimates.append((took, len(arguments[-1])))
        return result

    LOG[LAST] = WANTED
    train()  # Compiles.
    LOG[LAST] = WANTED
    with mock.patch.object(Kernel, "__call__", timed_call):
        began = time.thread_time()
        train()
        seconds = time.thread_time() - began
    serial = seconds - sum(took for took, *_ in teams + estimates)
    spans = np.full(len(CORES), serial)
    for took, log, wanted in teams:
        spans += took * team_shares(log, wanted)
    for took, sets in estimates:
        spans += [took * math.ceil(sets / cores) / sets for cores in CORES]
    return seconds, serial, (seconds / spans).tolist()


if __name__ == "__main__":
    team.serve, team.threads_for = timed_serve, noted_threads_for
    OPTIONS.quick = "--quick" in sys.argv
    with one_thread(), threadpool_limits(1, "blas"):
        for name, train in jobs().items():
            print(json.dumps([name, *simulated(train)]), flush=True)
