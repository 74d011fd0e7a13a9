"""Writing files so that a crash or a full disk loses nothing."""

import contextlib
import itertools
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, overwrite: bool) -> Path:
    """Fail now, before any work, if `path` could not be written later."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {target}: it is a folder")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {target}: it is not a regular file")
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists; choose another name, or overwrite it (--force)")
    try:
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
    except OSError as error:
        raise type(error)(f"cannot write {target}: {error.strerror}") from None
    return target


def unused_name(path: Path) -> Path:
    numbered = (path.with_name(f"{path.stem}-{i}{path.suffix}") for i in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


@contextlib.contextmanager
def atomic_write(path: PathLike, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that takes its name only once it is whole and on disk."""
    target = check_writable(path, overwrite).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            target.touch(exist_ok=False)  # Of two writers that race for a name, one fails here.
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
