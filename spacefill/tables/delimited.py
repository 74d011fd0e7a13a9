"""Delimited text as a source.

Arrow reads the file, in the layout that its first rows show. Python's `csv` reads those rows, and
any file that Arrow cannot: it takes cells that are aligned with spaces, and it knows line numbers.
"""

import copy
import csv
import io
import re
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import chain, filterfalse, islice, repeat, takewhile
from statistics import mode
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spacefill.base.checks import notice

from .cells import Dialect
from .layout import HEAD_ROWS, SEPARATORS, Hints, Row, filled_width, find_layout, find_separator
from .names import counted
from .source import Source
from .spelling import (
    FIRST_CELLS,
    MISSING,
    MISSING_WORDS,
    PLAIN,
    decimal_mark,
    is_missing,
    is_number,
    may_be_codes,
)

_is_comment = re.compile(r"#( (?!of )|\s*$)").match  # "# of rooms" is a name.
_has_digit = re.compile(r"\d").search
_QUOTED_WORD = re.compile(f'"(?=[^"]){MISSING}"'.encode())
_COLUMNS_FOR_DECIMAL = 100
_CELLS_PER_BATCH = 10_000


def arrow_buffer(content: Any) -> Any:
    """Bytes in Arrow's memory, as its threads can abort the process if they free Python's."""
    if isinstance(content, pa.Buffer):
        return content
    sink = pa.BufferOutputStream()
    sink.write(content)
    return sink.getvalue()


