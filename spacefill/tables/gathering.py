"""The rules that turn any source's columns into rows of numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spacefill.base.checks import fits_in_memory, notice

from .arrow import filtered, stacked
from .cells import Cells, decimal_mark, sorted_unless_text
from .column import Column
from .describing import WITH_UNITS, describe, encode, is_coded
from .leaving_out import Gaps, all_but, compacted, empty_rows, total_row, whole_rows
from .picking import Columns, counted, distinct_names, find, listed
from .schema import Schema
from .source import Source
from .spelling import is_number, shown
from .table import Original, Table

_FEWEST_VALUES = 5  # Fewer could all be held out, and a model would then invent some.
# From so many rows on, training sets some aside, and might never see a sparse column's values.
_ROWS_FOR_HOLDOUT = 50


def gather(
    source: Source, columns: Columns, by_name: Sequence[str] | None,
    keep_gaps: bool, drop_gaps: bool, mixed: bool,
) -> Table:  # fmt: skip
    """The table in `source`, with a schema of its own: see `read_table` for the arguments."""
    table, used, gaps = _every_row(source, _picked(source, columns, by_name), keep_gaps, mixed)
    if by_name and len(used) != len(by_name):
        raise _wrong_count(len(used), by_name)
    counts = all_but(table.total, len(table.rows))
    gaps = gaps.within(counts)
    if keep_gaps:
        return replace(table, schema=_with_gaps(table.schema, gaps))
    for line in table.schema.notices():
        notice(line)
    gapped = None
    if drop_gaps and not mixed:
        kept = whole_rows(source, gaps, used, counts)
        if len(gaps.columns):
            lost = counts & ~kept & ~empty_rows(source, gaps, len(used), anywhere=False)
            gapped = Table(table.rows[lost], table.names, table.row_numbers[lost])
    else:
        empty = empty_rows(source, gaps, len(used), anywhere=mixed)
        kept = counts & ~empty
        gaps = gaps.within(kept)
        if not kept.any():
            raise ValueError("has only gaps")
        if empty.any():
            notice(f"left out {counted(int(empty.sum()), 'row')} with no values")
    others = tuple((name, filtered(cells, kept)) for name, cells in table.others) if mixed else ()
    rows, row_numbers = compacted(table.rows, kept), compacted(table.row_numbers, kept)
    result = Table(rows, table.names, row_numbers, others, _with_gaps(table.schema, gaps))
    object.__setattr__(result, "_gapped", gapped)
    return result


def by_schema(source: Source, columns: Columns, schema: Schema) -> Table:
    """A row for each of the source's, in the codes and units of `schema`."""
    used = _matched(source, columns, schema)
    fits_in_memory("the table", 8 * len(source.columns[0]) * len(used))
    wanted = dict(zip(used, schema.used, strict=True))
    numeric = {i: Cells(source.for_numbers(i)) for i in used if wanted[i].kind == "number"}
    rows, _, total, mark = _numbers(source, numeric)
    counts = all_but(total, len(rows))
    if codes := {i: encode(source, i, wanted[i], counts) for i in used if i not in numeric}:
        rows, _ = _merged(used, list(numeric), rows, codes)
    schema = schema.with_precision([numeric[i].dtype if i in numeric else "" for i in used])
    return _table(source, used, schema, rows, total, mark)


