"""From a text table's first lines to its layout. Nothing here reads a file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import mode

from .records import filled_width, records
from .spelling import GROUPED, OTHER_MARK, is_number, shown

SEPARATORS = "\t;|, "  # The later ones also turn up inside cells, so they lose ties.
# What a damaged or missing value looks like, and so what is no evidence of a header.
_BAD_VALUE = re.compile(
    r"\W*([OIl][.,])?\d.*|(?!#$)\W*(n/?a|nan|null|none|inf|infinity)?|#\S+[!?]", re.I
)
_DECIMAL_COMMA = r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?"
_COMMENT = re.compile(r"#(?! of )(\s|$)")  # "# of rooms" is a name.
_YEAR = re.compile(r"(18|19|20|21)\d\d")
_CELLS_TO_WEIGH = 50
HEAD_LINES = 200  # These settle the layout, and every later row is held to it.

Rows = list[list[str]]


@dataclass(frozen=True)
class Layout:
    """Lines count from 0. `sample` has the first rows, which may end in empty cells."""

    separator: str
    names: tuple[str, ...] | None
    width: int
    first_line: int  # Of the header, or else of the first row.
    body_line: int
    sample: Rows


def find_layout(
    lines: Sequence[str],
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    known_names: Collection[str] = (),
) -> Layout:
    """Settle what the caller left open, or say how to."""
    mark = separator or _separator([line for line in lines if not _COMMENT.match(line)])
    lines, comment = _without_comments(lines, mark)
    starts, rows = _head(lines, mark)
    labelled = header is not False and _has_row_labels(rows, [lines[i] for i in starts], mark)
    titles = 0 if header is False or labelled else _count_titles(rows)
    start, (first, *below) = starts[titles], rows[titles:]
    if labelled:
        first = ["", *first]
    named = _is_header(first, below, known_names) if header is None else header
    texts = [lines[line] for line in starts[titles:]]
    if separator is None and _splits_numbers(texts, mark, bool(named), decimal):
        mark = ";"  # This leaves each line whole.
        first, *below = _head(lines, mark)[1][titles:]
    if named is None:
        raise ValueError(
            f"line {start + 1} ({shown(mark.join(first))}) could be column names or data; "
            f"say which with `header=True` or `header=False`, or drop it with `skip={start + 1}`"
        )
    if named and not below:
        raise ValueError("has a header and no rows of numbers")
    shortest = min(map(len, below), default=0)
    if named and len(below) > 1 and shortest > len(first) and _is_filled_past(below, len(first)):
        missing = "one name" if shortest == len(first) + 1 else f"{shortest - len(first)} names"
        raise ValueError(
            f"the header on line {start + 1} is {missing} short, with {len(first)} for rows of "
            f"{shortest} cells; add what is missing (for row labels, an empty name in front), or "
            f"read without names with `skip={start + 1}` and `header=False`"
        )
    # A separator at the end of every line does not add a column.
    width = max(1, min(len(first), max(map(filled_width, [first, *below]))))
    if named:
        body = next(line for line, _ in records(lines, mark) if line > start)
        return Layout(mark, tuple(first[:width]), width, start, body, below)
    body = start if titles else next(i for i, line in enumerate(lines) if line.strip())
    names = _comment_names(comment, mark, width) if header is None else None
    return Layout(mark, names, width, start, body, [first, *below])


def _without_comments(lines: Sequence[str], separator: str) -> tuple[list[str], str]:
    """The lines with their leading comments blanked, and the last of those."""
    kept, comment = list(lines), ""
    for index, line in enumerate(lines):
        if _COMMENT.match(line):
            own, *below = _head(lines[index : index + 5], separator)[1]
            alone = below and own[0] == "#" and below[0][0] != "#"
            if alone and filled_width(own) == filled_width(below[-1]) > 1:
                break  # A header whose first column is named #.
            kept[index], comment = "", line[1:].strip()
        elif line.strip():
            break
    return kept, comment


def _head(lines: Sequence[str], separator: str) -> tuple[list[int], Rows]:
    filled = [(line, row) for line, row in records(lines, separator) if filled_width(row)]
    if not filled:
        raise ValueError("has no rows")
    return [line for line, _ in filled], [[cell.strip() for cell in row] for _, row in filled]


def _separator(lines: Sequence[str]) -> str:
    """The one that finds most digits in numbers, in rows as wide as the line above them."""

    def score(separator: str) -> tuple[float, int]:
        found = (row for _, row in records(lines, separator) if filled_width(row))
        rows = list(islice(found, 40)) or [[]]
        length, width = (mode(map(size, reversed(rows))) for size in (len, filled_width))
        fits = [filled_width(row) == width or len(row) == length for row in rows]
        weight, digits = 1.0, 0.0
        if (width if separator == " " else length) < 2:
            return 0, False
        for index, row in enumerate(rows):
            cells = [cell.strip() for cell in row[:_CELLS_TO_WEIGH] if fits[index]]
            count = sum(map(str.isdigit, "".join(filter(is_number, cells))))
            if count and not digits and not fits[max(index - 1, 0)]:
                weight = 0.1
            words = "".join(cell for cell in cells if not is_number(cell))
            digits += count / 10 if separator == " " and re.search("[\t;|,]", words) else count
        return weight * digits, separator != " " and fits[0]

    scores = {mark: score(mark) for mark in SEPARATORS if any(mark in line for line in lines)}
    return max(scores, key=scores.__getitem__) if any(map(any, scores.values())) else ","


def _is_filled_past(rows: Rows, width: int) -> bool:
    return any(filled_width(row) > width for row in rows)


def _has_row_labels(rows: Rows, lines: Sequence[str], separator: str) -> bool:
    """R's `write.table` gives the header no cell above the row labels, which it quotes or counts.

    Any other header that is one short might lack any of its names.
    """
    first, *below = rows
    if len(below) < 2 or any(map(is_number, first)) or not any(map(is_number, below[0][1:])):
        return False
    labels = [row[0] for row in below]
    counted = labels == [str(i + 1) for i in range(len(below))]
    distinct = len(set(labels)) == len(labels) and len(first) > 1
    # Other programs quote every cell, or none that does not need it.
    quoted = all(line.startswith('"') for line in lines) and any(
        is_number(cell.strip()) for cell in lines[1].split(separator)
    )
    return (
        all(len(row) == len(first) + 1 for row in below)
        and _is_filled_past(below, len(first))
        and ((quoted and (counted or distinct)) or (counted and separator in " \t"))
    )


def _comment_names(comment: str, separator: str, width: int) -> tuple[str, ...] | None:
    """The names in the last comment above the numbers, where `numpy.savetxt` puts them."""
    for mark in separator + SEPARATORS if comment else "":
        names = tuple(cell.strip() for _, row in records([comment], mark) for cell in row)
        if len(names) == width and not all(map(is_number, names)):
            return names
    return None


def _count_titles(rows: Rows) -> int:
    """Count short lines above a header. With no header below, they might be damaged data."""
    width = mode(map(filled_width, reversed(rows)))
    for count, row in enumerate(rows):
        if filled_width(row) >= width or is_number(row[0]):
            return count if count and _is_header(row, rows[count + 1 :]) else 0
    return 0


def _is_header(first: list[str], below: Rows, known_names: Collection[str] = ()) -> bool | None:
    """Whether `first` names the columns of numbers below it; None if that is unclear."""
    if known_names and set(known_names) <= set(first):
        # Names such as 0 and 1 prove nothing above rows of whole numbers.
        lookalike = any(all(map(str.isdecimal, row)) for row in below)
        return None if lookalike and all(map(str.isdecimal, first)) else True
    if not below and any(map(is_number, first)):
        return False  # As a header, it would have no rows.
    numeric = [c for c in range(len(first)) if any(c < len(r) and is_number(r[c]) for r in below)]
    if below and not numeric and not any(map(is_number, first)):
        return _names_text(first, below)
    cells = [first[column] for column in numeric] or first
    if not all(_BAD_VALUE.fullmatch(cell) for cell in cells):
        return None if any(map(is_number, cells)) else True
    if len(first) > 1 and first == ["", *map(str, range(len(first) - 1))]:
        return True  # pandas, with its index and default names.
    if not below or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    # Whole numbers can be names too: 0, 1, 2, or years, or wavelengths above measurements.
    labels = list(map(int, cells))
    if labels == list(range(len(labels))):
        return None
    rising = len(labels) > 1 and all(a < b for a, b in pairwise(labels))
    years = labels[0] >= 1900 and labels[-1] <= 2100
    alike = any(all(row[c].isdecimal() for c in numeric if c < len(row)) for row in below)
    in_steps = len(labels) > 2 and len({b - a for a, b in pairwise(labels)}) == 1
    dated = any(all(_YEAR.fullmatch(row[c]) for c in numeric if c < len(row)) for row in below)
    if rising and years and len(first) > 2 and (not alike or (in_steps and not dated)):
        return True
    return None if rising and (years or not alike) else False


def _names_text(first: list[str], below: Rows) -> bool | None:
    """`_is_header` for columns of labels and dates, where a name is unlike the cells below it."""
    others, alike = [row for row in below if row != first] or below, []
    for column, cell in enumerate(first):
        cells = [row[column] for row in others if column < len(row)]
        is_date = cell[:1].isdigit() and any(other[:1].isdigit() for other in cells)
        if cell:
            alike.append(is_date or cell in cells)
    if 2 * sum(alike) > len(alike):
        return False
    return None if any(alike) else True


def _splits_numbers(lines: list[str], separator: str, named: bool, decimal: str | None) -> bool:
    """Whether `separator` is really part of the numbers in a single column."""
    texts = [line.strip().rstrip(",") for line in lines]
    # "a,b" names two columns, but "Mass, kg" may well name one.
    two_names = r",\S" if separator == "," else r"^\S+( +\S+)+$"
    if separator not in ", " or (named and re.search(two_names, texts.pop(0))):
        return False
    spellings = {".": GROUPED["."], ",": f"{_DECIMAL_COMMA}|{GROUPED[',']}"}
    unsplit = [text for text in texts if re.fullmatch("|".join(spellings.values()), text)]
    # A majority, so that one damaged row does not decide it.
    if 2 * len(unsplit) <= len(texts) or not any(separator in text for text in unsplit):
        return False
    if decimal not in OTHER_MARK:
        raise ValueError(
            f"{shown(max(unsplit, key=len))} could be one number or several; use "
            f"`separator={separator!r}` for several, or for one `decimal=','` or `decimal='.'`"
        )
    return any(re.fullmatch(spellings[decimal], text) for text in unsplit)
