"""Send a value that many tasks need, such as the data, to each worker once."""

import contextlib
import functools
import pickle
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import loky

from .clusters import CLIENTS, INSTALLED, AnyExecutor, as_executor, installing

SMALL_BYTES = 2**15  # A value this small just goes with each task.


@dataclass(frozen=True)
class Shared:
    """Stands in for a value: by its pickle, a file of that, or the name it is installed under."""

    source: bytes | Path | str

    def value(self) -> Any:
        return INSTALLED[self.source] if isinstance(self.source, str) else _loaded(self.source)


@functools.lru_cache(2)  # Two runs may share a pool. More would hold memory for ended ones.
def _loaded(source: bytes | Path) -> Any:
    return pickle.loads(source if isinstance(source, bytes) else source.read_bytes())


@contextlib.contextmanager
def sharing(value: Any, executor: AnyExecutor | None) -> Iterator[Any]:
    """Make `value` known to an executor's workers, for as long as the block lasts.

    Parameters
    ----------
    value : object
        Anything that pickles.
    executor : Executor, dask Client or None
        Where the tasks will run.

    Yields
    ------
    object
        The argument to give tasks in place of `value`. Their function receives `value` itself.
    """
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        yield value
        return
    # Workers do not import the user's script, so a loss that it defines must be pickled by value.
    executor, content = as_executor(executor), cloudpickle.dumps(value)
    is_large = len(content) > SMALL_BYTES
    if is_large and executor in CLIENTS:
        with installing(content, CLIENTS[executor]) as name:
            yield Shared(name)
    elif is_large and isinstance(executor, ProcessPoolExecutor | loky.ProcessPoolExecutor):
        with tempfile.TemporaryDirectory(prefix="spacefill-") as folder:  # Others cannot read it.
            path = Path(folder, "shared")
            path.write_bytes(content)
            del content
            yield Shared(path)
    else:
        yield Shared(content)
