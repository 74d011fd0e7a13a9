"""From cells to numbers, by columns that were decided before. Nothing here guesses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spacefill.base.checks import fits_in_memory, notice

from . import dates
from .cells import Cells, numeric_marks
from .column import Column
from .names import listed
from .spelling import is_missing, read_number

_FEW_ROWS = 20


def encode_columns(columns: Sequence[Column], given: Sequence[Cells]) -> list[Any]:
    """An Arrow array of float64 for each column, with null for missing cells."""
    fits_in_memory("the table", 8 * len(given[0].given) * len(given))
    pairs, has_labels = list(zip(columns, given, strict=True)), any(c.labels for c in columns)
    numeric = (cells for column, cells in pairs if has_labels and column.kind == "number")
    words = set().union(*map(Cells.missing_words, numeric))
    return [_encode_column(column, cells, words) for column, cells in pairs]


def _encode_column(column: Column, cells: Cells, words: set[str]) -> Any:
    """`words` are those that mark missing numbers in this file."""
    if cells.array.null_count == len(cells.array):
        return pa.nulls(len(cells.array), pa.float64())
    if column.kind == "date":
        return pa.array(dates.to_numbers(dates.read_times(cells, column), column), from_pandas=True)
    if column.kind == "number":
        if cells.has_non_numbers:
            raise cells.error(pc.index(pc.is_inf(cells.numbers), True).as_py(), "a number")
        return cells.numbers
    # A word such as NA is missing if it was so in the fitted file, or is so among this file's
    # numbers. If it is also a known label, both must hold.
    remembered = set(column.missing_words)
    cells = cells.without(((remembered | words) - set(column.labels)) | (remembered & words))
    codes = np.fromiter(map(column.code, cells.distinct), float)
    unseen = [cells.distinct[index] for index in np.flatnonzero(codes == len(column.labels))]
    if unseen and cells.dialect.is_file:
        notice(f"{cells.name!r} has new labels, unless `na` names them as gaps: {listed(unseen)}")
    return cells.per_cell(codes)


def encode_value(column: Column, value: Any, na: Sequence[str]) -> float:
    """What `encode_columns` gives for one cell of a frame, or infinity if it cannot be read."""
    if isinstance(value, str):
        is_word = value in column.missing_words and value not in column.labels
        if is_word or value.strip() in na:
            return math.nan
    elif pd.isna(value) is True or (na and value in numeric_marks(na)):
        return math.nan
    if column.kind == "category":
        return float(column.code(value))
    if column.kind == "number" and isinstance(value, float | int):
        return math.inf if math.isinf(value) else float(value)
    text = str(value).strip()
    if is_missing(text):
        return math.nan
    if column.kind == "number":  # One cell cannot prove that its comma is a decimal mark.
        number = float(value) if isinstance(value, np.floating) else read_number(text)
        return math.inf if "," in text else encode_value(column, number, na)
    time = dates.read_time(value, column)
    return math.inf if np.isnat(time) else float(dates.to_numbers(time, column))


def encode_few_rows(columns: Sequence[Column], frame: Any, na: Sequence[str]) -> np.ndarray | None:
    """The numbers of a pandas frame whose rows are too few to be worth arrays.

    None for any other frame, and for one that `encode_columns` should look at more closely.
    """
    if not isinstance(frame, pd.DataFrame) or not 0 < len(frame) <= _FEW_ROWS:
        return None
    indices = {str(label): index for index, label in enumerate(frame.columns.tolist())}
    if len(indices) < frame.shape[1] or any(column.name not in indices for column in columns):
        return None
    # `iloc` is quicker for one row, but turns integers into floats if the frame has no text.
    is_quick = len(frame) == 1 and any(column.dtype == "string" for column in columns)
    given = [frame.iloc[0].tolist()] if is_quick else frame.to_numpy(object).tolist()
    rows = [[encode_value(c, row[indices[str(c.name)]], na) for c in columns] for row in given]
    return None if any(math.inf in row for row in rows) else np.array(rows)
