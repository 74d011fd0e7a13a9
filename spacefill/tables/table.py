"""The rules that turn any source's columns into rows of numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spacefill.base.checks import fits_in_memory, notice

from .picking import Columns, distinct_names, find, listed
from .spelling import is_number, shown

MOST_ROWS = 0.6  # Losing this share of the rows to gaps is an error.
_TOTAL = re.compile(r"\W*((grand )?tot(al|aal)\w*|su[m]+[ae]?|somme|gesamt\w*|all)\b", re.I)


@dataclass(frozen=True, eq=False)
class Table:
    """Float64 rows, and their column names if the source has any.

    `row_numbers` counts from 1 among the source's rows, so it skips those that were left out.
    The rows are finite unless gaps were kept, and then `others` has the remaining columns as
    (name, cells).
    """

    rows: NDArray[np.float64]
    names: tuple[str, ...] | None
    row_numbers: NDArray[np.int64] = None  # type: ignore[assignment]
    others: tuple[tuple[str, Any], ...] = ()

    def __post_init__(self) -> None:
        if self.row_numbers is None:
            object.__setattr__(self, "row_numbers", np.arange(1, len(self.rows) + 1))

    def place(self, index: int) -> str:
        return f"row {self.row_numbers[index]}"


@dataclass(frozen=True)
class Source:
    """Columns as a file or frame holds them: NumPy arrays, or Arrow's chunked arrays."""

    names: Sequence[str] | None
    columns: Sequence[Any]
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    decimal: str | None = None
    usual_decimal: str | None = "."
    header_line: int | None = None  # Only a text file has one.

    def place(self, row: int, column: int) -> str:
        name = f" ({shown(self.names[column])})" if self.names else ""
        return f"{self.locate(row)}, column {column + 1}{name}"

    def cell(self, row: int, column: int) -> str:
        value = self.columns[column][row]
        if hasattr(value, "as_py"):  # Python has no type for times in nanoseconds.
            value = (value.cast("string") if "[ns" in str(value.type) else value).as_py()
        return "" if value is None else str(value).strip()

    def labels(self, columns: Sequence[int]) -> str:
        names = self.names or [""] * len(self.columns)
        return listed([names[i] or f"column {i + 1}" for i in columns])


def gather(
    source: Source, columns: Columns, by_name: Sequence[str] | None, keep_gaps: bool
) -> Table:
    """The table in `source`: see `read_table` for the arguments."""
    names, width, count = source.names, len(source.columns), len(source.columns[0])
    picked = None
    if columns is not None:
        picked = find(columns, names, width)
    elif by_name and names:
        picked = find(by_name, names, width, positions=False)
    elif by_name and len(by_name) == width:
        picked = list(range(width))
    fits_in_memory("the table", 8 * count * (len(picked) if picked else width))
    rows, words, unused = _numbers(source, picked, keep_gaps)
    picked = list(words)
    if by_name and len(picked) != len(by_name):
        raise ValueError(
            f"gives {len(picked)} columns, and the network takes {len(by_name)} "
            f"({listed(by_name)}); pick them in that order with `columns`"
        )
    total = _total_row(source, rows)
    _check_cells(source, rows, words, total)
    if total is not None:
        rows[total] = np.nan
        notice(f"{source.locate(total)} holds the totals of the columns, and is left out")
    kept_names = distinct_names(names, picked) if names else None
    if keep_gaps:
        rest = (i for i in range(width) if i not in words)
        others = [(names[i] if names else f"column {i + 1}", source.columns[i]) for i in rest]
        return Table(rows, kept_names, others=tuple(others))
    for kind, left in unused.items():
        notice(f"left out {_counted(len(left), 'column')} {kind}: {source.labels(left)}")
    whole = _whole_rows(source, rows, picked, total)
    return Table(_compacted(rows, whole), kept_names, np.flatnonzero(whole) + 1)


def _numbers(
    source: Source, picked: list[int] | None, keep_gaps: bool
) -> tuple[np.ndarray, dict[int, np.ndarray], dict[str, list[int]]]:
    """The rows, the rows where each of their columns holds a word, and the columns left out."""
    from .cells import Cells, decimal_mark, sorted_unless_text

    used, unused = {}, dict[str, list[int]]()
    for index in picked or range(len(source.columns)):
        cells = (Cells if picked else sorted_unless_text)(source.columns[index])
        if kind := None if picked else _why_unused(source, index, cells, keep_gaps):
            unused.setdefault(kind, []).append(index)
        else:
            used[index] = cells
    if not used:
        first = f", and starts with {shown(source.cell(0, 0))}"
        hint = "; if the layout is misread, see `separator`" if source.header_line else ""
        raise ValueError(f"has no column of numbers{first}{hint}")
    mark = decimal_mark(used, source.decimal, source.usual_decimal, source.place)
    rows = np.empty((len(source.columns[0]), len(used)))
    ends = [0] * len(used)
    # The columns take turns, so that the rows being filled stay in the cache.
    for band in zip_longest(*(cells.parts(mark) for cells in used.values()), fillvalue=()):
        for column, part in enumerate(band):
            rows[ends[column] : ends[column] + len(part), column] = part
            ends[column] += len(part)
    return rows, {index: np.flatnonzero(cells.words) for index, cells in used.items()}, unused


