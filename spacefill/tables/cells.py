"""One column of a source, as its distinct values or as numbers. Each is worked out on first use."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import cast_or_none, is_numeric, is_text, to_arrow, without_dictionary
from .spelling import (
    FIRST_CELLS,
    MISSING_WORDS,
    decimal_mark,
    is_infinity,
    is_missing,
    is_number,
    read_number,
)


class Dialect(NamedTuple):
    """How a source spells its cells, and where they stand in its file."""

    na: tuple[str, ...] = ()  # The user's marks for missing cells.
    is_file: bool = False  # A text file or a workbook, whose text may spell anything.
    decimal: str | None = None  # The decimal mark, if it is given or proven.
    doubtful_marks: str = ","  # With no decimal mark, a number that holds one of these is refused.
    line_of: Callable[[int], int] | None = None  # A row's line in its file.
    # A text file's columns, with other text in place of each quoted "NA" and the like.
    unquoted: Callable[[], Sequence[Any]] | None = None

    @property
    def notable_decimal(self) -> str | None:
        """The decimal mark, unless it is a point in a file where any reader would assume one."""
        return self.decimal if self.decimal == "," or "." in self.doubtful_marks else None

    def locate(self, row: int) -> str:
        return f"line {self.line_of(row)}" if self.line_of else f"row {row + 1}"


@dataclass(frozen=True, eq=False)
class Cells:
    """`given` is a series, a NumPy array or an Arrow array, just as the source holds it.

    `stored` is the same in Arrow, and `array` has a categorical's labels in place of its codes.
    """

    given: Any
    index: int
    name: str
    dialect: Dialect
    # Dates are slow to parse, and both inference and encoding need them.
    times_by_spelling: dict[Any, np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def stored(self) -> Any:
        return to_arrow(self.given)

    @cached_property
    def array(self) -> Any:
        return without_dictionary(self.stored)

    @cached_property
    def _dictionary(self) -> Any:
        try:
            return self.array.combine_chunks().dictionary_encode()
        except pa.ArrowNotImplementedError:
            raise self.error(0, "a number, a label or a date") from None

    @cached_property
    def distinct(self) -> list[Any]:
        """Each value once, with None for those that are blank or that `na` names."""
        values, marks = self._dictionary.dictionary.to_pylist(), {"", *self.dialect.na}
        if is_numeric(self.array.type):
            marked = numeric_marks(self.dialect.na)
            return [None if value != value or value in marked else value for value in values]
        values = [v.strip() if self.dialect.is_file and isinstance(v, str) else v for v in values]
        return [None if isinstance(v, str) and v.strip() in marks else v for v in values]

    def per_cell(self, results: Any) -> Any:
        """From a result for each distinct value to an Arrow array with one for each cell."""
        return pa.array(results, from_pandas=True).take(self._dictionary.indices)

    def first_row(self, index: int) -> int:
        """Where the distinct value at `index` first occurs."""
        return int(pc.index(self._dictionary.indices, index).as_py())

    def counts(self) -> dict[Any, int]:
        """How often each value occurs, of those that are not missing."""
        counts: Counter[Any] = Counter()
        found = np.bincount(self._dictionary.indices.drop_null().to_numpy()).tolist()
        for value, count in zip(self.distinct, found, strict=True):
            counts[value] += count  # Cells that differ only in their spaces are one value.
        del counts[None]
        return counts

    @cached_property
    def sample(self) -> list[str]:
        """The text of some known cells from both ends, which is enough to tell most columns."""
        known = self.array.drop_null()
        ends = known[:FIRST_CELLS].to_pylist() + known[-FIRST_CELLS:].to_pylist()
        return self._known_texts(ends) or self._known_texts(self.distinct)[:20]

    def _known_texts(self, values: Sequence[Any]) -> list[str]:
        texts = (str(value).strip() for value in values if value is not None)
        return [text for text in texts if not is_missing(text) and text not in self.dialect.na]

    def without(self, words: Collection[str]) -> "Cells":
        """These cells, with the words missing wherever they have no quotes."""
        if not (words and is_text(self.array.type) and set(words) & set(self.distinct)):
            return self
        bare = self.dialect.unquoted()[self.index] if self.dialect.unquoted else self.array
        is_word = pc.is_in(pc.utf8_trim_whitespace(bare[: len(self.array)]), pa.array(list(words)))
        return replace(self, given=pc.if_else(is_word, None, self.array))

    def missing_words(self) -> set[str]:
        """The words such as NA that a file's column of numbers has."""
        if not self.dialect.is_file or self.numbers.null_count == self.array.null_count:
            return set()
        unread = self.array.filter(self.numbers.is_null()).unique().drop_null().to_pylist()
        words = {str(word).strip() for word in unread}
        # A reader that parses numbers takes NaN for one, and so loses its spelling.
        return set(filter(is_missing, words - {""})) | ({"NaN"} if "nan" in words else set())

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark of a column of text, if it is given or proven."""
        return self.dialect.decimal or decimal_mark(text.strip() for text in self.distinct if text)

    @cached_property
    def _floats(self) -> Any:
        array = self.array
        if is_text(array.type):
            return self._parse_text()
        if pa.types.is_decimal(array.type):  # Arrow's direct cast can miss the last digit.
            return array.cast(pa.string()).cast(pa.float64())
        if array.type == pa.int64() and not self.dialect.na:
            return array  # `stack` converts these as it copies them, which saves a pass.
        if is_numeric(array.type) or array.type == pa.bool_():
            return array.cast(pa.float64(), safe=False)
        return pc.if_else(array.is_valid(), math.inf, None)

    @cached_property
    def _is_finite(self) -> bool:
        """A finite sum rules out both NaN and infinity in one quick pass."""
        return math.isfinite(pc.sum(self._floats).as_py() or 0)

    @cached_property
    def numbers(self) -> Any:
        """The cells as float64 or int64. A missing one is null, and any other word is infinite."""
        if self._is_finite and not self.dialect.na:
            return self._floats
        marks = pa.array(numeric_marks(self.dialect.na), pa.float64())
        is_missing = pc.or_(pc.is_nan(self._floats), pc.is_in(self._floats, marks))
        return pc.if_else(is_missing, None, self._floats)

    @property
    def has_non_numbers(self) -> bool:
        return not self._is_finite and bool(pc.any(pc.is_inf(self._floats)).as_py())

    @property
    def has_merged_values(self) -> bool:
        """Whether cells that differ are the same in float64, as 1.1 and 1.10 are."""
        known = self.array.filter(self.numbers.is_valid())
        known = pc.utf8_trim_whitespace(known) if is_text(known.type) else known
        floats = self.numbers.drop_null().cast(pa.float64(), safe=False)
        return len(known.unique()) > len(floats.unique())

    def _parse_text(self) -> Any:
        """Arrow casts plain numbers. Python reads any other column, one distinct cell at a time."""
        text, decimal = self.array, self.dialect.decimal
        if decimal == "," or (decimal is None and "." in self.dialect.doubtful_marks):
            text = pc.replace_substring(text, ".", "_")  # A point must make the cast fail.
            text = pc.replace_substring(text, ",", ".") if decimal else text
        if (numbers := cast_or_none(text, pa.float64())) is None:
            is_word = pc.is_in(text, pa.array(["", *MISSING_WORDS, *self.dialect.na], text.type))
            numbers = cast_or_none(pc.if_else(is_word, None, text), pa.float64())
        if numbers is None:
            numbers = self.per_cell(np.fromiter(map(self._read, self.distinct), float))
        return numbers

    def _read(self, text: str | None) -> float:
        if text and not self.decimal and set(text) & set(self.dialect.doubtful_marks):
            return math.inf
        return read_number((text or "").strip(), self.decimal or ".")

    def text(self, row: int) -> str:
        return str(self.array[row]).strip() if self.array[row].is_valid else ""

    def error(self, row: int, expected: str) -> ValueError:
        """The error for a cell that is not what its column holds."""
        text, fix = self.text(row), "correct it, name it as a gap with `na`, or see `kinds`"
        if expected == "a number" and is_number(text) and set(text) & set(".,"):
            expected = "clear, as its marks could set off decimals or thousands"
            fix = "correct it, give `decimal=','` or `decimal='.'`, or see `kinds`"
        elif expected == "a number" and (is_infinity(text) or is_number(text)):
            expected = "finite"
        elif row == 0 and self.dialect.is_file:
            fix += "; if the layout is misread, see `header`, `skip` and `separator`"
        where = f"{self.dialect.locate(row)}, column {self.index + 1}"
        where += "" if where.endswith(self.name) else f" ({self.name[:40]!r})"
        return ValueError(f"{where}: {text[:40]!r} is not {expected}; {fix}")


def numeric_marks(na: Sequence[str]) -> list[float]:
    """The values of the marks that are numbers, and of those fractions as float32 holds them."""
    exact = [read_number(mark.replace(",", ".")) for mark in na if is_number(mark)]
    return exact + [float(np.float32(number)) for number in exact if number % 1]
