"""Between Arrow and NumPy, by calls that do not import pandas as `to_numpy` and `array` do."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PART_CELLS = 2048
_TYPE_NAME, _TYPE_SETTINGS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_HELD = "spacefill:"


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> Any:
    """An array of numbers or booleans, with null where it is not `valid`."""
    stored = np.ascontiguousarray(values, "u1" if values.dtype == bool else values.dtype.name)
    kind = pa.from_numpy_dtype(stored.dtype)
    array = pa.Array.from_buffers(kind, len(stored), [None, pa.py_buffer(stored)])
    if values.dtype == bool:
        array = array.cast(pa.bool_())
    return array if valid is None else only(array, valid)


def from_strings(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())


def in_arrow(column: Any) -> Any:
    """A source's column as a chunked array. NumPy's NaN becomes null."""
    if isinstance(column, np.ndarray):
        column = from_numpy(column, ~np.isnan(column))
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def to_numpy(column: Any, dtype: type, null: float) -> np.ndarray:
    """A column of numbers or booleans, with the value `null` for each null. It is read-only."""
    column = pc.cast(column, pa.from_numpy_dtype(dtype), safe=False)
    if column.null_count:
        column = pc.coalesce(column, from_numpy(np.array([null], dtype))[0])
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.from_dlpack(column) if len(column) else np.empty(0, dtype)


def floats(column: Any) -> np.ndarray:
    return to_numpy(column, np.float64, np.nan)


def flags(column: Any) -> np.ndarray:
    """Which of a column's booleans are true. A null is not."""
    return to_numpy(column, np.uint8, 0).astype(bool)


def float_parts(column: Any) -> Iterator[np.ndarray]:
    """A chunked column in short pieces of float64, with NaN for null."""
    for values in map(floats, column.chunks):
        for start in range(0, len(values), PART_CELLS):
            yield values[start : start + PART_CELLS]


def only(column: Any, chosen: np.ndarray) -> Any:
    """`column` with null in the cells that are not chosen."""
    if chosen.all():
        return column
    places = from_numpy(np.arange(len(chosen)))
    return column.take(pc.if_else(from_numpy(chosen), places, pa.nulls(1, places.type)[0]))


def filtered(column: Any, kept: np.ndarray) -> Any:
    """`column[kept]`, for a NumPy or an Arrow array."""
    if kept.all():
        return column
    if isinstance(column, np.ndarray):
        return column[kept]
    return (decoded(column) if "view" in str(column.type) else column).filter(from_numpy(kept))


def distinct(column: Any) -> tuple[Any, np.ndarray]:
    """A column's values, once each, and every cell's place among them. A null's is -1."""
    values = pc.unique(column).drop_null()
    return values, to_numpy(pc.index_in(column, values), np.int32, -1)


def spread(numbers: Any, places: np.ndarray) -> np.ndarray:
    """From a number for each `distinct` value to one for each cell, with NaN for null."""
    return np.append(np.asarray(numbers, np.float64), np.nan)[places]


def mapped(column: Any, number_of: Callable[[Any], float]) -> np.ndarray:
    """Each cell's number, from one call for each distinct value."""
    values, places = distinct(column)
    return spread(list(map(number_of, values.to_pylist())), places)


def with_own_type(column: Any, field: Any) -> Any:
    """`column`, made opaque if it is the bare storage of a type that Arrow does not know.

    pandas's periods are such a type until pandas is loaded, and would pass for integers.
    """
    facts = field.metadata or {}
    if _TYPE_NAME not in facts or isinstance(column.type, pa.BaseExtensionType):
        return column
    name, settings = facts[_TYPE_NAME].decode(), facts.get(_TYPE_SETTINGS, b"").hex()
    return pa.opaque(column.type, name, _HELD + settings).wrap_array(column)


def as_stored(name: str, column: Any) -> tuple[Any, Any]:
    """The field and the cells that a Parquet file needs, which undoes `with_own_type`."""
    column, facts = in_arrow(column), None
    kind = column.type
    if getattr(kind, "vendor_name", "").startswith(_HELD):
        settings = bytes.fromhex(kind.vendor_name.removeprefix(_HELD))
        facts = {_TYPE_NAME: kind.type_name, _TYPE_SETTINGS: settings}
        column = pa.chunked_array([chunk.storage for chunk in column.chunks])
    elif "view" in str(kind):
        column = decoded(column)
    return pa.field(name, column.type, metadata=facts), column


def dtype_name(kind: Any) -> str:
    """NumPy's name for a type of numbers."""
    return f"float{kind.bit_width}" if pa.types.is_floating(kind) else str(kind)


def is_string(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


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
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))
