"""Between Arrow and NumPy, by calls that do not import pandas as `to_numpy` and `array` do."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FEW_CELLS = 200  # Python matches so many in less time than Arrow takes to compile a pattern.
_BAND_CELLS = 80_000  # 640 kB, which a second-level cache holds.
_FEWEST_BAND_ROWS = 1000  # Each band costs a little for each column.
_TYPE_NAME, _TYPE_SETTINGS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_HELD = "spacefill:"


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> Any:
    """An array of numbers or booleans, with null where it is not `valid`."""
    native = np.uint8 if values.dtype == bool else values.dtype.newbyteorder("=")
    stored = np.ascontiguousarray(values, native)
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


def stacked(columns: Sequence[Any], length: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns of numbers as float64 rows, and the flat places of the cells that are not finite.

    This works on a band of rows at a time, while it is in the cache. A null becomes NaN.
    """
    rows, places, start = np.empty((length, len(columns))), [np.empty(0, np.int64)], 0
    for band in _bands(columns, length):
        part = rows[start : start + len(band)]
        part[:] = band
        if not (finite := np.isfinite(part)).all():
            places.append(start * len(columns) + np.flatnonzero(~finite))
        start += len(band)
    return rows, np.concatenate(places)


def _bands(columns: Sequence[Any], length: int) -> Iterator[np.ndarray]:
    height = max(_FEWEST_BAND_ROWS, _BAND_CELLS // max(1, len(columns)))
    if any(isinstance(column, np.ndarray) for column in columns):
        arrays = [c if isinstance(c, np.ndarray) else floats(c) for c in columns]
        for start in range(0, length, height):
            yield np.transpose([array[start : start + height] for array in arrays])
        return
    taken = [c if _suits_tensors(c.type) else c.cast(pa.float64()) for c in columns]
    for batch in filter(len, pa.Table.from_arrays(taken, [""] * len(taken)).to_batches(height)):
        yield batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def _suits_tensors(kind: Any) -> bool:
    return pa.types.is_float64(kind) or pa.types.is_float32(kind) or pa.types.is_integer(kind)


def only(column: Any, chosen: np.ndarray) -> Any:
    """`column` with null in the cells that are not chosen."""
    if chosen.all():
        return column
    places = from_numpy(np.arange(len(chosen)))
    return column.take(pc.if_else(from_numpy(chosen), places, pa.nulls(1, places.type)[0]))


def filtered(column: Any, kept: np.ndarray) -> Any:
    """`column[kept]`, for a NumPy or an Arrow array."""
    return column if kept.all() else taken(column, np.flatnonzero(kept))


def taken(column: Any, places: np.ndarray) -> Any:
    """`column[places]`, for a NumPy or an Arrow array."""
    if isinstance(column, np.ndarray):
        return column[places]
    return (decoded(column) if "view" in str(column.type) else column).take(from_numpy(places))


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
    """`FEW_CELLS` cells, from all over a column."""
    # Runs of ten, because `take` would first join all the chunks.
    starts = np.linspace(0, len(column) - 10, FEW_CELLS // 10).astype(int).tolist()
    runs = [chunk for start in starts for chunk in column[start : start + 10].chunks]
    return pa.chunked_array([pa.concat_arrays(runs)])


def decoded(column: Any) -> Any:
    """`column` without the dictionaries and string views that few of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        chunks = [decoded(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(chunks)
    return pc.cast(column, pa.large_string()) if column.type == pa.string_view() else column


def matches(text: Any, pattern: str) -> np.ndarray:
    """Which cells are wholly `pattern`. A null is not."""
    if len(text) <= FEW_CELLS:
        is_match = re.compile(pattern, re.ASCII).fullmatch
        return np.array([c is not None and bool(is_match(c)) for c in text.to_pylist()], bool)
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))
