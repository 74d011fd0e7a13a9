"""The public functions that write rows of numbers, and fill a table's gaps with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base.checks import choice

from .reading import is_named
from .schema import Schema
from .table import Table

SUFFIXES = ".csv", ".tsv", ".npy", ".parquet"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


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
    suffix, array = choice("the suffix", suffix.lower(), SUFFIXES), np.asarray(rows)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"rows must have shape (rows, columns), got {array.shape}")
    if names is not None and len(names) != array.shape[1]:
        raise ValueError(f"got {len(names)} names for {array.shape[1]} columns")
    array = np.ascontiguousarray(array, np.float32 if array.dtype == np.float32 else np.float64)
    if suffix == ".npy":  # numpy.save would ask for the file's position, which a pipe lacks.
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
        return
    from .decoding import for_file
    from .writers import write_columns

    columns = list(array.T)
    if schema is not None:
        pairs = zip(schema.used, schema.split(array), strict=True)
        columns = [for_file(column, numbers, suffix in _SEPARATORS) for column, numbers in pairs]
    header = None if names is None else [*(name for name, _ in others), *names]
    write_columns(
        file, [*(cells for _, cells in others), *columns], header, _SEPARATORS.get(suffix)
    )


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
        or if it had no values to give it one.
    """
    merged = _merged(table, rows)
    if isinstance(data, Table):
        return replace(table, rows=merged, _origin=None)
    if is_named(data):
        from .filling import filled_frame

        return filled_frame(data, table, merged)
    result = np.array(data, order="C")
    view = result.reshape(len(merged), -1)
    indices = range(merged.shape[1]) if view.shape == merged.shape else table.schema.order
    for index, known, numbers in zip(indices, table.rows.T, merged.T, strict=True):
        view[np.isnan(known), index] = numbers[np.isnan(known)]
    return result


def _merged(table: Table, rows: ArrayLike) -> np.ndarray:
    if np.shape(rows) != table.rows.shape:
        raise ValueError(f"rows must have the shape {table.rows.shape}, got {np.shape(rows)}")
    return np.where(np.isnan(table.rows), rows, table.rows)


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
    suffix, merged = choice("the suffix", suffix.lower(), SUFFIXES), _merged(table, rows)
    if suffix == ".npy" or table._origin is None:
        carried = table.others if others else ()
        return write_table(file, merged, table.names, suffix, carried, table.schema)
    from .filling import columns_for_file, filled_frame
    from .writers import write_arrow, write_columns

    (source, used), separator = table._origin, _SEPARATORS.get(suffix)
    if others and source.arrow is not None and not separator:  # This keeps pandas's metadata.
        return write_arrow(file, filled_frame(source.arrow, table, merged))
    columns, decimal = columns_for_file(table, merged, in_text=bool(separator))
    indices = range(len(columns)) if others else sorted(used)
    names = source.header and [str(source.header[index]) for index in indices]
    separator = ";" if separator == decimal else separator
    write_columns(file, [columns[index] for index in indices], names, separator)
