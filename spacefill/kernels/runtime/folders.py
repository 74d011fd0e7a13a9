"""Where compiled kernels are kept, and when they are deleted.

Never inside the package: pip removes only the files that it installed, and Python would import
the folder that is left, in place of an editable install.
"""

import contextlib
import functools
import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import llvmlite
import numba

log = logging.getLogger("spacefill.compile")
PACKAGE = Path(__file__).parents[2]
DIGEST_LENGTH = 16
_ANY_DIGEST = "[0-9a-f]" * DIGEST_LENGTH
# An install that seems to be gone may live in another container, so the newest keep their kernels.
MISSING_INSTALLS_KEPT = 4


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:DIGEST_LENGTH]


def _digest_of_sources() -> str:
    tables = [PACKAGE / "spec" / "activations.py", PACKAGE / "spec" / "optimizers.py"]
    paths = [*sorted((PACKAGE / "kernels").rglob("*.py")), *tables]
    return _digest(*(path.read_bytes() for path in paths))


# Every cached file has this in its name. It is read at import, so that an upgrade cannot file a
# running process's kernels under its own key.
SOURCES = _digest_of_sources()
_OWN_NAME = f"spacefill-{_digest(PACKAGE)}"


def entry_name(kernel: str, signature: object, processor: object) -> str:
    """A name that changes with anything that the compiled code depends on."""
    options = numba.config.OPT, numba.config.BOUNDSCHECK
    versions = numba.__version__, llvmlite.__version__, sys.implementation.cache_tag
    return f"{kernel}.{SOURCES}.{_digest(str(signature), processor, options, versions)}"


def cache_folders() -> Iterator[Path]:
    """The folders that may hold this install's kernels, the preferred one first."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, _OWN_NAME)
        return
    yield PACKAGE.parent / ".spacefill_cache"
    import platformdirs

    # A user with no home folder has no cache. platformdirs then raises, or leaves "~" in the path.
    with contextlib.suppress(RuntimeError):
        if (shared := platformdirs.user_cache_path("numba", appauthor=False)).is_absolute():
            yield shared / _OWN_NAME


@functools.cache
def writable_folder() -> Path | None:
    """The folder for new kernels, cleared of stale ones, or None if none can be written."""
    for folder in cache_folders():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        with contextlib.suppress(OSError):  # Another process may be doing the same.
            _delete_stale_kernels(folder)
        if folder.name == _OWN_NAME:
            with contextlib.suppress(OSError):
                (folder / "install").write_bytes(os.fsencode(PACKAGE))
                _delete_missing_installs(folder.parent)
        return folder
    log.warning("Compiling kernels for this run alone. Set NUMBA_CACHE_DIR to a writable folder.")
    return None


def _with_numbas(folder: Path) -> list[Path]:
    """`folder`, and those where numba's own cache puts the functions of a source file in it."""
    return [folder, folder / "__pycache__", *folder.parent.glob(f"{folder.name}_*")]


def files_in(folder: Path, pattern: str) -> list[Path]:
    """The cached files that match `pattern`."""
    return [path for place in _with_numbas(folder) for path in place.glob(pattern)]


def _delete_stale_kernels(folder: Path) -> None:
    for path in files_in(folder, f"*.{_ANY_DIGEST}.{_ANY_DIGEST}*"):
        if SOURCES not in path.name:
            path.unlink()


def _delete_missing_installs(shared: Path) -> None:
    folders = shared.glob(f"spacefill-{_ANY_DIGEST}")
    missing = [folder for folder in folders if not _is_installed(folder)]
    missing.sort(key=os.path.getmtime, reverse=True)
    for folder in missing[MISSING_INSTALLS_KEPT:]:
        for place in _with_numbas(folder):
            shutil.rmtree(place, ignore_errors=True)


def _is_installed(folder: Path) -> bool:
    try:
        return os.path.exists((folder / "install").read_bytes())
    except OSError:
        return False
