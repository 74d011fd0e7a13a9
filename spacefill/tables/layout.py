"""Finding the separator, the titles and the header in a file's first rows."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise, zip_longest
from statistics import mode
from typing import NamedTuple

from .names import counted
from .spelling import is_number, read_number

HEAD_ROWS = 60  # These settle the layout, and every later row is held to it.
SEPARATORS = "\t;|, "  # The later ones also turn up inside cells, so they lose ties.
# A number, even a damaged one, or a missing value. Any other cell above numbers is a name.
_is_value = re.compile(r"\W*\d.*|(?!#$)\W*(n/?a|nan|null|none|inf)?|#\S+[!?]", re.I).fullmatch
_is_year = re.compile(r"(19|20)\d\d").fullmatch

Row = list[str]


class Hints(NamedTuple):
    """What the caller says of a file."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    encoding: str | None = None
    sheet: str | int | None = None
    names: Collection[str] = ()  # A row that has all of these is the header.
    not_numbers: Collection[str | None] = ()  # These columns say nothing of the decimal mark.
    fitted_decimal: str | None = None  # The decimal mark of the file that a schema came from.
    # What the reader may parse as it goes, since its spelling is not needed: all "numbers", only
    # the "measurements" that cannot be codes or dates, or "nothing".
    parses: str = "numbers"


class Layout(NamedTuple):
    """Lines count from 0. `sample` has the first rows of data, which may end in empty cells."""

    names: Row | None
    width: int
    first_line: int  # Of the header, or else of the first row.
    body_line: int
    sample: list[Row]


def filled_width(cells: Row) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def find_separator(
    lines: Sequence[str], split: Callable[[str], dict[int, Row]], hints: Hints
) -> str:
    """The one that gives most rows of equal length, and then the largest share of numbers."""

    def score(separator: str) -> tuple[int, float]:
        rows = list(filter(filled_width, split(separator).values()))[::-1] or [[""]]
        length = mode(map(len, rows))
        even = [row for row in rows if len(row) == length]
        cells = [cell.strip() for row in even[:3] for cell in row[:50]]
        share = sum(map(bool, map(is_number, cells))) / len(cells)
        # Text has spaces too, so they must set off numbers.
        has_numbers = share == 1 or (share > 0 and len(rows) > 1)
        is_possible = length > 1 and (has_numbers or separator != " ")
        return (len(even), share) if is_possible else (0, 0)

    found = [separator for separator in SEPARATORS if any(separator in line for line in lines)]
    scores = {separator: score(separator) for separator in found} or {",": (0, 0)}
    best = max(scores, key=scores.__getitem__) if any(map(any, scores.values())) else ","
    # A file with one column is split at tabs, which leaves each line whole.
    return "\t" if best in ", " and _is_one_column(lines, best, hints.decimal) else best


def _is_one_column(lines: Sequence[str], separator: str, decimal: str | None) -> bool:
    """Whether `separator` is really a part of the numbers in a single column, as in 1,5."""
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    # "a,b" names two columns, but "Mass, kg" may well name one.
    if not is_number(first) and re.search(r",\S" if separator == "," else " ", first):
        return False
    texts = [first, *rest] if is_number(first) else rest
    numbers = list(filter(is_number, texts))
    doubtful = [text for text in numbers if separator in text]
    if not doubtful or 2 * len(numbers) <= len(texts):
        return False
    if decimal is None:
        raise ValueError(
            f"{doubtful[0]!r} could be one number or several; use `separator={separator!r}` "
            "for several, or for one `decimal=','` or `decimal='.'`"
        )
    return any(read_number(text, decimal) < math.inf for text in doubtful)


