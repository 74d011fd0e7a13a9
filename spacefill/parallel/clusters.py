"""dask clusters: connecting to one, noticing that it has gone, and installing data on it."""

import contextlib
import logging
import pickle
import uuid
import weakref
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any, Protocol

from spacefill.base import checks

CONNECT_SECONDS = 3  # A scheduler that is up answers at once, and dask's default is 30.
# The client behind each executor that `as_executor` made. dask has no public way to ask for it.
CLIENTS: weakref.WeakKeyDictionary[Executor, Any] = weakref.WeakKeyDictionary()
INSTALLED: dict[str, Any] = {}  # On a worker, the values that `installing` has put there.


class DaskClient(Protocol):
    """A `distributed.Client`, to a type checker that may not have dask."""

    def get_executor(self, **options: Any) -> Any: ...


AnyExecutor = Executor | DaskClient


def as_executor(given: AnyExecutor) -> Executor:
    """An executor as it is, or one that runs tasks on a dask client."""
    if isinstance(given, Executor):
        return given
    if not hasattr(given, "get_executor"):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a dask Client, "
            f"got {type(given).__name__}"
        )
    executor = given.get_executor(pure=False)
    CLIENTS[executor] = given
    return executor


def has_lost_scheduler(executor: Executor) -> bool:
    """Whether this is a dask executor whose client has closed."""
    if not type(executor).__module__.startswith("distributed"):
        return False
    try:
        executor.map(int, [])  # This submits nothing, but fails without a connection.
    except Exception:  # The class depends on dask's version.
        return True
    return False


@contextlib.contextmanager
def connected(address: str) -> Iterator[Executor]:
    """An executor on the cluster whose scheduler is at `address`."""
    distributed = checks.extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"no dask scheduler answers at {address}; start one with `dask scheduler`"
        ) from error
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"cannot use the scheduler address {address!r} ({error}); expected tcp://HOST:PORT"
        ) from error
    try:
        yield as_executor(client)
    finally:
        # Closing a client that has lost its scheduler logs a long traceback.
        with distributed.utils.silence_logging_cmgr(logging.CRITICAL):
            client.close()


# The plugin is pickled by value, so it would fill a copy of INSTALLED. These functions are pickled
# by name, and so reach the worker's real one.
def _install(name: str, content: bytes) -> None:
    INSTALLED[name] = pickle.loads(content)


def _uninstall(name: str) -> None:
    INSTALLED.pop(name, None)


@contextlib.contextmanager
def installing(content: bytes, client: Any) -> Iterator[str]:
    """Unpickle `content` on every worker, and on any that joins later. Gives its name there."""
    from distributed import WorkerPlugin

    class Installer(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            _install(name, content)

        def teardown(self, worker: Any) -> None:
            _uninstall(name)

    name = f"spacefill-{uuid.uuid4().hex}"
    try:
        client.register_plugin(Installer(), name=name)
        yield name
    finally:
        if client.status == "running":
            with contextlib.suppress(OSError, ValueError):  # The scheduler lacks it, or is gone.
                client.unregister_worker_plugin(name)
