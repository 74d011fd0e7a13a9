"""What a network knows about its columns, and rows picked by those names."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from spacefill.base import checks
from spacefill.tables import Schema, Table, as_table, is_named
from spacefill.tables.names import blaming

T = TypeVar("T")


class PerColumn(Generic[T]):
    """An attribute that is None, or has an entry for each of a network's inputs or outputs."""

    def __init__(self, side: str, clean: Callable[[str, Any], T]) -> None:
        self.side, self.clean = side, clean

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, net: Any, value: Any) -> None:
        if value is not None:
            value, count = self.clean(self.name, value), getattr(net, self.side)
            if np.shape(value) != (count,):
                raise ValueError(f"{self.name} must have an entry for each of {count} {self.side}")
        vars(net)[self.name] = value

    if TYPE_CHECKING:  # Without it, reading is a plain, quick lookup.

        def __get__(self, net: Any, owner: type) -> T | None: ...


def column_names(argument: str, value: Any) -> tuple[str, ...]:
    return tuple(map(str, value))


def column_numbers(argument: str, value: Any) -> np.ndarray:
    numbers = checks.finite_array(argument, value, np.float64).copy()
    numbers.flags.writeable = False
    return numbers


@functools.lru_cache(maxsize=16)
def _numbers_named(names: tuple[str, ...] | None, width: int) -> Schema:
    return Schema.of_numbers(names, width)


def rows_by_name(
    argument: str, x: Any, width: int, names: Sequence[str] | None, schema: Schema | None = None
) -> np.ndarray:
    """`x` as an array (..., width). From a frame, the columns `names`, coded by any `schema`."""
    if type(x) is not np.ndarray:
        if names and width > 1 and hasattr(x, "iloc") and x.ndim == 1:  # One row of a frame.
            return rows_by_name(argument, x.to_frame().T, width, names, schema)[0]
        if is_named(x):
            x = _encoded(argument, x, width, names and tuple(names), schema)
    given = checks.real_array(argument, x)
    if given.shape[-1:] == (width,):
        return given
    if schema is not None and given.shape[-1:] == (len(schema.columns),):
        return given[..., schema.order]  # The table as it was fitted, with its unused columns.
    if width > 1 or given.ndim > 1:
        raise ValueError(f"{argument} must have shape (..., {width}), got {given.shape}")
    return given[..., None]


def _encoded(argument: str, data: Any, width: int, names: Any, schema: Schema | None) -> np.ndarray:
    if isinstance(data, Table):
        return as_table(data, name=argument, by_name=names, schema=schema, keep_gaps=True).rows
    if schema is None and not names and len(data.columns) != width:
        return as_table(data, name=argument, keep_gaps=True).rows  # Its columns of numbers.
    with blaming(argument):
        return (schema or _numbers_named(names, width)).encode_rows(data)