def _every_row(
    source: Source, picked: list[int] | None, keep_gaps: bool, mixed: bool
) -> tuple[Table, list[int], Gaps]:
    """A table with all of the source's rows, the source's columns that it uses, and its gaps."""
    width = len(source.columns)
    fits_in_memory("the table", 8 * len(source.columns[0]) * (len(picked) if picked else width))
    numeric, coded, reasons = _sorted(source, picked, keep_gaps, mixed)
    rows, holes, total, mark = _numbers(source, numeric)
    described, codes = describe(source, coded, all_but(total, len(rows)), bool(picked))
    used = [index for index in picked or range(width) if index in numeric or index in codes]
    described |= {index: Column(None, "left out", reason=why) for index, why in reasons.items()}
    for (index, cells), values in zip(numeric.items(), rows.T, strict=True):
        is_whole = mixed and cells.is_spelled_whole(values, mark)
        described[index] = Column(None, dtype="int64" if is_whole else cells.dtype)
        if cells.loses_values(values):
            notice(
                f"some distinct values of {source.labels([index])} became equal, as float64 keeps "
                "about 16 digits; subtract an offset, or leave the column out with `columns`"
            )
    if codes:
        rows, holes = _merged(used, list(numeric), rows, codes)
    if mixed and not (picked or keep_gaps) and (lone := _with_few_values(used, rows, holes, total)):
        described |= dict.fromkeys(
            lone, Column(None, "left out", reason=f"with under {_FEWEST_VALUES} values")
        )
        before, used = used, [index for index in used if index not in lone]
        rows, holes = _merged(used, before, rows, {})
    if not used:
        raise _nothing_to_use(source, described, mixed)
    table = _table(source, used, _schema(source, described, used), rows, total, mark)
    return table, used, Gaps(*np.divmod(holes, len(used)))


def _with_few_values(
    used: list[int], rows: np.ndarray, holes: np.ndarray, total: int | None
) -> list[int]:
    if len(rows) < _ROWS_FOR_HOLDOUT or not len(holes):
        return []
    known = len(rows) - np.bincount(holes % len(used), minlength=len(used))
    if total is not None:
        known -= ~np.isnan(rows[total])
    return [index for index, count in zip(used, known, strict=True) if 0 < count < _FEWEST_VALUES]


def _with_gaps(schema: Schema, gaps: Gaps) -> Schema:
    counts = np.bincount(gaps.columns, minlength=len(schema.used)).tolist()
    used = zip(schema.used, counts, strict=True)
    return schema.with_used(replace(c, gaps=count) if count else c for c, count in used)


def _picked(source: Source, columns: Columns, by_name: Sequence[str] | None) -> list[int] | None:
    names, width = source.names, len(source.columns)
    if columns is not None:
        return find(columns, names, width)
    if by_name and names:
        return find(by_name, list(map(source.name, range(width))), width, positions=False)
    return list(range(width)) if by_name and len(by_name) == width else None


def _beside_index(source: Source) -> list[int]:
    return [index for index in range(len(source.columns)) if index not in source.index]


def _matched(source: Source, columns: Columns, schema: Schema) -> list[int]:
    """The source's columns for those that `schema` uses."""
    picked, given = _picked(source, columns, schema.names), _beside_index(source)
    width = len(given)
    by_position = columns is None and not (source.names and schema.names)
    if by_position and width == len(schema.used):
        picked = given
    elif by_position and width == len(schema.columns):
        picked = [given[index] for index in schema.order]
    elif by_position and all(column.kind == "number" for column in schema.used):
        picked = list(_sorted(source, None, keep_gaps=True, mixed=False)[0])
    if picked is None or len(picked) != len(schema.used):
        names = schema.names or [column.kind for column in schema.used]
        raise _wrong_count(width if picked is None else len(picked), names)
    return picked


def _wrong_count(count: int, wanted: Sequence[str]) -> ValueError:
    return ValueError(
        f"gives {count} columns, and the network takes {len(wanted)} "
        f"({listed(wanted)}); pick them in that order with `columns`"
    )


def _nothing_to_use(source: Source, described: dict[int, Column], mixed: bool) -> ValueError:
    hint = "; if the layout is misread, see `separator`" if source.header_line else ""
    if mixed:
        reasons = "; ".join(_schema(source, described, []).notices())
        return ValueError(f"has no column of numbers, categories or dates ({reasons}){hint}")
    return ValueError(f"has no column of numbers, and starts with {shown(source.cell(0, 0))}{hint}")


