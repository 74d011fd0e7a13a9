"""Columns as a file or a frame holds them, before any rule is applied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .picking import listed
from .spelling import shown

UNNAMED_INDEX = "__index_level_"  # How pandas starts the name of such a column in Arrow.


@dataclass(frozen=True)
class Source:
    """Each column is a NumPy array, or one of Arrow's chunked arrays."""

    names: Sequence[str] | None
    columns: Sequence[Any]
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    decimal: str | None = None
    usual_decimal: str | None = "."
    header_line: int | None = None  # Only a text file or a workbook has one.
    pandas_dtypes: Mapping[int, str] = field(default_factory=dict)
    # For a column that mixes typed numbers with text, the cells to read its numbers from.
    among_text: Mapping[int, Any] = field(default_factory=dict)
    index: Sequence[int] = ()  # The columns that were a pandas index.
    as_given: Sequence[Any] = ()  # The columns before the caller's marks became gaps.
    frame: Any = None  # The Arrow table that the columns are of.

    @property
    def is_file_text(self) -> bool:
        """Whether people may have typed the cells, with spaces around them and words for gaps."""
        return self.header_line is not None

    def for_numbers(self, column: int) -> Any:
        return self.among_text.get(column, self.columns[column])

    def place(self, row: int, column: int) -> str:
        name = f" ({shown(self.names[column])})" if self.names else ""
        return f"{self.locate(row)}, column {column + 1}{name}"

    def cell(self, row: int, column: int) -> str:
        value = self.columns[column][row]
        if hasattr(value, "item"):
            return str(value.item())
        try:  # Python has no type for some of Arrow's, such as times in nanoseconds.
            return (value.cast("string").as_py() or "").strip()
        except (ValueError, NotImplementedError):
            return str(value.type)

    def name(self, column: int) -> str:
        return self.names[column] if self.names and self.names[column] else f"column {column + 1}"

    def labels(self, columns: Sequence[int]) -> str:
        return listed(list(map(self.name, columns)))

    def fault(self, row: int, column: int, expected: str) -> ValueError:
        """The error for a cell that is not what its column holds."""
        cell = self.cell(row, column)
        fix = "check its quotes" if '"' in cell else "correct it"
        if '"' not in cell and expected != "finite":
            fix += ", name it as a gap with `na`"
        fix += ", or leave the column out with `columns`"
        if row == 0 and self.header_line and expected != "finite":
            fix += "; if the layout is misread, see `header`, `skip` and `separator`"
        return ValueError(f"{self.place(row, column)}: {shown(cell)} is not {expected}; {fix}")
