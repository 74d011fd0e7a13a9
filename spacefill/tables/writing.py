"""Write columns, which are NumPy arrays with NaN for gaps or Arrow's chunked arrays."""

import contextlib
import csv
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np

from spacefill.base.machine import usable_cores

from .source import UNNAMED_INDEX
from .spelling import NUMBER

_CELLS_PER_BLOCK = 200_000
Names = Sequence[str] | None


def _blocks(columns: Sequence[Any]) -> list[slice]:
    step = max(100, _CELLS_PER_BLOCK // len(columns))
    return [slice(start, start + step) for start in range(0, len(columns[0]), step)]


def write_npy(file: IO[bytes], columns: Sequence[Any], names: Names) -> None:
    # numpy.save asks a real file for its position, which a pipe does not have.
    kind = np.result_type(*{column.dtype for column in columns})
    shape = len(columns[0]), len(columns)
    description = {"descr": kind.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, description)
    for block in _blocks(columns):
        file.write(np.stack([column[block] for column in columns], axis=1).tobytes())


def write_parquet(file: IO[bytes], columns: Sequence[Any], names: Names) -> None:
    import pyarrow as pa

    from .arrow import as_stored

    labels = names or [f"column {i + 1}" for i in range(len(columns))]
    fields, cells = zip(*map(as_stored, labels, columns), strict=True)
    write_arrow(file, pa.Table.from_arrays(cells, schema=pa.schema(fields)))


def write_arrow(file: IO[bytes], table: Any) -> None:
    """An Arrow table as Parquet."""
    import pyarrow.parquet

    pyarrow.parquet.write_table(table, file, use_dictionary=False)


def write_text(file: IO[bytes], columns: Sequence[Any], names: Names, separator: str) -> None:
    """Each number gets the fewest digits that read back as the same value."""
    import pyarrow as pa
    import pyarrow.csv

    def lines(block: slice) -> bytes:
        cells = [_for_text(column[block]) for column in columns]
        texts = (column for column in cells if column.type == pa.string())
        splits = any(_needs_quotes(text, separator == "," or len(cells) == 1) for text in texts)
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style="needed" if splits else "none"
        )
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.Table.from_arrays(cells, [""] * len(cells)), sink, options)
        if len(cells) == 1 and cells[0].null_count:  # Readers would skip an empty line.
            return b"".join((s or b'""') + b"\n" for s in sink.getvalue().to_pybytes().splitlines())
        return sink.getvalue()

    columns = list(map(_spellable, columns, names or range(1, len(columns) + 1)))
    if names is not None:
        first = "" if names[0].startswith(UNNAMED_INDEX) else names[0]  # As pandas writes it.
        file.write(header_line([first, *names[1:]], separator).encode())
    blocks, threads = _blocks(columns), min(8, usable_cores())
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(blocks), 4 * threads):  # A slow reader must not fill memory.
            file.writelines(pool.map(lines, blocks[start : start + 4 * threads]))


def _needs_quotes(text: Any, commas_split: bool) -> bool:
    """Whether a cell holds any locale's separator. A decimal comma is one if `commas_split`."""
    import pyarrow.compute as pc

    from .arrow import matches

    risky = text.filter(pc.match_substring_regex(text, '[",;\t\r\n]'))
    return bool(len(risky)) and (commas_split or not matches(risky, f" *({NUMBER}) *").all())


def with_whole_numbers(column: Any) -> Any:
    """Floats that are all whole as integers, since large ones would get an exponent as text."""
    import pyarrow as pa

    from .arrow import floats, from_numpy

    if not pa.types.is_floating(column.type):
        return column
    values = floats(column)
    gaps = np.isnan(values)
    if (gaps | ((values == np.rint(values)) & (abs(values) < 2**53))).all():
        return from_numpy(np.nan_to_num(values).astype(np.int64), ~gaps)
    return column.cast(pa.float32()) if column.type == pa.float16() else column


def _spellable(column: Any, name: str | int) -> Any:
    """`column`, unless text cannot say what it holds."""
    import pyarrow as pa

    kind = getattr(column, "type", pa.null())
    extension = getattr(kind, "extension_name", None)
    is_bytes = "binary" in str(kind) and not pa.types.is_nested(kind)
    if extension in (None, "arrow.uuid") and not is_bytes:
        return _in_coarsest_unit(column)
    if extension in (None, "arrow.json"):
        with contextlib.suppress(pa.ArrowInvalid):  # Some writers save text as bytes.
            return column.cast(pa.string())
    held = getattr(kind, "type_name", extension or "bytes")
    raise ValueError(
        f"the column {name!r} holds {held}, which text cannot carry; "
        "write a .parquet file, or leave the other columns out with `outputs_only`"
    )


def _in_coarsest_unit(column: Any) -> Any:
    """Times without the decimals that are zero in every row."""
    import pyarrow as pa

    kind = getattr(column, "type", pa.null())
    if pa.types.is_timestamp(kind):
        coarser = [pa.timestamp(unit, kind.tz) for unit in ("s", "ms", "us")]
    else:
        coarser = [pa.time32("s"), pa.time32("ms")] if pa.types.is_time(kind) else []
    for other in coarser:
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(other)
    return column


def _for_text(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    from .arrow import decoded, flags, from_numpy, from_strings, in_arrow, matches, only
    from .dates import durations_as_text

    column = decoded(in_arrow(column))
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return with_whole_numbers(column)
    if pa.types.is_duration(column.type):
        return durations_as_text(column)
    if pa.types.is_nested(column.type) or column.type == pa.uuid():
        texts = from_strings([str(cell) for cell in column.to_pylist()])
        column = only(texts, flags(pc.is_valid(column)))
    text = pc.cast(column, pa.string())
    formulas = matches(text, r"(?s)\s*[-+=@].+")
    if formulas.any():
        formulas &= ~matches(text, rf"\s*({NUMBER})\s*")
        guarded = pc.utf8_replace_slice(text, 0, 0, "'")
        return pc.if_else(from_numpy(formulas), guarded, text)
    return text


def header_line(names: Sequence[str], separator: str) -> str:
    """A text file's first line, with names that a spreadsheet keeps as text."""
    # A leading apostrophe keeps a spreadsheet from running the name as a formula.
    safe = ["'" + name if name.lstrip().startswith(tuple("=+-@")) else name for name in names]
    # Other locales split cells at other separators, so a name that holds one is quoted too.
    splits = any(mark in name for name in names for mark in ",;\t")
    line = io.StringIO()
    quote_all = csv.writer(line, delimiter=separator, quoting=csv.QUOTE_ALL)
    (quote_all if splits else csv.writer(line, delimiter=separator)).writerow(safe)
    return line.getvalue().removesuffix("\r\n") + "\n"
