"""Between Arrow and NumPy by their buffers, since pyarrow's own conversions import pandas."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PART_CELLS = 2048


def float_parts(column: Any) -> Iterator[np.ndarray]:
    """A chunked column in short pieces of float64, with NaN for null."""
    for chunk in filter(len, pc.cast(column, pa.float64(), safe=False).chunks):
        valid, data = chunk.buffers()
        values = np.frombuffer(data, np.float64, chunk.offset + len(chunk))
        for start in range(chunk.offset, len(values), PART_CELLS):
            part = values[start : start + PART_CELLS]
            yield (
                np.where(_bits(valid, start, len(part)), part, np.nan) if chunk.null_count else part
            )


def _bits(buffer: Any, start: int, count: int) -> np.ndarray:
    packed = np.frombuffer(buffer, np.uint8)[start // 8 :]
    return np.unpackbits(packed[: count // 8 + 2], bitorder="little")[start % 8 :][:count]


def floats(column: Any) -> np.ndarray:
    return np.concatenate([np.empty(0), *float_parts(column)])


def may_hold(text: Any, characters: bytes) -> bool:
    """False if no cell has any of `characters`. This is far quicker than a pattern."""
    contents = (bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)
    return any(character in content for content in contents for character in characters)


def sample(column: Any) -> Any:
    """At most 2,000 cells, from all over a column."""
    starts = range(0, len(column), max(100, -(-len(column) // 20)))
    return pa.chunked_array([c for i in starts for c in column[i : i + 100].chunks], column.type)


def decoded(column: Any) -> Any:
    """`column` without the dictionaries and string views that few of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        chunks = [decoded(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(chunks)
    return pc.cast(column, pa.large_string()) if column.type == pa.string_view() else column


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
    mask = from_numpy(chosen, np.ones_like(chosen))
    return pc.if_else(mask, column, pa.nulls(1, column.type)[0])
