"""Compiles a JobSchedule's spec into a timetable."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from rota.resources.base import parse
from rota.resources.calendar import JobCalendarSpec
from rota.resources.errors import SpecError
from rota.resources.schedule import JobScheduleSpec, Timing
from rota.timing.calendars import NO_CALENDARS, CompiledCalendar, compile_calendars
from rota.timing.clock import (
    DAY,
    END_OF_TIME,
    LAST_YEAR,
    SECOND,
    ceil_instant,
    floor_instant,
)
from rota.timing.cron import parse_cron
from rota.timing.exclusions import ScheduleExclusions
from rota.timing.fields import ExpressionError
from rota.timing.pattern import ALL_HOURS, Days, Pattern
from rota.timing.quartz import parse_quartz
from rota.timing.recurrence import read_recurrence
from rota.timing.summary import describe_days
from rota.timing.ticks import Interval, Once, Ticks, WallClock
from rota.timing.timetable import Timetable
from rota.timing.zones import Occurrence, find_zone, wall_time

_YEARS_QUARTZ_LOOKS_AHEAD = 100
_IGNORED_OCCURRENCE = {"First": Occurrence.SECOND, "Second": Occurrence.FIRST, "Both": None}
_NON_TIMING_FIELDS = {field.alias or name for name, field in JobScheduleSpec.model_fields.items()} - {
    field.alias or name for name, field in Timing.model_fields.items()
}

# Schedules with the same calendars and zone share one instance, and so share its cached results.
_shared_exclusions = lru_cache(maxsize=1024)(ScheduleExclusions)


def compile_schedule(
    spec: Timing, *, seed: str = "", calendars: Mapping[str, JobCalendarSpec] = NO_CALENDARS
) -> Timetable:
    """Compiles a schedule, or raises SpecError. Calendars that are missing from `calendars` are left out.

    `seed` is the schedule's "namespace/name", from which cron's H takes its values.
    """
    zone = find_zone(spec.time_zone)
    start = ceil_instant(spec.not_before) if spec.not_before else 0
    end = min(END_OF_TIME, floor_instant(spec.not_after) + 1) if spec.not_after else END_OF_TIME
    named = compile_calendars(spec.calendars, calendars, zone)
    compiled = tuple(named.values())
    return Timetable(
        zone=zone,
        ticks=_compile_ticks(spec, seed, zone, range(start, end), compiled),
        start=start,
        end=end,
        calendar_names=tuple(named),
        exclusions=_shared_exclusions(compiled, zone) if compiled else None,
        defers=spec.when_excluded == "Defer",
    )


def preview(
    spec: Mapping[str, Any],
    *,
    after: datetime,
    count: int,
    calendars: Mapping[str, Mapping[str, Any]] | None = None,
    seed: str = "",
) -> list[datetime]:
    """Returns the next `count` times after `after` at which a JobSchedule's spec starts a run, in its zone.

    `calendars` maps names to JobCalendar specs. Excluded times are left out, or moved under Defer. An invalid
    spec raises ValueError, which names the field and the cause.
    """
    if after.tzinfo is None:
        raise SpecError("after", "needs a time zone")
    if count < 0:
        raise SpecError("count", "cannot be negative")
    timing = parse(Timing, {key: value for key, value in spec.items() if key not in _NON_TIMING_FIELDS})
    given = {name: _parse_calendar(name, calendars or {}) for name in timing.calendars}
    timetable = compile_schedule(timing, seed=seed, calendars=given)
    times = timetable.runs_after(after)
    if timing.quartz:
        times = takewhile(lambda time: time.year <= after.year + _YEARS_QUARTZ_LOOKS_AHEAD, times)
    return [time.astimezone(timetable.zone) for time in islice(times, count)]


def _parse_calendar(name: str, calendars: Mapping[str, Mapping[str, Any]]) -> JobCalendarSpec:
    if name not in calendars:
        raise SpecError("calendars", f"JobCalendar {name} was not given")
    try:
        return parse(JobCalendarSpec, calendars[name])
    except SpecError as error:
        raise SpecError("calendars", f"JobCalendar {name} is invalid: {error}") from error


def _compile_ticks(
    spec: Timing, seed: str, zone: ZoneInfo, bounds: range, calendars: tuple[CompiledCalendar, ...]
) -> Ticks:
    if spec.at is not None:
        return _once(ceil_instant(spec.at), bounds)
    if spec.every is not None:
        if spec.every % SECOND:
            raise SpecError("every", "must be a whole number of seconds")
        return Interval(spec.every // SECOND, bounds.start)
    if spec.recurrence is not None:
        anchor_day = wall_time(zone, bounds.start) // DAY if spec.not_before else 0
        pattern = read_recurrence(spec.recurrence, anchor_day=anchor_day, calendars=calendars)
    elif isinstance(parsed := _parse_expression(spec, seed), int):
        return Interval(parsed, bounds.start)
    else:
        pattern = parsed
    if not _can_match(pattern.days):
        raise SpecError(
            _timing_field(spec), f"{describe_days(pattern.days).removeprefix('on ')} never occurs"
        )
    if pattern.times.hours == ALL_HOURS:
        return WallClock(pattern, zone, shifts_gap=False, ignored_occurrence=None)
    saving = spec.daylight_saving
    return WallClock(
        pattern, zone, shifts_gap=saving.gap == "Shift", ignored_occurrence=_IGNORED_OCCURRENCE[saving.repeat]
    )


def _once(instant: int, bounds: range) -> Once:
    if instant >= END_OF_TIME:
        raise SpecError("at", f"must be no later than the year {LAST_YEAR}")
    if instant not in bounds:
        raise SpecError("at", "is outside notBefore and notAfter, so it could never be due")
    return Once(instant)


def _timing_field(spec: Timing) -> str:
    return "recurrence" if spec.recurrence else "cron" if spec.quartz is None else "quartz"


def _parse_expression(spec: Timing, seed: str) -> Pattern | int:
    try:
        return parse_quartz(spec.quartz) if spec.quartz is not None else parse_cron(spec.cron or "", seed)
    except ExpressionError as error:
        raise SpecError(_timing_field(spec), str(error)) from error


@lru_cache(maxsize=4096)
def _can_match(days: Days) -> bool:
    return days.can_match()
