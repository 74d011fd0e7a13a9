"""Any column as an Arrow array, and columns of numbers as rows."""

import contextlib
import datetime
import numbers
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from spacefill.base.machine import usable_cores

from .column import as_label
from .spelling import decimal_mark

# Arrow finds one type for objects that are all of one of these, such as ints and floats.
_UNIFIABLE = numbers.Real, datetime.timedelta
_BAND_CELLS = 250_000  # 2 MB, which stays in the cache.
_FEWEST_BAND_ROWS = 1000  # Each band costs a little for each column.


def to_arrow(column: Any) -> Any:
    """A series, a NumPy array or an Arrow array as a chunked array. NumPy's NaN becomes null."""
    if isinstance(column, pd.Series | np.ndarray):
        column = _from_pandas(column)
    if pa.types.is_string_view(column.type):  # Few of Arrow's functions take these.
        column = column.cast(pa.large_string())
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _from_pandas(column: Any) -> Any:
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _from_pandas(column.sparse.to_dense())
    if isinstance(dtype, pd.CategoricalDtype):
        labels, codes = from_objects(list(map(as_label, dtype.categories))), column.array.codes
        return pa.DictionaryArray.from_arrays(codes, labels, codes < 0, ordered=dtype.ordered)
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype) or dtype.kind == "c":
        return pa.array(column.astype("string"))
    if dtype.name == "object":
        return from_objects(np.where(pd.isna(column), None, column))
    if isinstance(dtype, np.dtype):  # Arrow has neither long doubles nor a foreign byte order.
        column = np.asarray(column, dtype if dtype.isnative and dtype.itemsize <= 8 else float)
    return pa.array(column, from_pandas=True)


def from_objects(objects: Any, decimal: str | None = None) -> Any:
    """Python objects in the type that they share, or else as text."""
    types = set(map(type, objects)) - {type(None)}
    with contextlib.suppress(pa.ArrowException, ValueError, OverflowError, TypeError):
        if types - {datetime.date} and all(issubclass(kind, datetime.date) for kind in types):
            zones = {str(getattr(cell, "tzinfo", None)) for cell in objects if cell is not None}
            stamps = pd.to_datetime(objects, utc=len(zones) > 1)
            return pa.array(stamps if pd.Timestamp in types else stamps.as_unit("us"))
        if len(types) < 2 or all(issubclass(kind, _UNIFIABLE) for kind in types):
            return pa.array(objects)
    # Typed numbers take the decimal mark of the text beside them, so that one mark reads both.
    mark = decimal or decimal_mark(cell for cell in objects if isinstance(cell, str)) or "."
    cells = (str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in objects)
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def without_dictionary(array: Any) -> Any:
    if not pa.types.is_dictionary(array.type):
        return array
    array = array.combine_chunks()
    return to_arrow(array.dictionary).take(array.indices)


def is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_numeric(kind: Any) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def cast_or_none(array: Any, kind: Any) -> Any:
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        array[:100].cast(kind)  # A cast that fails is slow, so try a few cells first.
        return array.cast(kind)
    return None


def as_integers(array: Any) -> Any:
    """Floats or text as integers, unless that would change or respell a cell, as it would 01234."""
    may_be_whole = pa.types.is_floating(array.type) or is_text(array.type)
    integers = cast_or_none(array, pa.int64()) if may_be_whole else None
    if integers is None or (is_text(array.type) and integers.cast(array.type) != array):
        return array
    return integers


def columns_of(rows: np.ndarray) -> list[np.ndarray]:
    if np.ndim(rows) not in (1, 2):
        raise ValueError(f"has shape {np.shape(rows)}; reshape it to (rows, columns)")
    return list(np.reshape(rows, (len(rows), -1)).T)


def stack(columns: Sequence[Any], kept: np.ndarray | None = None) -> np.ndarray:
    """Columns of numbers as float64 rows, with NaN for null, and only the `kept` ones if given.

    Threads transpose bands of rows that fit in the cache, which is far quicker than NumPy's call.
    """
    table = pa.Table.from_arrays(columns, [""] * len(columns))
    bands = list(filter(len, table.to_batches(max(_FEWEST_BAND_ROWS, _BAND_CELLS // len(columns)))))
    kept = np.ones(len(table), bool) if kept is None else kept
    masks = np.split(kept, np.cumsum(list(map(len, bands)))[:-1])
    ends = np.cumsum(list(map(np.count_nonzero, masks)))
    rows = np.empty((ends[-1], len(columns)))

    def transpose(band: Any, mask: np.ndarray, out: np.ndarray) -> None:
        cells = band.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        out[:] = cells if len(out) == len(cells) else cells.T.compress(mask, axis=1).T

    parts = bands, masks, np.split(rows, ends[:-1])
    if rows.size < 2 * _BAND_CELLS:  # Starting threads would cost more than they save.
        list(map(transpose, *parts))
    else:
        with ThreadPoolExecutor(min(8, usable_cores())) as pool:
            list(pool.map(transpose, *parts))
    return rows
