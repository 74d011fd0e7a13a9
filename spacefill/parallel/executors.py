"""Running tasks here, or on any `concurrent.futures.Executor`."""

import contextlib
import functools
import queue
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from typing import Any, TypeVar

from spacefill.base import checks
from spacefill.base.machine import serial_blas
from spacefill.kernels.runtime.threads import get_threads, set_threads

from .clusters import AnyExecutor, as_executor, connected, has_lost_scheduler
from .processes import local_pool
from .sharing import Shared, sharing

T = TypeVar("T")
POLL_SECONDS = 0.5  # How soon a lost scheduler is noticed.
_GONE = "the dask scheduler has gone away"


def _on_one_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Run a task on one thread, because its executor already has a task on each core."""
    values = [given.value() if isinstance(given, Shared) else given for given in arguments]
    before = get_threads()
    set_threads(1)
    try:
        with serial_blas():
            return function(*values)
    finally:
        set_threads(before)


@contextlib.contextmanager
def _explaining(executor: Executor) -> Iterator[None]:
    """Turn a fault of the workers into a one-line OSError. A task's own error stays as it is."""
    try:
        yield
    except Exception as error:
        kind = type(error).__name__
        if isinstance(error, BrokenExecutor) or kind == "KilledWorker":
            raise ChildProcessError("a worker died; it may have run out of memory") from None
        if kind == "CommClosedError" or has_lost_scheduler(executor):
            raise ConnectionError(_GONE) from None
        if isinstance(error, CancelledError):
            raise ConnectionError(
                "the tasks were cancelled; the scheduler may have gone away"
            ) from None
        raise


def _as_completed(futures: Collection[Future[T]], executor: Executor) -> Iterator[Future[T]]:
    """Like `as_completed`, but raises if dask's scheduler dies, which can leave futures pending."""
    done: queue.SimpleQueue[Future[T]] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(done.put)
    left = len(futures)
    while left:
        try:
            yield done.get(timeout=POLL_SECONDS)
            left -= 1
        except queue.Empty:
            if has_lost_scheduler(executor):
                raise ConnectionError(_GONE) from None


def finished_tasks(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    executor: AnyExecutor | None,
    common: Any = None,
) -> Generator[tuple[int, T], None, None]:
    """Run tasks, and yield each result as it comes. Closing it cancels those still waiting.

    On an executor, an error is raised only after the other tasks' results, so none is lost.

    Parameters
    ----------
    function : callable
        What each task calls.
    tasks : sequence of tuples
        The arguments of each call.
    executor : Executor, dask Client or None
        Where to run them, each on one thread. None runs them here, in order, on all threads.
    common : object, optional
        A first argument for every call, which goes to each worker once.

    Yields
    ------
    tuple
        A task's index and its result.
    """
    first = () if common is None else (common,)
    if executor is None:
        for index, task in enumerate(tasks):
            yield index, function(*first, *task)
        return
    executor = as_executor(executor)
    futures, errors = {}, []
    # BLAS is held here too, for workers that are threads of this process.
    with _explaining(executor), serial_blas(), contextlib.ExitStack() as stack:
        first = tuple(stack.enter_context(sharing(value, executor)) for value in first)
        try:
            for index, task in enumerate(tasks):
                # dask would search bare arguments for tasks of its own, and rebuild them.
                packed = functools.partial(_on_one_thread, function, *first, *task)
                futures[executor.submit(_call, packed)] = index
            for future in _as_completed(futures, executor):
                index = futures.pop(future)
                error = CancelledError() if future.cancelled() else future.exception()
                if error:
                    errors.append(error)
                else:
                    yield index, future.result()
        finally:
            for future in futures:
                future.cancel()
        if errors:
            raise errors[0]


def _call(task: Callable[[], T]) -> T:
    return task()


def map_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], executor: AnyExecutor | None
) -> list[T]:
    """The results of `finished_tasks`, as a list in the order of the tasks."""
    results = dict(finished_tasks(function, tasks, executor))
    return [results[index] for index in range(len(tasks))]


def open_executor(
    scheduler: str | None = None, workers: int | None = None
) -> contextlib.AbstractContextManager[Executor | None]:
    """Open local processes or a dask cluster, to pass as `executor`.

    Parameters
    ----------
    scheduler : str, optional
        The address of a dask scheduler, as tcp://HOST:PORT.
    workers : int, optional
        The number of local processes to start instead.

    Returns
    -------
    context manager
        It gives a `concurrent.futures.Executor`, or with neither argument None, which runs tasks
        in this process. Leaving it by an error or Ctrl-C does not wait for running tasks.

    Examples
    --------
    >>> with sf.open_executor(workers=2) as executor:
    ...     rows = sf.sweep("gd", {"rate": [0.01, 0.03]}, executor=executor)
    """
    if scheduler is not None and workers is not None:
        raise ValueError("give a scheduler or a number of workers, not both")
    if scheduler is not None:
        if not isinstance(scheduler, str) or not scheduler.strip():
            raise ValueError(f"scheduler must be an address, tcp://HOST:PORT; got {scheduler!r}")
        return connected(scheduler)
    if workers is not None:
        return local_pool(checks.whole("workers", workers))
    return contextlib.nullcontext()
