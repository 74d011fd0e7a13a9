"""Compiled kernels on disk.

numba's own cache misses edits to other files, and raises when its folder is read-only or a file
is damaged. This one is keyed on every kernel source, and any failure only costs a compilation.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys

log = logging.getLogger("spacefill.compile")
CHECKSUM_BYTES = hashlib.sha256().digest_size


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


# Read at import, so that an upgrade cannot file a running process's kernels under its own key.
SOURCES = _digest(*(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


class KernelCache(caching.NullCache):
    """One checksummed file for each kernel, signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _store(self) -> Any:
        """numba's choice of folder and its serialiser. Raises if no folder is writable."""
        return caching.CompileResultCacheImpl(self._function)

    def _path(self, signature: Any, codegen: Any) -> Path:
        options = numba.config.OPT, numba.config.BOUNDSCHECK
        versions = numba.__version__, llvmlite.__version__, self._store.filename_base
        variant = _digest(str(signature), codegen.magic_tuple(), options, versions)
        name = f"{self._function.__qualname__}.{SOURCES}.{variant}.kernel"
        return Path(self._store.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError, RuntimeError):
            content = self._path(signature, context.codegen()).read_bytes()
            checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                # Loaded code needs numba's allocator, but not its slow-to-import compiler tables.
                rtsys.initialize(context)
                return self._store.rebuild(context, pickle.loads(payload))
        log.info("compiling %s", self._function.__qualname__)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            path = self._path(signature, compiled.codegen)
            payload = serialize.dumps(self._store.reduce(compiled))
            partial = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(partial, path)
            finally:
                partial.unlink(missing_ok=True)
            for other in path.parent.glob(f"{self._function.__qualname__}.*.kernel"):
                if SOURCES not in other.name:
                    other.unlink()
