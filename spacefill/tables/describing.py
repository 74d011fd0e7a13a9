"""Which columns of a source are categories and dates, and the codes of their cells."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import dates
from .arrow import (
    decoded,
    distinct,
    dtype_name,
    flags,
    floats,
    in_arrow,
    is_string,
    mapped,
    matches,
    only,
    spread,
)
from .cells import Cells
from .column import Column, Label, as_label, expected
from .source import Source
from .spelling import GAP, GAPS_AMONG_LABELS, normalised

MOST_LABELS = 10_000  # A model has weights for each.
FEW_LABELS = 20  # So few are a category even in a table too small for most to repeat.
WITH_UNITS = "whose numbers have units, symbols or brackets to be removed first"


def is_coded(column: Any, cells: Cells, picked: bool) -> bool:
    """Whether a column is anything but plain numbers."""
    if cells.is_truth or cells.is_text():
        return True
    if not isinstance(column, np.ndarray) and pa.types.is_dictionary(column.type):
        return True
    if cells.text is None:
        return False
    if len(cells.words):  # Words that repeat among a few numbers, as in 1, 2 and 3+, are labels.
        values, places = distinct(cells.text)
        return len(values) <= FEW_LABELS and 1 not in np.bincount(places[cells.words])
    first = cells.text[:100].drop_null()
    if not len(first) or not matches(first, r"\d+").all():
        return False
    text = cells.text.drop_null()
    if matches(first, dates.COMPACT_PATTERN).all():
        return bool(matches(text, dates.COMPACT_PATTERN).all())
    # A postcode such as 01234 would lose its zero as a number.
    same_length = np.ptp(floats(pc.binary_length(text))) == 0
    if not (same_length and matches(text, r"0\d{3,}").any() and matches(text, r"\d+").all()):
        return False
    return not (picked and _are_ids(np.bincount(distinct(text)[1])))  # Those are padded numbers.


def describe(
    source: Source, found: dict[int, Cells], counts: np.ndarray, picked: bool
) -> tuple[dict[int, Column], dict[int, np.ndarray]]:
    """Each of these columns, and the numbers of those that are not left out.

    `counts` says which rows to look at.
    """
    columns, numbers, times = {}, {}, {}
    for index, cells in found.items():
        given = in_arrow(source.columns[index])
        column, result = _describe(source, index, given, cells, counts, picked)
        if column.kind == "left out" and picked:
            raise ValueError(f"{source.labels([index])} is a column {column.reason}; leave it out")
        columns[index] = column
        if column.kind == "date":
            times[index] = result
        elif column.kind == "category":
            numbers[index] = result
    scaled = dates.with_units([columns[index] for index in times], list(times.values()))
    for index, column in zip(times, scaled, strict=True):
        columns[index], numbers[index] = column, dates.numbers(times[index], column)
    return columns, numbers


def _describe(
    source: Source, index: int, given: Any, cells: Cells, counts: np.ndarray, picked: bool
) -> tuple[Column, Any]:
    """A nameless column, with its codes or its times."""
    values = decoded(given)
    if pa.types.is_dictionary(given.type):
        return _category(source, only(values, counts), given, picked)
    if dates.is_typed(values.type):
        column = dates.typed(values.type)
        return column, _times(source, index, column, counts)
    if pa.types.is_boolean(values.type):
        return _category(source, only(values, counts), given, picked)
    if not is_string(values.type):
        return _left_out("of lists, bytes or other objects")
    values = only(values, counts)
    if cells.is_truth and not counts[cells.words].any():
        truths = only(in_arrow(cells.column).cast(pa.bool_()), counts)
        column, codes = _category(source, truths, truths, picked)
        first = values[int(np.isnan(codes).argmin())].as_py().strip()
        return replace(column, spelling=_true_like(first)), codes
    try:
        spelled = _as_dates(values)
    except dates.DoubtfulDays:
        if not picked:
            return _left_out("of dates in which either the day or the month could come first")
        spelled = None
    if spelled:
        return spelled, _times(source, index, spelled, counts)
    column, codes = _category(source, values, given, picked)
    is_many = len(column.labels) > FEW_LABELS and not picked
    if (column.reason or is_many) and cells.has_units():
        return _left_out(WITH_UNITS)
    return column, codes


def _left_out(reason: str) -> tuple[Column, None]:
    return Column(None, "left out", reason=reason), None


def _true_like(truth: str) -> str:
    return "TRUE" if truth.isupper() else "true" if truth.islower() else "True"


def _as_dates(text: Any) -> Column | None:
    values = pc.unique(text).drop_null()
    return dates.spelled(values.filter(in_arrow(~_are_gaps(values))))


def _are_gaps(cells: Any) -> np.ndarray:
    if pa.types.is_floating(cells.type):
        return np.isnan(floats(cells))
    nulls = flags(pc.is_null(cells))
    return nulls | matches(cells, rf"\s*{GAP}\s*") if is_string(cells.type) else nulls


def _times(source: Source, index: int, column: Column, counts: np.ndarray) -> dates.Times:
    cells = only(decoded(in_arrow(source.columns[index])), counts)
    times = dates.read(cells, column)
    unread = np.isnan(times.seconds)
    if unread.any() and (unread := unread & ~_are_gaps(cells)).any():
        raise source.fault(int(unread.argmax()), index, expected(column))
    return times


def _category(source: Source, cells: Any, given: Any, picked: bool) -> tuple[Column, Any]:
    values, places = distinct(cells)
    if len(values) > 2 * MOST_LABELS:  # Some may yet prove to be one label.
        return _left_out("of ids or free text")
    is_declared = pa.types.is_dictionary(given.type)
    found = [_label(value, source.is_file_text) for value in values.to_pylist()]
    if source.is_file_text and is_string(cells.type):
        found = _as_usually_typed(found, np.bincount(places[places >= 0]))
    present = {label for label in found if label is not None}
    declared = _declared(given) if is_declared else []
    labels = [label for label in declared if label in present] or sorted(present)
    code = {label: index for index, label in enumerate(labels)}
    codes = spread([code.get(label, np.nan) for label in found], places)  # type: ignore[arg-type]
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    if not labels:
        return _left_out("with no values")
    is_plain = not isinstance(labels[0], str)
    chosen = picked or (len(labels) <= FEW_LABELS and (is_declared or is_plain))
    if len(labels) > MOST_LABELS or (_are_ids(counts) and not chosen):
        return _left_out("of ids or free text")
    column = Column(None, "category", tuple(labels), dtype="string")
    if is_plain:
        column = replace(column, dtype=dtype_name(cells.type))
    if is_declared:
        categories = declared if len(declared) <= MOST_LABELS else labels
        column = replace(column, categories=tuple(categories), ordered=given.type.ordered)
    return column, codes


def _label(value: Any, is_file_text: bool) -> Label | None:
    """A value's label, or None for a gap. Where null marks the gaps, "NA" is a label."""
    label = as_label(value)
    if not isinstance(label, str):
        return None if np.isnan(float(label)) else label
    if is_file_text:
        return None if label.strip() in GAPS_AMONG_LABELS else label.strip()
    return label if label.strip() else None


