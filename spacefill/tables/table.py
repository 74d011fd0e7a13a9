"""Rows of numbers, with what is known of where they came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .schema import Schema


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
        Each row's position among the source's rows, from 1. It skips those that were left out.
    others : tuple of (name, cells), optional
        The source's remaining columns, unless plain rows of numbers were asked for.
    schema : Schema, optional
        What each column holds. By default, numbers.
    """

    rows: NDArray[np.float64]
    names: tuple[str, ...] | None
    row_numbers: Any = None
    others: tuple[tuple[str, Any], ...] = ()
    schema: Schema = field(default=None, repr=False)  # type: ignore[assignment]
    # For filling in place: the source that a schema read, and the indices of its used columns.
    _origin: tuple[Any, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.row_numbers is None:
            object.__setattr__(self, "row_numbers", np.arange(1, len(self.rows) + 1))
        width = np.shape(self.rows)[1] if np.ndim(self.rows) > 1 else 1
        if self.schema is None or len(self.schema.used) != width:
            object.__setattr__(self, "schema", Schema.of_numbers(self.names, width))
        object.__setattr__(self, "schema", self.schema.with_names(self.names))
