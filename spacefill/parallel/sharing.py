"""Send a value that many tasks need, such as the data, to each worker once."""

import contextlib
import functools
import pickle
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SMALL_BYTES = 2**15  # A value this small just goes with each task.
_installed: dict[str, Any] = {}


@dataclass(frozen=True)
class Shared:
    """Stands in for a value: by its pickle, a file of that, or the name it is installed under."""

    source: bytes | Path | str

    def value(self) -> Any:
        return _installed[self.source] if isinstance(self.source, str) else _loaded(self.source)


@functools.lru_cache(2)
def _loaded(source: bytes | Path) -> Any:
    return pickle.loads(source if isinstance(source, bytes) else source.read_bytes())


def dask_client(executor: Executor | None) -> Any:
    from_dask = type(executor).__module__.startswith("distributed")
    return getattr(executor, "_client", None) if from_dask else None


@contextlib.contextmanager
def sharing(value: Any, executor: Executor | None) -> Iterator[Any]:
    """What tasks should carry in place of `value`, for as long as the block lasts."""
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        yield value
        return
    content, client = pickle.dumps(value), dask_client(executor)
    if len(content) > SMALL_BYTES and client:
        with _on_cluster(content, client) as name:
            yield Shared(name)
    elif len(content) > SMALL_BYTES and isinstance(executor, ProcessPoolExecutor):
        with tempfile.TemporaryDirectory(prefix="spacefill-") as folder:  # Its owner's alone.
            (path := Path(folder, "shared")).write_bytes(content)
            del content
            yield Shared(path)
    else:
        yield Shared(content)


def _install(name: str, content: bytes | None) -> None:
    _installed.pop(name, None)
    if content is not None:
        _installed[name] = pickle.loads(content)


@contextlib.contextmanager
def _on_cluster(content: bytes, client: Any) -> Iterator[str]:
    """The scheduler gives a plugin to every worker, and to any that joins or restarts later."""
    from distributed import WorkerPlugin

    class Installer(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            _install(name, content)

        def teardown(self, worker: Any) -> None:
            _install(name, None)

    name = f"spacefill-{uuid.uuid4().hex}"
    try:
        client.register_plugin(Installer(), name=name)
        yield name
    finally:
        if client.status == "running":
            with contextlib.suppress(OSError, ValueError):  # The scheduler lacks it, or is gone.
                client.unregister_worker_plugin(name)
