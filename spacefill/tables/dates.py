"""Dates, times of day and durations, as numbers that lose nothing."""

import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import months
from .arrow import distinct, flags, floats, from_numpy, from_strings, mapped, spread, to_numpy
from .column import NANOSECONDS, Column

DAY = 86_400
BILLION = 10**9
# Text is split into a day and a clock. Python's `strptime` then reads each distinct day once.
_PARTS = (
    r"(?s)^\s*'?(?P<day>.*?)(?:(?P<between>T|,? \+?)?(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:\.(?P<fraction>\d{1,9}))?)?(?P<half> ?[AaPp][Mm])?"
    r"(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?\s*$"
)
_CLEAR_DAYS = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%Y-%m",
    "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y",
)  # fmt: skip
# These count only where some day above 12 tells them apart.
_DOUBTFUL_DAYS = ("%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y")
COMPACT_DAY = "%Y%m%d"
COMPACT_PATTERN = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
_FIRST_VALUES = 20  # Enough to rule most spellings out.
_MOST_STRAYS = 0.1  # With a larger share of other cells, a column is text.
_EPOCH = datetime.datetime(1970, 1, 1)
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # Python's years 1 and 9999.


class Times(NamedTuple):
    """Whole seconds, since 1970 or since midnight, and their rest. Gaps are NaN seconds.

    One array could not hold both the nanoseconds and the year 9999.
    """

    seconds: np.ndarray
    nanoseconds: np.ndarray


class DoubtfulDays(Exception):
    """Dates such as 01/02/2024, in which nothing tells the day from the month."""


def family(dtype: str) -> str:
    """Whether a dtype holds an "instant", a "time" of day or a "duration"."""
    if dtype.startswith(("date", "timestamp")):
        return "instant"
    return "duration" if dtype.startswith("duration") else "time"


def is_typed(kind: Any) -> bool:
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def typed(kind: Any) -> Column:
    """The nameless column of an Arrow type."""
    dtype = "date32" if pa.types.is_date(kind) else f"{str(kind).split('[')[0]}[{kind.unit}]"
    return Column(None, "date", dtype=dtype, zone=getattr(kind, "tz", None))


def spelled(text: Any) -> Column | None:
    """The nameless column of the dates that these distinct texts spell, if they do."""
    if not len(text) or not _spelled(text[:_FIRST_VALUES], strays=0.5):
        return None
    columns = _spelled(text, _MOST_STRAYS)
    if len(columns) > 1 and any(day in str(columns[0].spelling) for day in _DOUBTFUL_DAYS):
        raise DoubtfulDays
    return columns[0] if columns else None


def _spelled(text: Any, strays: float) -> list[Column]:
    """A column for each spelling that reads most of the days."""
    parts = _parts(text)
    values, places = distinct(parts["day"])
    days, counts = values.to_pylist(), np.bincount(places)
    if flags(pc.utf8_is_decimal(parts["hour"])).all() and all(map(_is_span, days)):
        column = _with_clock(parts, "")
        if any(days):
            column = replace(column, dtype="duration[ns]", spelling="%j days %H:%M:%S")
        return [] if np.isnan(read(text, column).seconds).any() else [column]
    if not any(character.isdigit() for day in days[:_FIRST_VALUES] for character in day):
        return []
    read_by = {}
    for spelling in (*_CLEAR_DAYS, *_DOUBTFUL_DAYS, COMPACT_DAY):
        if any(_day(day, [spelling]) is not None for day in days[:_FIRST_VALUES]):
            read_by[spelling] = counts[[_day(day, [spelling]) is not None for day in days]].sum()
    most = max(read_by.values(), default=0)
    # A season such as 2011-12, or a long number, can pass for a date by chance.
    allowed = {s: 0 if s in ("%Y-%m", COMPACT_DAY) else strays * len(text) for s in read_by}
    best = (s for s, count in read_by.items() if count == most >= len(text) - allowed[s])
    return [_with_clock(parts, spelling) for spelling in best]


