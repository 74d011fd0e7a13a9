"""Dates that lie whole months apart, such as the ends of quarters. Days count from 1970."""

from dataclasses import replace

import numpy as np

from .column import Column

FEWEST_DAYS = 3  # Two dates fall on the same day of a month once in 30 times, by chance.
USUAL_DAYS = 30  # In a month. Whole, so that a step keeps the time of day.


def with_months(column: Column, days: np.ndarray) -> Column:
    """The column with the months that these days keep to, if they do."""
    days = np.unique(days)
    if len(days) < FEWEST_DAYS:
        return column
    for day in -1, int(days[0] - _first_days(_months(days[0]))):
        months = _months(days - day)
        if np.array_equal(_first_days(months) + day, days):
            step = int(np.gcd.reduce(np.diff(months)))
            return replace(column, month_step=step, month=int(months[0] % step), day=day)
    return column


def nearest_days(column: Column, days: np.ndarray) -> np.ndarray:
    """For each day, the nearest that the column's months allow."""
    months = _months(days - column.day)
    months -= (months - column.month) % column.month_step
    before, after = (_first_days(months + step) + column.day for step in (0, column.month_step))
    return np.where(days - before <= after - days, before, after)


def _months(days: np.ndarray) -> np.ndarray:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def _first_days(months: np.ndarray) -> np.ndarray:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)