def _as_usually_typed(labels: list[Any], counts: np.ndarray) -> list[Any]:
    """The commonest form of each, where Unicode has several for one text, as for an accent."""
    commonest_last = (labels[index] for index in np.argsort(counts, kind="stable"))
    usual = {normalised(label): label for label in commonest_last if label}
    return [label and usual[normalised(label)] for label in labels]


def _declared(column: Any) -> list[Label]:
    values = (value for chunk in column.chunks for value in chunk.dictionary.to_pylist())
    return list(dict.fromkeys(as_label(value) for value in values if value is not None))


def _are_ids(counts: np.ndarray) -> bool:
    """Whether too many cells have a label of their own, which is how often a new row would."""
    single, cells = (counts == 1).sum(), counts.sum()
    return bool(single > (cells / 2 if len(counts) <= FEW_LABELS else cells / 3))


def encode(source: Source, index: int, column: Column, counts: np.ndarray) -> np.ndarray:
    """The numbers of a source's cells, by a category or a date that was described before."""
    cells = decoded(in_arrow(source.columns[index]))
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        raise source.fault(0, index, "a label" if column.kind == "category" else expected(column))
    if cells.null_count == len(cells):
        return np.full(len(cells), np.nan)
    if column.kind == "category":
        return mapped(cells, column.code)
    return dates.numbers(_times(source, index, column, counts), column)
