"""Turn the cells that the caller names as gaps, such as -200, into nulls."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrow import decoded, flags, floats, from_strings, in_arrow, is_string, matches, only
from .source import Source
from .spelling import DOUBTFUL, OTHER_MARK, PLAIN, is_plain_number


def with_gaps(source: Source, marks: Sequence[str]) -> Source:
    """`source` with those nulls. It keeps the cells as they came too, for carrying."""
    columns, among_text = [], dict(source.among_text)
    decimal = source.decimal or source.usual_decimal or ","
    for index, column in enumerate(map(in_arrow, source.columns)):
        kept = ~_marked(decoded(column), marks, decimal)
        columns.append(only(column, kept))
        if index in among_text:
            among_text[index] = only(among_text[index], kept)
    return replace(source, columns=columns, among_text=among_text, as_given=source.columns)


def _marked(cells: Any, marks: Sequence[str], decimal: str) -> np.ndarray:
    """A mark that is a number counts in any spelling, so -200 stands for -200,0 too."""
    dotted = (mark.replace(",", ".").replace("−", "-") for mark in marks)
    numbers = np.array(list(map(float, filter(is_plain_number, dotted))))
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return np.isin(floats(cells), numbers.astype("f4" if cells.type == pa.float32() else "f8"))
    if not (is_string(cells.type) or pa.types.is_decimal(cells.type)):
        return np.zeros(len(cells), bool)
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    marked = flags(pc.is_in(text, from_strings(marks)))
    if len(numbers):
        plain = only(text, matches(text, "|".join(PLAIN.values())))
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        thousands = matches(text, DOUBTFUL[OTHER_MARK[decimal]])  # 9,000 is not the mark 9.
        marked |= np.isin(floats(plain), numbers) & ~thousands
    return marked
