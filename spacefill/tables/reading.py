"""The public functions that make a `Table` of a file, a frame or an array.

Rows that are already numbers need neither pandas nor pyarrow, so those are imported late.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base.checks import choice, finite_array, finite_rows, real_array, whole

from .layout import Hints
from .names import Columns, blaming
from .schema import Kinds, Schema
from .table import Table

Marks = str | float | Sequence[str | float]
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


def read_table(
    path: str | os.PathLike[str],
    columns: Columns = None,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Table:
    """Read a table's file.

    Parameters
    ----------
    path : str or path
        A file, or a folder of Parquet files.
    columns : sequence of str or int, optional
        As for `as_table`.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1.
    separator, decimal, header, skip, encoding : optional
        These describe a text file where it cannot speak for itself.
    **options
        The keywords of `as_table`, such as `kinds`, `mixed`, `schema` and `na`.

    Returns
    -------
    Table
        A fault in the file raises a one-line ValueError that names the cause and the fix.

    Examples
    --------
    >>> table = read_table("people.csv", mixed=True, kinds={"zip": "category", "id": "skip"})
    >>> new_rows = read_table("more_people.csv", schema=table.schema).rows
    """
    from .files import read_file

    with blaming(path):
        separator = _SEPARATOR_WORDS.get(separator or "", separator)
        if separator and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"separator must be one character, tab or space; got {separator!r}")
        choice("decimal", decimal or ".", (".", ","))
        hints = Hints(separator, decimal, header, whole("skip", skip or 0, 0), encoding, sheet)
        source = read_file(Path(path), _with_purpose(hints, _as_list(columns), options))
    data = np.transpose(source.columns) if options.get("schema") and source.is_array else source
    return as_table(data, columns, str(path), **options)


def _with_purpose(hints: Hints, columns: Columns, options: dict[str, Any]) -> Hints:
    """The hints, with what the table's options tell a reader about its columns."""
    kinds, mixed, schema, by_name = map(options.get, ("kinds", "mixed", "schema", "by_name"))
    names = [c for c in columns or () if isinstance(c, str) and not c.isdecimal()] or by_name
    if schema:
        kinds = {column.name: column.kind for column in schema.columns}
        hints, names = hints._replace(fitted_decimal=schema.decimal), names or schema.names
    # Columns that may be carried or declared keep their spelling.
    is_spelled = kinds or options.get("keep_gaps") or (mixed and (columns or by_name))
    parses = "nothing" if is_spelled else "measurements" if mixed else "numbers"
    not_numbers = [name for name, kind in dict(kinds or {}).items() if kind != "number"]
    return hints._replace(names=names or (), not_numbers=not_numbers, parses=parses)


def as_table(
    data: Any,
    columns: Columns = None,
    name: str = "data",
    *,
    kinds: Kinds = None,
    mixed: bool | None = None,
    schema: Schema | None = None,
    subset: bool = False,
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
        Columns to use, by name or by position from 1. By default, all that can be used. With
        `schema` or `by_name`, the columns that stand for those, in their order. For an array,
        it may instead give a name to each column.
    name : str
        What errors call the data.
    kinds : mapping, optional
        What some columns hold, by name or position: "number", "category", "date", or "skip" to
        leave one out. A spelling such as "%d/%m/%Y" declares a date too.
    mixed : bool, optional
        Use categories and dates as well as numbers, and keep the rows that have gaps. By default,
        only if `kinds` declares one.
    schema : Schema, optional
        Code the rows as an earlier table's were. Each row gives one row.
    subset : bool
        The data has only some of the columns of `schema`, by name. Unless `columns` picks them,
        a column that the earlier table did not have is an error.
    by_name : sequence of str, optional
        The columns that a network expects: by name if the data has names, else by position.
    keep_gaps : bool
        Give one row for each row, with NaN for gaps, and the remaining columns in `others`.
    drop_gaps : bool
        If False, a row is left out only if it has no number at all, or holds totals.
    na : str, number, or a sequence of them
        More marks for gaps, such as -200. The table's schema remembers them.

    Returns
    -------
    Table
    """
    columns, marks = _as_list(columns), [str(m).strip() for m in np.ravel(np.array(na, object))]
    if mixed is None:
        mixed = bool(set(dict(kinds or {}).values()) - {"number", "skip"})
    if kinds and (schema or by_name):
        raise ValueError("`kinds` applies when fitting; this network's columns are decided")
    if not is_named(data):
        if schema is not None and columns is None:
            return _already_coded(name, data, schema)
        has_gaps = keep_gaps or mixed or schema is not None or not drop_gaps
        rows = real_array(name, data) if has_gaps else finite_rows(name, data, dtype=np.float64)
        data = Table(rows, None)
    if isinstance(data, Table):
        if columns and not data.names and all(isinstance(label, str) for label in columns):
            data, columns = replace(data, names=tuple(map(str, columns))), None
        if not (columns or kinds or marks) and _is_ready(data, mixed, schema, by_name):
            return replace(data, rows=np.asarray(data.rows, np.float64))
        decided = {i + 1: c.kind for i, c in enumerate(data.schema.used) if c.kind != "number"}
        kinds = decided | dict(kinds or {}) if mixed else kinds
    from . import building

    with blaming(name):
        source = building.source_of(data).with_marks([*(schema.na if schema else ()), *marks])
        if by_name and not schema:
            indices = source.match(by_name, len(by_name), columns)
            columns = [source.names[index] if source.names else index + 1 for index in indices]
        if schema is not None and subset:
            table = building.encoded_table(source, *building.subset_of(source, schema, columns))
        elif schema is not None:
            table = building.encoded_table(source, schema, schema._match(source, columns))
        elif keep_gaps:
            inferred = building.schema_for_every_row(source, columns, kinds, mixed)
            table = building.encoded_table(source, inferred, inferred.order)
        else:
            table = building.fitted_table(source, columns, kinds, mixed, drop_gaps and not mixed)
    if not isinstance(data, Table):
        return table
    others = data.others + table.others if schema else table.others
    return replace(table, row_numbers=data.row_numbers[table.row_numbers - 1], others=others)


def _is_ready(
    table: Table, mixed: bool, schema: Schema | None, by_name: Sequence[str] | None
) -> bool:
    """Whether a table can be used as it is. If not, its cells are read again as a frame's are."""
    used = table.schema.used
    if schema is not None:
        return used == schema.used
    if by_name and tuple(by_name) != table.names:
        return False
    if mixed:  # A table that was made by hand has the default schema, which nothing inferred.
        return table.schema != Schema.of_numbers(table.names, len(used))
    is_numbers = all(column.kind == "number" for column in used) and np.ndim(table.rows) == 2
    return is_numbers and bool(np.isfinite(table.rows).all())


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
    return Table(np.ascontiguousarray(rows, np.float64), schema.names, schema=schema)


def as_numbers(data: Any, **options: Any) -> Table:
    """The columns of numbers, gaps included. NaN in a bare array is refused, as a likely bug."""
    return as_table(data, mixed=False, drop_gaps=not is_named(data), **options)


def is_named(data: Any) -> bool:
    """Whether `data` is a frame or a `Table`, which can name its columns as an array cannot."""
    return isinstance(data, Table) or hasattr(data, "columns")


def _as_list(columns: Columns) -> Columns:
    if columns is not None and not len(columns):
        raise ValueError("`columns` must pick at least one column")
    return None if columns is None else [columns] if isinstance(columns, str) else list(columns)
