"""What each column of a table holds, and how its cells stand as numbers."""

import difflib
import math
import numbers
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base.checks import choice, whole

from .picking import counted, find, listed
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
    zone : str or None
        A timestamp's time zone.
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
    zone: str | None = None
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
    number = _number(text) if text_is_number else None
    return [text] if number is None else [text, number]


def _number(text: str) -> float | None:
    if is_truth(text):
        return text.lower() == "true"
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return None


@dataclass(frozen=True)
class Schema:
    """A table's columns. It holds no cell, except the labels of its categories.

    Parameters
    ----------
    columns : tuple of Column
        All of the source's columns, in its order.
    order : tuple of int, optional
        The places in `columns` of those that are used, if they were picked in another order.
    na : tuple of str
        The marks for gaps that the caller named. New rows are read with them too.

    Examples
    --------
    >>> frame = pandas.DataFrame({"age": [30, 41, 52], "sex": ["m", "f", "f"]})
    >>> schema = as_table(frame, mixed=True).schema
    >>> schema.encode("sex", "m")
    1.0
    >>> schema.frame([[33.4, 0]]).values.tolist()
    [[33, 'f']]
    """

    columns: tuple[Column, ...]
    order: tuple[int, ...] = ()
    na: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.order:
            used = (i for i, column in enumerate(self.columns) if column.kind != "left out")
            object.__setattr__(self, "order", tuple(used))

    @classmethod
    def of_numbers(cls, names: Sequence[str] | None, width: int) -> "Schema":
        """The schema of `width` columns of float64, with these names or none."""
        if names is not None and len(names) != width:
            raise ValueError(f"got {len(names)} names for {width} columns")
        return cls(tuple(map(Column, [None] * width if names is None else names)))

    @cached_property
    def used(self) -> tuple[Column, ...]:
        """The columns that are not left out: one for each column of a `Table`'s rows."""
        return tuple(self.columns[index] for index in self.order)

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """The names of the used columns, if they have any."""
        return tuple(column.name for column in self.used if column.name is not None) or None

    def select(self, indices: Iterable[int]) -> "Schema":
        """The schema of just these of the used columns, counted from 0, in the order given."""
        return Schema(tuple(self.used[index] for index in indices), na=self.na)

    def with_used(self, used: Iterable[Column]) -> "Schema":
        """This schema with other columns in place of the used ones."""
        new = dict(zip(self.order, used, strict=True))
        return replace(self, columns=tuple(new.get(i, old) for i, old in enumerate(self.columns)))

    def with_precision(self, dtypes: Sequence[str]) -> "Schema":
        """This schema for new rows of these dtypes, which may be float32 where it is not."""
        used = list(self.used)
        for index, (column, dtype) in enumerate(zip(used, dtypes, strict=True)):
            is_narrow = {"float16", "float32"} & {dtype, column.dtype}
            if column.kind == "number" and dtype != column.dtype and is_narrow:
                used[index] = replace(column, dtype=dtype, pandas_dtype=None)
        return self if used == list(self.used) else self.with_used(used)

    def notices(self) -> list[str]:
        """A line for each reason why columns are left out, and one for labels that look alike."""
        names = defaultdict(list)
        for index, column in enumerate(self.columns):
            if column.reason:
                names[column.reason].append(column.name or f"column {index + 1}")
        lines = [
            f"left out {counted(len(left), 'column')} {reason}: {listed(left)}"
            for reason, left in names.items()
        ]
        alike = [(pair, c.name) for c in self.used for pair in _look_alikes(c.labels)]
        if alike:
            (first, second), name = alike[0]
            lines.append(
                f"kept apart {counted(len(alike), 'pair')} of labels that differ only in case or "
                f"a last dot, such as {first!r} and {second!r}" + (f" in {name!r}" if name else "")
            )
        return lines

    def index(self, name: str | int) -> int:
        """A used column's place from 0, by its name or by its position from 1."""
        for column in self.columns:
            if column.kind == "left out" and column.name == name and name not in (self.names or ()):
                raise ValueError(f"the column {name!r} was left out of the table")
        try:
            return find([name], self.names, len(self.used))[0]
        except ValueError as error:
            message = f"the table {error}" if str(error).startswith("has") else str(error)
            raise ValueError(message + _near(name, self.names or ())) from None

    def encode(self, name: str | int, value: Any) -> float:
        """The number that stands for one value in a `Table`'s rows.

        Parameters
        ----------
        name : str or int
            A used column's name, or its position among them from 1.
        value : object
            A Python value, or text that spells one. None is a gap.

        Returns
        -------
        float
            NaN for a gap. An unknown label, or a value of another kind, raises ValueError.
        """
        column = self.used[self.index(name)]
        text = str(value).strip()
        if text in self.na:
            return math.nan
        if column.kind == "category":
            if (code := column.code(value)) == len(column.labels):
                known = f"its labels are {listed(column.labels)}{_near(value, column.labels)}"
                raise ValueError(f"the column {name!r} has no label {value!r}; {known}")
            return float(code)
        if is_gap(text):
            return math.nan
        if column.kind == "date":
            from .dates import number_of

            number: float | None = number_of(value, column)
        else:
            number = float(value) if isinstance(value, numbers.Real) else _number(text)
        if number is None or not math.isfinite(number):
            raise ValueError(f"{value!r} is not {expected(column)}, as the column {name!r} needs")
        # The table's float32 cells were widened exactly, so 0.1 must be widened likewise.
        return float(np.float32(number) if column.dtype == "float32" else number)

    def cells(self, rows: ArrayLike) -> list[Any]:
        """The values that rows of numbers stand for.

        Parameters
        ----------
        rows : array_like, shape (rows, len(used))

        Returns
        -------
        list of pyarrow.Array
            One for each used column, in its own labels and type. Integers and dates are
            rounded. NaN, and a code that is no label's, become null.
        """
        from .values import cells

        return list(map(cells, self.used, self.split(rows)))

    def frame(self, rows: ArrayLike) -> Any:
        """The same values as `cells` gives, for pandas.

        Parameters
        ----------
        rows : array_like, shape (rows, len(used))

        Returns
        -------
        pandas.DataFrame
            With the table's own dtypes. Integers and booleans that have gaps are nullable.
        """
        from .values import frame

        return frame(self, self.split(rows))

    def split(self, rows: ArrayLike) -> np.ndarray:
        """`rows` as a float64 array for each used column, once their shape is checked."""
        array = np.asarray(rows, np.float64)
        if array.ndim != 2 or array.shape[1] != len(self.used):
            raise ValueError(f"rows must have shape (rows, {len(self.used)}), got {array.shape}")
        return array.T

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`, which `from_json` reads back."""
        columns = list(map(_column_to_json, self.columns))
        return {"columns": columns, "order": list(self.order), "na": list(self.na)}

    @classmethod
    def from_json(cls, content: Any) -> "Schema":
        """The schema that `to_json` gave. Damaged content raises ValueError."""
        try:
            columns = tuple(map(_column_from_json, content["columns"]))
            order = tuple(whole("a column's place", place, 0) for place in content["order"])
            schema = cls(columns, order, _tuple_of(str, content["na"]))
            if not order or tuple(sorted(order)) != cls(columns).order:
                raise ValueError("its order does not list the used columns")
            if schema.names and len(set(schema.names)) != len(order):
                raise ValueError("its columns lack distinct names")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the table's schema is damaged ({error})") from None
        return schema


def _look_alikes(labels: Sequence[Label]) -> list[tuple[Label, Label]]:
    """These may be slips, or as different as mb and Mb are, so only the user can merge them."""
    groups = defaultdict(list)
    for label in labels:
        groups[normalised(str(label)).casefold().rstrip(".")].append(label)
    return [(first, other) for first, *others in groups.values() for other in others]


def expected(column: Column) -> str:
    """What a column's cells must be, for a message."""
    if column.kind != "date":
        return "a number"
    if column.dtype.startswith(("time32", "time64")):
        return "a time such as 13:45:00"
    if column.dtype.startswith("duration"):
        return "a duration such as '2 days 13:45:00'"
    return "a date such as 2024-01-31" + ("" if column.zone else ", with no time zone")


def _near(wanted: Any, options: Iterable[Any]) -> str:
    by_text = {str(option).casefold(): option for option in options}
    near = difflib.get_close_matches(str(wanted).casefold(), by_text)
    return f"; did you mean {' or '.join(repr(by_text[text]) for text in near)}?" if near else ""


def _column_to_json(column: Column) -> dict[str, Any]:
    content: dict[str, Any] = {"kind": column.kind}
    for field in fields(Column):
        if (value := getattr(column, field.name)) != field.default:
            content[field.name] = list(value) if isinstance(value, tuple) else value
    return content


def _column_from_json(content: Any) -> Column:
    column = Column(**content)
    if not re.fullmatch(_DTYPES[choice("a kind", content["kind"], _DTYPES)], column.dtype):
        raise ValueError(f"a {column.kind} cannot have the type {column.dtype!r}")
    label_type = _LABEL_TYPES.get(column.dtype[0], str)
    labels = _tuple_of(label_type, content.get("labels", []))
    categories = _tuple_of(label_type, content.get("categories", []))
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
    choice("ordered", column.ordered, (False, True))
    choice("unit", column.unit, NANOSECONDS)
    choice("resolution", column.resolution, NANOSECONDS)
    return replace(column, labels=labels, categories=categories)


def _tuple_of(kind: type, items: Any) -> tuple[Any, ...]:
    if type(items) is not list or {*map(type, items)} - {kind} or len({*items}) < len(items):
        raise ValueError(f"expected a list of distinct {kind.__name__} values")
    return tuple(items)