def find_layout(rows_by_line: dict[int, Row], hints: Hints) -> Layout:
    """Settle what the caller left open, or say how to."""
    lines = [line for line, row in rows_by_line.items() if filled_width(row)]
    rows = [[cell.strip() for cell in rows_by_line[line]] for line in lines]
    if not rows:
        raise ValueError("has no rows")
    titles = 0 if hints.header is False else _count_titles(rows)
    line, (first, *below) = lines[titles], rows[titles:]
    is_header = _is_header(first, below, hints.names) if hints.header is None else hints.header
    if is_header is None:
        raise ValueError(
            f"line {line + 1} ({', '.join(first)[:40]!r}) could be column names or data; "
            f"say which with `header=True` or `header=False`, or drop it with `skip={line + 1}`"
        )
    if is_header and not below:
        raise ValueError("has a header and no rows")
    # A separator at the end of every line does not add a column.
    width = max(map(filled_width, [first, *below]))
    if is_header and len(below) > 1 and len(first) < min(width, *map(len, below)):
        raise ValueError(
            f"the header on line {line + 1} is {counted(width - len(first), 'name')} short; add "
            f"what is missing (for row labels, in front), or `skip={line + 1}` and `header=False`"
        )
    width = min(width, len(first))
    if is_header:
        body_line = min(number for number in rows_by_line if number > line)
        return Layout(first[:width], width, line, body_line, below)
    return Layout(None, width, line, line, [first, *below])


def _count_titles(rows: list[Row]) -> int:
    """Count the short rows above a header. With no header below, they might be damaged data."""
    width = mode(map(filled_width, reversed(rows)))
    for count, row in enumerate(rows):
        if filled_width(row) >= width or is_number(row[0]):
            return count if count and _is_header(row, rows[count + 1 :]) else 0
    return 0


def _is_header(first: Row, below: list[Row], known_names: Collection[str] = ()) -> bool | None:
    """Whether `first` names the columns below it, or None if that is unclear."""
    if known_names and set(known_names) <= set(first):
        # Names such as 0 and 1 prove nothing above rows of whole numbers.
        is_alike = _is_whole(first) and any(map(_is_whole, below))
        return None if is_alike else True
    if not below:
        return not any(map(is_number, first))
    columns = list(zip_longest(*below, fillvalue=""))[: len(first)]
    numeric = [index for index, column in enumerate(columns) if any(map(is_number, column))]
    if not numeric and not any(map(is_number, first)):
        return _is_unlike_its_columns(first, columns)
    cells = [first[index] for index in numeric] or first
    if not all(map(_is_value, cells)):
        return None if any(map(is_number, cells)) else True
    if len(first) > 1 and first == ["", *map(str, range(len(first) - 1))]:
        return True  # pandas, with its index and default labels.
    numbers_below = zip(*(columns[index] for index in numeric), strict=True)
    return _is_whole(cells) and _are_numbered_names(cells, list(numbers_below))


def _is_whole(cells: Sequence[str]) -> bool:
    return all(cell.isdecimal() and len(cell) < 10 for cell in cells)


def _are_numbered_names(cells: Row, below: Sequence[Sequence[str]]) -> bool | None:
    """Rising whole numbers can be names: 0, 1, 2, or years, or wavelengths above measurements."""
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    is_rising, is_alike = min(steps, default=0) > 0, any(map(_is_whole, below))
    if is_rising and all(map(_is_year, cells)):
        is_unlike = not is_alike or (len(cells) > 2 and len(steps) == 1)
        return True if is_unlike and not any(all(map(_is_year, row)) for row in below) else None
    is_count = cells == list(map(str, range(len(cells))))
    return None if is_count or (is_rising and not is_alike) else False


def _is_unlike_its_columns(first: Row, columns: Sequence[Sequence[str]]) -> bool | None:
    """Above labels and dates, a name is a cell that neither recurs nor looks like a date."""
    alike = [
        cell in column or (cell[0].isdigit() and column[0][:1].isdigit())
        for cell, column in zip(first, columns, strict=False)
        if cell
    ]
    if 2 * sum(alike) > len(alike):
        return False
    return None if any(alike) else True