class DelimitedText:
    """A buffer of UTF-8 text, and its layout. `start` is the first line below any comments."""

    def __init__(self, content: Any, hints: Hints) -> None:
        tail = content[-1000:].to_pybytes()  # Blank lines at the end are no rows.
        self.content = content[: len(content) - len(tail) + len(tail.rstrip(b"\r\n"))]
        self.hints = hints
        above = list(takewhile(lambda s: _is_comment(s) or s.isspace(), self._lines(hints.skip)))
        self.start = hints.skip + len(above)
        self.lines = list(islice(self._lines(self.start), HEAD_ROWS))
        if "\0" in "".join(self.lines[:1]):
            raise UnicodeError("text holds no zero bytes")
        self.separator = hints.separator or find_separator(self.lines, self._head, hints)
        self.layout = find_layout(self._head(self.separator), hints)
        self.names = self.layout.names or self._names_in_comment("".join(above))
        # The rows may all end in empty cells beyond the last column.
        self.cells_per_row = max(mode(map(len, self.layout.sample)), self.layout.width)

    def source(self) -> Source:
        decimal = self.hints.decimal or self._decimal_mark()
        # Semicolons come from the locales that write a thousand as 1.000.
        doubtful = ".," if self.separator == ";" or self.hints.fitted_decimal == "," else ","
        numeric = self._plain_columns(decimal or ".") if decimal or doubtful == "," else ()
        columns = (numeric and self._read_with_arrow(numeric, decimal or ".")) or self._read_text()
        unquoted = cache(partial(self._unquoted, columns))
        dialect = Dialect((), True, decimal, doubtful, self._line, unquoted)
        return Source(self.names, columns, dialect)

    def _decimal_mark(self) -> str | None:
        """The mark that the first rows prove, in the columns whose digits all spell numbers."""
        ignored, wanted = set(self.hints.not_numbers), set(self.hints.names)
        if self.separator == "," and wanted:  # Here "1,2" is as often a list as it is a number.
            ignored |= set(self.names or ()) - wanted
        columns = zip(self.names or repeat(""), *self.layout.sample, strict=False)
        numeric = (
            cells
            for name, *cells in islice(columns, _COLUMNS_FOR_DECIMAL)
            if name not in ignored and all(map(is_number, filter(_has_digit, cells)))
        )
        # A file with another separator may be one that spacefill wrote, with decimal points.
        fitted = self.hints.fitted_decimal if self.separator == ";" else None
        return decimal_mark(chain.from_iterable(numeric)) or fitted

    def _lines(self, start: int) -> Iterator[str]:
        file = io.TextIOWrapper(pa.BufferReader(self.content), "utf-8-sig", newline="")
        return islice(file, start, None)

    def _records(self, separator: str, line: int, strict: bool) -> Iterator[tuple[int, Row]]:
        """Each record's first line, from 0, and its cells. A blank line has none."""
        start, lines = line, self._lines(line)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        limit = csv.field_size_limit(2**31 - 1)  # The limit is the process's, so it is put back.
        try:
            for cells in reader:
                yield line, cells[: filled_width(cells)] if separator == " " else cells
                line = start + reader.line_num
        except csv.Error as error:
            raise ValueError(f"line {line + 1} is malformed ({error}); check its quotes") from None
        finally:
            csv.field_size_limit(limit)

    def _head(self, separator: str) -> dict[int, Row]:
        return dict(islice(self._records(separator, self.start, strict=False), HEAD_ROWS))

    def _names_in_comment(self, comments: str) -> Row | None:
        """numpy.savetxt puts the names in the last comment above the numbers."""
        comment = comments.strip().rpartition("\n")[2][1:].strip()
        if not comment or self.hints.header is not None:
            return None
        for separator in self.separator + SEPARATORS:
            names = next(csv.reader([comment], delimiter=separator, skipinitialspace=True))
            if len(names) == self.layout.width and not all(map(is_number, names)):
                return names
        return None

    def _plain_columns(self, mark: str) -> set[int]:
        """The columns that start with plain numbers, which Arrow may parse as it reads."""
        if self.hints.parses == "nothing":
            return set()
        # Long integers stay text, so that it shows if float64 merges some.
        is_plain = re.compile(rf"(?![-+]?\d{{16}}){PLAIN[mark]}").fullmatch

        def may_parse(cells: tuple[str, ...]) -> bool:
            first = list(islice(filterfalse(is_missing, cells), FIRST_CELLS))
            is_numbers = len(first) == FIRST_CELLS and all(map(is_plain, first))
            return is_numbers and (self.hints.parses == "numbers" or not may_be_codes(first))

        columns = enumerate(zip(*self.layout.sample, strict=False))
        return {index for index, cells in columns if may_parse(cells)}

    def _read_with_arrow(self, numeric: Collection[int] = (), mark: str = ".") -> list[Any] | None:
        """The columns, or None if the file needs Python's slower reader."""
        width, line = self.layout.width, self.layout.body_line
        names = [str(index) for index in range(self.cells_per_row)]
        is_all_numbers = self.hints.parses == "numbers"
        # Arrow infers the type of a column that has none here, and so tells integers from floats.
        types = dict.fromkeys(names[width:], pa.null())
        types |= {names[index]: pa.string() for index in range(width) if index not in numeric}
        types |= {names[index]: pa.float64() for index in numeric if is_all_numbers}
        # Each thread takes a block, which costs a little per column, so wide rows get larger ones.
        block = min(max(len(self.content) // 16, 2**18), 2**22)
        block = min(max(block, 200 * max(map(len, self.lines))), 2**30)
        try:
            columns = pyarrow.csv.read_csv(
                pa.BufferReader(self.content),
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=line, block_size=block),
                # Allowing for cells of several lines is slower. If one is cut in two, Arrow raises.
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=not numeric,
                    ignore_empty_lines=width > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=["", *MISSING_WORDS] if is_all_numbers else [""],
                    true_values=[],
                    false_values=[],
                    strings_can_be_null=True,
                    decimal_point=mark,
                ),
            ).columns[:width]
        except ValueError:
            return None
        return None if self.separator == " " or any(map(self._may_be_misread, columns)) else columns

    def _may_be_misread(self, text: Any) -> bool:
        """Arrow takes a quote after a space for text, and lets a stray quote run on over rows."""
        if text.type != pa.string():
            return bool(text.type == pa.binary())  # Arrow infers this type for invalid UTF-8.
        contents = (bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)
        if not any(mark in content for content in contents for mark in b'"\r\n'):
            return False  # This is far quicker than a pattern.
        separator = re.escape(self.separator) if self.layout.width > 1 else ""
        pattern = rf'(?s)^ +"|[\r\n].*{separator}|{separator}.*[\r\n]'
        return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())

    def _read_text(self) -> list[Any]:
        if columns := self._read_with_arrow():
            return columns
        rows, batches = (cells for _, cells in self._body()), []
        while batch := list(islice(rows, 1 + _CELLS_PER_BATCH // self.layout.width)):
            batches.append([pa.array(column, pa.string()) for column in zip(*batch, strict=True)])
        return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)]

    def _body(self) -> Iterator[tuple[int, list[Any]]]:
        """Each row's line, from 1, and its cells: as many as there are columns."""
        width, separator, first = self.layout.width, self.separator, self.layout.first_line + 1
        for line, cells in self._records(separator, self.layout.body_line, strict=True):
            text, filled = separator.join(cells), filled_width(cells)
            if len(cells) != width and (_is_comment(text) or (width > 1 and not text.strip())):
                continue
            if filled and (len(cells) not in (width, self.cells_per_row) or filled > width):
                raise ValueError(
                    f"line {line + 1} has {counted(len(cells), 'cell')} and line {first} has "
                    f"{width}; correct it, set `separator`, or drop a title with `skip={first}`"
                )
            if "\n" in text and all(s.count(separator) == width - 1 for s in text.splitlines()):
                message = f"line {line + 1} opens a quote that holds what look like more rows"
                if separator == "\t":  # Many programs write such files without quoting.
                    raise ValueError(f"{message}; check its quotes")
                notice(message)
            yield line + 1, [cell or None for cell in cells[:width]] if filled else [None] * width

    def _line(self, row: int) -> int:
        return next(islice(self._body(), row, None))[0]

    def _unquoted(self, columns: list[Any]) -> list[Any]:
        """The columns, with other text in place of each quoted word for a missing value."""
        content, count = _QUOTED_WORD.subn(b'"quoted"', self.content)
        other = copy.copy(self)
        other.content = arrow_buffer(content)
        return other._read_text() if count else columns
