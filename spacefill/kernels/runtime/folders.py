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
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numba

log = logging.getLogger("spacefill.compile")
PACKAGE = Path(__file__).parents[2]
DIGEST_LENGTH = 16
# An install that seems to be gone may live in another container, so the newest keep their kernels.
MISSING_INSTALLS_KEPT = 4


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:DIGEST_LENGTH]


def _digest_of_sources() -> str:
    tables = [PACKAGE / "spec" / "activations.py", PACKAGE / "spec" / "optimizers.py"]
    paths = [*sorted((PACKAGE / "kernels").rglob("*.py")), *tables]
    return digest(*(path.read_bytes() for path in paths))


# Every cached file has this in its name. It is read at import, so that an upgrade cannot file a
# running process's kernels under its own key.
SOURCES = _digest_of_sources()
_OWN_NAME = f"spacefill-{digest(PACKAGE)}"


def cache_folders() -> Iterator[Path]:
    """The folders that may hold this install's kernels, the preferred one first."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, _OWN_NAME)
        return
    yield PACKAGE.parent / ".spacefill_cache"
    import platformdirs

    yield platformdirs.user_cache_path("numba", appauthor=False) / _OWN_NAME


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


def _delete_stale_kernels(folder: Path) -> None:
    for path in folder.glob("*.kernel"):
        if SOURCES not in path.name:
            path.unlink()
    for path in PACKAGE.glob("kernels/__pycache__/*.kernel"):  # Release 0.2.0 kept them here.
        path.unlink()


def _delete_missing_installs(shared: Path) -> None:
    folders = shared.glob("spacefill-" + "[0-9a-f]" * DIGEST_LENGTH)
    missing = [folder for folder in folders if not _is_installed(folder)]
    missing.sort(key=os.path.getmtime, reverse=True)
    for folder in missing[MISSING_INSTALLS_KEPT:]:
        shutil.rmtree(folder, ignore_errors=True)


def _is_installed(folder: Path) -> bool:
    try:
        return os.path.exists((folder / "install").read_bytes())
    except OSError:
        return False
