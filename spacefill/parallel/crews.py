"""Rounds of tasks that build on one another's results. On dask, those stay with the workers."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

from .executors import as_completed, explaining, map_tasks, on_one_thread
from .sharing import dask_client, sharing


class Crew:
    """Runs function(common, *task). It gives handles, which later tasks take as arguments.

    Here a handle is just the result.
    """

    runs_ahead = False  # Whether `start` returns before the tasks have run.

    def __init__(self, common: Any, executor: Executor | None) -> None:
        self._value, self._executor, self._stack = common, executor, contextlib.ExitStack()

    @functools.cached_property
    def _common(self) -> Any:
        return self._stack.enter_context(sharing(self._value, self._executor))

    def start(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        return map_tasks(function, [(self._common, *task) for task in tasks], self._executor)

    def extract(self, function: Callable[[Any], Any], handles: list[Any]) -> list[Any]:
        """Handles to a quick function of each result, which runs where the result is."""
        return list(map(function, handles))

    def fetch(self, handles: list[Any]) -> list[Any]:
        return handles

    def close(self) -> None:
        self._stack.close()


class _DaskCrew(Crew):
    """A handle is a dask future. If a worker dies, dask makes its results again."""

    runs_ahead = True
    _executor: Any

    def start(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        with explaining(self._executor):
            task = functools.partial(on_one_thread, function, self._common)
            return self._map(task, *map(list, zip(*tasks, strict=True)), key=function.__name__)

    def extract(self, function: Callable[[Any], Any], handles: list[Any]) -> list[Any]:
        with explaining(self._executor):  # Others wait for these, so they go first.
            return self._map(function, handles, priority=1)

    def _map(self, function: Callable[..., Any], *columns: list[Any], **options: Any) -> list[Any]:
        options |= self._executor._kwargs | {"pure": False}
        with warnings.catch_warnings():  # Scattered arguments could not be remade, so they go in.
            warnings.filterwarnings("ignore", "Sending large graph")
            return dask_client(self._executor).map(function, *columns, **options)

    def fetch(self, handles: list[Any]) -> list[Any]:
        import asyncio

        client = dask_client(self._executor)

        async def gather() -> list[Any]:
            return await client.gather(handles, asynchronous=True)

        with explaining(self._executor):
            gathered = asyncio.run_coroutine_threadsafe(gather(), client.loop.asyncio_loop)
            try:
                return next(as_completed([gathered], self._executor)).result()
            finally:
                gathered.cancel()


def crew_for(common: Any, executor: Executor | None) -> Crew:
    return (_DaskCrew if dask_client(executor) else Crew)(common, executor)
