"""Finding columns by name or position, and naming things in messages."""

import contextlib
import csv
import difflib
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from spacefill.base.checks import TooLarge, whole

Columns = Sequence[str | int] | None
UNNAMED_INDEX = "__index_level_"  # How Arrow starts the name of an unnamed pandas index.


def column_labels(frame: Any) -> list[Any]:
    """The labels of the columns of a `Table`, or of a pandas, polars or Arrow frame."""
    if not hasattr(frame, "columns"):
        return list(frame.names or ())
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def distinct_names(header: Iterable[str | None]) -> tuple[str, ...]:
    """A name for each column. As in pandas, the second column called x becomes x.1."""
    names: dict[str, None] = {}
    for index, given in enumerate(header):
        name, repeats = given or f"column {index + 1}", 0
        while name in names:
            repeats += 1
            name = f"{given}.{repeats}"
        names[name] = None
    return tuple(names)


def find(wanted: Iterable[str | int], names: Sequence[str] | None, width: int = 0) -> list[int]:
    """The indices of columns that are given by name, or by position from 1 up to `width`."""
    exact, loose = {}, defaultdict(list)
    for index, name in enumerate(names or ()):
        exact[name] = [index]
        loose[name.strip().removeprefix("'").casefold()].append(index)  # See `header_line`.
    indices = []
    for column in wanted:
        found = isinstance(column, str) and (exact.get(column) or loose[column.strip().casefold()])
        if found and len(found) == 1:
            indices.append(found[0])
        elif width and (not isinstance(column, str) or column.isdecimal()):
            position = int(column) if isinstance(column, str) else column
            indices.append(whole("a column position", position, 1, width) - 1)
        elif names:
            raise ValueError(f"has no column {column!r}; its columns are {offered(column, names)}")
        else:
            raise ValueError(f"has no header to find {column!r} in; use positions from 1")
    if len(set(indices)) < len(indices):
        raise ValueError("a column is picked more than once")
    return indices


def header_line(names: Sequence[str], separator: str) -> str:
    """A text file's first line, with names that a spreadsheet keeps as text."""
    # A leading apostrophe keeps a spreadsheet from running the name as a formula.
    safe = ["'" + name if name.lstrip().startswith(tuple("=+-@")) else name for name in names]
    # Other locales split cells at other separators, so a name that holds one is quoted too.
    quoting: Any = csv.QUOTE_ALL if set("".join(names)) & set(",;\t") else csv.QUOTE_MINIMAL
    line = io.StringIO()
    csv.writer(line, delimiter=separator, quoting=quoting).writerow(safe)
    return line.getvalue().removesuffix("\r\n") + "\n"


def offered(wanted: object, options: Sequence[Any]) -> str:
    """The options, and those that `wanted` may be a typo for."""
    by_text = {str(option).casefold(): option for option in options}
    near = [by_text[text] for text in difflib.get_close_matches(str(wanted).casefold(), by_text)]
    return listed(options) + (f"; did you mean {' or '.join(map(repr, near))}?" if near else "")


def listed(names: Sequence[object], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


@contextlib.contextmanager
def blaming(name: object) -> Iterator[None]:
    """Start the message of each ValueError with the name of the file or argument at fault."""
    try:
        yield
    except ValueError as error:
        kind = TooLarge if isinstance(error, TooLarge) else ValueError
        raise kind(f"{name}: {error}") from None
