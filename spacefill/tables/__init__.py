"""Tables as rows of numbers, from files, data frames and arrays, and back again."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base.checks import TooLarge, choice, finite_array, finite_rows, real_array

from . import reading, workbooks, writing
from .column import Column
from .frames import frame_source, is_frame, table_source
from .picking import Columns, find, listed
from .schema import Schema
from .source import Source
from .spelling import OTHER_MARK
from .table import Table
from .writing import header_line

__all__ = [
    "SUFFIXES", "Column", "Schema", "Table", "as_table", "filled", "header_line", "is_named",
    "read_table", "write_filled", "write_table",
]  # fmt: skip

Marks = str | float | Sequence[str | float]


class Format(NamedTuple):
    read: Callable[..., Source]
    write: Callable[..., None] | None = None
    numbers_only: bool = False
    is_text: bool = False


FORMATS = {
    ".csv": Format(reading.read_text, partial(writing.write_text, separator=","), is_text=True),
    ".tsv": Format(reading.read_text, partial(writing.write_text, separator="\t"), is_text=True),
    **dict.fromkeys((".txt", ".data", ".dat"), Format(reading.read_text, is_text=True)),
    ".npy": Format(reading.read_npy, writing.write_npy, numbers_only=True),
    ".parquet": Format(reading.read_parquet, writing.write_parquet),
    ".xlsx": Format(workbooks.read_workbook),
}
SUFFIXES = tuple(suffix for suffix, kind in FORMATS.items() if kind.write)


def read_table(
    path: str | os.PathLike[str],
    columns: Columns = None,
    *,
    mixed: bool = False,
    schema: Schema | None = None,
    subset: bool = False,
    by_name: Sequence[str] | None = None,
    keep_gaps: bool = False,
    drop_gaps: bool = True,
    na: Marks = (),
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table's file.

    Parameters
    ----------
    path : str or path
        A file, or a folder of Parquet files.
    columns : sequence of str or int, optional
        Columns to use, by name or by position from 1. By default, all that can be used. With
        `schema` or `by_name`, the columns that stand for those, in their order.
    mixed : bool
        Use categories and dates as well as numbers, and keep the rows that have gaps.
    schema : Schema, optional
        Code the rows as an earlier table's were. Each row gives one row.
    subset : bool
        The file has only some of the columns of `schema`, by name. Unless `columns` picks them,
        a column that the earlier table did not have is an error.
    by_name : sequence of str, optional
        The columns that a network expects: by name if the file has a header, else by position.
    keep_gaps : bool
        Give one row for each row, with NaN for gaps, and the remaining columns in `others`.
    drop_gaps : bool
        If False, a row is left out only if it has no number at all, or holds totals.
    na : str, number, or a sequence of them
        More marks for gaps, such as -200. The table's schema remembers them.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1.
    separator, decimal, header, skip, encoding : optional
        These describe a text file where it cannot speak for itself.

    Returns
    -------
    Table
        A fault in the file raises a one-line ValueError that names the cause and the fix.

    Examples
    --------
    >>> table = read_table("people.csv", mixed=True)
    >>> new_rows = read_table("more_people.csv", schema=table.schema).rows
    """
    columns = _as_list(columns)
    words = [c for c in columns or () if isinstance(c, str) and not c.strip().isdecimal()]
    # Columns that may be carried keep their spelling, which also tells integers, codes and dates.
    is_carrying = keep_gaps or schema is not None or (mixed and bool(columns or by_name))
    as_text = "all" if is_carrying else "whole" if mixed else "none"
    with _blaming(path):
        kind = _format_to_read(Path(path))
        if sheet is not None and kind is not FORMATS[".xlsx"]:
            raise ValueError("is not a workbook, so leave `sheet` out")
        if decimal is not None:
            choice("decimal", decimal, OTHER_MARK)
        source = kind.read(
            path, as_text=as_text,
            known_names=words or by_name or (schema and schema.names) or (), sheet=sheet,
            separator=separator, decimal=decimal, header=header, skip=skip, encoding=encoding,
        )  # fmt: skip
        if subset and schema is not None:
            columns, schema = _subset(source, columns, schema)
        if kind.numbers_only and schema is not None and columns is None:
            return _already_coded("the array", np.transpose(source.columns), schema)
        return _gathered(source, columns, mixed, schema, by_name, keep_gaps, drop_gaps, na)


def _subset(source: Source, columns: Columns, schema: Schema) -> tuple[Columns, Schema]:
    """The source's columns that `schema` uses, by position, and their own schema."""
    if not (names := source.names):
        raise ValueError("needs a header that names its columns")
    unused = {"", *(column.name for column in schema.columns if column.kind == "left out")}
    found = [i for i, name in enumerate(names) if name not in unused and i not in source.index]
    places = find(columns, names, len(names)) if columns else found
    if not places:
        raise ValueError(f"has none of the columns {listed(schema.names or ())}")
    try:
        return [i + 1 for i in places], schema.select(schema.index(names[i]) for i in places)
    except ValueError as error:
        raise ValueError(
            f"a column is not the network's, so pick with `columns`: {error}"
        ) from None


