"""Running tasks here, or on any `concurrent.futures.Executor`."""

import contextlib
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from typing import Any, TypeVar

from . import checks
from .kernels.threads import get_threads, set_threads

T = TypeVar("T")


def _on_one_thread(function: Callable[..., T], *arguments: Any) -> T:
    """An executor already runs a task on each core that it was given."""
    before = get_threads()
    set_threads(1)
    try:
        return function(*arguments)
    finally:
        set_threads(before)


def finished_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> Iterator[tuple[int, T]]:
    """Yield (index, function(*task)) as tasks finish. Leaving early cancels those still waiting."""
    if executor is None:
        yield from ((index, function(*task)) for index, task in enumerate(tasks))
        return
    futures = {executor.submit(_on_one_thread, function, *task): i for i, task in enumerate(tasks)}
    try:
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        for future in futures:
            with contextlib.suppress(Exception):
                future.cancel()


def map_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> list[T]:
    """function(*task) for each task, in order."""
    results = dict(finished_tasks(function, tasks, executor))
    return [results[index] for index in range(len(tasks))]


@contextlib.contextmanager
def open_executor(
    scheduler: str | None = None, workers: int | None = None
) -> Iterator[Executor | None]:
    """The dask cluster at `scheduler`, `workers` local processes, or None to run in this one."""
    if scheduler and workers:
        raise ValueError("give a scheduler or a number of workers, not both")
    if scheduler:
        with checks.extra("distributed", "dask").Client(scheduler) as client:
            yield client.get_executor(pure=False)
    elif workers:
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(checks.whole("workers", workers), spawn) as pool:
            yield pool
    else:
        yield None
