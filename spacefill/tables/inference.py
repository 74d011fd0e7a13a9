"""Deciding what each column holds. Nothing else in spacefill guesses a column's kind."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from . import date_text, dates
from .arrays import as_integers, is_numeric, is_text
from .cells import Cells
from .column import Column, as_label, is_sparse
from .date_units import with_units
from .source import Source
from .spelling import (
    CODE,
    FIRST_CELLS,
    TRUTHS,
    is_amount,
    is_infinity,
    is_missing,
    is_number,
    may_be_codes,
    read_number,
)

FEW_LABELS = 20  # With no more than this, a larger share of the labels may occur only once.
MOST_LABELS = 10_000  # The model needs weights for each label.
# Training holds rows out of a table this long, and could miss all of a sparse column's values.
_ROWS_FOR_HOLDOUT, _FEWEST_VALUES = 50, 5
_MANY_DATES, _DATE_STRIDE = 10_000, 20  # Of so many dates, every 20th shows the spelling.
NO_VALUES = "with no values"
_UNITS = "whose numbers have units, symbols or brackets"
_IDS = "of ids or free text, unless `kinds` declares otherwise"


def is_free_text(counts: Mapping[Any, int]) -> bool:
    """Whether so many labels occur only once that a new row would often have an unseen one."""
    single = sum(count == 1 for count in counts.values())
    return single > sum(counts.values()) / (2 if len(counts) <= FEW_LABELS else 3)


def has_many_rare_labels(counts: Mapping[Any, int]) -> bool:
    """Whether labels with these counts are so rare that samples would copy single people."""
    labels, rows = len(counts), sum(counts.values())
    return labels > MOST_LABELS or is_sparse(labels, rows)


def is_id(counts: Mapping[Any, int]) -> bool:
    return has_many_rare_labels(counts) or is_free_text(counts)


def infer_columns(
    source: Source, picked: Sequence[int], kinds: Mapping[int, str], mixed: bool
) -> list[Column]:
    """A column for each of the source's. Without `mixed`, only numbers are used."""
    words = _missing_words(source) if mixed and source.dialect.is_file else []
    columns = [Column(None, "left out")] * len(source.columns)
    for index in picked or sorted({*source.data_indices, *kinds}):
        cells = source.cells[index]
        if index in kinds:
            columns[index] = replace(_declared(cells, kinds[index], mixed, words), declared=True)
        elif index == 0 and not picked and source.header and source.header[0] == "":
            columns[index] = _left_out("of row labels")  # As pandas and R write them.
        else:
            columns[index] = _guessed(cells, bool(picked), mixed, words)
    dated = [index for index, column in enumerate(columns) if column.kind == "date"]
    times = [dates.read_times(source.cells[index], columns[index]) for index in dated]
    scaled = with_units([columns[i] for i in dated], [part[~np.isnat(part)] for part in times])
    for index, column, part in zip(dated, scaled, times, strict=True):
        columns[index] = replace(column, gaps=int(np.isnat(part).sum()))
    return list(map(_named, columns, source.cells, source.header or [None] * len(columns)))


def _missing_words(source: Source) -> list[str]:
    """What marks a missing label in a file: a question mark, and the words that its numbers use."""
    numeric = filter(_spells_numbers, source.cells)
    return sorted({"?"}.union(*map(Cells.missing_words, numeric)))


def _left_out(reason: str | None) -> Column:
    return Column(None, "left out", reason=reason)


def _named(column: Column, cells: Cells, label: Any) -> Column:
    """The column with its name, and with any pandas dtype that its own dtype does not imply."""
    dtype = str(cells.given.dtype) if isinstance(cells.given, pd.Series) else ""
    is_implied = dtype in ("", "category") or (dtype == column.dtype and dtype != "string")
    is_implied |= column.kind == "date" and dtype.startswith(("datetime64", "timedelta64"))
    pandas_dtype = None if is_implied or column.kind == "left out" else dtype
    name = None if label is None else cells.name
    return replace(column, name=name, pandas_dtype=pandas_dtype, has_int_name=type(label) is int)


