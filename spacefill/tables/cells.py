"""What a column holds, and its numbers."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrow import (
    FEW_CELLS,
    decoded,
    dtype_name,
    filtered,
    flags,
    floats,
    from_numpy,
    in_arrow,
    is_string,
    matches,
    only,
    sample,
)
from .spelling import (
    DOUBTFUL,
    GAP,
    GROUP_SPACES,
    NUMBER,
    OTHER_MARK,
    TRUTH,
    WITH_MARK,
    is_amount,
    shown,
)

_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
_GIVE_MARK = "give the decimal mark with `decimal=','` or `decimal='.'`"
_MANY_WORDS = 20
_NO_ROWS = np.empty(0, np.int64)


class Cells:
    """A column's cells, sorted into numbers, gaps and words."""

    def __init__(self, column: Any) -> None:
        self.column = self.given = column
        self.text: Any = None  # Set if the numbers are spelled out.
        self.plain: Any = None  # Their values, if all are spelled as Python does.
        self.words = _NO_ROWS  # The rows that hold a word.
        self.dtype = "float64"  # Of the numbers, as the source holds them.
        self.is_truth = False
        if isinstance(column, np.ndarray):
            self.dtype = column.dtype.name if column.itemsize <= 8 else "float64"
            self.is_truth = self.dtype == "bool"
            return
        self.column = column = decoded(column)
        if pa.types.is_decimal(column.type):
            self.dtype = f"decimal({column.type.precision}, {column.type.scale})"
            # Arrow's direct way to floats can miss the last digit.
            self.column = column.cast(pa.string()).cast(pa.float64())
            return
        if any(test(column.type) for test in _NUMERIC):
            self.dtype = dtype_name(column.type)
            self.is_truth = self.dtype == "bool"
            return
        if not is_string(column.type):  # Dates, say.
            self.words = np.flatnonzero(flags(pc.is_valid(column)))
            self.column, self.numbers = np.full(len(column), np.nan), np.zeros(len(column), bool)
            return
        self.text, self.plain = column, _cast(column)
        if self.plain is None:
            self.text = pc.utf8_trim_whitespace(self.text)
            self.text = only(self.text, ~matches(self.text, GAP))
            self.plain = _cast(self.text)
        if self.plain is not None:
            return
        is_word = flags(pc.is_valid(self.text)) & ~self.numbers
        self.words = np.flatnonzero(is_word)
        first = self.text[int(is_word.argmax()) :][:1]
        if not self.numbers.any() and matches(first, TRUTH).all():
            truths = matches(self.text, TRUTH)
            self.column = np.where(truths, matches(self.text, "(?i:true)"), np.nan)
            self.text, self.words, self.numbers = None, np.flatnonzero(is_word & ~truths), truths
            self.is_truth = True

    @cached_property
    def numbers(self) -> np.ndarray:
        return matches(self.text, NUMBER) if self.plain is None else ~np.isnan(floats(self.plain))

    def is_text(self) -> bool:
        """Whether the words are too many to be strays, as in a column of names, dates or codes."""
        words = len(self.words)
        if not words or words > self.numbers.sum():
            return bool(words)
        if self.text is None or 10 * words < self.numbers.sum():
            return False
        return pc.count_distinct(self.text.take(from_numpy(self.words))).as_py() > _MANY_WORDS

    def has_units(self) -> bool:
        """Whether the first words are amounts such as $5, 12%, 3 kg or (1.5)."""
        if self.text is None:
            return False
        first = self.text[:100].to_pylist()
        amounts = [bool(is_amount(first[row])) for row in self.words[self.words < 100]]
        return 2 * sum(amounts) > len(amounts)

    def is_spelled_whole(self, values: np.ndarray, mark: str) -> bool:
        """Whether the numbers are text that any reader would take for integers."""
        if self.text is None or matches(self.text[:100], f".*[{mark}eE].*").any():
            return False
        return not ((np.floor(values) < values) | (abs(values) >= 2**63)).any()

    def loses_values(self, values: np.ndarray) -> bool:
        """Whether large numbers that differ here are the same among their float64 `values`."""
        if self.text is None and self.dtype.startswith("float"):
            return False
        if not (large := abs(values) >= 2**53).any():
            return False
        exact = filtered(decoded(in_arrow(self.given)), large)
        return pc.count_distinct(exact).as_py() > len(np.unique(values[large]))

    def gaps(self) -> np.ndarray:
        gaps = _are_nan(self.column) if self.text is None else ~self.numbers
        gaps[self.words] = False
        return gaps

    def is_empty(self) -> bool:
        if len(self.words) or self._starts_with_number():
            return False
        return bool(self.gaps().all())

    def _starts_with_number(self) -> bool:
        column = self.column if self.text is None else self.plain
        if column is None:
            return False
        first = column[0] if isinstance(column, np.ndarray) else column[0].as_py()
        return first is not None and not math.isnan(first)

    def values(self, mark: str) -> Any:
        """The numbers, as a NumPy or an Arrow array, with NaN or null for gaps and words."""
        if self.text is None:
            return self.column
        if self.plain is not None and mark == ".":
            return self.plain
        text = only(self.text, self.numbers)
        text = pc.replace_substring_regex(text, rf"^\+|[{OTHER_MARK[mark]}{GROUP_SPACES}]", "")
        return pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-").cast("float64")


