"""Python objects, as pandas and workbooks hold them, as a source's column."""

import contextlib
import datetime
import numbers
from collections.abc import Sequence
from typing import Any

import pyarrow as pa


def from_objects(cells: Sequence[Any]) -> Any:
    """A column of the cells' own type if they share one, and else of text. None is a gap."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {datetime.date, datetime.datetime}:  # Arrow would drop the hours.
        cells = [cell and datetime.datetime.fromisoformat(str(cell)) for cell in cells]
    elif len(kinds) > 1 and not all(map(_is_number, kinds)):
        return _as_text(cells)
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.chunked_array([pa.array(cells)])
    return _as_text(cells)


def _is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Real) and kind is not bool


def _as_text(cells: Sequence[Any]) -> Any:
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())
