"""Delimited text as a source. Arrow parses it, in the layout that its first lines show."""

import contextlib
import csv
import io
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import mode
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spacefill.base.checks import notice, whole

from .arrow import may_hold
from .layout import HEAD_LINES, Layout, find_layout
from .records import are_rows, filled_width, records
from .source import Source
from .spelling import DOUBTFUL, GAP, GAPS, OTHER_MARK, PLAIN, is_number

_FEWEST_HEAD_LINES, _HEAD_CHARACTERS = 20, 100_000  # Long lines make a shorter head.
_MOST_LINES_IN_A_CELL = 50_000  # A quote that stays open for longer is a stray.
_CELLS_PER_BATCH = 5000
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
# These stay text at first, so that it shows if float64 cannot tell them apart.
_is_long_integer = re.compile(r"[-+]?\d{16,}").fullmatch


@dataclass
class DelimitedText:
    """A file's path or content, and what the caller says of it."""

    content: str | os.PathLike[str] | bytes
    known_names: Collection[str] = ()
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        self.separator = _SEPARATOR_WORDS.get(self.separator or "", self.separator)
        if self.separator and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"separator must be one character, tab or space; got {self.separator!r}"
            )

    @cached_property
    def layout(self) -> Layout:
        skip = whole("skip", self.skip or 0, 0)
        with self._lines() as lines:
            skipped = ["" for _ in islice(lines, skip)]
            head = list(islice(lines, _FEWEST_HEAD_LINES))
            if sum(map(len, head)) < _HEAD_CHARACTERS:
                head += islice(lines, HEAD_LINES - len(head))
            if "".join(head).count('"') % 2:
                head += _rest_of_cell(lines)
        if "\0" in "".join(head[:1]):
            raise UnicodeError("text holds no zero bytes")
        options = self.separator, self.decimal, self.header, self.known_names
        return find_layout(skipped + head, *options)

    def source(self, as_text: str) -> Source:
        """The columns, with plain numbers parsed on the way.

        `as_text` says which to leave as they are spelled: "none", "whole" numbers, or "all".
        """
        layout = self.layout
        # Semicolons come from the locales that write a thousand as 1.000.
        usual = None if layout.separator == ";" else "."
        mark, numeric = (None, set[int]()) if as_text == "all" else self._plain_columns(usual)
        if as_text == "whole":
            rows = [row for row in layout.sample if len(row) >= layout.width]
            numeric = {index for index in numeric if any(str(mark) in row[index] for row in rows)}
        if columns := self._read(numeric, mark) if numeric else None:
            usual = mark  # The columns that are still text are held to it.
        columns = columns or self._read() or self._read_tidied()
        return Source(
            layout.names, columns, self._locate, self.decimal, usual, layout.first_line + 1
        )

    @contextlib.contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        with io.TextIOWrapper(self._bytes(), self.encoding or "utf-8", newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file

    def _bytes(self) -> Any:
        return (
            io.BytesIO(self.content)
            if isinstance(self.content, bytes)
            else open(self.content, "rb")
        )

    def _plain_columns(self, usual: str | None) -> tuple[str | None, set[int]]:
        """The decimal mark and the columns of numbers, if the sample leaves no doubt of them."""
        rows = [row for row in self.layout.sample[:30] if len(row) >= self.layout.width]
        columns = enumerate(islice(zip(*rows, strict=False), self.layout.width))
        numeric = {index: cells for index, cells in columns if any(map(is_number, cells))}
        spelled = {cell for cells in numeric.values() for cell in cells}
        for mark in self.decimal or OTHER_MARK:
            proofs = (mark in cell and not re.fullmatch(DOUBTFUL[mark], cell) for cell in spelled)
            plain = re.compile(f"{PLAIN[mark]}|{GAP}").fullmatch
            if (mark in (self.decimal, usual) or any(proofs)) and all(map(plain, spelled)):
                return mark, {i for i in numeric if not any(map(_is_long_integer, numeric[i]))}
        return None, set()

    def _read(self, numeric: Collection[int] = (), mark: str | None = None) -> list[Any] | None:
        """The columns, or None if the file needs a closer look."""
        layout, content = self.layout, self.content
        extra = max(0, mode(map(len, layout.sample)) - layout.width)
        types = [pa.float64() if i in numeric else pa.string() for i in range(layout.width)]
        stream = (
            pa.BufferReader(content)
            if isinstance(content, bytes)
            else pa.OSFile(os.fspath(content))
        )
        try:
            with stream:
                columns = _parse(
                    stream, types + [pa.null()] * extra, layout.separator, mark or ".",
                    self._line_bytes(),
                    skip_rows=layout.body_line, encoding=self.encoding or "utf8",
                ).columns[: layout.width]  # fmt: skip
        except ValueError:
            return None
        # Arrow takes a stray quote to run on over rows, and a quote after a space as text.
        suspect = rf'(?s)^ +"|[\r\n].*{re.escape(layout.separator)}|[\r\n]$'
        texts = (c for c in columns if c.type == pa.string() and may_hold(c, b'"\r\n'))
        if any(pc.any(pc.match_substring_regex(text, suspect)).as_py() for text in texts):
            return None
        if not len(columns[0]) or (layout.width == 1 and not columns[0][-1].as_py()):
            return None  # Blank lines at the end are no rows.
        return columns

    def _read_tidied(self) -> list[Any]:
        """The columns of a file with aligned cells, stray quotes or rows of uneven length."""
        rows, parts = (cells for _, cells in self._body(warn=True)), []
        types, line_bytes = [pa.string()] * self.layout.width, self._line_bytes()
        while batch := list(islice(rows, max(100, _CELLS_PER_BATCH // len(types)))):
            tidy = io.StringIO()
            csv.writer(tidy).writerows(batch)
            size = max(line_bytes, tidy.tell() // 50)
            parts.append(_parse(pa.BufferReader(tidy.getvalue().encode()), types, ",", ".", size))
        return pa.concat_tables(parts).columns

    def _line_bytes(self) -> int:
        return max(sum(map(len, row)) + len(row) for row in self.layout.sample)

    def _body(self, warn: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row's line, from 1, and its cells: as many as there are columns."""
        layout, blanks = self.layout, []
        width, usual_length = layout.width, mode(map(len, layout.sample))
        # An extra cell might come from a separator in a text, which would shift the numbers.
        has_text = not all(is_number(cell) for row in layout.sample for cell in row[:width] if cell)
        with self._lines() as lines:
            for line, cells in records(islice(lines, layout.body_line, None), layout.separator):
                line += layout.body_line + 1
                if not cells:
                    blanks += [(line, [""])] * (width == 1)  # A gap, if a row follows.
                    continue
                if len(cells) != width:
                    filled = filled_width(cells)
                    if cells[0] == "#" or cells[0].startswith("# "):
                        continue
                    shifted = has_text and len(cells) != usual_length and layout.separator != " "
                    if filled and (len(cells) < width or filled > width or shifted):
                        raise self._ragged(line, len(cells))
                    cells = cells[:width] if filled else [""] * width
                if warn and "\n" in "".join(cells):
                    _warn_of_swallowed_rows(line, cells, layout.separator)
                yield from blanks
                blanks.clear()
                yield line, cells

    def _locate(self, row: int) -> str:
        with contextlib.closing(self._body()) as rows:  # type: ignore[type-var]
            return f"line {next(islice(rows, row, None))[0]}"

    def _ragged(self, line: int, length: int) -> ValueError:
        layout, fix = self.layout, "correct the row"
        first, width = layout.first_line + 1, layout.width
        if line <= first + 1 or width == 1:
            fix += f", set `separator`, or drop a title with `skip={first}`"
        return ValueError(
            f"line {line} has {length} cell{'s' * (length != 1)} and line {first} has {width}, "
            f"split at {layout.separator!r} (see column {min(length, width) + 1}); {fix}"
        )


def _rest_of_cell(lines: Iterator[str]) -> list[str]:
    """The lines up to the quote that closes an open one, if there is one."""
    rest = []
    for line in islice(lines, _MOST_LINES_IN_A_CELL):
        rest.append(line)
        if line.count('"') % 2:
            return rest
    return []


def _warn_of_swallowed_rows(line: int, cells: list[str], separator: str) -> None:
    if are_rows(separator.join(cells).splitlines(), separator):
        notice(f"line {line} opens a quote that holds what look like more rows; it is read as text")


def _parse(
    stream: Any, types: list[Any], separator: str, mark: str, line_bytes: int, **reading: Any
) -> Any:
    names = list(map(str, range(len(types))))
    block = min(max(2**20, 200 * line_bytes), 2**30)  # Each block costs a little for each column.
    # Looking for cells of several lines costs a third more. Without it they parse or raise.
    multiline = pa.float64() not in types
    return pyarrow.csv.read_csv(
        stream,
        pyarrow.csv.ReadOptions(column_names=names, block_size=block, **reading),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=multiline, ignore_empty_lines=len(types) > 1
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=GAPS, decimal_point=mark
        ),
    )
