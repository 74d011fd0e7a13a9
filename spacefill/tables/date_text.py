"""Dates, times of day and durations as text: finding their spelling, and reading one of them."""

import contextlib
import datetime
import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from .column import Column

EPOCH = pd.Timestamp("1970-01-01").as_unit("s")
_ZONE = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AaPp][Mm])?"
_PARTS = re.compile(rf"(?s)(.*?)(?:(T|,? |)({_CLOCK})( ?(?:{_ZONE}))?)?")
_is_duration = re.compile(r"-?\d+ days? \+?\d\d?:\d\d:\d\d(\.\d+)?").fullmatch
# A quick test, which most numbers and labels fail.
may_be_date = re.compile(r"\d:\d\d|\d[-/. ].+[-/. ]\d|\d,? \d{4}|^\d{4}(-\d\d|\d{4})$").search

# A code or a version could pass for one of these, so every cell must have the whole shape.
_SHAPES = {"%Y-%m": r"[12]\d{3}-\d\d", "%Y%m%d": r"(19|20)\d{6}", "%d.%m.%y": r"\d\d\.\d\d\.\d\d"}
_CLEAR_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", *_SHAPES, "%d-%b-%Y", "%d-%b-%y"]
_CLEAR_DAYS += ["%d %b %Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"]
# These count only where a day above 12 tells them apart.
_DOUBTFUL_DAYS = ["%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y"]
# By their length, the digits of a column that is declared a date.
_DIGITS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MOST_STRAYS = 0.1  # With a larger share of other cells, a column is text.
_FIRST_DAYS = 20  # Enough to rule most spellings out.


def find_spellings(texts: Sequence[str], declared: bool) -> list[str]:
    """The spellings that read most of these distinct texts. Several mean that it is unclear."""
    if declared and texts[0].isdecimal():
        return [_DIGITS[len(texts[0])]] if len(texts[0]) in _DIGITS else []
    if all(map(_is_duration, texts)):
        return ["%j days %H:%M:%S"]
    parts = list(map(_split, texts))
    _, between, clock, _ = max(parts, key=lambda part: len(part[2]))
    zones = {zone for *_, zone in parts if zone}
    ending = between + _clock_spelling(clock) + ("+00:00" if len(zones) > 1 else "".join(zones))
    days, read = Counter(day for day, *_ in parts), {}
    if list(days) == [""]:
        is_clock = all(read_text(text, spelled_column(ending)) is not pd.NaT for text in texts)
        return [ending] if is_clock else []
    for spelling in _CLEAR_DAYS + _DOUBTFUL_DAYS:
        if any(_read_day(day, spelling) for day in list(days)[:_FIRST_DAYS]):
            count = sum(count for day, count in days.items() if _read_day(day, spelling))
            if declared or count >= len(texts) * (1 if spelling in _SHAPES else 1 - _MOST_STRAYS):
                read[spelling] = count
    best = [spelling for spelling in read if read[spelling] == max(read.values())]
    return [day + ending for day in best if day in _DOUBTFUL_DAYS or day == best[0]]


def _split(text: str) -> tuple[str, ...]:
    """The day, what stands between it and the clock, the clock, and the zone. Any may be empty."""
    return _PARTS.fullmatch(text).groups("")  # type: ignore[union-attr]


def _clock_spelling(clock: str) -> str:
    spelling = re.sub(r"^\d+:\d\d", "%I:%M" if clock[-1:].isalpha() else "%H:%M", clock)
    spelling = re.sub(r"\.(\d+)", lambda fraction: f".%{len(fraction[1])}f", spelling)
    return re.sub("[AaPp][Mm]$", "%p", re.sub(r":\d\d", ":%S", spelling))


def spelled_column(spelling: str) -> Column:
    """The nameless column of dates that are spelled so, in the codes of `strftime`."""
    spelling = spelling.replace("%f", "%6f").replace("%z", "+00:00")
    if not re.search("%[Yy]", spelling):
        dtype = "duration[ns]" if "%j" in spelling else "time64[ns]"
        return Column(None, "date", dtype=dtype, spelling=spelling)
    unit = "ns" if re.search("%[789]f", spelling) else "us"
    dtype = f"timestamp[{unit}]" if re.search("%[HI]", spelling) else "date32"
    zone = re.search(f"({_ZONE})$", spelling)
    return Column(None, "date", dtype=dtype, zone=zone[0] if zone else None, spelling=spelling)


@functools.cache
def parser_formats(spelling: str | None) -> tuple[str, str]:
    """A column's spelling as `strptime` takes it, and the part of that which gives the day."""
    whole = re.sub(r"%\df", "%f", spelling or "%Y-%m-%d")
    whole = re.sub(r"(Z|[-+]\d\d(:?\d\d)?)$", "%z", whole)
    return whole, re.sub(r"(T|,? )%[HI]:.*", "", whole)


@functools.lru_cache(maxsize=2**16)
def _read_day(text: str, spelling: str) -> datetime.date | None:
    with contextlib.suppress(ValueError):
        if re.fullmatch(_SHAPES.get(spelling, ".+"), text):
            return datetime.datetime.strptime(text, spelling).date()
    return None


def read_text(text: str, column: Column) -> Any:
    """One timestamp, or NaT. A time of day or a duration counts from the start of 1970.

    Beside the column's own spelling, it takes any clock, and any day that is clear.
    """
    with contextlib.suppress(ValueError, OverflowError):
        if column.family == "duration":
            return EPOCH + pd.Timedelta(text) if _is_duration(text) else pd.NaT
        day, _, clock, zone = _split(text)
        if column.family == "time":
            return pd.Timestamp(f"1970-01-01 {clock}") if clock and not day + zone else pd.NaT
        whole, usual_day = parser_formats(column.spelling)
        for spelling in _CLEAR_DAYS if "%H" in usual_day else [usual_day, *_CLEAR_DAYS]:
            if date := _read_day(day, spelling):
                return pd.Timestamp(f"{date} {clock}{zone}" if clock else date)
        return pd.Timestamp(datetime.datetime.strptime(text, whole))
    return pd.NaT
