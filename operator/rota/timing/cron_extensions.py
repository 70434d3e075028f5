"""Asks croniter which day of a month its extensions mean, so that they mean what they do in Airflow.

croniter is given one day rule at a time and no zone, because its ways of combining the two day fields and of
handling daylight saving time are not those of Rota.
"""

from datetime import datetime, timedelta
from functools import cache

from rota.timing.clock import Month, month_at, weekday_of

# Any 28 years within a century contain every combination of a month's length and its first weekday.
_MONTHS_BY_SHAPE = {
    (month.length, weekday_of(month.first_day)): month
    for month in (month_at(year, number) for year in range(2000, 2028) for number in range(1, 13))
}


def last_day(month: Month) -> int:
    """Returns the day that L stands for, as a bit mask."""
    return _matching_day("L", "*", _same_shape(month))


def nth_weekday(month: Month, position: int, weekday: int) -> int:
    """Returns that day as a bit mask, which is empty if the month has none. Monday is 0, and position -1 the last."""
    number = (weekday + 1) % 7
    return _matching_day("*", f"L{number}" if position < 0 else f"{number}#{position}", _same_shape(month))


def _same_shape(month: Month) -> Month:
    return _MONTHS_BY_SHAPE[month.length, weekday_of(month.first_day)]


@cache
def _matching_day(day_field: str, weekday_field: str, month: Month) -> int:
    from croniter import croniter

    before = datetime(month.year, month.number, 1) - timedelta(seconds=1)
    found = croniter(f"0 0 {day_field} * {weekday_field}", before).get_next(datetime)
    return 1 << found.day - 1 if (found.year, found.month) == (month.year, month.number) else 0
