"""The bytes of a .safetensors file, to and from NumPy arrays."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike

SUFFIX = ".safetensors"
_DTYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "I64": "<i8",
    "I32": "<i4",
    "U8": "u1",
    "BOOL": "?",
}


def is_named(path: PathLike) -> bool:
    """Whether `path` ends in .safetensors."""
    return Path(path).suffix.lower() == SUFFIX


def encode(arrays: Mapping[str, np.ndarray], metadata: dict[str, str]) -> bytes:
    """The bytes of a file with these arrays and metadata."""
    return checks.extra("safetensors.numpy", "safetensors").save(dict(arrays), metadata)


def decode(content: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays, sorted by name, and the metadata."""
    library = checks.extra("safetensors", "safetensors")
    try:
        entries = dict(library.deserialize(content))
    except library.SafetensorError as error:
        raise ValueError(str(error)) from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    arrays = {name: _array(name, entries[name]) for name in sorted(entries)}
    return arrays, header.get("__metadata__") or {}


def reused_layers(
    arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """The entries that `safetensors.torch.save_model` left out, because they share memory.

    The metadata maps each to the entry that was kept, but does not say if it was just a slice of
    that entry. So only a layer that shares both its weight and its bias is trusted.
    """
    dropped = {name: kept for name, kept in metadata.items() if kept in arrays and "." in name}
    for name, kept in dropped.items():
        layer, twin = name.rpartition(".")[0], kept.rpartition(".")[0]
        if any(dropped.get(f"{layer}.{part}") != f"{twin}.{part}" for part in ("weight", "bias")):
            raise ValueError(
                f"{name!r} was left out of the file, which says only that it shares memory with "
                f"{kept!r}; save a clone of each tensor, or give the module to from_torch"
            )
    return {name: arrays[kept] for name, kept in dropped.items()}


def _array(name: str, entry: Mapping[str, Any]) -> np.ndarray:
    kind, data = entry["dtype"], entry["data"]
    if kind == "BF16":  # NumPy lacks this type, which is the top half of a float32.
        flat = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif kind in _DTYPES:
        flat = np.frombuffer(data, _DTYPES[kind])
    else:
        raise ValueError(f"{name!r} has type {kind}, and weights must be F64, F32, F16 or BF16")
    return flat.reshape(entry["shape"])