def _are_nan(column: Any) -> np.ndarray:
    return np.isnan(column if isinstance(column, np.ndarray) else floats(column))


def _cast(text: Any) -> Any:
    """The cells as floats, or None unless all are spelled as Python does."""
    try:
        pc.cast(text[:100], pa.float64())  # Failing is slow, so fail on a few.
        return pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        return None


def sorted_unless_text(column: Any) -> Cells:
    """The column's cells, or just a sample of them if that leaves no doubt that it is text."""
    if len(column) > FEW_CELLS and not isinstance(column, np.ndarray) and is_string(column.type):
        some = Cells(sample(column))
        if not some.is_truth and len(some.words) > FEW_CELLS / 2 + 9 * some.numbers.sum():
            return some
    return Cells(column)


def decimal_mark(
    columns: dict[int, Cells], given: str | None, usual: str | None, place: Callable[..., str]
) -> str:
    """The one mark that all the numbers use. With nothing to prove it, it is the `usual` one."""
    spelled = {index: cells for index, cells in columns.items() if cells.text is not None}
    if (given or usual) == "." and all(cells.plain is not None for cells in spelled.values()):
        return "."
    fits = {m: {i: matches(c.text, WITH_MARK[m]) for i, c in spelled.items()} for m in OTHER_MARK}
    proofs = {
        mark: sum((fits[mark][i] & ~fits[other][i]).sum() for i in spelled)
        for mark, other in OTHER_MARK.items()
    }
    proven = max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None
    mark = given or proven or usual or "."

    def refuse(index: int, faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            cell = shown(spelled[index].text[row].as_py())
            raise ValueError(f"{place(row, index)}: {cell} {fault}")

    for index, cells in spelled.items():
        foreign = cells.numbers & ~fits[mark][index]
        refuse(index, foreign, f"is not a number with the decimal mark {mark!r}; correct it")
        if given:
            continue
        doubtful = matches(cells.text, DOUBTFUL[OTHER_MARK[mark]])
        if not (proven or usual):
            doubtful |= matches(cells.text, DOUBTFUL[mark])
        # A lone 1.234 among decimal commas is as likely a slip as a thousand.
        if not proven or (doubtful.sum() == 1 and not _groups(list(spelled.values()), mark)):
            refuse(index, doubtful, f"could hold decimals or thousands; {_GIVE_MARK}")
    return mark


def _groups(columns: Sequence[Cells], mark: str) -> bool:
    """Whether more than one number sets off its thousands with the other mark."""
    grouped = (c.numbers & matches(c.text, f".*[{OTHER_MARK[mark]}].*") for c in columns)
    return sum(found.sum() for found in grouped) > 1
