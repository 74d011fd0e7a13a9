"""Atomic writes: a crash or a full disk loses nothing, and a replaced file keeps its mode."""

import contextlib
import itertools
import os
import platform
import stat
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]
OWNER_ONLY = 0o600
_ABANDONED_SECONDS = 86_400  # No live writer leaves its file untouched for a day.
# The mode to restore for each file that this process made private. None means the default mode.
_public_modes: dict[Path, int | None] = {}


def check_writable(path: PathLike, overwrite: bool) -> Path:
    """Fail now, before any work, if `path` could not be written later."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {target}: it is a folder")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {target}: it is not a regular file")
    if target.exists() and not overwrite:
        raise FileExistsError(
            f"{target} exists; choose another name, or overwrite it with `overwrite=True`"
        )
    with _naming(target), _partial(target.resolve()) as probe:
        probe.touch()
    return target


def unused_name(path: Path) -> Path:
    """`path` if it is free, and else the first free one of name-2, name-3 and so on."""
    numbered = (path.with_name(f"{path.stem}-{i}{path.suffix}") for i in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


@contextlib.contextmanager
def atomic_write(path: PathLike, overwrite: bool, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes its name only once it is whole and on disk.

    It keeps the mode of the file that it replaces. A `private` file is its owner's alone, until
    this process replaces it with one that is not.
    """
    target = check_writable(path, overwrite).resolve()
    public_mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    if public_mode == OWNER_ONLY:
        public_mode = _public_modes.get(target, public_mode)
    mode = OWNER_ONLY if private else public_mode

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if mode is None else OWNER_ONLY)

    with _naming(path), _partial(target) as partial:
        _clear_abandoned(target)
        with open(partial, "xb", opener=create) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                partial.chmod(mode)
        if not overwrite:
            target.touch(exist_ok=False)  # Of two writers that race for a name, one fails here.
        os.replace(partial, target)
    _public_modes.pop(target, None)
    if private:
        _public_modes[target] = public_mode


@contextlib.contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Name `path` in any OSError, in place of the hidden file that was being written."""
    try:
        yield
    except OSError as error:
        named = type(error)(f"cannot write {path}: {error.strerror or error}")
        named.errno = error.errno
        raise named from None


def _tag(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


@contextlib.contextmanager
def _partial(target: Path) -> Iterator[Path]:
    """A hidden temporary name beside `target`. It encodes the target, the host and the process."""
    writer = f"{_tag(platform.node())}-{os.getpid()}"
    partial = target.with_name(f".{_tag(target.name)}-{writer}-{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def _clear_abandoned(target: Path) -> None:
    """Remove temporary files whose writer has died. Another host's are judged by age alone."""
    import psutil

    for partial in target.parent.glob(f".{_tag(target.name)}-*-*-*.partial"):
        with contextlib.suppress(OSError, ValueError):
            _, host, pid, _ = partial.name.split("-")
            dead = host == _tag(platform.node()) and not psutil.pid_exists(int(pid))
            if dead or time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()
