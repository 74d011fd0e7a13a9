"""Between Arrow and NumPy by their buffers, since pyarrow's own conversions import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def _bits(buffer: Any, chunk: Any) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[chunk.offset : chunk.offset + len(chunk)].view(bool)


def floats(column: Any) -> np.ndarray:
    """A chunked column as float64, with NaN for null."""
    values, start = np.empty(len(column)), 0
    for chunk in filter(len, pc.cast(column, pa.float64(), safe=False).chunks):
        valid, data = chunk.buffers()
        part = values[start : start + len(chunk)]
        part[:] = np.frombuffer(data, np.float64, len(chunk), 8 * chunk.offset)
        if chunk.null_count:
            part[~_bits(valid, chunk)] = np.nan
        start += len(chunk)
    return values


def matches(text: Any, pattern: str) -> np.ndarray:
    """Which cells are wholly `pattern`. A null is not."""
    return floats(pc.match_substring_regex(text, f"^(?:{pattern})$")) == 1


def from_numpy(values: np.ndarray, valid: np.ndarray) -> Any:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [np.packbits(valid, bitorder="little"), np.ascontiguousarray(data)]
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), list(map(pa.py_buffer, buffers)))


def only(column: Any, chosen: np.ndarray) -> Any:
    """`column` with null in the cells that are not chosen."""
    return column.take(from_numpy(np.arange(len(chosen)), chosen))
