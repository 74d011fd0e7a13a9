"""Python objects, as pandas and workbooks hold them, as a source's columns."""

import contextlib
import datetime
import decimal
import math
import numbers
from collections.abc import Sequence
from typing import Any

import pyarrow as pa


def from_objects(cells: Sequence[Any]) -> tuple[Any, Any]:
    """A column of the cells' own type if they share one, and else of text. None is a gap.

    Where text and numbers mix, the second column is the one to read numbers from. Else it is None.
    """
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {datetime.date, datetime.datetime}:  # Arrow would drop the hours.
        cells = [cell and datetime.datetime.fromisoformat(str(cell)) for cell in cells]
        kinds = {datetime.datetime}
    if len(kinds) < 2 or all(map(_is_number, kinds)):
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.chunked_array([pa.array(cells)]), None
    text = _as_text(cells)
    return text, _as_text(list(map(_with_no_mark, cells))) if any(map(_is_number, kinds)) else None


def _is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Real | decimal.Decimal) and kind is not bool


def _with_no_mark(cell: Any) -> Any:
    """The number 1.789 as 1789e-3, which means the same whichever decimal mark the text has."""
    if not _is_number(type(cell)) or isinstance(cell, numbers.Integral) or not math.isfinite(cell):
        return cell
    negative, digits, exponent = decimal.Decimal(repr(float(cell))).as_tuple()
    return f"{'-' if negative else ''}{''.join(map(str, digits))}e{exponent}"


def _as_text(cells: Sequence[Any]) -> Any:
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())