def _format_to_read(path: Path) -> Format:
    if path.is_dir():
        return FORMATS[".parquet"]
    if path.suffix.lower() not in reading.COMPRESSIONS:
        return FORMATS[choice("the suffix", path.suffix.lower(), FORMATS)]
    texts = [suffix for suffix, kind in FORMATS.items() if kind.is_text]
    inner = Path(path.stem).suffix.lower() or ".csv"
    return FORMATS[choice(f"the suffix before {path.suffix}", inner, texts)]


def as_table(
    data: Any,
    columns: Columns = None,
    name: str = "data",
    *,
    mixed: bool = False,
    schema: Schema | None = None,
    by_name: Sequence[str] | None = None,
    keep_gaps: bool = False,
    drop_gaps: bool = True,
    na: Marks = (),
) -> Table:
    """The table in a data frame, a `Table` or an array.

    Parameters
    ----------
    data : data frame, Table or array_like
        A bare array must be finite, unless gaps are kept. With `schema`, it is already coded.
    columns : sequence of str or int, optional
        As for `read_table`. If the data has no names, it may instead give one to each column.
    name : str
        What errors call the data.
    mixed, schema, by_name, keep_gaps, drop_gaps, na
        As for `read_table`.

    Returns
    -------
    Table
    """
    columns = _as_list(columns)
    if not is_named(data):
        if schema is not None and columns is None:
            return _already_coded(name, data, schema)
        has_gaps = keep_gaps or mixed or schema is not None or not drop_gaps
        rows = real_array(name, data) if has_gaps else finite_rows(name, data, dtype=np.float64)
        data = Table(rows, None)
    is_table = isinstance(data, Table)
    if is_table and (mixed or not drop_gaps):
        data = data.with_gapped_rows()
    with _blaming(name):
        may_be_ready = is_table and not (by_name or keep_gaps or _as_marks(na))
        if may_be_ready and (ready := _as_it_is(data, columns, mixed, schema, drop_gaps)):
            return ready
        source = table_source(name, data) if is_table else frame_source(data)
        if columns and not source.names and all(isinstance(label, str) for label in columns):
            if len(columns) != len(source.columns):
                raise ValueError(
                    f"`columns` has {len(columns)} names for {len(source.columns)} columns"
                )
            source = replace(source, names=list(map(str, columns)))
            columns = range(1, len(columns) + 1)
        table = _gathered(source, columns, mixed, schema, by_name, keep_gaps, drop_gaps, na)
    if not is_table:
        return table
    others = data.others + table.others if schema is not None else table.others
    return replace(table, row_numbers=data.row_numbers[table.row_numbers - 1], others=others)


def _gathered(
    source: Source, columns: Columns, mixed: bool, schema: Schema | None,
    by_name: Sequence[str] | None, keep_gaps: bool, drop_gaps: bool, na: Marks,
) -> Table:  # fmt: skip
    from . import gap_marks, gathering  # They import pyarrow, which takes a while.

    marks = tuple(dict.fromkeys([*(schema.na if schema else ()), *_as_marks(na)]))
    if marks:
        source = gap_marks.with_gaps(source, marks)
    if schema is not None:
        return gathering.by_schema(source, columns, schema)
    table = gathering.gather(source, columns, by_name, keep_gaps, drop_gaps, mixed)
    return replace(table, schema=replace(table.schema, na=marks)) if marks else table


def _as_it_is(
    table: Table, columns: Columns, mixed: bool, schema: Schema | None, drop_gaps: bool
) -> Table | None:
    """`table`, or some columns of it, unless its cells must be read again."""
    if schema is not None:
        return table if columns is None and table.schema.used == schema.used else None
    if not mixed and drop_gaps:
        return table if columns is None else None
    if table.schema == Schema.of_numbers(table.names, len(table.schema.used)):
        return None  # It may have been made by hand, and its gaps are not yet counted.
    if columns is None:
        return table
    picked = find(columns, table.names, len(table.schema.used))
    some = table.schema.select(picked)
    return Table(table.rows[:, picked], some.names, table.row_numbers, table.others, some)


