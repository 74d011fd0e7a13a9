"""A table's columns: decided once, and then obeyed on the way to numbers and back.

The modules that do the work import pandas and pyarrow, so each method imports them when called.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base.checks import choice, whole

from .column import Column, column_from_json, column_to_json
from .names import Columns, blaming, distinct_names, find, offered

Kinds = Mapping[Any, str] | None
KINDS = "number", "category", "date", "skip"


@dataclass(frozen=True)
class Schema:
    """A table's columns. It holds no cell, except the labels of its categories.

    Parameters
    ----------
    columns : tuple of Column
        All of the source's columns, in its order.
    order : tuple of int, optional
        The indices in `columns` of those that are used, if they were picked in another order.
    na : tuple of str
        The marks for gaps that the caller named. New rows are read with them too.
    decimal : str or None
        The decimal mark of a file with semicolons or decimal commas, for new rows that are too
        few to prove their own.

    Examples
    --------
    >>> frame = pandas.DataFrame({"age": [30, 41, 52], "sex": ["m", "f", "f"]})
    >>> schema = Schema.infer(frame)
    >>> schema.encode_rows(frame).tolist()
    [[30.0, 1.0], [41.0, 0.0], [52.0, 0.0]]
    >>> schema.frame([[33.4, 0]]).values.tolist()
    [[33, 'f']]
    """

    columns: tuple[Column, ...]
    order: tuple[int, ...] = ()
    na: tuple[str, ...] = ()
    decimal: str | None = None

    def __post_init__(self) -> None:
        if not self.order:
            used = (i for i, column in enumerate(self.columns) if column.kind != "left out")
            object.__setattr__(self, "order", tuple(used))

    @classmethod
    def infer(
        cls, frame: Any, columns: Columns = None, kinds: Kinds = None, mixed: bool = True
    ) -> "Schema":
        """Decide what each column of a frame holds.

        Parameters
        ----------
        frame : data frame
        columns, kinds, mixed : optional
            As for `as_table`.

        Returns
        -------
        Schema
        """
        from .inference import infer_columns
        from .source import as_source

        source, kinds = as_source(frame), dict(kinds or {})
        for kind in kinds.values():
            if "%" not in str(kind):  # A kind with a % is a date's spelling.
                choice("a value of `kinds`", kind, KINDS)
        picked = source.find(columns or ())
        declared = dict(zip(source.find(kinds), kinds.values(), strict=True))
        found = infer_columns(source, picked, declared, mixed)
        order = (index for index in picked if found[index].kind != "left out")
        return cls(tuple(found), tuple(order), source.dialect.na, source.dialect.notable_decimal)

    @classmethod
    def of_numbers(cls, names: Sequence[str] | None, width: int) -> "Schema":
        """The schema of `width` columns of float64, with these names or none."""
        return cls((Column(None),) * width).with_names(names and tuple(names))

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
        return replace(self, columns=tuple(self.used[index] for index in indices), order=())

    def with_used(self, used: Iterable[Column]) -> "Schema":
        """This schema with other columns in place of the used ones."""
        new = dict(zip(self.order, used, strict=True))
        return replace(self, columns=tuple(new.get(i, old) for i, old in enumerate(self.columns)))

    def with_names(self, names: Sequence[str] | None) -> "Schema":
        """This schema with these names for the used columns, or with none."""
        if names == self.names:
            return self
        if names and len(names) != len(self.used):
            raise ValueError(f"got {len(names)} names for {len(self.used)} columns")
        pairs = zip_longest(self.used, names or ())
        return self.with_used(replace(old, name=name, has_int_name=False) for old, name in pairs)

    def notices(self) -> list[str]:
        """A line for each reason why columns are left out, and for labels that may be typos."""
        from .notices import about_columns

        return list(about_columns(self.columns))

    def index(self, name: str | int) -> int:
        """A used column's index from 0, by its name or by its position from 1."""
        has_int_names = any(column.has_int_name for column in self.columns)
        # An integer is then a name. A width of 0 keeps `find` from taking it for a position.
        name, width = (str(name), 0) if has_int_names else (name, len(self.used))
        if name not in (self.names or ()) and any(name == c.name for c in self.columns):
            raise ValueError(f"the column {name!r} was left out of the table")
        with blaming("the table"):
            return find([name], self.names, width)[0]

    def _match(self, source: Any, columns: Columns = None) -> list[int]:
        """The indices of a source's columns for the used ones."""
        has_all = len(source.data_indices) == len(self.columns)
        if columns is None and has_all and not (source.names and self.names):
            # Without names, a source as wide as the fitted one still has the left-out columns.
            every = source.match(None, len(self.columns), None)
            return [every[index] for index in self.order]
        # In a schema from an older format, two columns may share a name.
        distinct = distinct_names(column.name for column in self.columns)
        names = self.names and [distinct[index] for index in self.order]
        return source.match(names, len(self.used), columns)

    def encode_rows(self, frame: Any) -> np.ndarray:
        """A frame's rows as numbers. Its columns are found by name, and nothing is guessed.

        Parameters
        ----------
        frame : data frame

        Returns
        -------
        ndarray of float64, shape (rows, len(used))
            A category is its code, a date is its number, and a gap is NaN.
        """
        from .arrays import stack
        from .encoding import encode_columns, encode_few_rows
        from .source import as_source

        if (rows := encode_few_rows(self.used, frame, self.na)) is not None:
            return rows
        source = as_source(frame).with_marks(self.na)
        return stack(encode_columns(self.used, [source.cells[i] for i in self._match(source)]))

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
        from .dates import EXPECTED
        from .encoding import encode_value

        column = self.used[self.index(name)]
        number = encode_value(column, value, self.na)
        if number == np.inf:  # `encode_value` could not read it.
            wanted = EXPECTED.get(column.family, "a number")
            raise ValueError(f"{value!r} is not {wanted}, as the column {name!r} needs")
        if column.labels and number == len(column.labels):
            labels = offered(value, column.labels)
            raise ValueError(f"the column {name!r} has no label {value!r}; its labels are {labels}")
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
        from .decoding import as_text, rounded

        # The tolerance is for the conversions' rounding.
        if (changed := abs(rounded(column, given) - given) > 4 * np.spacing(abs(given))).any():
            nearest = as_text(column, given[changed][:1])[0]
            raise ValueError(f"a value given for {name!r} cannot be held; the nearest is {nearest}")

    def cells(self, rows: ArrayLike) -> list[Any]:
        """Decode rows of numbers into the values that they stand for.

        Parameters
        ----------
        rows : array_like, shape (rows, len(used))

        Returns
        -------
        list of pyarrow.Array
            One for each used column, in its own labels and type. Integers and dates are
            rounded. NaN, and a code that is no label's, become null.
        """
        from .decoding import decode

        return list(map(decode, self.used, self.split(rows)))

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
        from .decoding import as_frame

        return as_frame(self.used, self.split(rows))

    def split(self, rows: ArrayLike) -> np.ndarray:
        """`rows` as a float64 array for each used column, with monthly dates on their calendar."""
        from .decoding import on_calendars

        array = np.asarray(rows, np.float64)
        if array.ndim != 2 or array.shape[1] != len(self.used):
            raise ValueError(f"rows must have shape (rows, {len(self.used)}), got {array.shape}")
        return on_calendars(self.used, array.T)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`, which `from_json` reads back."""
        columns = list(map(column_to_json, self.columns))
        content = {"format": 4, "columns": columns, "order": list(self.order), "na": list(self.na)}
        return content | ({"decimal": self.decimal} if self.decimal else {})

    @classmethod
    def from_json(cls, content: Any) -> "Schema":
        """The schema that `to_json` gave. Damaged content raises ValueError."""
        try:
            columns = tuple(map(column_from_json, content["columns"]))
            order = tuple(whole("a column's index", index, 0) for index in content["order"])
            choice("its decimal mark", content.get("decimal", "."), (".", ","))
            schema = cls(
                columns, order, tuple(map(str.strip, content["na"])), content.get("decimal")
            )
            if not order or tuple(sorted(order)) != cls(columns).order:
                raise ValueError("its order does not list the used columns")
            if schema.names and len(set(schema.names)) != len(order):
                raise ValueError("its columns lack distinct names")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the table's schema is damaged ({error})") from None
        return schema
