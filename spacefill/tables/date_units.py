"""Choosing what the numbers of a table's dates count: the clock, the unit and the origin."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from . import dates
from .column import NANOSECONDS, Column

_FEWEST_MONTHS = 3  # Two dates fall on the same day of a month once in 30 times, by chance.
_LAST_DAY = -1  # Days count from 0, so this is the last one of the month before.


def with_units(columns: Sequence[Column], times: Sequence[np.ndarray]) -> list[Column]:
    """The columns, with the units and origins in which their known times are whole and exact.

    They share these if they can, so that an end minus a start means what it should.
    """
    pairs = list(zip(columns, times, strict=True))
    daily_zones = {c.zone for c, t in pairs if c.zone and _is_daily(t, c)}
    columns = [_with_grid(c, t, c.zone in daily_zones) for c, t in pairs]
    shared = _in_one_unit(columns, times)
    if all(map(_is_exact, shared, times)):
        return shared
    return [_in_one_unit([c], [t])[0] for c, t in zip(columns, times, strict=True)]


def _is_daily(times: np.ndarray, column: Column) -> bool:
    """Whether several days all have one local time, which daylight saving would hide in UTC."""
    days, in_day = np.divmod(dates.split_seconds(dates.to_local(times, column))[0], dates.DAY)
    return bool(np.ptp(in_day) == 0 and np.ptp(days) > 0)


def _with_grid(column: Column, times: np.ndarray, prefer_local: bool) -> Column:
    """The column with the clock, the resolution and the months that its times keep to."""
    # Local time cannot tell apart the two hours at the end of daylight saving.
    if prefer_local and np.array_equal(
        dates.from_local(dates.to_local(times, column), column), times
    ):
        column, times = replace(column, is_local=True), dates.to_local(times, column)
    seconds, nanoseconds = dates.split_seconds(times)
    days, in_day = np.divmod(seconds, dates.DAY)
    common = np.gcd.reduce(in_day * dates.BILLION + nanoseconds)
    resolution = next(unit for unit, length in NANOSECONDS.items() if common % length == 0)
    column, days = replace(column, resolution=resolution), np.unique(days)
    if column.family == "instant" and len(days) >= _FEWEST_MONTHS:
        day_of_month = int(days[0] - dates.first_days(dates.months_of(days[0])))
        for day in _LAST_DAY, day_of_month:
            months = dates.months_of(days - day)
            if np.array_equal(dates.first_days(months) + day, days):
                step = int(np.gcd.reduce(np.diff(months)))
                return replace(column, month_step=step, month=int(months[0] % step), day=day)
    return column


def _in_one_unit(columns: Sequence[Column], times: Sequence[np.ndarray]) -> list[Column]:
    unit = min((c.resolution for c in columns), key=NANOSECONDS.__getitem__, default="s")
    columns = [replace(column, unit=unit) for column in columns]
    instants = [i for i, column in enumerate(columns) if column.family == "instant"]
    if all(_is_exact(columns[i], times[i]) for i in instants):
        return columns
    # The midnight before the first time, and so never one of the times.
    origin = int(min(dates.split_seconds(times[i].min())[0] for i in instants) - 1) // dates.DAY
    return [replace(c, origin=origin) if i in instants else c for i, c in enumerate(columns)]


def _is_exact(column: Column, times: np.ndarray) -> bool:
    return bool((abs(dates.to_numbers(times, column)) < 2**53).all())
