"""Dates, times of day and durations, as numbers that lose nothing, and back.

In between they are *times*: NumPy's datetime64 in UTC, with NaT for missing ones. A time of day or
a duration counts from the start of 1970. The functions that take times take one or an array.
"""

import datetime
import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from . import date_text
from .cells import Cells
from .column import NANOSECONDS, Column
from .spelling import is_missing

DAY, BILLION = 86_400, 10**9
_SECOND, _NEVER = np.timedelta64(1, "s"), np.datetime64("NaT", "s")
_YEARS = -62_135_596_800, 253_402_300_799  # The first and last seconds of the years 1 to 9999.
EXPECTED = {
    "instant": "a date such as 2024-01-31, with a time zone only if the table's had one",
    "time": "a time such as 13:45:00",
    "duration": "a duration such as '2 days 13:45:00'",
}


def is_temporal(kind: Any) -> bool:
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def typed_column(kind: Any) -> Column:
    """The nameless column of an Arrow type."""
    dtype = "date32" if pa.types.is_date(kind) else f"{str(kind).split('[')[0]}[{kind.unit}]"
    return Column(None, "date", dtype=dtype, zone=getattr(kind, "tz", None))


def _unit(column: Column) -> str:
    """Nanoseconds cannot reach every year, so only the columns that have them use them."""
    return "ns" if column.dtype.endswith("[ns]") else "us"


def read_times(cells: Cells, column: Column) -> np.ndarray:
    """The times in a column of any type. A cell that `column` cannot hold raises ValueError."""
    array = cells.array
    if not is_temporal(array.type):
        key, known = (column.spelling, column.dtype, column.zone), cells.times_by_spelling
        return known[key] if key in known else known.setdefault(key, _from_text(cells, column))
    given, unit = typed_column(array.type), getattr(array.type, "unit", "s")
    if given.family != column.family or (given.zone and not column.zone):
        raise cells.error(0, EXPECTED[column.family])
    if given.family != "instant":
        array = array.cast(f"int{array.type.bit_width}").cast(pa.int64())
    times = array.cast(pa.timestamp(unit)).to_numpy()
    return times if given.zone else from_local(times, column)


def _from_text(cells: Cells, column: Column) -> np.ndarray:
    """pandas reads the cells that have the column's spelling, and `read_time` any others."""
    texts = list(map(as_text, cells.distinct))
    times = np.full(len(texts), _NEVER, f"M8[{_unit(column)}]")
    if column.family != "duration":
        spelling = date_text.strptime_format(column)
        padded = date_text.with_leading_zeros(texts, column)
        # pandas would read "now" and "today" as the present, whatever the format.
        dated = [None if text in ("now", "today") else text for text in padded]
        stamps = pd.to_datetime(dated, format=spelling, errors="coerce", utc="%z" in spelling)
        times[:] = _in_utc(stamps, column)
        if column.family == "time":  # pandas puts a time of day on the first day of 1900.
            times += np.datetime64("1970-01-01") - np.datetime64("1900-01-01")
    for index in np.flatnonzero(np.isnat(times)).tolist():
        if not is_missing(texts[index]):
            times[index] = time = read_time(texts[index], column)
            if times[index].astype("M8[s]") != time.astype("M8[s]"):  # It is NaT, or overflowed.
                raise cells.error(cells.first_row(index), EXPECTED[column.family])
    return cells.per_cell(times).to_numpy(zero_copy_only=False)


def as_text(value: Any) -> str:
    """The text of a date that is text or a number, without a CSV file's guard against formulas."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return "" if value is None else str(value).strip().removeprefix("'")


def read_time(value: Any, column: Column) -> Any:
    """The time of one object or text, or NaT if `column` cannot hold it."""
    if isinstance(value, datetime.datetime | np.datetime64) and column.family == "instant":
        stamp = pd.Timestamp(value)
    elif isinstance(value, datetime.timedelta | np.timedelta64) and column.family == "duration":
        stamp = date_text.EPOCH + pd.Timedelta(value)
    else:
        stamp = date_text.read_text(as_text(value), column)
    return _NEVER if stamp is pd.NaT or (stamp.tz and not column.zone) else _in_utc(stamp, column)


@functools.cache
def _time_zone(zone: str) -> Any:
    """A zone as Arrow names it, or an offset as text spells it."""
    return pd.Timestamp(f"2000-01-01T00:00{zone}").tz if zone == "Z" or zone[0] in "+-" else zone


def _in_utc(stamps: Any, column: Column) -> Any:
    """pandas's timestamps as times. Those with no zone are taken in the column's."""
    if stamps.tz is None and column.zone:
        is_earlier = True if isinstance(stamps, pd.Timestamp) else np.ones(len(stamps), bool)
        stamps = stamps.tz_localize(_time_zone(column.zone), is_earlier, "shift_forward")
    return (stamps if stamps.tz is None else stamps.tz_convert(None)).to_numpy()


def from_local(times: np.ndarray, column: Column) -> np.ndarray:
    """The times at which the clocks of a column's zone showed these."""
    return _in_utc(pd.DatetimeIndex(times), column)


