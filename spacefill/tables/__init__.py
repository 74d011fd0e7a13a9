"""Tables of numbers, from files, data frames and arrays, and back to files."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base.checks import TooLarge, choice, finite_rows, real_array

from . import reading, writing
from .frames import array_source, frame_source, is_frame
from .picking import Columns
from .table import Source, Table, gather
from .writing import header_line

__all__ = ["SUFFIXES", "Table", "as_table", "header_line", "is_named", "read_table", "write_table"]


class Format(NamedTuple):
    read: Callable[..., Source]
    write: Callable[..., None] | None = None
    numbers_only: bool = False


FORMATS = {
    ".csv": Format(reading.read_text, partial(writing.write_text, separator=",")),
    ".tsv": Format(reading.read_text, partial(writing.write_text, separator="\t")),
    ".txt": Format(reading.read_text),
    ".npy": Format(reading.read_npy, writing.write_npy, numbers_only=True),
    ".parquet": Format(reading.read_parquet, writing.write_parquet),
    ".xlsx": Format(reading.read_workbook),
}
SUFFIXES = tuple(suffix for suffix, kind in FORMATS.items() if kind.write)


def read_table(
    path: str | os.PathLike[str],
    columns: Columns = None,
    *,
    by_name: Sequence[str] | None = None,
    keep_gaps: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table, or raise a one-line ValueError that names the cause and the fix.

    `columns` picks columns by name or 1-based position; by default, all that hold numbers.
    `by_name` gives the columns that a network expects: matched by name if the file has a header,
    else by position. With both, `columns` says which columns stand for them. Rows with a gap are
    left out with a notice, or with `keep_gaps` hold NaN. The other keywords describe a text file
    where it cannot speak for itself. A file that cannot be opened raises OSError.
    """
    columns = _as_list(columns)
    words = [c for c in columns or () if isinstance(c, str) and not c.strip().isdecimal()]
    with _blaming(path):
        source = FORMATS[choice("the suffix", Path(path).suffix.lower(), FORMATS)].read(
            path, as_text=keep_gaps, known_names=words or by_name or (),
            separator=separator, decimal=decimal, header=header, skip=skip, encoding=encoding,
        )  # fmt: skip
        return gather(source, columns, by_name, keep_gaps)


def write_table(
    file: IO[bytes],
    rows: ArrayLike,
    names: Sequence[str] | None,
    suffix: str,
    others: Sequence[tuple[str, Any]] = (),
) -> None:
    """Write rows to a binary file or pipe, as float32 if they are and else as float64.

    NaN leaves a cell empty. A `Table`'s `others` go first. A .npy file keeps just the rows.
    """
    kind = FORMATS[choice("the suffix", suffix.lower(), SUFFIXES)]
    array = np.asarray(rows)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"rows must have shape (rows, columns), got {array.shape}")
    if names is not None and len(names) != array.shape[1]:
        raise ValueError(f"got {len(names)} names for {array.shape[1]} columns")
    numbers = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    carried = () if kind.numbers_only else others
    labels = None if names is None else [*(name for name, _ in carried), *names]
    assert kind.write
    kind.write(file, [*(cells for _, cells in carried), *numbers.T], labels)


def is_named(data: Any) -> bool:
    """Whether `data` is a frame or a `Table`, which can name its columns as an array cannot."""
    return isinstance(data, Table) or is_frame(data)


def as_table(
    data: Any,
    columns: Columns = None,
    name: str = "data",
    *,
    by_name: Sequence[str] | None = None,
    keep_gaps: bool = False,
) -> Table:
    """The table in a data frame, a `Table` or an array, by the rules of `read_table`.

    A bare array must be finite, unless gaps are kept. If the data has no names, `columns` may
    give one to each column. Errors call the data `name`.
    """
    if not is_named(data):
        rows = real_array(name, data) if keep_gaps else finite_rows(name, data, dtype=np.float64)
        data = Table(rows, None)
    if isinstance(data, Table) and columns is None and not (by_name or keep_gaps):
        return data
    with _blaming(name):
        is_table = isinstance(data, Table)
        source = array_source(name, data.rows, data.names) if is_table else frame_source(data)
        labels = columns = _as_list(columns)
        if labels and not source.names and all(isinstance(label, str) for label in labels):
            if len(labels) != len(source.columns):
                raise ValueError(
                    f"`columns` has {len(labels)} names for {len(source.columns)} columns"
                )
            source = replace(source, names=list(map(str, labels)))
            columns = range(1, len(labels) + 1)
        table = gather(source, columns, by_name, keep_gaps)
    return (
        replace(table, row_numbers=data.row_numbers[table.row_numbers - 1]) if is_table else table
    )


@contextlib.contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        kind = TooLarge if isinstance(error, TooLarge) else ValueError
        raise kind(f"{name}: {error}") from None


def _as_list(columns: Columns) -> Columns:
    return None if columns is None else [columns] if isinstance(columns, str) else list(columns)
