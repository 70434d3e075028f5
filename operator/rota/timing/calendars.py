"""Checks a JobCalendar, and compiles it into the days and time ranges that it excludes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from types import MappingProxyType
from zoneinfo import ZoneInfo

from rota.resources.calendar import JobCalendarSpec
from rota.resources.errors import SpecError
from rota.timing.budget import STEPS_FOR_A_YEAR_OF_A_ZONE, STEPS_FOR_A_YEAR_OF_HOLIDAYS
from rota.timing.clock import DAY, Month, ceil_instant, lowest_bit, merge_spans, month_at, month_of
from rota.timing.names import read_weekdays
from rota.timing.public_holidays import Region, find_region
from rota.timing.weekly import WeeklyWindows, read_window
from rota.timing.zones import Occurrence, find_zone, stretch_at, when_clock_reaches

NO_CALENDARS: Mapping[str, JobCalendarSpec] = MappingProxyType({})

_LEAP_YEAR = 2000
_MONTH_OF_EACH_LENGTH = (month_at(2001, 2), month_at(2000, 2), month_at(2000, 4), month_at(2000, 1))


@dataclass(frozen=True, slots=True, eq=False)
class CompiledCalendar:
    zone: ZoneInfo
    weekend: tuple[int, ...]
    region: Region | None
    # This maps a year and month to a bit mask of the excluded days.
    dates: Mapping[tuple[int, int], int]
    # This maps a month to a bit mask of the days that are excluded every year.
    annual: Mapping[int, int]
    # This maps the length of a month to a bit mask of the days that are excluded every month.
    monthly: Mapping[int, int]
    weekdays: tuple[int, ...]
    windows: WeeklyWindows
    # These instants alternate between the start and the end of an excluded period.
    period_edges: tuple[int, ...]

    def excluded_days(self, month: Month) -> int:
        mask = self.dates.get((month.year, month.number), 0) | self.annual.get(month.number, 0)
        mask |= self.monthly[month.length] | month.on_weekdays(self.weekdays)
        if self.region and month.all_days & ~mask:
            mask |= self.region.holidays_in(month)
        return mask & month.all_days

    def days_off(self, month: Month) -> int:
        """Returns a bit mask of the excluded days, and of the days that an excluded period covers entirely."""
        mask = self.excluded_days(month)
        before = bisect_right(self.period_edges, (month.first_day - 1) * DAY)
        if before == bisect_right(self.period_edges, (month.end_day + 1) * DAY):
            return month.all_days if before % 2 else mask
        return mask | sum(1 << n for n in range(month.length) if self._is_within_period(month.first_day + n))

    def past_excluded_days(self, instant: int) -> int:
        """Returns `instant` if its day is allowed.

        Otherwise it returns a later instant, with nothing allowed in between.
        """
        stretch = stretch_at(self.zone, instant)
        day = (instant + stretch.offset) // DAY
        month = month_of(day)
        excluded_in_a_row = lowest_bit(~(self.excluded_days(month) >> (day - month.first_day)))
        if not excluded_in_a_row:
            return instant
        end = when_clock_reaches(self.zone, (day + excluded_in_a_row) * DAY, instant)
        # If the clocks go back across midnight, the previous day comes again, and it may be allowed.
        return min(end, stretch.end) if stretch.occurrence is Occurrence.FIRST else end

    def past_periods(self, instant: int) -> int:
        """Returns the end of the excluded period that contains `instant`, or `instant` if there is none."""
        index = bisect_right(self.period_edges, instant)
        return self.period_edges[index] if index % 2 else instant

    def _is_within_period(self, day: int) -> bool:
        midnight = when_clock_reaches(self.zone, day * DAY, (day - 1) * DAY)
        end = self.past_periods(midnight)
        return end > midnight and end >= when_clock_reaches(self.zone, (day + 1) * DAY, midnight)


def check_calendar(spec: JobCalendarSpec) -> None:
    """Raises SpecError if the calendar cannot be used."""
    compile_calendar(spec, find_zone("UTC"))


def compile_calendars(
    names: Iterable[str], specs: Mapping[str, JobCalendarSpec], zone: ZoneInfo
) -> dict[str, CompiledCalendar]:
    """Compiles the named calendars for a schedule or Job in `zone`. It leaves out those that do not exist."""
    compiled = {}
    for name in names:
        if name in specs:
            try:
                compiled[name] = compile_calendar(specs[name], zone)
            except SpecError as error:
                raise SpecError("calendars", f"JobCalendar {name} is invalid: {error}") from error
    return compiled


def steps_per_year(calendars: Iterable[CompiledCalendar]) -> int:
    """Returns the cost of loading one year's holidays and clock changes for these calendars."""
    regions, zones = set(), set()
    for calendar in calendars:
        regions.add(calendar.region)
        zones.add(calendar.zone)
    return STEPS_FOR_A_YEAR_OF_HOLIDAYS * len(regions - {None}) + STEPS_FOR_A_YEAR_OF_A_ZONE * len(zones)


