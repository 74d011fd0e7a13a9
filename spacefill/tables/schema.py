"""A table's columns, and the way between their cells and rows of numbers."""

import difflib
import math
import numbers
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base.checks import whole

from .column import (
    Column,
    Label,
    column_from_json,
    column_to_json,
    expected,
    spelled_number,
    tuple_of,
)
from .picking import counted, find, listed
from .spelling import is_amount, is_gap, normalised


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
        """A line for each reason why columns are left out, and for labels that may be slips."""
        names = defaultdict(list)
        for index, column in enumerate(self.columns):
            if column.reason:
                names[column.reason].append(column.name or f"column {index + 1}")
        lines = [
            f"left out {counted(len(left), 'column')} {reason}: {listed(left)}"
            for reason, left in names.items()
        ]
        texts = (column for column in self.used if column.dtype == "string")
        if amounts := [c.name or "" for c in texts if all(is_amount(str(x)) for x in c.labels)]:
            lines.append(f"took amounts with units or symbols as labels in {listed(amounts)}")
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
            NaN for a gap. An unknown label, a value of another kind, or one that `check_held`
            refuses raises ValueError.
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
            number = float(value) if isinstance(value, numbers.Real) else spelled_number(text)
        if number is None or not math.isfinite(number):
            raise ValueError(f"{value!r} is not {expected(column)}, as the column {name!r} needs")
        self.check_held(name, [number])
        # The table's float32 cells were widened exactly, so 0.1 must be widened likewise.
        return float(np.float32(number) if column.dtype == "float32" else number)

    def check_held(self, name: str | int, numbers: ArrayLike) -> None:
        """Raise ValueError for a value that `cells` would round, such as 13:00 among whole days.

        Parameters
        ----------
        name : str or int
            A used column's name, or its position among them from 1.
        numbers : array_like, shape (values,)
            As they stand in a `Table`'s rows.
        """
        column, given = self.used[self.index(name)], np.asarray(numbers, np.float64)
        if column.kind == "category" or column.dtype.startswith("float"):
            return
        from .values import as_text, would_change

        if (changed := would_change(column, given)).any():
            nearest = as_text(column, given[changed][:1])[0]
            raise ValueError(
                f"a value given for {name!r} lies between or beyond those that the column can "
                f"hold; the nearest is {nearest}"
            )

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

        return frame(self.used, self.split(rows))

    def split(self, rows: ArrayLike) -> np.ndarray:
        """`rows` as a float64 array for each used column, with monthly dates on their calendar."""
        array = np.asarray(rows, np.float64)
        if array.ndim != 2 or array.shape[1] != len(self.used):
            raise ValueError(f"rows must have shape (rows, {len(self.used)}), got {array.shape}")
        if not any(column.month_step for column in self.used):
            return array.T
        from .dates import kept_in_order

        return kept_in_order(self.used, array.T)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`, which `from_json` reads back."""
        columns = list(map(column_to_json, self.columns))
        return {"columns": columns, "order": list(self.order), "na": list(self.na)}

    @classmethod
    def from_json(cls, content: Any) -> "Schema":
        """The schema that `to_json` gave. Damaged content raises ValueError."""
        try:
            columns = tuple(map(column_from_json, content["columns"]))
            order = tuple(whole("a column's place", place, 0) for place in content["order"])
            schema = cls(columns, order, tuple_of(str, content["na"]))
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


def _near(wanted: Any, options: Iterable[Any]) -> str:
    by_text = {str(option).casefold(): option for option in options}
    near = difflib.get_close_matches(str(wanted).casefold(), by_text)
    return f"; did you mean {' or '.join(repr(by_text[text]) for text in near)}?" if near else ""
