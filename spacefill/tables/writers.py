"""Each format's writer. A column is a series, an Arrow array or a NumPy array."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from spacefill.base.checks import notice
from spacefill.base.machine import usable_cores

from .arrays import as_integers, cast_or_none, is_numeric, to_arrow, without_dictionary
from .dates import is_temporal
from .names import UNNAMED_INDEX, counted, distinct_names, header_line
from .source import is_extension_dtype
from .spelling import NUMBER

_CELLS_PER_BLOCK = 200_000
_NUMBER = f"^ *({NUMBER}) *$"


def write_columns(
    file: IO[bytes], columns: Sequence[Any], names: Sequence[str] | None, separator: str | None
) -> None:
    """Write text if there is a separator, and else Parquet."""
    if separator:
        return _write_text(file, columns, names, separator)
    named = dict(zip(distinct_names(names or [None] * len(columns)), columns, strict=True))
    # pandas's metadata brings back the dtypes that Arrow lacks.
    series = {
        name: column.array
        for name, column in named.items()
        if isinstance(column, pd.Series) and is_extension_dtype(str(column.dtype))
    }
    typed = pa.Table.from_pandas(pd.DataFrame(series), preserve_index=False)
    arrays = {name: typed[name] if name in series else to_arrow(c) for name, c in named.items()}
    write_arrow(file, pa.table(arrays, metadata=typed.schema.metadata if series else None))


def write_arrow(file: IO[bytes], table: Any) -> None:
    """Only categoricals get a dictionary. It keeps their order, but would slow other columns."""
    categorical = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    pyarrow.parquet.write_table(table, file, use_dictionary=categorical)


def _write_text(
    file: IO[bytes], columns: Sequence[Any], names: Sequence[str] | None, separator: str
) -> None:
    """Each number gets the fewest digits that read back as the same value."""
    arrays = list(map(_printable, columns, names or range(1, len(columns) + 1)))
    formulas, is_quoted = 0, False
    for index, array in enumerate(arrays):
        if array.type == pa.string():
            arrays[index], count = _guarded(array)
            formulas += count
            is_quoted = is_quoted or _needs_quotes(array, separator == "," or len(arrays) == 1)
    if formulas:
        notice(f"put an apostrophe before {counted(formulas, 'cell')}, so that no formula runs")
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if is_quoted else "none"
    )

    def lines(batch: Any) -> bytes:
        sink = pa.BufferOutputStream()
        cells = [as_integers(c) if is_numeric(c.type) else c for c in batch.columns]
        pyarrow.csv.write_csv(pa.record_batch(cells, batch.column_names), sink, options)
        if len(cells) == 1 and cells[0].null_count:  # Readers would skip an empty line.
            return b"".join((s or b'""') + b"\n" for s in bytes(sink.getvalue()).splitlines())
        return sink.getvalue()

    if names is not None:
        first = "" if names[0].startswith(UNNAMED_INDEX) else names[0]  # As pandas writes it.
        file.write(header_line([first, *names[1:]], separator).encode())
    table = pa.Table.from_arrays(arrays, [""] * len(arrays))
    batches = table.to_batches(max(100, _CELLS_PER_BLOCK // len(arrays)))
    threads = min(8, usable_cores())
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(batches), 4 * threads):  # Lines wait in memory until written.
            file.writelines(pool.map(lines, batches[start : start + 4 * threads]))


def _printable(column: Any, name: str | int) -> Any:
    """A column as numbers or as text. pandas spells dates, as Arrow gives a duration no unit."""
    array = without_dictionary(to_arrow(column))
    if is_numeric(array.type):
        return array
    if is_temporal(array.type):
        return pa.array(array.to_pandas().astype("string"), pa.string())
    if pa.types.is_nested(array.type) or array.type == pa.uuid():
        return pa.array([None if c is None else str(c) for c in array.to_pylist()], pa.string())
    is_known = getattr(array.type, "extension_name", "arrow.json") == "arrow.json"
    if is_known and (text := cast_or_none(array, pa.string())) is not None:
        return text
    fix = "write a .parquet file, or leave the other columns out with `outputs_only`"
    raise ValueError(f"the column {name!r} holds {array.type}, which text cannot carry; {fix}")


def _guarded(text: Any) -> tuple[Any, int]:
    """The cells with an apostrophe where a spreadsheet would run one, and how many those are."""
    is_formula = pc.match_substring_regex(text, r"(?s)^\s*[-+=@].")
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    return text, pc.sum(is_formula).as_py() or 0


def _needs_quotes(text: Any, commas_split: bool) -> bool:
    """Whether a cell holds any locale's separator. A decimal comma is one if `commas_split`."""
    risky = text.filter(pc.match_substring_regex(text, '[",;\t\r\n]'))
    is_number = pc.match_substring_regex(risky, _NUMBER)
    return len(risky) > 0 and (commas_split or not pc.all(is_number).as_py())
