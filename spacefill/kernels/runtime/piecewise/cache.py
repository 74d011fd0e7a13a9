"""Compiled kernels on disk.

numba's own cache misses edits to other files, skips a folder that it can only read, and raises
when a file is damaged. This one is keyed on every kernel source, and any failure only costs a
compilation.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import uuid
from typing import Any

from llvmlite import binding
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from ..folders import cache_folders, entry_name, log, writable_folder
from ..threads import POOL

CHECKSUM_BYTES = hashlib.sha256().digest_size


class _StartsPool:
    """Starts numba's threads as it is unpickled.

    A user's cached function holds a copy of the kernel, which cannot load before the threads have
    started. numba forgets that for cached callees, but it does pickle every callee's constants.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _start_pool, ()


def _start_pool() -> _StartsPool:
    POOL.refresh()
    return _StartsPool()


class KernelCache(caching.NullCache):
    """One checksummed file for each kernel, signature and processor."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file(self, signature: Any) -> str:
        processor = cpu_target.target_context.codegen().magic_tuple()
        return entry_name(self._name, signature, processor) + ".kernel"

    def has(self, signature: Any) -> bool:
        return any(os.path.exists(folder / self._file(signature)) for folder in cache_folders())

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in cache_folders():
            with contextlib.suppress(OSError, RuntimeError):
                content = (folder / self._file(signature)).read_bytes()
                checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return _load(context, *pickle.loads(payload))
        if writable_folder():
            log.info("compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        compiled.environment.consts.append(_StartsPool())
        if (folder := writable_folder()) is None:
            return
        path = folder / self._file(signature)
        payload = serialize.dumps(compiled._reduce())
        partial = folder / f"{path.name}.{uuid.uuid4().hex}"
        with contextlib.suppress(OSError):
            try:
                partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(partial, path)
            finally:
                partial.unlink(missing_ok=True)


def _load(context: Any, library: Any, described: Any, *rest: Any) -> Any:
    rtsys.initialize(context)  # Loaded code needs numba's allocator, but not its compiler tables.
    # Only compiled callers need the bitcode. Until one comes, the entry's name stands in for it.
    name, kind, (code, bitcode) = library
    entry = f'define void @"{described.llvm_cpython_wrapper_name}"() {{ ret void }}'
    light = name, kind, (code, binding.parse_assembly(entry).as_bitcode())
    compiled = compiler.CompileResult._rebuild(context, light, described, *rest)
    compiled.library._get_module_for_linking = functools.cache(
        lambda: binding.parse_bitcode(bitcode)
    )
    return compiled
