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
import sys
import uuid
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from .folders import SOURCES, cache_folders, digest, log, writable_folder
from .threads import start_pool

CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):
    """One checksummed file for each kernel, signature and processor."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file(self, signature: Any) -> str:
        processor = cpu_target.target_context.codegen().magic_tuple()
        options = numba.config.OPT, numba.config.BOUNDSCHECK
        versions = numba.__version__, llvmlite.__version__, sys.implementation.cache_tag
        variant = digest(str(signature), processor, options, versions)
        return f"{self._name}.{SOURCES}.{variant}.kernel"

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
        _reloading(compiled)
        if (folder := writable_folder()) is None:
            return
        path = folder / self._file(signature)
        payload, partial = serialize.dumps(compiled._reduce()), folder / uuid.uuid4().hex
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
    compiled = _numbas_rebuild(context, light, described, *rest)
    compiled.library._get_module_for_linking = functools.cache(
        lambda: binding.parse_bitcode(bitcode)
    )
    return _reloading(compiled)


def _reloading(compiled: Any) -> Any:
    """A user's cached function holds a copy of the kernel, and must start the pool as it loads."""
    compiled.library._reload_init = {start_pool}
    return compiled


def _rebuild(*parts: Any) -> Any:
    """So must that function's cached callers, which numba forgets if it loaded the function."""
    compiled = _numbas_rebuild(*parts)
    return _reloading(compiled) if start_pool in (compiled.reload_init or ()) else compiled


_numbas_rebuild = compiler.CompileResult._rebuild
compiler.CompileResult._rebuild = staticmethod(_rebuild)
