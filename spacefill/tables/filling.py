"""Put values into the gaps of a table's own cells, and leave all else as it is."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from . import values
from .arrow import decoded, floats, from_numpy, in_arrow
from .column import as_label
from .frames import is_frame, is_pandas
from .table import Table
from .writing import with_whole_numbers


def filled(data: Any, table: Table, rows: ArrayLike) -> Any:
    if isinstance(data, Table):
        return replace(table, rows=np.where(_gaps(table, rows), rows, table.rows), _original=None)
    if not is_frame(data):
        return _filled_array(data, table, rows)
    if is_pandas(data):
        result = data.copy()
        for index, where, fills in _fills(table, rows):
            result.isetitem(index, _filled_series(data.iloc[:, index], where, fills))
        return result
    whole = data if isinstance(data, pa.Table) else pa.table(data)
    changed = filled_columns(table, rows)
    polars = sys.modules.get("polars")
    if polars and isinstance(data, polars.DataFrame):
        series = (_polars_series(polars, data.to_series(i), cells) for i, cells in changed.items())
        return data.with_columns(series)
    for index, cells in changed.items():
        whole = whole.set_column(index, whole.field(index).with_type(cells.type), cells)
    return whole.combine_chunks().to_batches()[0] if isinstance(data, pa.RecordBatch) else whole


def filled_columns(table: Table, rows: ArrayLike) -> dict[int, Any]:
    """The source's columns that had gaps, by their places, as Arrow's arrays."""
    assert table._original
    given = table._original.columns
    return {i: _filled_cells(given[i], where, fills) for i, where, fills in _fills(table, rows)}


def parsed_numbers(table: Table, rows: ArrayLike) -> dict[int, Any]:
    """The filled columns of numbers by their places, typed as such whatever the source had."""
    assert table._original
    columns = {}
    parts = table._original.used, table.schema.used, _gaps(table, rows).T, table.schema.split(rows)
    for index, column, where, new, known in zip(*parts, table.rows.T, strict=True):
        is_whole = "int" in column.dtype
        is_rounded = is_whole and (abs(known) >= 2**53).any()  # Its own cells keep every digit.
        if column.kind == "number" and not is_rounded:
            numbers = known.copy()
            numbers[where] = floats(values.cells(column, new[where]))
            columns[index] = with_whole_numbers(in_arrow(numbers)) if is_whole else numbers
    return columns


def _gaps(table: Table, rows: ArrayLike) -> np.ndarray:
    """The gaps that `rows` has values for."""
    if np.shape(rows) != table.rows.shape:
        raise ValueError(f"rows must have the shape {table.rows.shape}, got {np.shape(rows)}")
    gaps = np.isnan(table.rows) & ~np.isnan(rows)
    if table.total is not None:
        gaps[table.total] = False
    return gaps


def _filled_array(data: Any, table: Table, rows: ArrayLike) -> np.ndarray:
    result, gaps = np.array(data, order="C"), _gaps(table, rows)
    view = result.reshape(len(gaps), -1)
    places = range(gaps.shape[1]) if view.shape == gaps.shape else table.schema.order
    for place, where, column in zip(places, gaps.T, np.transpose(rows), strict=True):
        view[where, place] = column[where]
    return result


def _fills(table: Table, rows: ArrayLike) -> Iterator[tuple[int, np.ndarray, Any]]:
    """Each column with gaps: its place, which cells they are, and their values in its type."""
    gaps, original = _gaps(table, rows), table._original
    if original is None:
        raise ValueError("table must come from reading the data with `schema`")
    whole = np.where(gaps, rows, table.rows)
    parts = original.used, table.schema.used, gaps.T, table.schema.split(whole)
    for index, column, where, numbers in zip(*parts, strict=True):
        if where.any():
            kind = decoded(in_arrow(original.columns[index][:1])).type
            yield index, where, values.as_type(column, numbers[where], kind, original.decimal)


def _filled_cells(given: Any, where: np.ndarray, fills: Any) -> Any:
    own = in_arrow(given)
    known = decoded(own)
    if known.null_count == len(known):  # With no values, a reader could only guess the type.
        known = in_arrow(pa.nulls(len(known), fills.type))
    elif known.type != fills.type:  # Such as the label "3+" among numbers.
        known, fills = known.cast(pa.string()), fills.cast(pa.string())
    places = np.arange(len(known))
    places[where] = len(known) + np.arange(len(fills))
    result = pa.chunked_array([*known.chunks, fills]).take(from_numpy(places))
    if not pa.types.is_dictionary(own.type):
        return result.cast(own.type) if own.type == pa.string_view() else result
    return _with_dictionary(result, own)


def _with_dictionary(cells: Any, like: Any) -> Any:
    """`cells` with the dictionary of `like`, in its order, and then any new labels."""
    declared = [decoded(chunk.dictionary).cast(cells.type) for chunk in like.chunks]
    labels = pc.unique(pa.chunked_array([*declared, *cells.chunks])).drop_null()
    indices = pc.index_in(cells, labels).combine_chunks().cast(like.type.index_type)
    return in_arrow(pa.DictionaryArray.from_arrays(indices, labels, ordered=like.type.ordered))


def _polars_series(polars: Any, given: Any, cells: Any) -> Any:
    series = polars.Series(given.name, cells)
    same = series.cast(given.dtype, strict=False) if given.dtype == polars.Enum else series
    return same if same.null_count() == series.null_count() else series


def _filled_series(given: Any, where: np.ndarray, fills: Any) -> Any:
    new, result = values.to_pandas(fills), given.copy()
    if given.dtype.name == "category":
        own = {key: c for c in given.cat.categories for key in (as_label(c), str(c))}
        labels = [own.get(label, label) for label in fills.to_pylist()]
        result = result.cat.add_categories(list(dict.fromkeys(x for x in new if x not in own)))
        result.iloc[where] = labels
        return result
    if given.dtype.name.startswith("Sparse"):
        return _filled_series(given.sparse.to_dense(), where, fills).astype(given.dtype)
    try:
        result.iloc[where] = new.astype(given.dtype).array
    except (TypeError, ValueError):  # As for labels, in a column that pandas took for numbers.
        result = given.astype(object)
        result.iloc[where] = new.astype(object).array
        return result.infer_objects()
    return result
