"""What one column of a table holds, and how that is saved."""

import math
import re
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from spacefill.base.checks import choice, whole

from .spelling import GAPS_AMONG_LABELS, is_gap, is_truth, normalised

Label = str | bool | int | float
NANOSECONDS = {
    "D": 86_400 * 10**9, "h": 3600 * 10**9, "m": 60 * 10**9,
    "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1,
}  # fmt: skip
_PLAIN_TYPES = r"bool|u?int(8|16|32|64)|float(16|32|64)"
_DTYPES = {
    "number": rf"{_PLAIN_TYPES}|decimal\([1-9]\d?, -?\d+\)",
    "category": f"{_PLAIN_TYPES}|string",
    "date": r"date32|(timestamp|duration)\[[mun]?s\]|time32\[m?s\]|time64\[[un]s\]",
    "left out": "float64",
}
_LABEL_TYPES = {"s": str, "b": bool, "i": int, "u": int, "f": float}  # By a dtype's first letter.


@dataclass(frozen=True)
class Column:
    """One column of a table.

    Parameters
    ----------
    name : str or None
        None if the table has no header.
    kind : {"number", "category", "date", "left out"}
        Times of day and durations are of the kind "date".
    labels : tuple
        The labels that occur in a category. A label's code is its place here.
    gaps : int
        How many cells were missing.
    dtype : str
        The type of the values, as Arrow names it: "float32", "int64", "bool", "string",
        "date32", "timestamp[us]", "time64[ns]", "duration[s]", or "decimal(10, 2)".
    pandas_dtype : str or None
        A pandas column's own dtype, where `dtype` does not imply it: "Int64" or "object", say.
    categories : tuple
        All that a categorical declares, in its order. Empty for other columns.
    ordered : bool
        Whether that order is a ranking.
    unit : str
        A date's number counts these, from `origin`: "D", "h", "m", "s", "ms", "us" or "ns".
    origin : int
        A midnight, in days since 1970.
    resolution : str
        The coarsest unit in which all of the dates are whole. They come back rounded to it.
    month_step, month, day : int
        If `month_step` is not 0, the dates lie `day` days after the start of a month, and those
        months are `month`, from January 1970 as 0, plus multiples of the step. Ends of quarters
        are 3, 0 and -1. They come back rounded to such days.
    zone : str or None
        A timestamp's time zone.
    is_local : bool
        Whether the numbers count time on the zone's clocks, and not in UTC.
    spelling : str or None
        How text spelled a date, as for `strftime` with "%3f" for milliseconds, or spelled True.
    reason : str or None
        Why the column is left out, as its notice says. None if it was just not asked for.
    """

    name: str | None
    kind: str = "number"
    labels: tuple[Label, ...] = ()
    gaps: int = 0
    dtype: str = "float64"
    pandas_dtype: str | None = None
    categories: tuple[Label, ...] = ()
    ordered: bool = False
    unit: str = "s"
    origin: int = 0
    resolution: str = "s"
    month_step: int = 0
    month: int = 0
    day: int = 0
    zone: str | None = None
    is_local: bool = False
    spelling: str | None = None
    reason: str | None = None

    def code(self, value: Any) -> float:
        """A label's code: NaN for a gap, and `len(labels)` for a label that was never seen.

        A label is found in other types too, as 1 for "1", since a new file may be typed otherwise.
        """
        if value is None:
            return math.nan
        label = as_label(value)
        if label in self._codes:
            return self._codes[label]
        for key in _loose_keys(label, text_is_number=self.dtype != "string"):
            if key in self._loose_codes:
                return self._loose_codes[key]
        text = str(label).strip()
        missing = text in GAPS_AMONG_LABELS if self.dtype == "string" else is_gap(text)
        return math.nan if missing else len(self.labels)

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def _loose_codes(self) -> dict[Label, int]:
        return {key: code for label, code in self._codes.items() for key in _loose_keys(label)}


def as_label(value: Any) -> Label:
    """`value` as a JSON scalar. Any other object, such as an interval, is known by its text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, Label) else str(value)


def _loose_keys(label: Label, text_is_number: bool = True) -> list[Label]:
    """A text without its spaces and a spreadsheet's guard, and the number that it spells."""
    if not isinstance(label, str):
        return [label]
    text = normalised(label).removeprefix("'")
    number = spelled_number(text) if text_is_number else None
    return [text] if number is None else [text, number]


def spelled_number(text: str) -> float | None:
    if is_truth(text):
        return text.lower() == "true"
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return None


def expected(column: Column) -> str:
    """What a column's cells must be, for a message."""
    if column.kind != "date":
        return "a number"
    if column.dtype.startswith(("time32", "time64")):
        return "a time such as 13:45:00"
    if column.dtype.startswith("duration"):
        return "a duration such as '2 days 13:45:00'"
    return "a date such as 2024-01-31" + ("" if column.zone else ", with no time zone")


def column_to_json(column: Column) -> dict[str, Any]:
    content: dict[str, Any] = {"kind": column.kind}
    for field in fields(Column):
        if (value := getattr(column, field.name)) != field.default:
            content[field.name] = list(value) if isinstance(value, tuple) else value
    return content


def column_from_json(content: Any) -> Column:
    column = Column(**content)
    if not re.fullmatch(_DTYPES[choice("a kind", content["kind"], _DTYPES)], column.dtype):
        raise ValueError(f"a {column.kind} cannot have the type {column.dtype!r}")
    label_type = _LABEL_TYPES.get(column.dtype[0], str)
    labels = tuple_of(label_type, content.get("labels", []))
    categories = tuple_of(label_type, content.get("categories", []))
    if labels and column.kind != "category":
        raise ValueError(f"a {column.kind} cannot have labels")
    if column.kind == "category" and not (labels and set(labels) <= set(categories or labels)):
        raise ValueError("a category lacks labels")
    for field in fields(Column):
        value = getattr(column, field.name)
        if field.default in (None, MISSING) and not isinstance(value, str | None):
            raise ValueError(f"{field.name} must be text, got {value!r}")
    whole("gaps", column.gaps, 0)
    whole("origin", column.origin, -(10**9), 10**9)
    whole("month_step", column.month_step, 0, 10**9)
    whole("month", column.month, 0, column.month_step)
    whole("day", column.day, -1, 30)
    choice("is_local", column.is_local, (False, True))
    choice("ordered", column.ordered, (False, True))
    choice("unit", column.unit, NANOSECONDS)
    choice("resolution", column.resolution, NANOSECONDS)
    return replace(column, labels=labels, categories=categories)


def tuple_of(kind: type, items: Any) -> tuple[Any, ...]:
    if type(items) is not list or {*map(type, items)} - {kind} or len({*items}) < len(items):
        raise ValueError(f"expected a list of distinct {kind.__name__} values")
    return tuple(items)