def to_local(times: Any, column: Column) -> Any:
    """What the clocks of a column's zone showed at these times."""

    def shown(times: Any) -> Any:
        stamps = (pd.DatetimeIndex if np.ndim(times) else pd.Timestamp)(times, tz="UTC")
        return stamps.tz_convert(_time_zone(column.zone or "UTC")).tz_localize(None).to_numpy()

    # Where clocks skip midnight, as Chile's do, a day's first moment stands for it.
    unskipped = shown(times - _SECOND) + _SECOND
    return np.where(unskipped == unskipped.astype("M8[D]"), unskipped, shown(times))


def split_seconds(times: Any) -> tuple[Any, Any]:
    """Whole seconds, and their rest in nanoseconds. One integer cannot hold both for every year."""
    tick = NANOSECONDS[np.datetime_data(times.dtype)[0]]
    seconds, rest = divmod(times.astype(np.int64), BILLION // tick)
    return seconds, rest * tick


def to_numbers(times: Any, column: Column) -> Any:
    """Times as they stand in a table's rows."""
    seconds, nanoseconds = split_seconds(to_local(times, column) if column.is_local else times)
    seconds, length = seconds - float(DAY * column.origin), NANOSECONDS[column.unit]
    whole = seconds / (length // BILLION) if length > BILLION else seconds * (BILLION // length)
    return np.where(np.isnat(times), np.nan, whole + nanoseconds / length)


def to_times(numbers: np.ndarray, column: Column) -> np.ndarray:
    """The times nearest to a table's numbers, of those that the column can hold."""
    first, last = _YEARS if _unit(column) == "us" else (-(2**63 // BILLION), 2**63 // BILLION - 1)
    first, last = (0, DAY - 1) if column.family == "time" else (first, last)
    step, origin = NANOSECONDS[column.resolution], DAY * column.origin
    with np.errstate(over="ignore"):
        steps = np.rint(np.nan_to_num(numbers) / (step / NANOSECONDS[column.unit]))
    low, high = (first - origin) * BILLION / step, (last + 1 - origin) * BILLION / step - 1
    whole, rest = np.divmod(np.clip(steps, np.ceil(low), np.floor(high)), max(1, BILLION // step))
    seconds = (whole * max(1, step // BILLION) + origin).astype(np.int64)
    if column.month_step:
        seconds = DAY * _nearest_days(seconds // DAY, column) + seconds % DAY
    margin = 2 * DAY * column.is_local  # This leaves room for the zone's offset.
    times = np.clip(seconds, first + margin, last - margin).astype("M8[s]")
    times = from_local(times, column) if column.is_local else times
    rest = (rest * step).astype("m8[ns]").astype(f"m8[{_unit(column)}]")
    return np.where(np.isnan(numbers), _NEVER, times + rest)


def months_of(days: Any) -> Any:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def first_days(months: Any) -> Any:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def _nearest_days(days: np.ndarray, column: Column) -> np.ndarray:
    """For each day, the nearest that the column's months allow."""
    months = months_of(days - column.day)
    months -= (months - column.month) % column.month_step
    before, after = (first_days(months + step) + column.day for step in (0, column.month_step))
    return np.where(days - before <= after - days, before, after)


def to_cells(numbers: np.ndarray, column: Column) -> Any:
    """A table's numbers as an Arrow array: in the column's spelling, or else in its type."""
    times, kind = to_times(numbers, column), pa.type_for_alias(column.dtype)
    if column.family == "duration":
        durations = pa.array(times - np.datetime64(0, "s"), from_pandas=True).cast(kind)
        texts = durations.to_pandas().astype("string") if column.spelling else None
        return durations if texts is None else pa.array(texts, pa.string())
    if column.spelling:
        indices, distinct = pd.factorize(times)
        texts = pa.array(_spelled(distinct, column), pa.string())
        return texts.take(pa.array(indices, mask=indices < 0))
    zone = _time_zone(column.zone) if column.zone else None
    return pa.array(times, from_pandas=True).cast(pa.timestamp(kind.unit, zone) if zone else kind)


def _spelled(times: np.ndarray, column: Column) -> Iterator[str]:
    """The text of each time. The zone of text is a fixed offset, which its spelling ends in."""
    offset = pd.Timestamp(0, tz=_time_zone(column.zone or "UTC")).utcoffset().total_seconds()
    seconds, nanoseconds = split_seconds(times)
    moments = np.clip(seconds + int(offset), *_YEARS).astype("M8[s]").tolist()
    # strftime lacks nanoseconds, and may not pad the year.
    spelling = re.sub(r"%(\d)f", r"{1:.\1}", column.spelling or "").replace("%Y", "{0:04}")
    for moment, rest in zip(moments, nanoseconds.tolist(), strict=True):
        yield moment.strftime(spelling.format(moment.year, f"{rest:09}"))
