"""Represents time as whole numbers, which is how this package searches.

An *instant* counts seconds from the Unix epoch. A *wall time* is an instant plus a zone's offset, and a *day*
is a wall time divided by `DAY`. A set of days within one month is a bit mask, in which bit 0 is the first of
the month.
"""

import calendar
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
SECOND = timedelta(seconds=1)
SATURDAY, SUNDAY = 5, 6

FIRST_YEAR = 1970
LAST_YEAR = 2199
_EPOCH = datetime(FIRST_YEAR, 1, 1, tzinfo=UTC)
_EPOCH_ORDINAL = _EPOCH.toordinal()
END_OF_TIME = (datetime(LAST_YEAR + 1, 1, 1, tzinfo=UTC) - _EPOCH) // SECOND

_SAME_WEEKDAY = sum(1 << day for day in range(0, 35, 7))


def floor_instant(time: datetime) -> int:
    """Returns the last whole second at or before `time`, clamped to the years that can be searched."""
    if time.tzinfo is None:
        raise ValueError(f"{time.isoformat()} has no time zone")
    return max(-1, min((time - _EPOCH) // SECOND, END_OF_TIME))


def ceil_instant(time: datetime) -> int:
    return floor_instant(time) + bool(time.microsecond)


def to_datetime(instant: int) -> datetime:
    return datetime.fromtimestamp(instant, UTC)


def day_of(when: date) -> int:
    return when.toordinal() - _EPOCH_ORDINAL


def weekday_of(day: int) -> int:
    """Returns the weekday, where Monday is 0. The Unix epoch fell on a Thursday."""
    return (day + 3) % 7


class Month(NamedTuple):
    year: int
    number: int
    first_day: int
    length: int

    @property
    def end_day(self) -> int:
        return self.first_day + self.length

    @property
    def all_days(self) -> int:
        return (1 << self.length) - 1

    def numbered(self, days_of_month: Iterable[int]) -> int:
        """Returns a bit mask of those days that exist in this month. Negative numbers count from its end."""
        mask = 0
        for number in days_of_month:
            if abs(number) <= self.length:
                mask |= 1 << (number - 1 if number > 0 else self.length + number)
        return mask

    def on_weekdays(self, weekdays: Iterable[int]) -> int:
        mask = 0
        for weekday in weekdays:
            mask |= _SAME_WEEKDAY << (weekday - weekday_of(self.first_day)) % 7
        return mask & self.all_days


@lru_cache(maxsize=4096)
def month_at(year: int, number: int) -> Month:
    return Month(year, number, day_of(date(year, number, 1)), calendar.monthrange(year, number)[1])


@lru_cache(maxsize=4096)
def month_of(day: int) -> Month:
    when = date.fromordinal(day + _EPOCH_ORDINAL)
    return month_at(when.year, when.month)


def months_between(first_day: int, last_day: int) -> Iterator[Month]:
    """Yields each month from the one that contains `first_day` to the one that contains `last_day`."""
    while first_day <= last_day:
        month = month_of(first_day)
        yield month
        first_day = month.end_day


def lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def nth_bits(mask: int, positions: Iterable[int]) -> int:
    """Keeps only the set bits at these positions, where 1 is the first set bit and -1 the last."""
    bits = [1 << index for index in range(mask.bit_length()) if mask >> index & 1]
    return sum({bits[n - 1 if n > 0 else n] for n in positions if abs(n) <= len(bits)})


def merge_spans(spans: Iterable[tuple[int, int]]) -> tuple[int, ...]:
    """Merges half-open ranges. The result is a sorted list of edges that alternate between start and end."""
    edges: list[int] = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += [start, end]
    return tuple(edges)
