"""Put values into the missing cells of a table's own columns, and leave all else as it is."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .arrays import as_integers, is_numeric, is_text, to_arrow
from .cells import Cells
from .column import Column
from .decoding import as_series, as_text, rounded
from .table import Table


def filled_columns(table: Table, rows: np.ndarray, decimal: str = ".") -> dict[int, pd.Series]:
    """The source's columns that get values from `rows`, by index."""
    if table._origin is None:
        raise ValueError("table must come from reading the data with `schema`")
    (source, indices), filled = table._origin, {}
    parts = indices, table.schema.used, table.rows.T, table.schema.split(rows)
    for index, column, known, numbers in zip(*parts, strict=True):
        new = np.where(np.isnan(known), numbers, np.nan)
        if not np.isnan(new).all():
            filled[index] = _filled_series(source.cells[index], column, new, decimal)
    return filled


def _filled_series(cells: Cells, column: Column, new: np.ndarray, decimal: str) -> pd.Series:
    given, kind, where = cells.given, cells.stored.type, ~np.isnan(new)
    if not isinstance(given, pd.Series):
        given = cells.array.to_pandas(types_mapper=pd.ArrowDtype)
        if pa.types.is_dictionary(kind):
            categories = cells.stored.combine_chunks().dictionary.to_pylist()
            given = given.astype(object).astype(pd.CategoricalDtype(categories, kind.ordered))
    may_be_untyped = kind == pa.null() or (pa.types.is_floating(kind) and column.kind != "number")
    if may_be_untyped and given.isna().all():  # An empty column takes the fitted type.
        return as_series(column, new).set_axis(given.index)
    if is_text(kind) and pd.api.types.infer_dtype(given) == "string":
        fills = as_text(column, new[where], decimal).to_pylist()
    else:
        spelling = column.spelling if is_numeric(kind) else None
        numbers = np.rint(new[where]) if pa.types.is_integer(kind) else new[where]
        fills = as_series(replace(column, spelling=spelling, pandas_dtype=None), numbers).tolist()
    dtype, merged = given.dtype, given.to_numpy(object, copy=True)
    if isinstance(dtype, pd.CategoricalDtype):  # Labels such as intervals are known by their text.
        labels = {str(label): label for label in dtype.categories}
        fills = [labels.setdefault(str(label), label) for label in fills]
        dtype = pd.CategoricalDtype(list(labels.values()), dtype.ordered)
    merged[where] = fills
    series = pd.Series(merged, given.index, object)
    with contextlib.suppress(TypeError, ValueError):  # As for the label "3+" among numbers.
        return series.astype(dtype)
    return series


def filled_frame(frame: Any, table: Table, rows: np.ndarray) -> Any:
    """A copy of a pandas, polars or Arrow frame."""
    changed = filled_columns(table, rows)
    if isinstance(frame, pd.DataFrame):
        result = frame.copy()
        for index, series in changed.items():
            result.isetitem(index, series)
        return result
    result = frame if isinstance(frame, pa.Table) else pa.table(frame)
    for index, series in changed.items():
        cells, field = pa.array(series), result.field(index)
        # pandas may pick another width for text, or for a categorical's codes.
        if all(is_text(c) or pa.types.is_dictionary(c) for c in (cells.type, field.type)):
            cells = cells.cast(field.type)
        result = result.set_column(index, field.with_type(cells.type), cells)
    if isinstance(frame, pa.RecordBatch):
        return result.combine_chunks().to_batches()[0]
    return result if isinstance(frame, pa.Table) else type(frame)(result)


def columns_for_file(table: Table, rows: np.ndarray, in_text: bool) -> tuple[list[Any], str]:
    """All of the source's columns with their gaps filled, and their decimal mark."""
    source, indices = table._origin  # type: ignore[misc]
    cells = [source.cells[index] for index in indices]
    numeric = [j for j, column in enumerate(table.schema.used) if column.kind == "number"]
    spelled = [j for j in numeric if is_text(cells[j].array.type)]
    keeps_text = in_text and spelled == numeric
    decimal = "," if keeps_text and any(cells[j].decimal == "," for j in spelled) else "."
    columns = list(source.columns)
    for index, series in filled_columns(table, rows, decimal).items():
        columns[index] = series if isinstance(columns[index], pd.Series) else to_arrow(series)
    for j in () if keeps_text else spelled:
        column, known = table.schema.used[j], table.rows[:, j]
        # A column stays text if numbers would lose its last digits, or merge 1.1 with 1.10.
        is_whole = "int" in column.dtype
        if not (cells[j].has_merged_values or (is_whole and (abs(known) >= 2**53).any())):
            numbers = to_arrow(np.where(np.isnan(known), rounded(column, rows[:, j]), known))
            columns[indices[j]] = as_integers(numbers) if is_whole else numbers
    return columns, decimal
