"""Each format's reader, from a file to a source."""

import contextlib
import functools
import lzma
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas.core.arrays.arrow.extension_types  # noqa: F401  Without it, periods read as integers.
import pyarrow as pa
import pyarrow.parquet

from spacefill.base.checks import choice, extra, notice, real_array

from .arrays import as_integers, columns_of, from_objects, without_dictionary
from .cells import Dialect
from .delimited import DelimitedText, arrow_buffer
from .layout import HEAD_ROWS, Hints, find_layout
from .names import listed
from .source import Source, as_source
from .spelling import decimal_mark

_TEXT_SUFFIXES = ".csv", ".tsv", ".txt", ".data", ".dat"
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": None, ".zip": None}
_UNPACKING_ERRORS = OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_file(path: Path, hints: Hints) -> Source:
    path.stat()  # A missing file should raise OSError, and not be reported as damaged.
    suffix = ".parquet" if path.is_dir() else path.suffix.lower()
    if suffix in _COMPRESSIONS:
        inner = Path(path.stem).suffix.lower() or ".csv"
        suffix = choice(f"the suffix before {path.suffix}", inner, _TEXT_SUFFIXES)
    reader = READERS[choice("the suffix", suffix, READERS)]
    if hints.sheet is not None and reader is not _read_workbook:
        raise ValueError("is not a workbook, so leave `sheet` out")
    return reader(path, hints)


@contextlib.contextmanager
def _damage(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Report these errors of a library as a damaged file."""
    try:
        yield
    except errors as error:
        raise ValueError(f"is not a complete {what} ({' '.join(str(error).split())})") from None


def _read_text(path: Path, hints: Hints) -> Source:
    content = pa.memory_map(os.fspath(path)).read_buffer()
    if (suffix := path.suffix.lower()) in _COMPRESSIONS:
        with _damage(f"{suffix} file", *_UNPACKING_ERRORS):
            content = _unpacked(content, suffix)
    try:
        "".encode(hints.encoding or "utf-8")
    except LookupError as error:
        raise ValueError(f"{error}; try cp1252 or utf-16") from None
    try:
        content = bytes(content).decode(hints.encoding).encode() if hints.encoding else content
        return DelimitedText(arrow_buffer(content), hints).source()
    except UnicodeError:
        fix = "name its encoding, such as `encoding='cp1252'` or `encoding='utf-16'`"
        raise ValueError(f"is not {hints.encoding or 'UTF-8'} text; {fix}") from None


def _unpacked(content: Any, suffix: str) -> bytes:
    if suffix == ".xz":
        return lzma.decompress(content)
    if suffix != ".zip":
        return pa.input_stream(content, _COMPRESSIONS[suffix]).read()
    archive = zipfile.ZipFile(pa.BufferReader(content))
    # macOS adds a folder of its own.
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise ValueError(f"holds {len(names)} files ({listed(names)}); unpack the one to read")
    return archive.read(names[0])


def _read_npy(path: Path, hints: Hints) -> Source:
    with _damage(".npy file of numbers", Exception):  # A damaged header can raise anything.
        array = real_array("the array", np.lib.format.open_memmap(os.fspath(path), mode="r"))
    return Source(None, columns_of(array))


def _read_parquet(path: Path, hints: Hints) -> Source:
    with _damage("Parquet file or folder", pa.ArrowException, OSError):
        return as_source(_parquet_folder(path) if path.is_dir() else _parquet_file(path))


def _parquet_file(path: Path) -> Any:
    with pa.memory_map(os.fspath(path)) as file:  # In nanoseconds, the year 9999 would overflow.
        return pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us").read()


def _parquet_folder(folder: Path) -> Any:
    """All of the files, in types that hold each one's values. `year=2024` gives a column."""
    tables, keys = [], {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        parts = path.relative_to(folder).parts
        if any(part.startswith((".", "_")) for part in parts):
            continue  # Writers keep their logs and checksums under such names.
        table = _parquet_file(path)
        for key, equals, value in (map(unquote, part.partition("=")) for part in parts[:-1]):
            if equals and key not in table.column_names:
                keys[key] = pa.scalar(None if value == _NULL_PARTITION else value, pa.string())
                table = table.append_column(key, pa.repeat(keys[key], len(table)))
        tables.append(table)
    table = _concatenated(tables)
    for key in keys:
        table = table.drop_columns(key).append_column(key, as_integers(table[key]))
    return table


def _concatenated(tables: list[Any]) -> Any:
    types = {(field.name, field.type) for table in tables for field in table.schema}
    varied = {name for name, count in Counter(name for name, _ in types).items() if count > 1}
    # New tables lack pandas's metadata, which would force the first file's dtypes on the rest.
    for index, table in enumerate(tables if varied else ()):
        columns = zip(table.column_names, table.columns, strict=True)
        tables[index] = pa.table(
            {n: without_dictionary(c) if n in varied else c for n, c in columns}
        )
    return pa.concat_tables(tables, promote_options="permissive")


def _read_workbook(path: Path, hints: Hints) -> Source:
    """A sheet has titles and a header as a text file does, and its lines are its rows."""
    rows = _sheet(path, hints.sheet)
    head = dict(islice(enumerate(rows), hints.skip, hints.skip + HEAD_ROWS))
    as_text = {i: ["" if cell is None else str(cell) for cell in row] for i, row in head.items()}
    names, width, _, start, _ = find_layout(as_text, hints)
    texts = (cell for row in head.values() for cell in row if isinstance(cell, str))
    decimal = hints.decimal or decimal_mark(texts)
    columns = [from_objects(list(cells), decimal) for cells in zip(*rows[start:], strict=True)]
    while len(columns) > width and columns[-1].type == pa.null():
        columns.pop()
    dialect = Dialect((), True, decimal, line_of=lambda row: start + row + 1)
    return Source(names and names + [""] * (len(columns) - width), columns, dialect)


def _sheet(path: Path, wanted: str | int | None) -> list[list[Any]]:
    """The sheet that is wanted, or else the first visible one with a number in it."""
    calamine = extra("python_calamine", "xlsx")
    if not hasattr(calamine, "CellError"):  # Older ones read #DIV/0! as an empty cell.
        raise ImportError("workbooks need python-calamine 0.12 or later, on Python 3.11 or later")

    def value(cell: Any) -> Any:
        if isinstance(cell, float):  # A workbook has no integers of its own.
            return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
        return cell.value if isinstance(cell, calamine.CellError) else cell

    @functools.cache
    def read(name: str) -> list[list[Any]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        return [list(map(value, row)) for row in rows]

    with path.open("rb") as file, _damage("workbook", calamine.CalamineError):
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if wanted is not None:
            known = {str(position): name for position, name in enumerate(names, 1)}
            known |= {name.casefold(): name for name in names}
            if str(wanted).casefold() not in known:
                raise ValueError(f"has no sheet {wanted!r}; `sheet` can be {listed(names)}")
            return read(known[str(wanted).casefold()])
        visible = calamine.SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        numeric = (n for n in names if any(type(c) in (int, float) for r in read(n) for c in r))
        chosen = next(numeric, None) or max(names, key=lambda name: len(read(name)))
        if len(names) > 1:
            notice(f"read the sheet {chosen!r} of {path}; pick among {listed(names)} with `sheet`")
        return read(chosen)


READERS: dict[str, Callable[[Path, Hints], Source]] = {
    **dict.fromkeys(_TEXT_SUFFIXES, _read_text),
    **dict.fromkeys((".xlsx", ".xls"), _read_workbook),
    ".npy": _read_npy,
    ".parquet": _read_parquet,
}
