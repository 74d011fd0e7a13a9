"""From a table's numbers back to its own labels and types."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import dates
from .arrow import floats, from_numpy, from_strings, is_string
from .column import Column, Label
from .writing import with_whole_numbers

_CODE_TOLERANCE = 0.01  # Far above float32's rounding of a code, and far below the next code.


def cells(column: Column, values: np.ndarray) -> Any:
    """One column's values, as an Arrow array."""
    if column.kind == "date":
        return (dates.as_text if column.spelling else dates.as_type)(values, column)
    if column.kind == "number":
        return _numbers(values, _arrow_type(column.dtype))
    if not column.categories:
        return _labels(column.labels, column).take(_codes(values, column))
    place = {label: index for index, label in enumerate(column.categories)}
    places = from_numpy(np.array([place[label] for label in column.labels], np.int32))
    return pa.DictionaryArray.from_arrays(
        places.take(_codes(values, column)),
        _labels(column.categories, column),
        ordered=column.ordered,
    )


def for_text(column: Column, values: np.ndarray) -> Any:
    """`cells`, but with True and False in the table's own spelling."""
    if column.kind != "category" or not column.spelling:
        return cells(column, values)
    case = {"TRUE": str.upper, "true": str.lower}.get(column.spelling, str)
    return from_strings([case(str(label)) for label in column.labels]).take(_codes(values, column))


def as_text(column: Column, values: np.ndarray, decimal: str = ".") -> Any:
    """One column's values, as an Arrow array of strings."""
    own = for_text(column, values)
    if pa.types.is_duration(own.type):
        return dates.durations_as_text(own)
    if column.kind == "number":
        return pc.replace_substring(with_whole_numbers(own).cast(pa.string()), ".", decimal)
    return own.cast(pa.string())


def as_type(column: Column, values: np.ndarray, kind: Any, decimal: str) -> Any:
    """One column's values in another Arrow type, or in their own if that cannot hold them."""
    if is_string(kind):
        return as_text(column, values, decimal).cast(kind)
    if column.kind == "date" and dates.is_typed(kind):
        return dates.as_type(values, column, kind)
    own = cells(column, values)
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if column.kind == "number" and not pa.types.is_null(kind):
            is_whole = pa.types.is_integer(own.type)
            return _numbers(np.rint(values) if is_whole else values, kind)
        return own.cast(kind)
    return own


def would_change(column: Column, values: np.ndarray) -> np.ndarray:
    """Which of a column's numbers or dates would come back from `cells` as other values."""
    back = dates.held(values, column) if column.kind == "date" else floats(cells(column, values))
    return abs(back - values) > 4 * np.spacing(abs(values))  # Beyond the conversions' rounding.


def _arrow_type(dtype: str) -> Any:
    if not dtype.startswith("decimal"):
        return pa.type_for_alias(dtype)
    digits, scale = map(int, re.findall(r"-?\d+", dtype))
    return pa.decimal128(digits, scale) if digits <= 38 else pa.decimal256(digits, scale)


def _numbers(values: np.ndarray, kind: Any) -> Any:
    known = ~np.isnan(values)
    if pa.types.is_boolean(kind):
        values = values > 0.5
    elif pa.types.is_integer(kind):
        limits = np.iinfo(str(kind))
        # As a float, the largest int64 rounds up to a value that is too large.
        values = np.clip(np.rint(values), limits.min, np.nextafter(float(limits.max + 1), 0))
    elif pa.types.is_decimal(kind):
        largest = 10.0 ** (kind.precision - kind.scale) * (1 - 1e-15) - 10.0**-kind.scale
        values = np.clip(values, -largest, largest)
    return from_numpy(values, known).cast(kind, safe=False)


def _codes(values: np.ndarray, column: Column) -> Any:
    codes = np.rint(np.clip(np.nan_to_num(values), 0, len(column.labels) - 1))
    return from_numpy(codes.astype(np.int32), abs(values - codes) < _CODE_TOLERANCE)


def _labels(labels: Sequence[Label], column: Column) -> Any:
    if column.dtype == "string":
        return from_strings(list(map(str, labels)))
    return from_numpy(np.array(labels, column.dtype))


def frame(columns: Sequence[Column], values: np.ndarray) -> Any:
    import pandas

    labels = [index if c.name is None else c.name for index, c in enumerate(columns)]
    return pandas.DataFrame(dict(zip(labels, map(_series, columns, values), strict=True)))


def _series(column: Column, values: np.ndarray) -> Any:
    import pandas

    own, dtype = cells(column, values), column.pandas_dtype or ""
    if dtype.endswith("[pyarrow]"):
        return pandas.Series(pandas.arrays.ArrowExtensionArray(own))
    if dtype.startswith(("str", "period")) or (dtype and column.spelling):
        own = as_text(column, values)
    series = to_pandas(own, nullable=bool(column.gaps))
    with contextlib.suppress(TypeError, ValueError):  # Not every dtype can be made from its name.
        return series.astype(dtype).where(series.notna()) if dtype else series
    return series


def to_pandas(array: Any, nullable: bool = False) -> Any:
    """A series in which integers and booleans stay so, even with gaps."""
    import pandas

    if not (nullable or array.null_count):
        return array.to_pandas()
    name = str(array.type).replace("uint", "UInt").replace("int", "Int").replace("bool", "boolean")
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        return array.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
    return array.to_pandas()
