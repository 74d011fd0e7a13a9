"""A table's columns as a file, a frame or an array holds them, before anything is decided."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .arrays import to_arrow
from .cells import Cells, Dialect
from .names import UNNAMED_INDEX, Columns, distinct_names, find, listed

# The pandas dtypes that Arrow's own types do not bring back.
is_extension_dtype = re.compile(
    r"U?Int\d+|Float\d+|boolean|string|period.*|\w+\[pyarrow\]"
).fullmatch


@dataclass(frozen=True, eq=False)
class Source:
    """Each column is a series, a NumPy array or an Arrow array."""

    header: Sequence[Any] | None  # A frame's labels may be of any type.
    columns: Sequence[Any]
    dialect: Dialect = Dialect()
    pandas_index: Collection[int] = ()  # The columns that were a saved frame's index.
    arrow: Any = None  # The Arrow table that the columns are from, if any.

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def is_array(self) -> bool:
        return all(isinstance(column, np.ndarray) for column in self.columns)

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        return None if self.header is None else distinct_names(map(str, self.header))

    @cached_property
    def cells(self) -> list[Cells]:
        names = self.names or distinct_names([None] * len(self.columns))
        return [Cells(column, i, names[i], self.dialect) for i, column in enumerate(self.columns)]

    @property
    def data_indices(self) -> list[int]:
        """The indices of all the columns but a saved frame's index."""
        return [index for index in range(len(self.columns)) if index not in self.pandas_index]

    def with_marks(self, na: Iterable[str]) -> "Source":
        return replace(self, dialect=self.dialect._replace(na=tuple(dict.fromkeys(na))))

    def find(self, wanted: Iterable[str | int]) -> list[int]:
        """The indices of columns, by name or by position from 1. A frame's labels are names."""
        labels = set(self.header or ())
        if any(type(label) is int for label in labels):  # A position would be mistaken for one.
            return find(map(str, wanted), self.names)
        return find([str(c) if c in labels else c for c in wanted], self.names, len(self.columns))

    def match(self, names: Sequence[str] | None, count: int, columns: Columns) -> list[int]:
        """The indices of the `count` columns that a network takes, which may have `names`."""
        indices, labels = self.data_indices, list(self.header or ())
        is_numbered = set(labels) == set(range(len(self.columns)))  # As pandas labels an array.
        if columns is not None:
            indices = self.find(columns)
        elif is_numbered and not set(names or ()) & set(self.names or ()):
            indices = np.argsort(labels).tolist()
        elif names and self.names:
            indices = find(names, self.names)
        if len(indices) != count:
            takes = f"{count} ({listed(names)})" if names else count
            fix = "pick them in that order with `columns`"
            raise ValueError(f"gives {len(indices)} columns, and the network takes {takes}; {fix}")
        return indices

    def others(self, used: Collection[int]) -> tuple[tuple[str, Any], ...]:
        """The remaining columns as they came, with a saved index first."""
        header = self.header or [cells.name for cells in self.cells]
        rest = (i for i in (*self.pandas_index, *self.data_indices) if i not in used)
        return tuple((str(header[index]), self.columns[index]) for index in rest)


def as_source(frame: Any) -> Source:
    """From pandas, or from any frame that Arrow can take, such as its own and polars's."""
    if isinstance(frame, pd.DataFrame):
        frame = Source(frame.columns.tolist(), [series for _, series in frame.items()])
    elif not isinstance(frame, Source):
        frame = _from_arrow(frame if isinstance(frame, pa.Table) else pa.table(frame))
    if not frame.data_indices or not len(frame):
        raise ValueError("is empty")
    return frame


def _from_arrow(table: Any) -> Source:
    """If pandas saved the table, its index and its nullable dtypes are restored."""
    names, saved = table.column_names, table.schema.pandas_metadata or {}
    columns = list(map(to_arrow, table.columns))
    dtypes = {column["field_name"]: column["numpy_type"] for column in saved.get("columns", ())}
    levels = saved.get("index_columns", [])
    index = [i for i, name in enumerate(names) if name in levels or name.startswith(UNNAMED_INDEX)]
    for i, name in enumerate(names):
        if is_extension_dtype(dtypes.get(name, "")) and i not in index:
            columns[i] = table.select([i]).to_pandas().iloc[:, 0]
    # Of a RangeIndex, pandas saves just the ends. It is carried unless it is the default one.
    if any(isinstance(level, dict) for level in levels):
        restored = table.select([]).to_pandas().index
        if restored.name or not restored.equals(pd.RangeIndex(len(table))):
            index.append(len(names))
            names.append(str(restored.name or f"{UNNAMED_INDEX}0__"))
            columns.append(restored.to_numpy())
    return Source(names, columns, pandas_index=index, arrow=table)
