"""Arrays and data frames as sources."""

import sys
from typing import Any

import numpy as np

from spacefill.base.checks import real_array

from .table import Source


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and not isinstance(data, np.ndarray)


def array_source(name: str, data: Any, names: Any = None) -> Source:
    array = real_array(name, data)
    if array.ndim not in (1, 2):
        raise ValueError(f"has shape {array.shape}; reshape it to (rows, columns)")
    return Source(names, list(array.reshape(len(array), -1).T))


def frame_source(frame: Any) -> Source:
    """From pandas, or any frame that Arrow can take, such as its own and polars's."""
    import pyarrow as pa

    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        labels, columns = list(frame.columns), [_pandas_column(c) for _, c in frame.items()]
    else:
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
        table = table.drop_columns(
            [n for n in table.column_names if n.startswith("__index_level_")]
        )
        labels, columns = table.column_names, table.columns
    if not columns or not len(columns[0]):
        raise ValueError("is empty")
    unnamed = labels == list(range(len(labels)))
    return Source(None if unnamed else tuple(map(str, labels)), columns)


def _pandas_column(series: Any) -> Any:
    import pyarrow as pa

    if series.dtype.kind in "fiub":
        return series.to_numpy(np.float64, na_value=np.nan)
    # Objects can be anything, so they are read as a file would spell them.
    cells = pa.array(series if series.dtype.kind in "Mm" else series.astype("string"))
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
