"""The form that cron, Quartz and recurrence all compile to: a set of days, and the times of day on each.

A pattern knows only wall times. The `ticks` module adds zones and daylight saving.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rota.timing import cron_extensions
from rota.timing.budget import Budget
from rota.timing.business import BusinessDays
from rota.timing.clock import (
    DAY,
    FIRST_YEAR,
    HOUR,
    LAST_YEAR,
    MINUTE,
    SATURDAY,
    SUNDAY,
    Month,
    lowest_bit,
    month_at,
    months_between,
    nth_bits,
    weekday_of,
)

ALL_MONTHS = tuple(range(1, 13))
ALL_HOURS = tuple(range(24))
ALL_MINUTES = tuple(range(60))

# Any 28 years within a century contain every combination of a month's length and its first weekday.
_EVERY_KIND_OF_YEAR = range(2000, 2028)
_ALL_YEARS = range(FIRST_YEAR, LAST_YEAR + 1)


@dataclass(frozen=True, slots=True)
class Times:
    """The times of day that are any combination of these hours, minutes and seconds. Each tuple is sorted."""

    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def nth(self, index: int) -> int:
        """Returns the time at `index`, in seconds from midnight."""
        index, second = divmod(index, len(self.seconds))
        hour, minute = divmod(index, len(self.minutes))
        return self.hours[hour] * HOUR + self.minutes[minute] * MINUTE + self.seconds[second]

    def count_before(self, second_of_day: int) -> int:
        count, on_a_match = 0, True
        for values, value in (
            (self.hours, second_of_day // HOUR),
            (self.minutes, second_of_day % HOUR // MINUTE),
            (self.seconds, second_of_day % MINUTE),
        ):
            count *= len(values)
            if on_a_match:
                count += bisect_left(values, value)
                on_a_match = value in values
        return count


@dataclass(frozen=True, slots=True)
class Days:
    """The days that match all of these rules. An empty rule matches every day."""

    years: tuple[int, ...] = ()
    months: tuple[int, ...] = ALL_MONTHS
    # A negative day counts from the end of the month.
    days_of_month: tuple[int, ...] = ()
    # This is Quartz's W.
    nearest_weekday: bool = False
    # Monday is 0.
    weekdays: tuple[int, ...] = ()
    # This is Quartz's #, or its L if the value is -1.
    nth_weekday: int = 0
    # This is cron's L, which adds to `days_of_month`.
    last_day: bool = False
    # These are cron's 5#3 and L5, each as a position and a weekday. They add to `weekdays`.
    nth_weekdays: tuple[tuple[int, int], ...] = ()
    # If true, a day needs to match only the day of the month or the weekday, as in cron.
    either_day: bool = False
    business: BusinessDays | None = None
    every_days: int = 1
    anchor_day: int = 0

    def in_month(self, month: Month, budget: Budget | None = None) -> int:
        """Returns the matching days of the month as a bit mask."""
        if month.number not in self.months or (self.years and month.year not in self.years):
            return 0
        by_number, by_weekday = self._by_number(month), self._by_weekday(month)
        mask = by_number | by_weekday if self.either_day else by_number & by_weekday
        if self.every_days > 1:
            first = (self.anchor_day - month.first_day) % self.every_days
            mask &= sum(1 << index for index in range(first, month.length, self.every_days))
        if mask and self.business:
            if budget:
                self.business.pay_for(month, budget)
            mask &= self.business.in_month(month)
        return mask

    def can_match(self) -> bool:
        """Whether any day matches.

        It ignores holidays, because editing a calendar must not make a schedule invalid.
        """
        days = replace(self, business=self.business.by_weekends_alone()) if self.business else self
        years = self.years or (_ALL_YEARS if self.every_days > 1 else _EVERY_KIND_OF_YEAR)
        return any(days.in_month(month_at(year, number)) for year in years for number in self.months)

    def _by_number(self, month: Month) -> int:
        if not (self.days_of_month or self.last_day):
            return month.all_days
        mask = month.numbered(self.days_of_month) | (cron_extensions.last_day(month) if self.last_day else 0)
        return 1 << _nearest_weekday(month, lowest_bit(mask)) if mask and self.nearest_weekday else mask

    def _by_weekday(self, month: Month) -> int:
        if not (self.weekdays or self.nth_weekdays):
            return month.all_days
        mask = month.on_weekdays(self.weekdays)
        for position, weekday in self.nth_weekdays:
            mask |= cron_extensions.nth_weekday(month, position, weekday)
        return nth_bits(mask, [self.nth_weekday]) if self.nth_weekday else mask


def _nearest_weekday(month: Month, index: int) -> int:
    """Returns the index of the nearest day from Monday to Friday that is within the month."""
    weekday = weekday_of(month.first_day + index)
    if weekday == SATURDAY:
        return index - 1 if index > 0 else index + 2
    if weekday == SUNDAY:
        return index + 1 if index + 1 < month.length else index - 2
    return index


@dataclass(frozen=True, slots=True)
class Pattern:
    days: Days
    times: Times

    def first(self, start: int, end: int, budget: Budget | None = None) -> int | None:
        """Returns the first matching wall time from `start` up to, but not including, `end`."""
        day, second_of_day = divmod(start, DAY)
        index = self.times.count_before(second_of_day)
        if index == len(self.times):
            day, index = day + 1, 0
        for first_day, mask in self._masks(day, end // DAY, budget):
            if mask:
                found = first_day + lowest_bit(mask)
                wall = found * DAY + self.times.nth(index if found == day else 0)
                return wall if wall < end else None
        return None

    def count(self, start: int, end: int) -> int:
        """Counts the matching wall times from `start` up to, but not including, `end`."""
        start_day, start_second = divmod(start, DAY)
        end_day, end_second = divmod(end, DAY)
        count = 0
        for first_day, mask in self._masks(start_day, end_day):
            count += mask.bit_count() * len(self.times)
            if first_day == start_day and mask & 1:
                count -= self.times.count_before(start_second)
            if mask >> (end_day - first_day):
                count -= len(self.times) - self.times.count_before(end_second)
        return count

    def _masks(
        self, first_day: int, last_day: int, budget: Budget | None = None
    ) -> Iterator[tuple[int, int]]:
        """Yields the matching days in this range month by month, as the day of bit 0 and a bit mask."""
        for month in months_between(first_day, last_day):
            if budget:
                budget.spend(1, month.first_day * DAY)
            mask = self.days.in_month(month, budget)
            if last_day < month.end_day:
                mask &= (2 << (last_day - month.first_day)) - 1
            start = max(first_day, month.first_day)
            yield start, mask >> (start - month.first_day)