def _why_unused(source: Source, index: int, cells: Any, keep_gaps: bool) -> str | None:
    if cells.is_text():
        units = "whose numbers have units, symbols or brackets to be removed first"
        return units if cells.has_units() else "of text or dates"
    nameless = source.names and not source.names[index]
    if (nameless or not keep_gaps) and cells.is_empty():
        return "with no values"
    if not source.names or not nameless:
        return None
    head = (source.cell(row, 0).removesuffix(".0") for row in range(min(100, len(cells.words))))
    if index == 0 < len(source.names) - 1 and all(c.isdecimal() or not is_number(c) for c in head):
        return "of row labels"  # As pandas and R write them.
    title = f", or drop a title with `skip={source.header_line}`" if source.header_line else ""
    raise ValueError(
        f"the header gives column {index + 1} no name; name it, pick columns with `columns`{title}"
    )


def _total_row(source: Source, rows: np.ndarray) -> int | None:
    """The last row with numbers, if it sums those above it."""
    last = len(rows) - 1
    while last > 0 and np.isnan(rows[last]).all():
        last -= 1
    cells = [source.cell(last, column) for column in range(len(source.columns))]
    labelled = any(map(_TOTAL.match, cells))
    if last < (2 if labelled else 5) or all(map(is_number, cells)):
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


def _check_cells(
    source: Source, rows: np.ndarray, words: dict[int, np.ndarray], total: int | None
) -> None:
    faults = [(r, i, "a number") for i, found in words.items() for r in found[:1] if r != total]
    if (infinite := np.isinf(rows)).any():
        row, column = np.unravel_index(infinite.argmax(), rows.shape)
        faults.append((row, list(words)[column], "finite"))
    if faults:
        row, index, kind = min(faults)
        cell = source.cell(int(row), index)
        fix = "check its quotes" if '"' in cell else "correct it"
        fix += ", or leave the column out with `columns`"
        if row == 0 and source.header_line and kind != "finite":
            fix += "; if the layout is misread, see `header`, `skip` and `separator`"
        raise ValueError(f"{source.place(int(row), index)}: {shown(cell)} is not {kind}; {fix}")


def _whole_rows(
    source: Source, rows: np.ndarray, picked: list[int], total: int | None
) -> np.ndarray:
    """Which rows have no gap."""
    gaps, whole = np.isnan(rows), np.ones(len(rows), bool)
    if not gaps.any():
        return whole
    holed, columns = np.divmod(np.flatnonzero(gaps), len(picked))
    whole[holed] = False
    count = len(rows) - (total is not None)
    lost, by_column = count - int(whole.sum()), np.bincount(columns[holed != total])
    worst = [picked[i] for i in np.argsort(-by_column, kind="stable") if by_column[i]]
    summary = f"{lost:,} of {_counted(count, 'row')}"
    if lost >= MOST_ROWS * count:
        # Rows with nothing in them, which spreadsheets add by the thousand, are no loss.
        from .cells import Cells

        blank = int(np.logical_and.reduce([Cells(c).gaps() for c in source.columns]).sum())
        if lost - blank >= MOST_ROWS * (count - blank):
            first = source.place(int(gaps[:, by_column.argmax()].argmax()), worst[0])
            raise ValueError(
                f"gaps would leave out {summary}; the column with most has {by_column.max():,} "
                f"empty cells, from {first}; fill them, or leave the column out with `columns`"
            )
    if lost:
        notice(f"left out {summary} for gaps in {source.labels(worst)}")
    return whole


def _compacted(rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`rows[kept]`, moved up in place, since a copy would double the memory."""
    if kept.all():
        return rows
    end, step = 0, max(1, 10_000 // rows.shape[1])
    for start in range(0, len(rows), step):
        block = rows[start : start + step][kept[start : start + step]]
        rows[end : end + len(block)] = block
        end += len(block)
    return rows[:end]


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
