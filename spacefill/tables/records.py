"""Split lines into cells one record at a time: for a file's head, and for what Arrow cannot."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator

from .spelling import is_number


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line, from 0, and its cells. A blank line has none.

    A quote is plain text where it is never closed, or where it would swallow rows of a TSV.
    """
    source, taken, returned = iter(lines), list[str](), deque[str]()

    def next_line() -> str:
        taken.append(returned.popleft() if returned else next(source))
        return taken[-1].lstrip(" ") if len(taken) == 1 else taken[-1]

    def split() -> Iterator[list[str]]:
        feed = iter(next_line, None)
        return csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)

    reader, line = split(), 0
    while True:
        try:
            cells = _next_record(reader)
            stray = len(taken) > 1 and separator == "\t" and are_rows(taken, separator)
        except StopIteration:
            return
        except csv.Error:
            stray = True
        if stray:
            returned.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader, cells = split(), _with_stray_quote(taken[0], separator)
        yield line, cells
        line += len(taken)
        taken.clear()


def _next_record(reader: Iterator[list[str]]) -> list[str]:
    """Python refuses a cell of over 128 kB. The limit is the process's, so it is put back."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        return next(reader)
    finally:
        csv.field_size_limit(limit)


def _with_stray_quote(line: str, separator: str) -> list[str]:
    if separator == "\t" or line.count('"') % 2:
        return line.strip(" \r\n").split(separator)
    return _next_record(csv.reader([line], delimiter=separator, skipinitialspace=True))


def are_rows(lines: list[str], separator: str) -> bool:
    """Whether a later line has as many cells as the first, and a number in the same place."""
    first, *rest = (line.strip("\r\n").split(separator) for line in lines)
    numeric = [index for index, cell in enumerate(first) if is_number(cell.strip())]
    return any(
        len(cells) == len(first) and any(is_number(cells[i].strip()) for i in numeric)
        for cells in rest
    )


def filled_width(cells: list[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width
