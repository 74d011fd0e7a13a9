"""Running tasks here, or on any `concurrent.futures.Executor`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from typing import Any, TypeVar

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
