"""A workbook's sheet as a source. Its cells keep their types."""

import csv
import io
from collections.abc import Collection
from typing import Any

from spacefill.base.checks import extra, notice, whole
from spacefill.base.files import PathLike

from .layout import HEAD_LINES, find_layout
from .picking import listed
from .source import Source

Rows = list[list[Any]]


def read_workbook(
    path: PathLike, sheet: str | int | None, known_names: Collection[str],
    decimal: str | None, header: bool | None, skip: int | None, **_: Any,
) -> Source:  # fmt: skip
    """A sheet has titles and a header as a text file does, and its lines are its rows."""
    from .objects import from_objects

    rows, skip = _sheet(path, sheet), whole("skip", skip or 0, 0)
    head = [""] * min(skip, len(rows)) + list(map(_line, rows[skip : skip + HEAD_LINES]))
    layout = find_layout(head, ",", decimal, header, known_names)
    columns = list(zip(*rows[layout.body_line :], strict=True))
    while len(columns) > layout.width and set(columns[-1]) == {None}:
        columns.pop()
    names = layout.names and layout.names + ("",) * (len(columns) - layout.width)
    cells, numbers = zip(*map(from_objects, columns), strict=True)
    return Source(
        names, cells, lambda row: f"line {layout.body_line + row + 1}", decimal,
        header_line=layout.first_line + 1,
        among_text={index: found for index, found in enumerate(numbers) if found is not None},
    )  # fmt: skip


def _sheet(path: PathLike, wanted: str | int | None) -> Rows:
    """The sheet that is wanted, or else the first visible one with a number in it."""
    calamine = extra("python_calamine", "xlsx")
    if not hasattr(calamine, "CellError"):  # Older ones read #DIV/0! as an empty cell.
        raise ImportError("workbooks need python-calamine 0.12 or later, on Python 3.11 or later")

    def read(name: str) -> Rows:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False, preserve_errors=True, empty_as_none=True
        )
        return [[_value(cell, calamine.CellError) for cell in row] for row in rows]

    with open(path, "rb") as file:
        try:
            book = calamine.CalamineWorkbook.from_filelike(file)
            if wanted is not None:
                return read(_named(wanted, book.sheet_names))
            visible = calamine.SheetVisibleEnum.Visible
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            chosen, rows = "", Rows()
            for name, found in zip(shown, map(read, shown), strict=True):
                has_numbers = any(type(cell) in (int, float) for row in found for cell in row)
                if has_numbers or not rows:
                    chosen, rows = name, found
                if has_numbers:
                    break
        except calamine.CalamineError as error:
            raise ValueError(f"is not a complete .xlsx workbook ({error})") from None
    if len(shown) > 1:
        notice(f"read the sheet {chosen!r} of {path}; pick among {listed(shown)} with `sheet`")
    return rows


def _named(wanted: str | int, names: list[str]) -> str:
    """A sheet's name, from that name in any case or from its position."""
    known = {str(place): name for place, name in enumerate(names, 1)}
    known |= {name.casefold(): name for name in names}
    if (name := known.get(str(wanted).casefold())) is None:
        raise ValueError(f"has no sheet {wanted!r}; `sheet` can be {listed(names)}")
    return name


def _value(cell: Any, error: type[Any]) -> Any:
    if isinstance(cell, float):  # A workbook has no integers of its own.
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return cell.value if isinstance(cell, error) else cell


def _line(row: list[Any]) -> str:
    csv.writer(text := io.StringIO()).writerow(row)
    return text.getvalue()
