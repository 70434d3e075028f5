"""The hours of a Job or JobFlow: when an attempt may start, and which concurrency limit applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from rota.resources.calendar import JobCalendarSpec
from rota.resources.job import JobSpec
from rota.resources.pool import JobPoolSpec
from rota.resources.runnable import LimitRule, RunnableSpec
from rota.resources.values import FAR_FUTURE
from rota.timing.budget import LastSearch, Outlook, search
from rota.timing.calendars import NO_CALENDARS, compile_calendars
from rota.timing.clock import END_OF_TIME, WEEK, floor_instant, to_datetime
from rota.timing.exclusions import ExcludedTime, exclusion_rules
from rota.timing.weekly import WeeklyLimits, WeeklyWindows, read_window
from rota.timing.zones import find_zone

# The rules repeat weekly, but a daylight-saving gap can remove a short rule's window for one week.
_LIMITS_REPEAT_WITHIN = 2 * WEEK


@dataclass(frozen=True, slots=True)
class JobHours:
    """The compiled windows, calendars and limit schedule of a Job.

    Its methods take timezone-aware times and return times in UTC.
    """

    zone: ZoneInfo
    closure: ExcludedTime | None
    limits: WeeklyLimits | None
    _last_search: LastSearch = field(default_factory=LastSearch, init=False, compare=False, repr=False)

    def is_open(self, time: datetime) -> bool:
        """Whether the Job's windows and calendars let an attempt start."""
        return self.closure is None or not self.closure.covers(floor_instant(time))

    def next_open(self, time: datetime) -> datetime | None:
        """Returns `time` if an attempt may start then, or else the next time when one may, or None if never."""
        if self.closure is None or self.is_open(time):
            return time.astimezone(UTC)
        opening = self.closure.next_allowed(floor_instant(time))
        return None if opening is None else to_datetime(opening)

    def search_opening(self, time: datetime) -> Outlook:
        """Searches for what `next_open` returns, with a bounded amount of work. The result is remembered."""
        if (closure := self.closure) is None or self.is_open(time):
            return Outlook(time.astimezone(UTC))
        instant = floor_instant(time)
        if known := self._last_search.recall(instant):
            return known
        outlook = search(lambda budget: closure.next_allowed(instant, budget))
        until = outlook.time or outlook.none_before
        return self._last_search.keep(range(instant, floor_instant(until) if until else END_OF_TIME), outlook)

    def next_time_of_day(self, after: datetime, time_of_day: str) -> datetime:
        """Returns the first moment after `after` at which the zone's clocks show this "HH:MM".

        A time that occurs twice counts the first time, and one that the clocks jump over moves on by that jump.
        """
        hours, minutes = map(int, time_of_day.split(":"))
        local = min(after, FAR_FUTURE).astimezone(self.zone)
        midnight = local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
        times = (midnight + timedelta(days=days, hours=hours, minutes=minutes) for days in (0, 1, 2))
        return next(
            time for time in (time.astimezone(UTC) for time in times) if time > min(after, FAR_FUTURE)
        )

    def limit_at(self, time: datetime) -> int | None:
        """Returns the limit of the first limitSchedule rule that matches, or None if none does."""
        return self.limits.at(floor_instant(time)) if self.limits else None

    def next_limit_change(self, time: datetime) -> datetime | None:
        """Returns the first moment after `time` at which the result of `limit_at` changes."""
        if not self.limits:
            return None
        instant = floor_instant(time)
        limit, horizon = self.limits.at(instant), instant + _LIMITS_REPEAT_WITHIN
        while (instant := self.limits.steady_until(instant)) <= horizon:
            if self.limits.at(instant) != limit:
                return to_datetime(instant)
        return None


def compile_hours(spec: RunnableSpec, *, calendars: Mapping[str, JobCalendarSpec] = NO_CALENDARS) -> JobHours:
    """Compiles a Job's hours, or raises SpecError. Calendars that are missing from `calendars` are left out."""
    zone = find_zone(spec.time_zone or "UTC")
    windows, names = (spec.windows, spec.calendars) if isinstance(spec, JobSpec) else ((), ())
    compiled = compile_calendars(names, calendars, zone).values()
    exclusions = exclusion_rules(compiled)
    if windows:
        openings = [read_window(window, f"windows[{n}]") for n, window in enumerate(windows)]
        exclusions.append(WeeklyWindows.of(zone, openings).past_closed_time)
    return JobHours(
        zone,
        ExcludedTime(exclusions, compiled) if exclusions else None,
        _compile_limits(spec.concurrency.limit_schedule, zone, "concurrency.limitSchedule"),
    )


def compile_pool_hours(spec: JobPoolSpec) -> JobHours:
    """Compiles a pool's limit schedule, or raises SpecError."""
    zone = find_zone(spec.time_zone or "UTC")
    return JobHours(zone, None, _compile_limits(spec.limit_schedule, zone, "limitSchedule"))


def _compile_limits(rules: Sequence[LimitRule], zone: ZoneInfo, path: str) -> WeeklyLimits | None:
    limits = [(read_window(rule, f"{path}[{n}]"), rule.limit) for n, rule in enumerate(rules)]
    return WeeklyLimits.of(zone, limits) if limits else None