def _already_coded(name: str, data: Any, schema: Schema) -> Table:
    given, width = real_array(name, data), len(schema.used)
    is_flat = given.shape == (width,) or given.ndim == width == 1  # One row, or one column.
    rows = given.reshape(-1, width) if is_flat else given
    if rows.ndim == 2 and width != rows.shape[1] == len(schema.columns):
        rows = rows[:, schema.order]
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"{name} must have shape (rows, {width}), got {given.shape}")
    if np.isinf(rows).any():
        finite_array(name, np.where(np.isnan(given), 0, given))  # Raises, and names the cell.
    schema = schema.with_precision([rows.dtype.name] * width)
    return Table(np.ascontiguousarray(rows, np.float64), schema.names, schema=schema)


def is_named(data: Any) -> bool:
    """Whether `data` is a frame or a `Table`, which can name its columns as an array cannot."""
    return isinstance(data, Table) or is_frame(data)


def filled(data: Any, table: Table, rows: ArrayLike) -> Any:
    """A copy of `data` in which only the gaps have changed.

    Parameters
    ----------
    data : array_like, Table, or a pandas, polars or Arrow frame
    table : Table
        What `as_table(data, schema=...)` gave.
    rows : array_like
        `table.rows`, with values in its gaps. Its other cells are not read.

    Returns
    -------
    object
        Of the same kind as `data`. A column changes its type only if that cannot hold a value,
        as when pandas took a column of nothing but gaps for numbers.
    """
    from . import filling

    return filling.filled(data, table, rows)


def write_filled(
    file: IO[bytes], table: Table, rows: ArrayLike, suffix: str, others: bool = True
) -> None:
    """Write all the columns of a table's file, in their order, with only the gaps changed.

    Parameters
    ----------
    file : binary file or pipe
    table : Table
        What `read_table(path, schema=...)` gave.
    rows : array_like
        `table.rows`, with values in its gaps.
    suffix : str
        The format, from `SUFFIXES`. A .npy file keeps just the rows, as numbers. Text with
        decimal commas keeps them, and as .csv gets semicolons between its cells.
    others : bool
        If False, write just the columns that the table uses.
    """
    from .filling import filled_columns, parsed_numbers

    kind, original = _format_to_write(suffix), table._original
    if kind.numbers_only or original is None:
        whole = filled(table, table, rows)
        carried = whole.others if others else ()
        return write_table(file, whole.rows, whole.names, suffix, carried, whole.schema)
    if others and original.frame is not None and not kind.is_text:  # Keeps pandas's metadata.
        return writing.write_arrow(file, filled(original.frame, table, rows))
    columns = dict(enumerate(original.columns)) | filled_columns(table, rows)
    has_commas = kind.is_text and original.decimal == ","
    if not kind.is_text or (has_commas and not original.is_all_text()):
        columns |= parsed_numbers(table, rows)  # Typed numbers are written with points.
    elif has_commas and kind is FORMATS[".csv"]:
        kind = kind._replace(write=partial(writing.write_text, separator=";"))
    places = list(columns) if others else sorted(original.used)
    names = original.names and [original.names[place] for place in places]
    assert kind.write
    kind.write(file, [columns[place] for place in places], names)


def write_table(
    file: IO[bytes],
    rows: ArrayLike,
    names: Sequence[str] | None,
    suffix: str,
    others: Sequence[tuple[str, Any]] = (),
    schema: Schema | None = None,
) -> None:
    """Write rows of numbers. NaN leaves a cell empty.

    Parameters
    ----------
    file : binary file or pipe
    rows : array_like, shape (rows, columns)
        Written as float32 if they are, and else as float64.
    names : sequence of str, or None
    suffix : str
        The format, from `SUFFIXES`. A .npy file keeps just the rows, as numbers.
    others : sequence of (name, cells)
        A `Table`'s remaining columns, which go first.
    schema : Schema, optional
        Write the labels, dates and types that the rows stand for.
    """
    kind, array = _format_to_write(suffix), np.asarray(rows)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"rows must have shape (rows, columns), got {array.shape}")
    if names is not None and len(names) != array.shape[1]:
        raise ValueError(f"got {len(names)} names for {array.shape[1]} columns")
    if schema is None or kind.numbers_only:
        numbers = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
        columns = list(numbers.T)
    else:
        from .values import cells, for_text

        columns = list(map(for_text if kind.is_text else cells, schema.used, schema.split(array)))
    carried = () if kind.numbers_only else others
    labels = None if names is None else [*(name for name, _ in carried), *names]
    assert kind.write
    kind.write(file, [*(column for _, column in carried), *columns], labels)


def _format_to_write(suffix: str) -> Format:
    return FORMATS[choice("the suffix", suffix.lower(), SUFFIXES)]


@contextlib.contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        kind = TooLarge if isinstance(error, TooLarge) else ValueError
        raise kind(f"{name}: {error}") from None


def _as_marks(na: Marks) -> list[str]:
    return [str(mark).strip() for mark in np.ravel(np.array(na, object))]


def _as_list(columns: Columns) -> Columns:
    return None if columns is None else [columns] if isinstance(columns, str) else list(columns)