def compile_calendar(spec: JobCalendarSpec, default_zone: ZoneInfo) -> CompiledCalendar:
    compiled = _compile(spec)
    return compiled if spec.time_zone else _in_zone(compiled, default_zone)


@lru_cache(maxsize=1024)
def _in_zone(calendar: CompiledCalendar, zone: ZoneInfo) -> CompiledCalendar:
    return replace(calendar, zone=zone, windows=replace(calendar.windows, zone=zone))


@lru_cache(maxsize=1024)
def _compile(spec: JobCalendarSpec) -> CompiledCalendar:
    """Compiles a calendar in its own zone, or in UTC if it has none."""
    exclude = spec.exclude
    zone = find_zone(spec.time_zone or "UTC")
    if exclude.subdivision and not exclude.country:
        raise SpecError("exclude.subdivision", "needs exclude.country")
    windows = [read_window(window, f"exclude.windows[{n}]") for n, window in enumerate(exclude.windows)]
    dates: dict[tuple[int, int], int] = defaultdict(int)
    for day in map(_read_date, exclude.dates):
        dates[day.year, day.month] |= 1 << (day.day - 1)
    annual: dict[int, int] = defaultdict(int)
    for day in map(_read_annual, exclude.annual):
        annual[day.month] |= 1 << (day.day - 1)
    days_of_month = read_positions(exclude.days_of_month, "exclude.daysOfMonth")
    return CompiledCalendar(
        zone=zone,
        weekend=read_weekdays(spec.weekend, "weekend"),
        region=find_region(exclude.country, exclude.subdivision) if exclude.country else None,
        dates=dates,
        annual=annual,
        monthly={month.length: month.numbered(days_of_month) for month in _MONTH_OF_EACH_LENGTH},
        weekdays=tuple({day for window in windows if window.is_whole_day for day in window.weekdays}),
        windows=WeeklyWindows.of(zone, (window for window in windows if not window.is_whole_day)),
        period_edges=merge_spans(
            (ceil_instant(span.from_), ceil_instant(span.to)) for span in exclude.periods
        ),
    )


def read_positions(numbers: Iterable[int], field: str) -> tuple[int, ...]:
    """Checks positions in a month and sorts them, with those counted from the start before those from the end."""
    for number in numbers:
        if not 1 <= abs(number) <= 31:
            raise SpecError(field, f"{number} must be 1 to 31, or -1 to -31 to count from the month's end")
    return tuple(sorted(set(numbers), key=lambda number: (number < 0, number)))


def _read_date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise SpecError("exclude.dates", f"{text!r} is not a date such as 2027-05-04") from None


def _read_annual(text: str) -> date:
    try:
        month, day = map(int, text.split("-"))
        return date(_LEAP_YEAR, month, day)
    except (ValueError, OverflowError):
        raise SpecError("exclude.annual", f"{text!r} is not a month and day such as 12-24") from None