def _with_clock(parts: dict[str, Any], day: str) -> Column:
    """The column of days spelled so, with the clock of the most detailed cell."""
    lengths = [floats(pc.binary_length(parts[name])) for name in ("minute", "second", "fraction")]
    row = int(np.sum(lengths, axis=0).argmax())
    cell = {name: part[row].as_py() for name, part in parts.items()}
    if not cell["hour"]:
        return Column(None, "date", dtype="date32", spelling=day)
    spelling = day + cell["between"] + ("%I:%M" if cell["half"] else "%H:%M")
    if cell["second"]:
        spelling += ":%S"
    if cell["fraction"]:
        spelling += f".%{len(cell['fraction'])}f"
    if cell["half"]:
        spelling += cell["half"][:-2] + "%p"
    if not day:
        return Column(None, "date", dtype="time64[ns]", spelling=spelling)
    zones = [zone for zone in pc.unique(parts["zone"]).to_pylist() if zone]
    suffix = "+00:00" if len(zones) > 1 else "".join(zones)
    dtype = "timestamp[ns]" if len(cell["fraction"]) > 6 else "timestamp[us]"
    return Column(
        None, "date", dtype=dtype, zone=suffix.strip() or None, spelling=spelling + suffix
    )


def _parts(text: Any) -> dict[str, Any]:
    found = pc.extract_regex(text, _PARTS)
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def _is_span(day: str) -> Any:
    return re.fullmatch(r"(?:(-?\d+) days?)?", day)


def _day(text: str, spellings: Sequence[str]) -> int | None:
    """Days since 1970, by the first spelling that fits."""
    for spelling in spellings:
        # strptime lets a month have one digit, which would make a date of the code 1234-5.
        pattern = {"%Y-%m": r"[12]\d{3}-\d\d", COMPACT_DAY: COMPACT_PATTERN}.get(spelling, ".+")
        try:
            if re.fullmatch(pattern, text):
                return (datetime.datetime.strptime(text, spelling) - _EPOCH).days
        except ValueError:
            continue
    return None


def _offset(zone: str) -> float:
    """A fixed zone's seconds east of Greenwich, or NaN."""
    found = re.fullmatch(r" ?(?:Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)", zone)
    if not found:
        return math.nan
    sign, hours, minutes = found.groups("0")
    return (3600 * int(hours) + 60 * int(minutes)) * (-1 if sign == "-" else 1)


def read(cells: Any, column: Column) -> Times:
    """The times in an Arrow column of any type. A cell that `column` cannot hold is NaN."""
    if not is_typed(cells.type):
        values, places = distinct(cells)
        return Times(*(spread(part, places) for part in _from_text(values.cast("string"), column)))
    own = typed(cells.type)
    if family(own.dtype) != family(column.dtype) or (own.zone and not column.zone):
        return Times(np.full(len(cells), np.nan), np.zeros(len(cells)))
    if own.dtype == "date32":
        cells = cells.cast(pa.timestamp("s"))
    tick = NANOSECONDS[cells.type.unit]
    whole, rest = np.divmod(
        to_numpy(cells.cast(_storage(cells.type)), np.int64, 0), BILLION // tick
    )
    seconds = np.where(flags(pc.is_valid(cells)), whole, np.nan)
    return Times(seconds if own.zone else _in_utc(seconds, column.zone), rest * float(tick))


def _storage(kind: Any) -> Any:
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def _from_text(text: Any, column: Column) -> Times:
    parts, kind = _parts(text), family(column.dtype)
    own_day = re.match(r".*%[Ymd]|", column.spelling or "")[0]  # type: ignore[index]

    def days(day: str) -> float:
        if kind == "instant":
            found = _day(day, [own_day, *_CLEAR_DAYS])
            return math.nan if found is None else found
        span = _is_span(day)
        return int(span[1] or 0) if span and (kind == "duration" or not day) else math.nan

    hour, minute, second = (
        floats(pc.utf8_lpad(parts[name], 1, "0")) for name in ("hour", "minute", "second")
    )
    half = mapped(parts["half"], lambda h: {"AM": 0, "PM": 12}.get(h.strip().upper(), math.nan))
    valid = (hour < np.where(np.isnan(half), 24, 13)) & (minute < 60) & (second <= 60)
    valid &= floats(pc.binary_length(pc.utf8_trim_whitespace(text))) > 0
    hour = np.where(np.isnan(half), hour, hour % 12 + half)
    local = DAY * mapped(parts["day"], days) + 3600 * hour + 60 * minute + second
    offset = mapped(parts["zone"], _offset)
    zoned = local - offset if column.zone else np.nan
    seconds = np.where(np.isnan(offset), _in_utc(local, column.zone), zoned)
    return Times(np.where(valid, seconds, np.nan), floats(pc.utf8_rpad(parts["fraction"], 9, "0")))


def _in_utc(local: np.ndarray, zone: str | None) -> np.ndarray:
    """The seconds at which a zone's clocks showed these."""
    if not math.isnan(offset := _offset(zone or "UTC")):
        return local - offset
    placed = pc.assume_timezone(_stamps(local), zone, ambiguous="earliest", nonexistent="latest")
    return floats(placed.cast(pa.int64()))


