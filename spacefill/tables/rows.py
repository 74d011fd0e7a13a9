"""The rows that are left out when a table is first read: totals, and rows with missing cells."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from spacefill.base.checks import notice

from .arrays import is_numeric, is_text
from .cells import Cells
from .names import counted, listed
from .source import Source
from .spelling import is_missing, is_number

MOST_ROWS = 0.6  # Losing this share of the rows to missing cells is an error.
_is_total = re.compile(r"\W*((grand )?tota+l[es]?|sum[ma]*e?|somme|gesamt\w*|all)\b", re.I).match


def totals_row(source: Source) -> int | None:
    """The last row with values, if it is labelled as totals and sums most of its columns."""
    texts = [cells for cells in source.cells if is_text(cells.array.type)]
    columns, last = texts + [c for c in source.cells if is_numeric(c.array.type)], len(source) - 1
    while texts and last > 0 and all(is_missing(cells.text(last)) for cells in columns):
        last -= 1
    if last < 2 or not any(_is_total(cells.text(last)) for cells in texts):
        return None
    # Its cells may be rounded, and some may be means.
    numbers = [cells.numbers for cells in columns if is_number(cells.text(last))]
    pairs = [(pc.sum(column[:last]).as_py(), column[last].as_py()) for column in numbers]
    sums = [math.isclose(above or 0, total, rel_tol=0.01) for above, total in pairs if total]
    return last if sums and 2 * sum(sums) >= len(sums) else None


def missing_counts(numbers: Sequence[Any]) -> np.ndarray:
    """How many of these columns are missing in each row."""
    counts = np.zeros(len(numbers[0]), np.min_scalar_type(len(numbers)))
    for column in numbers:
        if column.null_count:
            counts += np.asarray(column.is_null())
    return counts


def rows_with_values(numbers: Sequence[Any], others: Sequence[Cells]) -> np.ndarray:
    is_empty = missing_counts(numbers) == len(numbers)
    for row in np.flatnonzero(is_empty).tolist():
        is_empty[row] = all(is_missing(cells.text(row)) for cells in others)
    if is_empty.all():
        raise ValueError("has only gaps")
    if is_empty.any():
        notice(f"left out {counted(int(is_empty.sum()), 'row')} with no values")
    return ~is_empty


def complete_rows(numbers: Sequence[Any], used: Sequence[Cells]) -> np.ndarray:
    missing = missing_counts(numbers)
    if lost := np.count_nonzero(missing):
        worst = sorted(used, key=lambda cells: -cells.numbers.null_count)
        names = listed([cells.name for cells in worst if cells.numbers.null_count])
        summary = f"{lost:,} of {counted(len(missing), 'row')} for gaps in {names}"
        # Rows with nothing in them, which spreadsheets add by the thousand, are no loss.
        empty = np.count_nonzero(missing == len(numbers))
        if lost - empty >= MOST_ROWS * (len(missing) - empty):
            raise ValueError(f"would lose {summary}; fill them, or pick others with `columns`")
        notice(f"left out {summary}")
    return missing == 0