def _sorted(
    source: Source, picked: list[int] | None, keep_gaps: bool, mixed: bool
) -> tuple[dict[int, Cells], dict[int, Cells], dict[int, str]]:
    """The columns of numbers, those that may be categories or dates, and why others are unused."""
    numeric, coded, reasons = {}, {}, {}
    for index in picked or _beside_index(source):
        column = source.for_numbers(index)
        cells = Cells(column) if picked and not mixed else sorted_unless_text(column)
        is_other = mixed and is_coded(column, cells, bool(picked))
        if reason := None if picked else _why_unused(source, index, cells, keep_gaps, is_other):
            reasons[index] = reason
        elif is_other:
            coded[index] = cells
        else:
            numeric[index] = cells
    return numeric, coded, reasons


def _why_unused(
    source: Source, index: int, cells: Cells, keep_gaps: bool, is_other: bool
) -> str | None:
    nameless = source.names and not source.names[index]
    if is_other:
        return "of row labels" if nameless and index == 0 else None
    if cells.is_text():
        return WITH_UNITS if cells.has_units() else "of text or dates"
    if (nameless or not keep_gaps) and cells.is_empty():
        return "with no values"
    if not source.names or not nameless:
        return None
    head = (
        source.cell(row, 0).removesuffix(".0") for row in range(min(100, len(source.columns[0])))
    )
    if index == 0 < len(source.names) - 1 and all(c.isdecimal() or not is_number(c) for c in head):
        return "of row labels"  # As pandas and R write them.
    title = f", or drop a title with `skip={source.header_line}`" if source.header_line else ""
    raise ValueError(
        f"the header gives column {index + 1} no name; name it, pick columns with `columns`{title}"
    )


def _numbers(
    source: Source, numeric: dict[int, Cells]
) -> tuple[np.ndarray, np.ndarray, int | None, str]:
    """These columns' checked rows, their gaps' flat places, a row of totals, and the mark."""
    mark = decimal_mark(numeric, source.decimal, source.usual_decimal, source.place)
    values = [cells.values(mark) for cells in numeric.values()]
    rows, holes = stacked(values, len(source.columns[0]))
    total = total_row(source, rows)
    faults = [
        (row, index, "a number")
        for index, cells in numeric.items()
        for row in cells.words[:1].tolist()
        if row != total
    ]
    if len(infinite := holes[np.isinf(rows.ravel()[holes])]):
        row, column = divmod(int(infinite[0]), len(numeric))
        faults.append((row, list(numeric)[column], "finite"))
    if faults:
        raise source.fault(*min(faults))
    return rows, holes, total, mark


def _merged(
    used: list[int], numeric: list[int], rows: np.ndarray, codes: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the `numeric` columns and the codes of the others, `stacked` as in `used`."""
    columns = dict(zip(numeric, rows.T, strict=True)) | codes
    return stacked([columns[index] for index in used], len(rows))


def _schema(source: Source, described: dict[int, Column], used: list[int]) -> Schema:
    if source.names:
        distinct_names(source.names, used)
    columns = []
    for index in range(len(source.columns)):
        column = described.get(index) or Column(None, "left out")
        own: dict[str, Any] = {"name": source.name(index) if source.names else None}
        if column.kind != "left out":
            own["pandas_dtype"] = source.pandas_dtypes.get(index)
        columns.append(replace(column, **own))
    return Schema(tuple(columns), tuple(used))


def _table(
    source: Source, used: list[int], schema: Schema, rows: np.ndarray, total: int | None, mark: str
) -> Table:
    given = list(source.as_given or source.columns)
    rest = sorted({*range(len(given))} - {*used}, key=lambda i: (i not in source.index, i))
    others = tuple((source.names[i] if source.names else source.name(i), given[i]) for i in rest)
    for column, index in enumerate(used):
        # As text, a column of both 1.5 and "2,5" would have two decimal marks.
        if index in source.among_text and schema.used[column].kind == "number":
            given[index] = rows[:, column].copy()
    if total is not None:
        rows[total] = np.nan
        notice(f"{source.locate(total)} holds the totals of the columns, and is left out")
    original = Original(source.names, given, used, mark, source.frame)
    return Table(rows, schema.names, others=others, schema=schema, total=total, _original=original)
