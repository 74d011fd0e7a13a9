"""Arrays, data frames and tables as sources."""

import sys
from typing import Any

import numpy as np

from spacefill.base.checks import real_array

from .schema import as_label
from .source import Source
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
    import pyarrow as pa

    dtypes = {}
    if is_pandas(frame):
        labels, columns = frame.columns.tolist(), []
        for index, (_, series) in enumerate(frame.items()):
            columns.append(_pandas_column(series))
            if dtype := _special_dtype(series.dtype):
                dtypes[index] = dtype
    else:
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
        table = table.drop_columns(
            [n for n in table.column_names if n.startswith("__index_level_")]
        )
        labels, columns = table.column_names, table.columns
    if not columns or not len(columns[0]):
        raise ValueError("is empty")
    unnamed = labels == list(range(len(labels)))
    return Source(None if unnamed else tuple(map(str, labels)), columns, pandas_dtypes=dtypes)


def _special_dtype(dtype: Any) -> str | None:
    """A pandas dtype's name, unless Arrow's type says as much."""
    if isinstance(dtype, np.dtype):
        return "object" if dtype.kind == "O" else None
    return None if dtype.name.startswith(("category", "datetime64")) else dtype.name


def _pandas_column(series: Any) -> Any:
    import pyarrow as pa

    from .arrow import from_numpy, in_arrow
    from .objects import from_objects

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return series.to_numpy()
    if dtype.name == "category":
        labels = list(map(as_label, dtype.categories.tolist()))
        labels = labels if len(set(map(type, labels))) == 1 else list(map(str, labels))
        codes = series.array.codes
        indices, dictionary = from_numpy(codes, codes >= 0), pa.array(labels)
        return in_arrow(pa.DictionaryArray.from_arrays(indices, dictionary, ordered=dtype.ordered))
    if dtype.name.startswith("Sparse"):
        return _pandas_column(series.sparse.to_dense())
    if dtype.name == "object":
        return from_objects(series.to_numpy(na_value=None, copy=True).tolist())
    if dtype.kind in "Oc" and not dtype.name.startswith("str") and "[pyarrow]" not in dtype.name:
        series = series.astype("string")  # Periods and intervals, which Arrow would number.
    return in_arrow(pa.array(series.array if dtype.kind not in "Mm" else series))
