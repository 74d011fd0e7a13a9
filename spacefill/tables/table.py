"""Rows of numbers, with what is known of where they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .schema import Schema


class Original(NamedTuple):
    """The cells that a table was made of, row for row, so that its gaps can be filled in place."""

    names: Sequence[str] | None
    columns: Sequence[Any]
    used: Sequence[int]  # The place in `columns` of each of the table's columns.
    decimal: str
    frame: Any  # The Arrow table that the columns are of, if any.

    def is_all_text(self) -> bool:
        return all(getattr(column, "type", None) == "string" for column in self.columns)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers, from `read_table` or `as_table`.

    Parameters
    ----------
    rows : ndarray of float64, shape (rows, columns)
        Finite, or NaN where gaps were kept. A category is a code, and a date is a number.
    names : tuple of str, or None
        The columns' names, if the source has any.
    row_numbers : ndarray of int, optional
        Each row's place among the source's rows, from 1. It skips those that were left out.
    others : tuple of (name, cells), optional
        The source's remaining columns, unless plain rows of numbers were asked for.
    schema : Schema, optional
        What each column holds. By default, numbers.
    total : int, optional
        Where every row is kept, the index of a row of totals. It is all NaN.
    """

    rows: NDArray[np.float64]
    names: tuple[str, ...] | None
    row_numbers: NDArray[np.int64] = None  # type: ignore[assignment]
    others: tuple[tuple[str, Any], ...] = ()
    schema: Schema = field(default=None, repr=False)  # type: ignore[assignment]
    total: int | None = None
    _original: Original | None = field(default=None, repr=False)
    # The rows that were left out for gaps, for a caller that can use them after all.
    _gapped: "Table | None" = field(default=None, repr=False, init=False)

    def __post_init__(self) -> None:
        if self.row_numbers is None:
            object.__setattr__(self, "row_numbers", np.arange(1, len(self.rows) + 1))
        width = np.shape(self.rows)[1] if np.ndim(self.rows) > 1 else 1
        if self.schema is None or len(self.schema.used) != width:
            object.__setattr__(self, "schema", Schema.of_numbers(self.names, width))
        elif self.names != self.schema.names:  # As after `dataclasses.replace`.
            names = self.names or [None] * width
            used = (replace(c, name=name) for c, name in zip(self.schema.used, names, strict=True))
            object.__setattr__(self, "schema", self.schema.with_used(used))

    def with_gapped_rows(self) -> "Table":
        """This table, with the rows back in place that were left out for gaps."""
        if self._gapped is None:
            return self
        numbers = np.concatenate([self.row_numbers, self._gapped.row_numbers])
        order = np.argsort(numbers)
        rows = np.vstack([self.rows, self._gapped.rows])[order]
        return Table(rows, self.names, numbers[order], schema=self.schema)

    def place(self, index: int) -> str:
        return f"row {self.row_numbers[index]}"
