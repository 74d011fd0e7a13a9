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
    return Path(path).suffix.lower() == SUFFIX


def encode(arrays: Mapping[str, np.ndarray], metadata: dict[str, str]) -> bytes:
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


def _array(name: str, entry: Mapping[str, Any]) -> np.ndarray:
    kind, data = entry["dtype"], entry["data"]
    if kind == "BF16":  # NumPy lacks this type, which is the top half of a float32.
        flat = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif kind in _DTYPES:
        flat = np.frombuffer(data, _DTYPES[kind])
    else:
        raise ValueError(f"{name!r} has type {kind}, and weights must be F64, F32, F16 or BF16")
    return flat.reshape(entry["shape"])
