"""The rows that are left out: totals, empty rows, and rows with gaps."""

import re
from typing import NamedTuple

import numpy as np

from spacefill.base.checks import notice

from .cells import Cells
from .picking import counted
from .source import Source
from .spelling import is_number

MOST_ROWS = 0.6  # Losing this share of the rows to gaps is an error.
_TOTAL = re.compile(r"\W*((grand )?tot(al|aal)\w*|su[m]+[ae]?|somme|gesamt\w*|all)\b", re.I)


class Gaps(NamedTuple):
    """The row and the column of each gap, in the order of the rows."""

    rows: np.ndarray
    columns: np.ndarray

    def within(self, chosen_rows: np.ndarray) -> "Gaps":
        inside = chosen_rows[self.rows]
        return Gaps(self.rows[inside], self.columns[inside])


def total_row(source: Source, rows: np.ndarray) -> int | None:
    """The last row with numbers, if it sums those above it."""
    last = len(rows) - 1 if rows.size else 0
    while last > 0 and np.isnan(rows[last]).all():
        last -= 1
    if last < 2:
        return None
    cells = [source.cell(last, column) for column in range(len(source.columns))]
    labelled = any(map(_TOTAL.match, cells))
    if (last < 5 and not labelled) or all(map(is_number, cells)):
        return None
    columns = [column for column in rows[: last + 1].T if np.isfinite(column[-1])]
    if labelled:  # Its cells may be rounded, and some may be means.
        return last if 2 * sum(_sums(column, 1e-2) for column in columns) >= len(columns) else None
    exact = all(not (abs(c[:-1][:100]) >= abs(c[-1])).any() and _sums(c, 1e-6) for c in columns)
    return last if exact and len(columns) > 1 else None


def _sums(column: np.ndarray, tolerance: float) -> bool:
    with np.errstate(all="ignore"):
        gap = abs(np.nansum(column[:-1]) - column[-1])
        return bool(gap <= tolerance * np.sqrt(np.nansum(column**2)))


def all_but(total: int | None, length: int) -> np.ndarray:
    """Which rows are not the row of totals."""
    counts = np.ones(length, bool)
    if total is not None:
        counts[total] = False
    return counts


def empty_rows(source: Source, gaps: Gaps, width: int, anywhere: bool = True) -> np.ndarray:
    """Which rows have only gaps in the `width` columns in use, or `anywhere` in the source."""
    empty = np.bincount(gaps.rows, minlength=len(source.columns[0])) == width
    for column in source.columns if anywhere else ():
        if empty.any():
            empty &= Cells(column).gaps()
    return empty


def whole_rows(source: Source, gaps: Gaps, used: list[int], counts: np.ndarray) -> np.ndarray:
    """Which of the rows that count have no gap."""
    whole, count = counts.copy(), np.count_nonzero(counts)
    whole[gaps.rows] = False
    lost, by_column = count - np.count_nonzero(whole), np.bincount(gaps.columns)
    worst = [used[i] for i in np.argsort(-by_column, kind="stable") if by_column[i]]
    summary = f"{lost:,} of {counted(int(count), 'row')}"
    if lost >= MOST_ROWS * count:
        # Rows with nothing in them, which spreadsheets add by the thousand, are no loss.
        blank = np.count_nonzero(empty_rows(source, gaps, len(used)))
        if lost - blank >= MOST_ROWS * (count - blank):
            first = source.place(int(gaps.rows[gaps.columns == by_column.argmax()][0]), worst[0])
            raise ValueError(
                f"gaps would leave out {summary}; the column with most has {by_column.max():,} "
                f"empty cells, from {first}; fill them, or leave the column out with `columns`"
            )
    if lost:
        notice(f"left out {summary} for gaps in {source.labels(worst)}")
    return whole


def compacted(rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`rows[kept]`, moved up in place, since a copy would double the memory."""
    if kept.all():
        return rows
    end, step = 0, max(1, 10_000 // rows[0].size)
    for start in range(0, len(rows), step):
        block = rows[start : start + step].compress(kept[start : start + step], axis=0)
        rows[end : end + len(block)] = block
        end += len(block)
    return rows[:end]
