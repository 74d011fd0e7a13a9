"""What one column of a table holds, and how that is saved."""

import math
import re
import unicodedata
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from spacefill.base.checks import choice

from .spelling import is_missing, read_number

Label = str | bool | int | float
_UNITS = "D", "h", "m", "s", "ms", "us", "ns"
NANOSECONDS = {unit: np.array(1, f"m8[{unit}]").astype("m8[ns]").item() for unit in _UNITS}
_PLAIN_DTYPES = r"bool|u?int(8|16|32|64)|float(16|32|64)"
_DTYPES = {
    "number": rf"{_PLAIN_DTYPES}|decimal\([1-9]\d?, -?\d+\)",
    "category": f"{_PLAIN_DTYPES}|string",
    "date": r"date32|(timestamp|duration)\[[mun]?s\]|time32\[m?s\]|time64\[[un]s\]",
    "left out": "float64",
}
_LABEL_TYPES = {"s": str, "b": bool, "i": int, "u": int, "f": float}  # By a dtype's first letter.
MANY_LABELS, FEWEST_ROWS_PER_LABEL = 100, 20


def is_sparse(labels: int, rows: int) -> bool:
    """Whether labels are so many, and have so few rows each, that each may be one person's."""
    return labels > MANY_LABELS and rows < FEWEST_ROWS_PER_LABEL * labels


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
        The labels that occur in a category. A label's code is its index here.
    gaps : int
        How many cells were missing.
    dtype : str
        The type of the values, as Arrow names it: "float32", "int64", "bool", "string",
        "date32", "timestamp[us]", "time64[ns]", "duration[s]", or "decimal(10, 2)".
    pandas_dtype : str or None
        A pandas column's dtype, where `dtype` does not imply it: "Int64" or "object", say.
    categories : tuple
        All the labels that a categorical declares, in its order. Empty for other columns.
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
    declared : bool
        Whether the user gave the kind, in `kinds` or by a categorical dtype.
    missing_words : tuple of str
        The words, such as NA, that marked gaps in the file that a category was read from.
    has_int_name : bool
        Whether a frame labelled the column with the integer that `name` spells.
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
    declared: bool = False
    missing_words: tuple[str, ...] = ()
    has_int_name: bool = False

    @property
    def family(self) -> str:
        """For a date: "instant", "time" of day or "duration". Empty for other kinds."""
        if self.dtype.startswith(("date", "timestamp")):
            return "instant"
        return next((name for name in ("time", "duration") if self.dtype.startswith(name)), "")

    def code(self, value: Any) -> float:
        """A label's code: NaN for a gap, and `len(labels)` for a label that was never seen.

        A label is found in other types too, as 1 for "1", since a new file may be typed otherwise.
        """
        label = "" if value is None else as_label(value)
        if label in self._codes:
            return self._codes[label]
        text, is_text = tidied(label), self.dtype == "string"
        if text in self._codes:
            return self._codes[text]
        if not text or (is_missing(text) and not is_text):
            return math.nan
        # Among labels of text, "3.10" is not "3.1". Only a typed number is found by its value.
        number = None if is_text and isinstance(value, str) else read_number(text)
        return self._codes_by_value.get(number, len(self.labels))

    @cached_property
    def _codes(self) -> dict[Label, int]:
        exact = {label: code for code, label in enumerate(self.labels)}
        return {tidied(label): code for label, code in exact.items()} | exact

    @cached_property
    def _codes_by_value(self) -> dict[float | None, int]:
        values = {read_number(tidied(label)): code for code, label in enumerate(self.labels)}
        return {value: code for value, code in values.items() if math.isfinite(value)}


def as_label(value: Any) -> Label:
    """`value` as a JSON scalar. Any other object, such as an interval, is known by its text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, Label) else str(value)


def tidied(label: Label) -> str:
    """A label's text, without spaces around it or the apostrophe that guards a formula."""
    return unicodedata.normalize("NFKC", str(label)).strip().removeprefix("'")


def column_to_json(column: Column) -> dict[str, Any]:
    changed = (f.name for f in fields(Column) if getattr(column, f.name) != f.default)
    content = {key: getattr(column, key) for key in ("kind", *changed)}
    return {key: list(value) if type(value) is tuple else value for key, value in content.items()}


def column_from_json(content: Any) -> Column:
    """The column that `column_to_json` gave. Damaged content raises one of the usual errors."""
    given: Any = {key: tuple(v) if type(v) is list else v for key, v in content.items()}
    column, usual = Column(**given), vars(Column(None))
    for key, value in vars(column).items():
        if not isinstance(value, str | None if usual[key] is None else type(usual[key])):
            raise ValueError(f"{key} cannot be {value!r}")
    if not re.fullmatch(_DTYPES[choice("a kind", content["kind"], _DTYPES)], column.dtype):
        raise ValueError(f"a {column.kind} cannot have the type {column.dtype!r}")
    labels, known = set(column.labels), set(column.categories or column.labels)
    if bool(labels) != (column.kind == "category") or len(labels & known) < len(column.labels):
        raise ValueError(f"the labels do not suit a {column.kind}")
    if set(map(type, known)) - {_LABEL_TYPES.get(column.dtype[0])}:
        raise ValueError(f"the labels are not of the type {column.dtype}")
    if min(column.gaps, column.month_step) < 0 or {column.unit, column.resolution} - set(_UNITS):
        raise ValueError("a count is negative, or a unit is unknown")
    return column