def _declared(cells: Cells, kind: str, mixed: bool, words: Sequence[str]) -> Column:
    if kind == "skip":
        return _left_out(None)
    if kind == "number":
        return _number(cells, mixed)
    if not mixed or not cells.sample:
        return _left_out(NO_VALUES if mixed else "of text or dates")
    if kind == "category":
        return _category(cells, words)
    if dates.is_temporal(cells.array.type):
        return dates.typed_column(cells.array.type)
    spellings = _date_spellings(cells, kind)
    if len(spellings) != 1:
        spelling = " or ".join(spellings) or "its spelling, such as %d%m%Y"
        raise ValueError(f"the dates of {cells.name!r} are unclear; give `kinds` {spelling}")
    return date_text.spelled_column(spellings[0])


def _guessed(cells: Cells, is_picked: bool, mixed: bool, words: Sequence[str]) -> Column:
    """A picked column is used or refused, and never left out."""
    if mixed:
        column = _guessed_kind(cells, is_picked, words)
    elif is_picked or _spells_numbers(cells):
        column = _number(cells, mixed)
    else:
        reason = _UNITS if _has_units(cells) else "of text or dates"
        return _left_out(reason if cells.sample else NO_VALUES)
    if is_picked and column.reason:
        raise ValueError(f"{cells.name!r} is a column {column.reason}")
    if is_picked or column.reason:
        return column
    count = len(cells.array)
    known = count - (cells.array.null_count if column.kind == "date" else column.gaps)
    if mixed and 0 < known < _FEWEST_VALUES and count >= _ROWS_FOR_HOLDOUT:
        return _left_out(f"with under {_FEWEST_VALUES} values")
    return column if known else _left_out(NO_VALUES)


def _guessed_kind(cells: Cells, is_picked: bool, words: Sequence[str]) -> Column:
    kind, is_categorical = cells.array.type, pa.types.is_dictionary(cells.stored.type)
    if cells.array.null_count == len(cells.array):
        return _left_out(NO_VALUES)
    if not (is_text(kind) or is_numeric(kind) or dates.is_temporal(kind) or kind == pa.bool_()):
        return _left_out("of lists, bytes or other objects")
    if is_categorical or kind == pa.bool_():
        return replace(_category(cells, words), declared=is_categorical)
    if is_text(kind):
        return _guessed_text(cells, is_picked, words)
    return _number(cells, mixed=True) if is_numeric(kind) else dates.typed_column(kind)


def _guessed_text(cells: Cells, is_picked: bool, words: Sequence[str]) -> Column:
    may_be_dates = any(map(date_text.may_be_date, cells.sample))
    spellings = _date_spellings(cells, None) if may_be_dates else []
    if len(spellings) > 1:
        return _left_out(f"of dates that are unclear until `kinds` gives {' or '.join(spellings)}")
    date = date_text.spelled_column(spellings[0]) if spellings else None
    # In a frame, a time such as 1:10 that repeats is a label.
    if date and (date.family == "instant" or cells.dialect.is_file or is_id(cells.counts())):
        return date
    if _spells_numbers(cells) and not _are_labels_anyway(cells):
        return _number(cells, mixed=True)
    counts = cells.without(words).counts()
    if _are_truths(cells) or (is_picked and not has_many_rare_labels(counts)):
        return _category(cells, words)
    if _has_units(cells) and (len(counts) > FEW_LABELS or is_id(counts)):
        return _left_out(_UNITS)
    return _left_out(_IDS) if is_id(counts) else _category(cells, words)


def _has_units(cells: Cells) -> bool:
    return 2 * sum(map(bool, map(is_amount, cells.sample))) > len(cells.sample)


def _date_spellings(cells: Cells, declared: str | None) -> list[str]:
    """A sample of the distinct cells usually settles the spelling, and is far quicker than all."""

    def spellings(values: Sequence[Any]) -> list[str]:
        texts = [text for text in map(dates.as_text, values) if not is_missing(text)]
        return date_text.find_spellings(texts, declared)

    values = cells.distinct
    longest = max(values, key=lambda value: len(str(value)))  # It has the most exact clock.
    found = spellings(values if len(values) < _MANY_DATES else [*values[::_DATE_STRIDE], longest])
    return spellings(values) if len(found) > 1 else found


def _word_counts(cells: Cells) -> list[int]:
    """How often each text occurs that is neither a number nor missing."""
    if not cells.has_non_numbers:
        return []
    counts = cells.counts()
    unread = (text for text in counts if read_number(text.strip()) == math.inf)
    return [counts[t] for t in unread if not (is_number(t.strip()) or is_infinity(t.strip()))]


