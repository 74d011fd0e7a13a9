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
_is_time_of_day = re.compile(r"([01]?\d|2[0-3])(:[0-5]\d)+(?![:\d])").match
# A quick test, which most numbers and labels fail.
may_be_date = re.compile(r"\d:\d\d|\d[-/. ].+[-/. ]\d|\d,? \d{4}|^\d{4}(-\d\d|\d{4})$").search

# A code or a version could pass for one of these, so every cell must have the whole shape.
_SHAPES = {"%Y-%m": r"[12]\d{3}-\d\d", "%Y%m%d": r"(19|20)\d{6}", "%d.%m.%y": r"\d\d\.\d\d\.\d\d"}
_CLEAR_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", *_SHAPES, "%d-%b-%Y", "%d-%b-%y"]
_CLEAR_DAYS += ["%d %b %Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"]
# One of these is chosen only if a day above 12 shows whether the day or the month comes first.
_DOUBTFUL_DAYS = ["%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y"]
# The spellings of a column of digits that is declared a date, by the number of digits.
_DIGITS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MOST_STRAYS = 0.1  # With a larger share of other cells, a column is text.
_FIRST_DAYS = 20  # A spelling that reads none of this many days is not tried on the rest.


def find_spellings(texts: Sequence[str], declared: str | None) -> list[str]:
    """The spellings that read most of these distinct texts. Several mean that it is unclear.

    `declared` is what `kinds` says, if anything: "date", or a spelling, which may lack the clock.
    """
    if declared == "date" and texts[0].isdecimal():
        return [_DIGITS[len(texts[0])]] if len(texts[0]) in _DIGITS else []
    if declared and re.search("%[HIMS]", declared):
        return [declared]
    if all(map(_is_duration, texts)):
        return ["%j days %H:%M:%S"]
    parts = list(map(_split, texts))
    _, between, clock, _ = max(parts, key=lambda part: len(part[2]))
    zones = {zone for *_, zone in parts if zone}
    ending = between + _clock_spelling(clock) + ("+00:00" if len(zones) > 1 else "".join(zones))
    if declared and declared != "date":
        return [declared + ending]
    days, read = Counter(day for day, *_ in parts), {}
    if list(days) == [""]:
        return [ending] if not zones and all(map(_is_time_of_day, texts)) else []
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
        if not re.search("%[HIMS]", spelling) or re.search("%[dmbB]", spelling):
            raise ValueError(f"the spelling {spelling!r} needs a year, or must be a time of day")
        dtype = "duration[ns]" if "%j" in spelling else "time64[ns]"
        return Column(None, "date", dtype=dtype, spelling=spelling)
    unit = "ns" if re.search("%[789]f", spelling) else "us"
    dtype = f"timestamp[{unit}]" if re.search("%[HI]", spelling) else "date32"
    zone = re.search(f"({_ZONE})$", spelling)
    return Column(None, "date", dtype=dtype, zone=zone[0] if zone else None, spelling=spelling)


def strptime_format(column: Column) -> str:
    """A column's spelling as `strptime` takes it."""
    spelling = column.spelling or ("%H:%M:%S" if column.family == "time" else "%Y-%m-%d")
    return re.sub(r"(Z|[-+]\d\d(:?\d\d)?)$", "%z", re.sub(r"%\df", "%f", spelling))


def with_leading_zeros(texts: list[str], column: Column) -> list[str]:
    """Restore the zeros that integers lose, or %d%m%Y would read 1022024 as 10 February."""
    example = datetime.datetime(2000, 1, 1).strftime(strptime_format(column))
    width = len(example) if example.isdecimal() else 0
    return [text.zfill(width) if text.isdecimal() else text for text in texts]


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
    if column.family == "duration":
        return EPOCH + pd.to_timedelta(text, errors="coerce") if _is_duration(text) else pd.NaT
    spelling, (text,) = strptime_format(column), with_leading_zeros([text], column)
    with contextlib.suppress(ValueError):
        stamp = pd.Timestamp(datetime.datetime.strptime(text, spelling))
        return stamp.replace(year=1970) if column.family == "time" else stamp
    day, _, clock, zone = _split(text)
    with contextlib.suppress(ValueError, OverflowError):
        if column.family == "time":
            return pd.Timestamp(f"1970-01-01 {clock}") if clock and not day + zone else pd.NaT
        for day_spelling in re.sub(r"(T|,? ?)%[HI].*", "", spelling), *_CLEAR_DAYS:
            if date := _read_day(day, day_spelling):
                return pd.Timestamp(f"{date} {clock}{zone}" if clock else date)
    return pd.NaT
