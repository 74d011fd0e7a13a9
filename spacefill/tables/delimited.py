"""Numbers from delimited text. `csv` splits it; this module checks what comes out."""

import csv
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from statistics import mode
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from spacefill.base.checks import choice, whole

_HEAD_ROWS = 100  # these settle the layout, and every later row is held to it
_SEPARATORS = "\t;|, "  # the later ones also turn up inside cells, so they lose ties
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_OTHER_MARK = {".": ",", ",": "."}

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.I)
# What a damaged or missing value looks like, and so what is no evidence of a header.
_BAD_VALUE = re.compile(r"\W*([OIl][.,])?\d.*|\W*(n/?a|nan|null|none|inf|infinity)?|#\S+[!?]", re.I)
_DECIMAL_OR_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, '\xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. '\xa0\u202f]\d{3})+(,\d*)?"),
}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")


class DelimitedText:
    """An open text file, with its separator, header and width settled."""

    def __init__(
        self,
        file: TextIO,
        separator: str | None,
        decimal: str | None,
        header: bool | None,
        skip: int | None,
        known_names: Sequence[str],
    ) -> None:
        self.file = file
        self.skip = 0 if skip is None else whole("skip", skip, 0)
        self.decimal = None if decimal is None else choice("decimal", decimal, _OTHER_MARK)
        self.separator = _SEPARATOR_WORDS.get(separator or "", separator) or self._sniff()
        if len(self.separator) != 1 or self.separator in '"\r\n':
            raise ValueError(f"separator must be one character, tab or space; got {separator!r}")

        lines, head = self._head()
        titles = _count_titles(head) if header is not False else 0
        self.first_line, (first, *below) = lines[titles], head[titles:]
        if header is None:
            header = _is_header(first, below)
            if not header and known_names and set(known_names) <= set(first):
                # Names such as 0 and 1 prove nothing above rows of whole numbers.
                lookalike = any(all(map(str.isdecimal, row)) for row in below)
                header = None if lookalike and all(map(str.isdecimal, first)) else True
        if separator is None and self._splits_numbers(lines[titles:], bool(header)):
            self.separator = ";"  # leaves each line whole
            first, *below = self._head()[1][titles:]
        if header is None:
            raise ValueError(
                f"line {self.first_line} ({_shown(self.separator.join(first))}) could be column "
                "names or data; say which with --header or --no-header, or drop it with --skip"
            )
        self.body = below if header else [first, *below]
        if not self.body:
            raise ValueError("has a header and no rows of numbers")
        # A separator at the end of every line does not add a column.
        self.width = max(1, min(len(first), max(map(_filled_width, [first, *below]))))
        self.names = tuple(first[: self.width]) if header else None
        self.body_line = lines[titles + bool(header)]

    def default_columns(self) -> list[int]:
        """Every column but an unnamed first one of row labels, as pandas and R write it."""
        columns = list(range(self.width))
        if not self.names:
            return columns
        labels = all(row[0].isdecimal() or not _NUMBER.fullmatch(row[0]) for row in self.body)
        if not self.names[0] and labels and self.width > 1:
            del columns[0]
        for column in columns:
            if not self.names[column]:
                raise ValueError(
                    f"line {self.first_line} gives column {column + 1} no name; name it, pick "
                    f"columns with --columns, or drop a title with --skip {self.first_line}"
                )
        return columns

    def read(self, columns: list[int]) -> NDArray[np.float64]:
        """The numbers in `columns`, from every row."""
        decimal = self.decimal or self._decimal_mark(columns)
        rows = self._read_plain(columns, decimal)
        return self._read_row_by_row(columns, decimal) if rows is None else rows

    def _read_plain(self, columns: list[int], decimal: str) -> NDArray[np.float64] | None:
        """The fast path, for a body of bare numbers only; None for anything else."""
        lines: Iterator[str] = islice(self._lines(), self.body_line - self.skip - 1, None)
        if decimal == ",":
            if self.separator == ",":
                return None
            # A point must not pass for the decimal mark here.
            lines = (line.replace(".", "?").replace(",", ".") for line in lines)
        try:
            rows = np.loadtxt(lines, delimiter=self.separator, comments=None, ndmin=2)
        except ValueError:
            return None
        if rows.shape[1] != self.width:
            return None
        if columns != list(range(self.width)):
            rows = rows.take(columns, axis=1)
        return rows if np.isfinite(rows).all() else None

    def _read_row_by_row(self, columns: list[int], decimal: str) -> NDArray[np.float64]:
        other_mark = _OTHER_MARK[decimal]
        values = array("d")
        for line, cells in self._picked_cells(columns):
            # This runs for every row, so it only tells a plain row from one that needs a look.
            text = "".join(cells)
            plain = other_mark not in text and "_" not in text
            try:
                dotted = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
                numbers = list(map(float, dotted))
            except ValueError:
                plain = False
            if not (plain and math.isfinite(sum(numbers))):
                pairs = zip(cells, columns, strict=True)
                numbers = [self._number(cell, decimal, line, column) for cell, column in pairs]
            values.fromlist(numbers)
        return np.frombuffer(values).reshape(-1, len(columns))

    def _lines(self) -> Iterator[str]:
        self.file.seek(0)
        if self.file.read(1) != "\ufeff":
            self.file.seek(0)
        return (line.lstrip(" ") for line in islice(self.file, self.skip, None))

    def _sniff(self) -> str:
        # The sniffer gives up on a sample with a title or a ragged row, so it sees single lines.
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)

        def separator_of(line: str) -> str:
            try:
                return sniffer.sniff(line.strip(" \r\n")[:500], _SEPARATORS).delimiter
            except csv.Error:
                return ","  # one column

        lines = list(islice(filter(str.strip, self._lines()), 30))
        return mode(map(separator_of, reversed(lines))) if lines else ","

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the line on which it starts."""
        reader = csv.reader(
            self._lines(), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        line = self.skip + 1
        try:
            for row in reader:
                # A lone "" is how a one-column table spells a missing value.
                if (row and row[0].strip()) or "".join(row).strip() or row == [""]:
                    yield line, row
                line = self.skip + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"line {line} cannot be split ({error}); check its quotes") from None

    def _head(self) -> tuple[list[int], list[list[str]]]:
        records = list(islice(self._records(), _HEAD_ROWS))
        if not records:
            raise ValueError("has no rows" + (f" after line {self.skip}" if self.skip else ""))
        if "\0" in "".join(records[0][1]):
            raise UnicodeError("text holds no zero bytes")
        return [line for line, _ in records], [[c.strip() for c in row] for _, row in records]

    def _splits_numbers(self, lines: list[int], header: bool) -> bool:
        """Whether the sniffed separator is part of the numbers in a single column."""
        if self.separator not in ", ":
            return False
        written = list(islice(self._lines(), lines[-1] - self.skip))
        texts = [written[line - self.skip - 1].strip().rstrip(",") for line in lines]
        # "a,b" names two columns, but "Mass, kg" may well name one.
        if header and re.search(r",\S", texts.pop(0)):
            return False
        spellings = (_DECIMAL_COMMA, *_GROUPED.values())
        unsplit = [t for t in texts if any(s.fullmatch(t) for s in spellings)]
        # A majority, so that one damaged row does not decide it.
        if 2 * len(unsplit) <= len(texts) or not any(self.separator in t for t in unsplit):
            return False
        if self.decimal is None:
            raise ValueError(
                f"{_shown(max(unsplit, key=len))} could be one number or several; use "
                f"--separator {self.separator!r} for several, or for one --decimal ',' or '.'"
            )
        spellings = (_DECIMAL_COMMA, _GROUPED[","]) if self.decimal == "," else (_GROUPED["."],)
        return any(s.fullmatch(text) for s in spellings for text in unsplit)

    def _picked_cells(self, columns: list[int]) -> Iterator[tuple[int, list[str]]]:
        width = self.width
        usual_length = mode(map(len, self.body))
        everything = columns == list(range(width))
        for line, row in self._records():
            if line < self.body_line:
                continue
            if len(row) != width:
                # A stray separator could shift a wrong cell into a picked column unnoticed.
                unshifted = len(row) == usual_length or len(columns) == width
                if len(row) < width or _filled_width(row) > width or not unshifted:
                    raise self._ragged(line, len(row))
                del row[width:]
            yield line, row if everything else [row[column] for column in columns]

    def _ragged(self, line: int, length: int) -> ValueError:
        fix = "correct the row"
        if line <= self.body_line or self.width == 1:
            fix += f", set --separator, or drop a title with --skip {self.first_line}"
        return ValueError(
            f"line {line} has {length} cell{'s' * (length != 1)} and line {self.first_line} has "
            f"{self.width}, split at {self.separator!r} (see column {min(length, self.width) + 1})"
            f"; {fix}"
        )

    def _decimal_mark(self, columns: list[int]) -> str:
        """The mark in the first number that can be read in only one way."""
        doubt = None
        for line, cells in self._picked_cells(columns):
            text = "".join(cells)
            if "." not in text and "," not in text:
                continue
            for cell, column in zip(map(str.strip, cells), columns, strict=True):
                if cell.count(".") + cell.count(",") != 1 or not _NUMBER.fullmatch(cell):
                    continue
                mark = "." if "." in cell else ","
                # Semicolons come from the locales that write a thousand as 1.000.
                trusted = mark == "." and self.separator != ";"
                if trusted or not _DECIMAL_OR_THOUSANDS.fullmatch(cell):
                    return mark
                doubt = doubt or f"{self._place(line, column)}: the {mark!r} in {cell!r}"
        if doubt:
            raise ValueError(
                f"{doubt} could mark decimals or thousands; "
                "give the decimal mark with --decimal ',' or --decimal '.'"
            )
        return "."

    def _number(self, cell: str, decimal: str, line: int, column: int) -> float:
        text = cell.strip().replace("−", "-")
        if self.decimal and _GROUPED[decimal].fullmatch(text):
            text = re.sub(f"[^-0-9{decimal}]", "", text)
        try:
            foreign = _OTHER_MARK[decimal] in text or "_" in text  # float() accepts 1_000
            value = None if foreign else float(text.replace(",", "."))
        except ValueError:
            value = None
        if value is not None and math.isfinite(value):
            return value
        fix = "correct it, or leave the column out with --columns"
        if not text:
            fault = "the cell is empty"
        elif value is not None:
            fault = f"{_shown(cell)} is not finite"
        elif any(grouped.fullmatch(text) for grouped in _GROUPED.values()) and not self.decimal:
            fault = f"{_shown(cell)} seems to group thousands"
            fix = "if so, give the decimal mark with --decimal ',' or --decimal '.'"
        elif _NUMBER.fullmatch(text):
            fault = f"{_shown(cell)} is not a number with the decimal mark {decimal!r}"
        else:
            fault = f"{_shown(cell)} is not a number"
        if line == self.body_line and value is None and not _NUMBER.fullmatch(text):
            fix += "; if the layout is misread, see --header, --skip and --separator"
        raise ValueError(f"{self._place(line, column)}: {fault}; {fix}")

    def _place(self, line: int, column: int) -> str:
        name = f" ({_shown(self.names[column])})" if self.names else ""
        return f"line {line}, column {column + 1}{name}"


def _count_titles(head: list[list[str]]) -> int:
    """Count short lines above a header. With no header below, they might be damaged data."""
    width = mode(map(_filled_width, reversed(head)))
    for count, row in enumerate(head):
        if _filled_width(row) >= width or _NUMBER.fullmatch(row[0]):
            return count if count and _is_header(row, head[count + 1 :]) else 0
    return 0


def _is_header(first: list[str], below: list[list[str]]) -> bool | None:
    """Whether `first` names the columns of numbers below it; None if that is unclear."""
    numeric = [
        column
        for column in range(len(first))
        if any(column < len(row) and _NUMBER.fullmatch(row[column]) for row in below)
    ]
    cells = [first[column] for column in numeric] or first
    if not all(_BAD_VALUE.fullmatch(cell) for cell in cells):
        return None if any(_NUMBER.fullmatch(cell) for cell in cells) else True
    if len(first) > 1 and first == ["", *map(str, range(len(first) - 1))]:
        return True  # pandas, with its index and default names
    if not below or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    # Whole numbers can be names too: 0, 1, 2, or years, or wavelengths above measurements.
    labels = list(map(int, cells))
    if labels == list(range(len(labels))):
        return None
    rising = len(labels) > 1 and all(a < b for a, b in pairwise(labels))
    years = labels[0] >= 1900 and labels[-1] <= 2100
    alike = any(all(row[c].isdecimal() for c in numeric if c < len(row)) for row in below)
    return None if rising and (years or not alike) else False


def _filled_width(row: list[str]) -> int:
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def _shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")