def _spells_numbers(cells: Cells) -> bool:
    """Whether a column is of numbers or truths, with too few words among them to be text."""
    if not is_text(cells.array.type):
        return is_numeric(cells.array.type) or cells.array.type == pa.bool_()
    if not any(is_number(text) or text.lower() in TRUTHS for text in cells.sample):
        return False
    words = _word_counts(cells)
    share = sum(words) / max(pc.count(cells.numbers).as_py(), 1)
    if share > 0.5 or (share > 0.1 and len(words) > FEW_LABELS):
        return False
    is_objects = isinstance(cells.given, pd.Series) and cells.given.dtype == object
    if cells.dialect.is_file or (is_objects and pd.api.types.infer_dtype(cells.given) != "string"):
        return True
    # A frame says that its text is text. Only measurements, which seldom repeat, overrule that.
    counts = {text: count for text, count in cells.counts().items() if is_number(text.strip())}
    is_one_to_one = len(counts) <= pc.count_distinct(cells.numbers).as_py()
    return is_free_text(counts) and is_one_to_one and not _looks_whole(cells)


def _looks_whole(cells: Cells) -> bool:
    """Whether the cells at both ends of a column of text have no fraction or exponent."""
    fraction = f"[{cells.dialect.decimal or '.'}eE]"
    return not any(re.search(fraction, text) for text in cells.sample)


def _are_truths(cells: Cells) -> bool:
    if not (cells.dialect.is_file and is_text(cells.array.type) and cells.sample):
        return False
    return all(text.lower() in TRUTHS for text in cells.sample) and not _word_counts(cells)


def _are_labels_anyway(cells: Cells) -> bool:
    """Whether text that spells numbers is truths, codes, or a few labels such as 1, 2 and 3+."""
    if words := _word_counts(cells):
        return len(cells.counts()) <= FEW_LABELS and min(words) > 1
    if not may_be_codes(cells.sample[:FIRST_CELLS]) or not _looks_whole(cells):
        return _are_truths(cells)
    # Only text that sorts before "1" can start with a zero or a plus.
    suspects = cells.array.filter(pc.less(cells.array, "1")).unique()
    return bool(pc.any(pc.match_substring_regex(suspects, CODE)).as_py())


def _number(cells: Cells, mixed: bool) -> Column:
    kind, gaps = cells.array.type, cells.numbers.null_count
    if pa.types.is_decimal(kind):
        return Column(None, gaps=gaps, dtype=f"decimal({kind.precision}, {kind.scale})")
    if mixed and is_text(kind) and _looks_whole(cells):
        kind = as_integers(cells.numbers).type
    return Column(None, gaps=gaps, dtype=_dtype(kind) or "float64")


def _dtype(kind: Any) -> str | None:
    """NumPy's name for a type of numbers or truths."""
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return str(kind) if pa.types.is_integer(kind) or kind == pa.bool_() else None


def _category(cells: Cells, words: Sequence[str]) -> Column:
    counts = cells.without(words).counts()
    found: list[Any] = list(map(as_label, counts))
    gaps = len(cells.array) - sum(counts.values())
    column = Column(None, "category", gaps=gaps, dtype=_dtype(cells.array.type) or "string")
    if _are_truths(cells):
        first, found = cells.sample[0], [TRUTHS[t] for t in map(str.lower, found) if t in TRUTHS]
        spelling = "TRUE" if first.isupper() else "true" if first.islower() else "True"
        column = replace(column, dtype="bool", spelling=spelling, gaps=cells.numbers.null_count)
    elif cells.dialect.is_file and column.dtype == "string":
        # Both encodings of an accent give one label, and labels such as 7 become integers.
        texts = as_integers(pa.array([unicodedata.normalize("NFC", t) for t in found], "string"))
        found = texts.to_pylist()
        column = replace(column, dtype=str(texts.type), missing_words=tuple(words))
    column = replace(column, labels=tuple(sorted(set(found))))
    if pa.types.is_dictionary(cells.stored.type):
        known = cells.stored.combine_chunks().dictionary.drop_null().to_pylist()
        categories, present = tuple(dict.fromkeys(map(as_label, known))), set(found)
        labels, ordered = tuple(c for c in categories if c in present), cells.stored.type.ordered
        column = replace(column, labels=labels, categories=categories, ordered=ordered)
    return column if column.labels else _left_out(NO_VALUES)
