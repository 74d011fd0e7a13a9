"""What the user is told about a schema that was just inferred."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells
from .column import Column, tidied
from .names import counted, listed
from .spelling import MISSING_WORDS, is_amount

_FEWEST_KEYS = 20
_FIRST_CELLS = 1000  # A repeat among these rules out a key, without sorting the column.
_has_doubtful_year = re.compile(r"\w+\W\w+\W([45]\d|6[0-8])\b").match  # Such as 1/25/65.


def about_columns(columns: Sequence[Column]) -> Iterator[str]:
    """A line for each reason why columns are left out, and for labels that may be typos."""
    names = [column.name or f"column {index + 1}" for index, column in enumerate(columns)]
    left_out = defaultdict(list)
    for name, column in zip(names, columns, strict=True):
        if column.reason:
            left_out[column.reason].append(name)
    for reason, left in left_out.items():
        yield f"left out {counted(len(left), 'column')} {reason}: {listed(left)}"
    for name, column in zip(names, columns, strict=True):
        labels = list(map(str, column.labels)) if column.dtype == "string" else []
        if labels and not column.declared and all(map(is_amount, labels)):
            yield f"took amounts with units or symbols as labels in {name!r}"
        # These may be typos, or as different as mb and Mb are, so only the user can merge them.
        alike = defaultdict(list)
        for label in labels:
            alike[tidied(label).casefold().rstrip(".")].append(label)
        if len(alike) < len(labels):
            yield f"kept apart the labels {listed(max(alike.values(), key=len))} in {name!r}"


def about_cells(column: Column, cells: Cells, may_be_key: bool) -> Iterator[str]:
    """Lines on what a used column's cells may mean, other than what they are taken for."""
    name, words = repr(cells.name), [label for label in column.labels if label in MISSING_WORDS]
    if words and cells.dialect.is_file:
        yield f"took {listed(words)} for a label in {name}; if it is a gap, name it with `na`"
    if "%y" in (column.spelling or "") and any(map(_has_doubtful_year, map(str, cells.distinct))):
        yield f"took the two-digit years of {name} for 1969 to 2068; if that is wrong, write four"
    if column.kind == "number" and _loses_values(cells):
        yield f"distinct values of {name} became equal in float64; subtract an offset, or skip it"
    if column.kind == "number" and may_be_key and not column.declared and _is_key(cells):
        yield f"{name} has distinct, nearly consecutive whole numbers; `kinds` can skip a key"


def _loses_values(cells: Cells) -> bool:
    """Whether numbers that differ in the source are the same in float64."""
    if pa.types.is_floating(cells.array.type):
        return False
    if all(abs(end or 0) < 2**53 for end in pc.min_max(cells.numbers).as_py().values()):
        return False
    return cells.has_merged_values


def _is_key(cells: Cells) -> bool:
    first = cells.numbers[:_FIRST_CELLS]
    if cells.numbers.null_count or len(first) < _FEWEST_KEYS or first[0].as_py() % 1:
        return False
    steps = np.diff(np.sort(cells.numbers if len(first.unique()) == len(first) else first))
    return bool((steps >= 1).all() and np.median(steps) == 1)
