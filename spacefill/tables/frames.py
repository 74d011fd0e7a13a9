"""Arrays, data frames and tables as sources."""

import sys
from typing import Any

import numpy as np

from spacefill.base.checks import real_array

from .column import as_label
from .source import UNNAMED_INDEX, Source
from .table import Table


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and not isinstance(data, np.ndarray)


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def array_source(name: str, data: Any, names: Any = None) -> Source:
    array = real_array(name, data)
    if array.ndim not in (1, 2):
        raise ValueError(f"has shape {array.shape}; reshape it to (rows, columns)")
    return Source(names, list(array.reshape(len(array), -1).T))


def table_source(name: str, table: Table) -> Source:
    """A table's columns, with its labels and dates in place of their numbers."""
    source = array_source(name, table.rows, table.names)
    if all(column.kind == "number" for column in table.schema.used):
        return source
    from .arrow import in_arrow
    from .values import cells

    columns = [
        values if column.kind == "number" else in_arrow(cells(column, values))
        for column, values in zip(table.schema.used, source.columns, strict=True)
    ]
    return Source(table.names, columns)


def frame_source(frame: Any) -> Source:
    """From pandas, or any frame that Arrow can take, such as its own and polars's."""
    source = _pandas_source(frame) if is_pandas(frame) else _arrow_source(frame)
    if len(source.columns) == len(source.index) or not len(source.columns[0]):
        raise ValueError("is empty")
    return source


def _arrow_source(frame: Any) -> Source:
    import pyarrow as pa

    from .arrow import in_arrow, with_own_type

    table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    names = table.column_names
    columns = list(map(with_own_type, table.columns, table.schema))
    levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = [i for i, name in enumerate(names) if name in levels or name.startswith(UNNAMED_INDEX)]
    for level in levels:
        if isinstance(level, dict):  # Of a range, pandas saves just the ends.
            labels = range(level["start"], level["stop"], level["step"])
            is_default = level["name"] is None and labels == range(len(table))
            if len(labels) == len(table) and not is_default:
                index.append(len(names))
                names.append(f"{UNNAMED_INDEX}0__" if level["name"] is None else str(level["name"]))
                columns.append(in_arrow(np.arange(labels.start, labels.stop, labels.step)))
    return Source(tuple(names), columns, index=index, frame=table)


def _pandas_source(frame: Any) -> Source:
    labels, columns, dtypes, among_text = frame.columns.tolist(), [], {}, {}
    for index, (_, series) in enumerate(frame.items()):
        dtype = series.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            columns.append(series.to_numpy())
            continue
        column, numbers = _pandas_column(series)
        columns.append(column)
        if numbers is not None:
            among_text[index] = numbers
        if not dtype.name.startswith(("category", "datetime64", "timedelta64")):
            dtypes[index] = dtype.name  # For the others, Arrow's type says as much.
    names = None if labels == list(range(len(labels))) else tuple(map(str, labels))
    return Source(names, columns, pandas_dtypes=dtypes, among_text=among_text)


def _pandas_column(series: Any) -> tuple[Any, Any]:
    """A series as `from_objects` gives one."""
    import pyarrow as pa

    from .arrow import from_numpy, in_arrow
    from .objects import from_objects

    dtype = series.dtype
    if dtype.name == "object":
        return from_objects(series.to_numpy(na_value=None, copy=True).tolist())
    if dtype.name.startswith("Sparse"):
        return _pandas_column(series.sparse.to_dense())
    if dtype.name == "category":
        labels = list(map(as_label, dtype.categories.tolist()))
        labels = labels if len(set(map(type, labels))) == 1 else list(map(str, labels))
        codes = series.array.codes
        indices = from_numpy(codes, codes >= 0)
        cells = pa.DictionaryArray.from_arrays(indices, pa.array(labels), ordered=dtype.ordered)
    elif dtype.name.startswith(("period", "interval", "complex")):
        cells = pa.array(series.astype("string"))
    else:
        cells = pa.array(series.array if hasattr(series.array, "__arrow_array__") else series)
    return in_arrow(cells), None
