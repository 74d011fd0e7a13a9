"""What this process may use: cores and memory, with a container's limits respected."""

import contextlib
import functools
import math
import sys
from pathlib import Path
from typing import Any

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _memory_cgroups() -> set[Path]:
    """Every folder whose memory limit binds this process, under cgroup v1 or v2."""
    folders = {CGROUP_ROOT, CGROUP_ROOT / "memory"}
    for line in _words(OWN_CGROUPS):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers == "" or "memory" in controllers.split(","):
            root = CGROUP_ROOT / "memory" if controllers else CGROUP_ROOT
            leaf = Path(group.lstrip("/"))
            folders.update(root / part for part in (leaf, *leaf.parents))
    return folders


def usable_cores() -> int:
    """The cores that this process may run on, cut to its CPU quota."""
    import loky

    return loky.cpu_count()


@functools.cache
def memory_limit() -> int:
    """Bytes of physical memory, cut to the container's limit."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _memory_cgroups():
        words = _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)


def address_space_left() -> float:
    """Bytes that `ulimit -v` still allows, beyond what this process has mapped."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return math.inf
    import psutil

    return max(0, limit - psutil.Process().memory_info().vms)


@functools.cache
def _blas() -> Any:
    """A handle on BLAS's thread count. Once BLAS is loaded, only threadpoolctl can change it."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def serial_blas() -> contextlib.AbstractContextManager[object]:
    """Hold BLAS to one thread, in a `with` block.

    The count is shared by the process. If it is already 1, whoever set it will restore it.
    """
    if any(library["num_threads"] != 1 for library in _blas().info()):
        return _blas().limit(limits=1)
    return contextlib.nullcontext()
