"""From a table's numbers back to its own labels and types."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from . import dates
from .arrays import as_integers
from .column import NANOSECONDS, Column
from .source import is_extension_dtype

_CODE_TOLERANCE = 0.01  # Far above float32's rounding of a code, and far below the next code.
_MONTH = 30 * NANOSECONDS["D"]  # A whole number of days, so that a step keeps the time of day.


def decode(column: Column, numbers: np.ndarray) -> Any:
    """One column's cells, as an Arrow array."""
    if column.kind == "number":
        return _numbers(numbers, _arrow_type(column.dtype))
    if column.kind == "date":
        return dates.to_cells(numbers, column)
    codes = np.rint(np.clip(np.nan_to_num(numbers), 0, len(column.labels) - 1))
    codes = pa.array(codes.astype(np.int32), mask=~(abs(numbers - codes) < _CODE_TOLERANCE))
    labels = pa.array(column.labels, _arrow_type(column.dtype.replace("float16", "float32")))
    if not column.categories:
        return labels.take(codes)
    categories = pa.array(column.categories, labels.type)
    indices = pc.index_in(labels, categories).take(codes)
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=column.ordered)


def _arrow_type(dtype: str) -> Any:
    if not dtype.startswith("decimal"):
        return pa.type_for_alias(dtype)
    digits, scale = map(int, re.findall(r"-?\d+", dtype))
    return pa.decimal128(digits, scale) if digits <= 38 else pa.decimal256(digits, scale)


def _numbers(numbers: np.ndarray, kind: Any) -> Any:
    is_missing = np.isnan(numbers)
    if pa.types.is_boolean(kind):
        numbers = numbers > 0.5
    elif pa.types.is_integer(kind):
        limits = np.iinfo(str(kind))
        # As a float, the largest int64 rounds up to a value that is too large.
        numbers = np.clip(np.rint(numbers), limits.min, np.nextafter(float(limits.max + 1), 0))
    elif pa.types.is_decimal(kind):
        largest = 10.0 ** (kind.precision - kind.scale) * (1 - 1e-15) - 10.0**-kind.scale
        numbers = np.clip(numbers, -largest, largest)
    return pa.array(numbers, mask=is_missing).cast(kind, safe=False)


def as_text(column: Column, numbers: np.ndarray, decimal: str = ".") -> Any:
    """One column's cells as text, in the table's own spelling."""
    cells = decode(column, numbers)
    if column.kind == "number":
        return pc.replace_substring(as_integers(cells).cast(pa.string()), ".", decimal)
    if column.dtype == "bool":
        spell = {"TRUE": pc.utf8_upper, "true": pc.utf8_lower}.get(column.spelling or "")
        return (spell or pc.utf8_capitalize)(cells.cast(pa.string()))
    return pa.array(cells.to_pandas().astype("string"), pa.string())


def as_series(column: Column, numbers: np.ndarray) -> pd.Series:
    """One column's cells in their pandas dtype. Integers and truths with gaps are nullable."""
    cells, dtype = decode(column, numbers), column.pandas_dtype or ""
    if dtype.endswith("[pyarrow]") and not dtype.startswith("string"):
        return pd.Series(pd.arrays.ArrowExtensionArray(cells))
    if dtype.startswith(("str", "period")) or (dtype and column.spelling):
        cells = as_text(column, numbers)
    series = cells.to_pandas()
    is_whole = pa.types.is_integer(cells.type) or cells.type == pa.bool_()
    if is_whole and (column.gaps or cells.null_count):
        nullable = pd.array(np.empty(0, column.dtype)).dtype  # pandas picks the nullable twin.
        series = cells.to_pandas(types_mapper=lambda _: nullable)
    with contextlib.suppress(TypeError, ValueError):  # Not every dtype can be made from its name.
        return series.astype(dtype).where(series.notna()) if dtype else series
    return series


def rounded(column: Column, numbers: np.ndarray) -> np.ndarray:
    """These numbers as they come back from decoding, in the column's type and calendar."""
    if column.kind == "date":
        return dates.to_numbers(dates.to_times(numbers, column), column)
    return decode(column, numbers).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def on_calendars(columns: Sequence[Column], numbers: np.ndarray) -> np.ndarray:
    """Each column's numbers, with monthly dates moved to their calendar.

    Such a date goes to the nearest day allowed, or the other way if that would change its order
    with a daily date in the same row.
    """
    numbers = numbers.copy()
    instants = {i: column for i, column in enumerate(columns) if column.family == "instant"}
    for index, column in instants.items():
        if not column.month_step:
            continue
        scale = column.unit, column.origin
        daily = [i for i, c in instants.items() if not c.month_step and (c.unit, c.origin) == scale]
        drawn, others = np.rint(numbers[index]), np.rint(numbers[daily])
        nearest = rounded(column, drawn)
        # In a tie, a month's end goes after the other date, and any other day before it.
        is_after = drawn >= others if column.day < 0 else drawn > others
        passes = np.where(is_after, nearest < others, nearest > others).any(axis=0)
        step = column.month_step * _MONTH / NANOSECONDS[column.unit]
        numbers[index] = nearest + passes * np.sign(drawn - nearest) * step
    return numbers


def as_frame(columns: Sequence[Column], numbers: np.ndarray) -> pd.DataFrame:
    frame = {}
    for index, column in enumerate(columns):
        label = index if column.name is None else column.name
        frame[int(label) if column.has_int_name else label] = as_series(column, numbers[index])
    return pd.DataFrame(frame)


def for_file(column: Column, numbers: np.ndarray, in_text: bool) -> Any:
    """One column's cells, with the spelling that text needs or the dtype that Parquet keeps."""
    if in_text and column.kind == "category" and column.spelling:
        return as_text(column, numbers)
    is_extension = not in_text and is_extension_dtype(column.pandas_dtype or "")
    return as_series(column, numbers) if is_extension else decode(column, numbers)
