"""The saved format: an .npz of plain arrays, with its metadata in one JSON string.

A name that ends in .safetensors holds a network alone, with the same string in its metadata.
"""

import contextlib
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike, atomic_write
from spacefill.migrations.networks import description_from_format_1

from . import tensor_file

Meta = dict[str, Any]

FORMAT = 4
_META_KEY = "spacefill"
# A reader would take a file with one of these suffixes for a table, a picture or another's model.
_FOREIGN_SUFFIXES = (
    ".csv", ".tsv", ".txt", ".npy", ".parquet", ".feather", ".xlsx", ".xls", ".json", ".jsonl",
    ".gz", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".webp", ".tif", ".tiff", ".eps",
    ".mp4", ".html", ".pt", ".pth", ".pkl", ".onnx",
)  # fmt: skip
# What zipfile and NumPy's header parser raise on damaged bytes.
_UNREADABLE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError,
    ValueError, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, TypeError,
)  # fmt: skip


def grouped(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def numbered(parts: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each part's arrays, grouped under its index."""
    return {f"{i}/{name}": array for i, part in enumerate(parts) for name, array in part.items()}


def group(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `grouped`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def _check_suffix(path: PathLike) -> None:
    if (suffix := Path(path).suffix.lower()) in _FOREIGN_SUFFIXES:
        raise ValueError(f"cannot save a network or run as {suffix} ({path}); end the name in .npz")


def check_holds_runs(path: PathLike) -> None:
    """Fail now, before any work, if a run must not be saved under this name."""
    _check_suffix(path)
    if tensor_file.is_named(path):  # PyTorch would refuse a state dict that also held a history.
        raise ValueError(
            f"{path} can hold a network but not a training run; save the run as .npz, "
            "then use `spacefill convert` or result.network.save"
        )


def write(
    path: PathLike, meta: Meta, arrays: Mapping[str, Any], overwrite: bool, private: bool
) -> None:
    """Write atomically. A `private` file is readable by its owner alone."""
    _check_suffix(path)
    text = json.dumps({"settings": None, "seed": None, **meta, "format": FORMAT})
    with atomic_write(path, overwrite, private=private) as file:
        if tensor_file.is_named(path):
            file.write(tensor_file.encode(arrays, {_META_KEY: text}))
        else:
            np.savez(file, **arrays, meta=np.array(text))


def read(path: PathLike) -> tuple[Meta, dict[str, np.ndarray]]:
    """A file's metadata, which is empty for another program's .safetensors, and its arrays.

    The network is described as in today's format. meta["format"] is still the file's own.
    """
    arrays, text = _contents(path)
    if text is None:
        return {}, arrays
    with blaming(path):
        meta = json.loads(text)
        written = checks.whole("format", meta["format"])
    if written > FORMAT:
        raise ValueError(
            f"{path} has the newer format {written}, and this spacefill reads up to "
            f"{FORMAT}; upgrade spacefill"
        )
    return description_from_format_1(meta) if written == 1 else meta, arrays


@contextlib.contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Turn any error in interpreting a file's contents into a ValueError that names the file."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged or not a spacefill file: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{path} is damaged or not a spacefill file: {error}") from None


def _contents(path: PathLike) -> tuple[dict[str, np.ndarray], str | None]:
    if tensor_file.is_named(path):
        content = Path(path).read_bytes()
        with blaming(path):
            arrays, metadata = tensor_file.decode(content)
        return arrays | tensor_file.reused_layers(arrays, metadata), metadata.get(_META_KEY)
    with open(path, "rb") as file, blaming(path):
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
        except _UNREADABLE as error:
            raise ValueError(error) from None
        return arrays, str(arrays.pop("meta").item())
