"""Text, NumPy and Parquet files as sources."""

import bz2
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from spacefill.base.files import PathLike

from .frames import array_source, frame_source
from .picking import listed
from .source import Source


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    # macOS adds a folder of its own.
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise ValueError(f"holds {len(names)} files ({listed(names)}); unpack the one to read")
    return archive.open(names[0])


def _open_zstandard(file: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return pa.input_stream(file, compression="zstd")


COMPRESSIONS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open,
    ".zip": _open_zip, ".zst": _open_zstandard,
}  # fmt: skip


def _content(path: PathLike) -> PathLike | bytes:
    """A compressed file's bytes, or any other file's path."""
    suffix = Path(path).suffix.lower()
    if suffix not in COMPRESSIONS:
        return path
    with open(path, "rb") as file:
        try:
            with COMPRESSIONS[suffix](file) as unpacked:
                return unpacked.read()
        except (
            OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
        ) as error:  # fmt: skip
            raise ValueError(f"is not a complete {suffix} file ({error})") from None


def read_text(path: PathLike, as_text: str, sheet: None, **options: Any) -> Source:
    from .delimited import DelimitedText

    try:
        return DelimitedText(_content(path), **options).source(as_text)
    except UnicodeError:
        raise ValueError(
            f"is not {options['encoding'] or 'UTF-8'} text; save it as UTF-8, or name its "
            "encoding, such as `encoding='cp1252'` or `encoding='utf-16'`"
        ) from None
    except LookupError as error:
        if type(error) is not LookupError:  # IndexError and KeyError would be bugs.
            raise
        raise ValueError(f"{error}; try cp1252 or utf-16") from None


def read_npy(path: PathLike, **_: Any) -> Source:
    try:
        stored = np.lib.format.open_memmap(os.fspath(path), mode="r")
    except Exception as error:  # A damaged header raises whatever Python's tokenizer does.
        if isinstance(error, OSError):
            raise
        raise ValueError(
            f"is not a complete .npy file of numbers ({str(error).splitlines()[0]}); "
            "save a float array with numpy.save"
        ) from None
    return array_source("the array", stored)


def read_parquet(path: PathLike, **_: Any) -> Source:
    """One file, or a folder of them, whose subfolders such as `year=2024` give columns."""
    import pyarrow as pa
    import pyarrow.fs
    import pyarrow.parquet

    os.stat(path)  # A missing file is an OSError, and not a damaged one.
    try:
        if os.path.isdir(path):
            local = pyarrow.fs.LocalFileSystem()
            table = pyarrow.parquet.read_table(os.path.abspath(path), filesystem=local)
        else:
            with pa.OSFile(os.fspath(path)) as file:
                table = pyarrow.parquet.ParquetFile(file).read()
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        what = "folder of Parquet files" if os.path.isdir(path) else "Parquet file"
        raise ValueError(f"is not a complete {what} ({' '.join(str(error).split())})") from None
    return frame_source(table)
