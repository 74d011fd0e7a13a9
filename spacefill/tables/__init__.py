"""Read and write tables of numbers: .npy, CSV and TSV."""

import contextlib
import csv
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base.checks import TooLarge, choice, finite_rows, fits_in_memory, real_array, whole

from .delimited import DelimitedText
from .frames import array_source, frame_source, is_frame
from .picking import Columns
from .table import Table, gather

SUFFIXES = (".npy", ".csv", ".tsv")
READ_SUFFIXES = (*SUFFIXES, ".txt")
_CELLS_PER_WRITE = 50_000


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
        labels = [] if columns is None else [columns] if isinstance(columns, str) else list(columns)
        if labels and not source.names and all(isinstance(label, str) for label in labels):
            if len(labels) != len(source.columns):
                raise ValueError(
                    f"`columns` has {len(labels)} names for {len(source.columns)} columns"
                )
            source, columns = replace(source, names=labels), range(1, len(labels) + 1)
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


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str | int] | None = None,
    *,
    by_name: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table, or raise a one-line ValueError that names the cause and the fix.

    `columns` picks columns by name or 1-based position. `by_name` gives the columns that a
    network expects: matched by name if the file has a header, else by position. With both,
    `columns` says which columns stand for them. The other keywords describe a text file
    where it cannot speak for itself. A file that cannot be opened raises OSError.
    """
    if isinstance(columns, str):
        columns = [columns]
    try:
        if choice("the suffix", Path(path).suffix.lower(), READ_SUFFIXES) == ".npy":
            return _read_npy(path, columns, by_name)
        with open(path, encoding=encoding or "utf-8", newline="") as file:
            words = [c for c in columns or () if isinstance(c, str) and not c.strip().isdecimal()]
            text = DelimitedText(file, separator, decimal, header, skip, words or by_name or ())
            picked = _pick(text.names, text.width, columns, by_name) or text.default_columns()
            names = _distinct_names(text.names, picked) if text.names else None
            return Table(text.read(picked), names)
    except UnicodeError:
        raise ValueError(
            f"{path}: is not {encoding or 'UTF-8'} text; save it as UTF-8, or name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError as error:
        if type(error) is not LookupError:  # IndexError and KeyError would be bugs
            raise
        raise ValueError(f"unknown text encoding {encoding!r}; try cp1252 or utf-16") from None
    except ValueError as error:
        raise type(error)(f"{path}: {error}") from None


def _read_npy(
    path: str | os.PathLike[str], columns: Sequence[str | int] | None, by_name: Sequence[str] | None
) -> Table:
    try:
        stored = np.lib.format.open_memmap(os.fspath(path), mode="r")
    except Exception as error:  # a damaged header raises whatever Python's tokenizer does
        if isinstance(error, OSError):
            raise
        raise ValueError(
            f"is not a complete .npy file of numbers ({str(error).splitlines()[0]}); "
            "save a float array with numpy.save"
        ) from None
    array = real_array("the array", stored)
    if array.ndim not in (1, 2):
        raise ValueError(f"has shape {array.shape}; reshape it to (rows, columns)")
    array = array.reshape(len(array), -1)
    picked = _pick(None, array.shape[1], columns, by_name)
    fits_in_memory("the table", 8 * len(array) * (len(picked) or array.shape[1]))
    with np.errstate(over="ignore"):
        rows = np.array(array[:, picked] if picked else array, np.float64, order="C")
    finite = np.isfinite(rows)
    if not finite.all():
        row, column = np.unravel_index(finite.argmin(), rows.shape)
        raise ValueError(
            f"row {row + 1}, column {(picked[column] if picked else column) + 1} is "
            f"{rows[row, column]}; correct it, or leave the column out with --columns"
        )
    return Table(rows, None)


def _pick(
    names: Sequence[str] | None,
    width: int,
    columns: Sequence[str | int] | None,
    by_name: Sequence[str] | None,
) -> list[int]:
    """The 0-based columns that the caller asked for: none, if the choice is left to the file."""
    if columns is not None:
        picked = [_find(column, names, width) for column in columns]
        if not picked:
            raise ValueError("--columns must pick at least one column")
    elif by_name and names:
        picked = [_find(name, names, width, positions=False) for name in by_name]
    else:
        picked = []
    if by_name and (count := len(picked) or width) != len(by_name):
        raise ValueError(
            f"gives {count} columns, and the network takes {len(by_name)} "
            f"({_listed(by_name)}); pick them in that order with --columns"
        )
    if len(set(picked)) < len(picked):
        raise ValueError(f"column {max(picked, key=picked.count) + 1} is picked more than once")
    return picked


def _find(
    column: str | int, names: Sequence[str] | None, width: int, positions: bool = True
) -> int:
    if not isinstance(column, str):
        return whole("a column position", column, 1, width) - 1
    loose = column.strip().casefold()
    found = [i for i, name in enumerate(names or ()) if name == column] or [
        i for i, name in enumerate(names or ()) if name.casefold() == loose
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(
            f"{column!r} matches columns {found[0] + 1} and {found[1] + 1}; "
            "pick by position with --columns"
        )
    if positions and loose.isdecimal():
        return _find(int(loose), names, width)
    if not names:
        raise ValueError(f"has no header to find {column!r} in; use positions 1 to {width}")
    raise ValueError(f"has no column {column!r}; pick from {_listed(names)} with --columns")


def _distinct_names(header: Sequence[str], picked: Sequence[int]) -> tuple[str, ...]:
    """The picked columns' names, which must differ for a network to find them again."""
    names = tuple(header[i] or f"column {i + 1}" for i in picked)
    if len(set(names)) < len(names):
        raise ValueError(
            f"more than one column is named {max(names, key=names.count)!r}; "
            "rename one, or leave it out with --columns"
        )
    return names


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")


def write_table(file: IO[bytes], rows: ArrayLike, names: Sequence[str] | None, suffix: str) -> None:
    """Write rows as float32 to a binary file or pipe. A .npy file does not keep `names`."""
    suffix = choice("the suffix", suffix.lower(), SUFFIXES)
    array = np.asarray(rows)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"rows must have shape (rows, columns), got {array.shape}")
    width = array.shape[1]
    if names is not None and len(names) != width:
        raise ValueError(f"got {len(names)} names for {width} columns")
    step = max(1, _CELLS_PER_WRITE // width)
    blocks = (array[start : start + step].astype("<f4") for start in range(0, len(array), step))
    if suffix == ".npy":
        # numpy.save asks a real file for its position, which a pipe does not have.
        description = {"descr": "<f4", "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, description)
        file.writelines(block.tobytes() for block in blocks)
        return
    separator = "," if suffix == ".csv" else "\t"
    if names is not None:
        file.write(header_line(names, separator).encode())
    line = separator.join(["%.9g"] * width) + "\n"  # nine digits identify any float32
    for block in blocks:
        file.write((line * len(block) % tuple(block.ravel().tolist())).encode())


def header_line(names: Sequence[str], separator: str) -> str:
    # A leading apostrophe keeps a spreadsheet from running the name as a formula.
    safe = ["'" + name if name.lstrip().startswith(tuple("=+-@")) else name for name in names]
    # Other locales split cells at other separators, so a name that holds one is quoted too.
    splits = any(mark in name for name in names for mark in ",;\t")
    line = io.StringIO()
    quote_all = csv.writer(line, delimiter=separator, quoting=csv.QUOTE_ALL)
    (quote_all if splits else csv.writer(line, delimiter=separator)).writerow(safe)
    return line.getvalue().removesuffix("\r\n") + "\n"
