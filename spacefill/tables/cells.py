"""What a column holds, and its numbers."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrow import (
    PART_CELLS,
    decoded,
    dtype_name,
    flags,
    float_parts,
    floats,
    is_string,
    matches,
    only,
    sample,
)
from .spelling import DOUBTFUL, GAP, GROUP_SPACES, NUMBER, OTHER_MARK, TRUTH, WITH_MARK, shown

_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
_GIVE_MARK = "give the decimal mark with `decimal=','` or `decimal='.'`"
_AMOUNT = rf"-?[$€£¥(] ?({NUMBER})\)?|({NUMBER})( ?[-%$€£¥]| ?°.?| [\pL/]{{1,4}})"
_MANY_WORDS = 20


class Cells:
    """A column's cells, sorted into numbers, gaps and words."""

    def __init__(self, column: Any) -> None:
        self.column = column
        self.text: Any = None  # Set if the numbers are spelled out.
        self.plain: Any = None  # Their values, if all are spelled as Python does.
        self.words = np.broadcast_to(False, len(column))
        self.dtype = "float64"  # Of the numbers, as the source holds them.
        self.is_truth = False
        if isinstance(column, np.ndarray):
            self.dtype = column.dtype.name if column.itemsize <= 8 else "float64"
            self.is_truth = self.dtype == "bool"
            return
        self.column = column = decoded(column)
        if pa.types.is_decimal(column.type):
            self.dtype = f"decimal({column.type.precision}, {column.type.scale})"
            self.column = column.cast(pa.string())  # Arrow's own way to floats misses a last digit.
            return
        if any(test(column.type) for test in _NUMERIC):
            self.dtype = dtype_name(column.type)
            self.is_truth = self.dtype == "bool"
            return
        if not is_string(column.type):  # Dates, say.
            self.words = flags(pc.is_valid(column))
            self.column, self.numbers = np.full(len(column), np.nan), np.zeros(len(column), bool)
            return
        self.text, self.plain = column, _cast(column)
        if self.plain is None:
            self.text = pc.utf8_trim_whitespace(self.text)
            self.text = only(self.text, ~matches(self.text, GAP))
            self.plain = _cast(self.text)
        if self.plain is not None:
            return
        self.words = flags(pc.is_valid(self.text)) & ~self.numbers
        first = self.text[int(self.words.argmax()) :][:1]
        if not self.numbers.any() and matches(first, TRUTH).all():
            truths = matches(self.text, TRUTH)
            self.column = np.where(truths, matches(self.text, "(?i:true)"), np.nan)
            self.text, self.words, self.numbers = None, self.words & ~truths, truths
            self.is_truth = True

    @cached_property
    def numbers(self) -> np.ndarray:
        return matches(self.text, NUMBER) if self.plain is None else ~np.isnan(floats(self.plain))

    def is_text(self) -> bool:
        """Whether the words are too many to be strays, as in a column of names, dates or codes."""
        words = self.words.sum()
        if not words or words > self.numbers.sum():
            return bool(words)
        if self.text is None or 10 * words < self.numbers.sum():
            return False
        return pc.count_distinct(only(self.text, self.words)).as_py() > _MANY_WORDS

    def has_units(self) -> bool:
        """Whether the first words are amounts such as $5, 12%, 3 kg or (1.5)."""
        if self.text is None:
            return False
        amounts = matches(self.text[:100], _AMOUNT)[self.words[:100]]
        return 2 * amounts.sum() > len(amounts)

    def is_spelled_whole(self, values: np.ndarray, mark: str) -> bool:
        """Whether the numbers are text that any reader would take for integers."""
        if self.text is None or matches(self.text[:100], f".*[{mark}eE].*").any():
            return False
        return not ((values % 1 > 0) | (abs(values) >= 2**63)).any()

    def gaps(self) -> np.ndarray:
        if self.text is not None:
            return ~self.words & ~self.numbers
        return ~self.words & np.concatenate([np.isnan(part) for part in self.parts(".")])

    def is_empty(self) -> bool:
        if self.text is not None and self.plain is None:
            return bool(self.gaps().all())
        return not self.words.any() and all(np.isnan(part).all() for part in self.parts("."))

    def parts(self, mark: str) -> Iterable[np.ndarray]:
        """The numbers, in consecutive pieces, with NaN for gaps and words."""
        if self.plain is not None and mark == ".":
            return float_parts(self.plain)
        if isinstance(self.column, np.ndarray):
            return (self.column[i : i + PART_CELLS] for i in range(0, len(self.column), PART_CELLS))
        if self.text is None:
            return float_parts(self.column)
        text = only(self.text, self.numbers)
        text = pc.replace_substring_regex(text, rf"^\+|[{OTHER_MARK[mark]}{GROUP_SPACES}]", "")
        return float_parts(pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-"))


def _cast(text: Any) -> Any:
    """The cells as floats, or None unless all are spelled as Python does."""
    try:
        pc.cast(text[:100], pa.float64())  # Failing is slow, so fail on a few.
        return pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        return None


def sorted_unless_text(column: Any) -> Cells:
    """The column's cells, or just a sample of them if that leaves no doubt that it is text."""
    if len(column) > 10_000 and "string" in str(getattr(column, "type", "")):
        some = Cells(sample(column))
        if not some.is_truth and some.words.sum() > 100 + 9 * some.numbers.sum():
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
