"""The names, centres and spreads of a table's columns."""

from typing import NamedTuple


class Units(NamedTuple):
    """What a run keeps of its table. Without scales, distances are in the table's own units."""

    columns: tuple[str, ...] | None = None
    centre: tuple[float, ...] | None = None
    scales: tuple[float, ...] | None = None