def _in_zone(seconds: np.ndarray, zone: str | None) -> np.ndarray:
    """What a zone's clocks showed at these seconds."""
    if not math.isnan(offset := _offset(zone or "UTC")):
        return seconds + offset
    before, shown = (
        floats(pc.local_timestamp(_stamps(moments, zone)).cast(pa.int64()))
        for moments in (seconds - 1, seconds)
    )
    # Where clocks skip midnight, as Chile's do, a day's first moment stands for it.
    return np.where((before + 1) % DAY == 0, before + 1, shown)


def _stamps(seconds: np.ndarray, zone: str | None = None) -> Any:
    return from_numpy(seconds, ~np.isnan(seconds)).cast(pa.int64()).cast(pa.timestamp("s", zone))


def _counted(times: Times, column: Column) -> np.ndarray:
    """The whole seconds on the clock that the column's numbers follow."""
    return _in_zone(times.seconds, column.zone) if column.is_local else times.seconds


def with_units(columns: Sequence[Column], times: Sequence[Times]) -> list[Column]:
    """The columns, with the units and origins in which their times are whole and exact.

    They share these if they can, so that an end minus a start means what it should.
    """
    pairs = list(zip(columns, times, strict=True))
    local_zones = {c.zone for c, t in pairs if c.zone and _is_daily(t, c.zone)}
    columns = [_with_grid(c, t, c.zone in local_zones) for c, t in pairs]
    shared = _in_one_unit(columns, times)
    if all(map(_is_exact, shared, times)):
        return shared
    return [_in_one_unit([c], [t])[0] for c, t in zip(columns, times, strict=True)]


def _is_daily(times: Times, zone: str) -> bool:
    """Whether several days all have one local time, which daylight saving would hide in UTC."""
    days, in_day = np.divmod(_in_zone(times.seconds[~np.isnan(times.seconds)], zone), DAY)
    return bool((in_day == in_day[:1]).all() and (days != days[:1]).any())


def _with_grid(column: Column, times: Times, prefer_local: bool) -> Column:
    """The column with the clock, the resolution and the months that its times keep to."""
    known = Times(*(part[~np.isnan(times.seconds)] for part in times))
    if prefer_local:  # Local time cannot tell apart the two hours at the end of daylight saving.
        back = _in_utc(_in_zone(known.seconds, column.zone), column.zone)
        column = replace(column, is_local=np.array_equal(back, known.seconds))
    days, in_day = np.divmod(_counted(known, column).astype(np.int64), DAY)
    common = np.gcd.reduce(in_day * BILLION + known.nanoseconds.astype(np.int64))
    resolution = next(unit for unit, length in NANOSECONDS.items() if common % length == 0)
    column = replace(column, resolution=resolution)
    return months.with_months(column, days) if family(column.dtype) == "instant" else column


def _in_one_unit(columns: Sequence[Column], times: Sequence[Times]) -> list[Column]:
    unit = min((c.resolution for c in columns), key=NANOSECONDS.__getitem__, default="s")
    columns = [replace(column, unit=unit) for column in columns]
    instants = {i: times[i] for i, c in enumerate(columns) if family(c.dtype) == "instant"}
    if all(_is_exact(columns[i], instants[i]) for i in instants):
        return columns
    # The midnight before the first time, and so never one of the times.
    origin = int((min(np.nanmin(t.seconds) for t in instants.values()) - 1) // DAY)
    return [replace(c, origin=origin) if i in instants else c for i, c in enumerate(columns)]


def _is_exact(column: Column, times: Times) -> bool:
    return not (abs(numbers(times, column)) >= 2**53).any()


def numbers(times: Times, column: Column) -> np.ndarray:
    """The times as they stand in a table's rows."""
    seconds, length = _counted(times, column) - DAY * column.origin, NANOSECONDS[column.unit]
    whole = seconds / (length // BILLION) if length > BILLION else seconds * (BILLION // length)
    return whole + times.nanoseconds / length


def number_of(value: Any, column: Column) -> float:
    """The number of one date, which is an object or a text. NaN if it is neither."""
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    return float(numbers(read(from_strings([str(value)]), column), column)[0])


def _rounded(values: np.ndarray, column: Column, kind: Any) -> tuple[np.ndarray, np.ndarray]:
    """The whole seconds and nanoseconds of a table's numbers, within what `kind` can hold."""
    step, length = NANOSECONDS[column.resolution], NANOSECONDS[column.unit]
    first, last = _FIRST_SECOND, _LAST_SECOND
    if pa.types.is_time(kind):
        first, last = 0, DAY - 1
    elif getattr(kind, "unit", None) == "ns":
        first, last = -(2**63 // BILLION), 2**63 // BILLION - 1
    origin = DAY * column.origin
    with np.errstate(over="ignore"):
        steps = np.rint(np.nan_to_num(values) / (step / length))
    low, high = (first - origin) * BILLION / step, (last + 1 - origin) * BILLION / step - 1
    steps = np.clip(steps, np.ceil(low), np.floor(high))
    whole, rest = np.divmod(steps, max(1, BILLION // step))
    seconds = np.clip(whole * max(1, step // BILLION) + origin, first, last)
    if column.month_step:
        days, in_day = np.divmod(seconds.astype(np.int64), DAY)
        seconds = DAY * months.nearest_days(column, days) + in_day
    if column.is_local:
        seconds = _in_utc(seconds, column.zone)
    return np.clip(seconds, first, last).astype(np.int64), (rest * step).astype(np.int64)


def held(values: np.ndarray, column: Column) -> np.ndarray:
    """The numbers of the dates that these come back as."""
    return numbers(read(as_type(values, column), column), column)


def kept_in_order(columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    """The columns' values, with monthly dates rounded so as not to pass their row's other dates."""
    values = values.copy()
    instants = {i: c for i, c in enumerate(columns) if family(c.dtype) == "instant"}
    for index, column in instants.items():
        if not column.month_step:
            continue
        scale = column.unit, column.origin
        daily = [i for i, c in instants.items() if not c.month_step and (c.unit, c.origin) == scale]
        own, others = np.rint(values[index]), np.rint(values[daily])
        nearest = held(own, column)
        # In a tie, a month's end goes after the other date, and any other day before it.
        is_after = own >= others if column.day < 0 else own > others
        passes = np.where(is_after, nearest < others, nearest > others).any(axis=0)
        step = column.month_step * months.USUAL_DAYS * NANOSECONDS["D"] / NANOSECONDS[column.unit]
        values[index] = nearest + passes * np.sign(own - nearest) * step
    return values


def as_type(values: np.ndarray, column: Column, kind: Any = None) -> Any:
    """A table's numbers as an Arrow array of the column's own type, or of `kind`."""
    if kind is None:
        kind = pa.type_for_alias(column.dtype)
        kind = pa.timestamp(kind.unit, column.zone) if column.zone else kind
    seconds, nanoseconds = _rounded(values, column, kind)
    stored = pa.timestamp("s") if pa.types.is_date(kind) else kind
    tick = NANOSECONDS[stored.unit]
    ticks = from_numpy(seconds * (BILLION // tick) + nanoseconds // tick, ~np.isnan(values))
    return ticks.cast(_storage(stored)).cast(stored).cast(kind)


def as_text(values: np.ndarray, column: Column) -> Any:
    """A table's numbers in the column's own spelling."""
    spelling, dtype = column.spelling or "", pa.type_for_alias(column.dtype)
    if pa.types.is_duration(dtype):
        return durations_as_text(as_type(values, column))
    found, places = distinct(from_numpy(values, ~np.isnan(values)))
    seconds, nanoseconds = _rounded(floats(found), column, dtype)
    local = np.clip(seconds + int(_offset(column.zone or "UTC")), _FIRST_SECOND, _LAST_SECOND)
    fraction = re.search(r"%(\d)f", spelling)
    texts = []
    for moment, rest in zip(local.astype("M8[s]").tolist(), nanoseconds.tolist(), strict=True):
        own = spelling.replace("%Y", f"{moment.year:04}")  # strftime may not pad it.
        if fraction:
            own = own.replace(fraction[0], f"{rest:09}"[: int(fraction[1])])
        texts.append(moment.strftime(own))
    return from_strings(texts).take(from_numpy(places, places >= 0))


def durations_as_text(cells: Any) -> Any:
    """Durations as pandas writes them. Arrow's own text would be a number with no unit."""
    values, places = distinct(cells)
    seconds, nanoseconds = read(values, typed(cells.type))
    texts = []
    for whole, rest in zip(map(int, seconds), map(int, nanoseconds), strict=True):
        days, clock = divmod(whole, DAY)
        sign = "+" if days < 0 else ""
        fraction = f".{rest:09}".removesuffix("000") if rest else ""
        texts.append(f"{days} days {sign}{datetime.timedelta(0, clock)!s:0>8}{fraction}")
    return from_strings(texts).take(from_numpy(places, places >= 0))
