"""Finds the next time that a set of calendars and windows allows.

Rules can combine to exclude all time, so each search has a limit. Past that limit the answer is "never". A
search can also be given a budget, and raises OutOfStepsError if that runs out first.
"""

from collections.abc import Callable, Iterable
from zoneinfo import ZoneInfo

from rota.timing.budget import Budget
from rota.timing.calendars import CompiledCalendar, steps_per_year
from rota.timing.clock import DAY, END_OF_TIME, MINUTE
from rota.timing.pattern import Pattern
from rota.timing.zones import stretch_at, wall_time, when_clock_reaches

# A rule returns the given instant if it allows that instant. Otherwise it returns a later instant, and allows
# none in between.
ExclusionRule = Callable[[int], int]

MAX_JUMPS = 4000
_HORIZON = 50 * 366 * DAY
_STEPS_PER_DEFERRED_DAY = 4


def horizon_from(instant: int) -> int:
    return min(instant + _HORIZON, END_OF_TIME)


class ExcludedTime:
    """The time that any of several rules excludes."""

    __slots__ = ("_last_range", "_rules", "_steps_per_year")

    def __init__(self, rules: Iterable[ExclusionRule], calendars: Iterable[CompiledCalendar]) -> None:
        """`calendars` are those that the rules come from."""
        self._rules = tuple(rules)
        self._steps_per_year = steps_per_year(calendars)
        self._last_range = range(0)

    @property
    def steps_per_jump(self) -> int:
        return len(self._rules)

    def covers(self, instant: int) -> bool:
        return any(rule(instant) > instant for rule in self._rules)

    def jump(self, instant: int, budget: Budget | None = None) -> int:
        """Applies each rule once. The result is `instant` if that is allowed, and otherwise a later instant."""
        if budget:
            budget.spend(len(self._rules), instant)
            budget.spend_on_year(self._steps_per_year, instant)
        for rule in self._rules:
            instant = rule(instant)
        return instant

    def next_allowed(self, instant: int, budget: Budget | None = None) -> int | None:
        """Returns the first allowed instant at or after this one, or None if the search reaches its limit."""
        # Callers ask about a long excluded range once for each tick in it. So remember the last range that
        # was found to be excluded, and continue from its end.
        known, horizon = self._last_range, horizon_from(instant)
        start, position = (known.start, known.stop) if instant in known else (instant, instant)
        for _ in range(MAX_JUMPS // max(1, len(self._rules) // 4)):
            if position >= horizon:
                break
            if (later := self.jump(position, budget)) == position:
                return position
            position = later
            self._last_range = range(start, position)
        else:
            # The limit on jumps counts from `instant`, however often the question is asked.
            self._last_range = known
        return None


def exclusion_rules(calendars: Iterable[CompiledCalendar]) -> list[ExclusionRule]:
    rules: list[ExclusionRule] = []
    for calendar in calendars:
        rules.append(calendar.past_excluded_days)
        if calendar.windows.edges:
            rules.append(calendar.windows.past_open_time)
        if calendar.period_edges:
            rules.append(calendar.past_periods)
    return rules


def _weekly_minutes(calendars: Iterable[CompiledCalendar]) -> int:
    """Returns a bit mask of the minutes that the calendars exclude in every week. Bit 0 is Monday 00:00."""
    mask = 0
    for calendar in calendars:
        edges = calendar.windows.edges
        whole_days = ((day * DAY, (day + 1) * DAY) for day in calendar.weekdays)
        for start, end in (*whole_days, *zip(edges[::2], edges[1::2], strict=True)):
            mask |= ((1 << (end - start) // MINUTE) - 1) << start // MINUTE
    return mask


class ScheduleExclusions:
    """The time that a schedule's calendars exclude, seen from the schedule's zone."""

    __slots__ = ("_days", "_weekly_minutes", "_zone", "_zones", "closure")

    def __init__(self, calendars: tuple[CompiledCalendar, ...], zone: ZoneInfo) -> None:
        self.closure = ExcludedTime(exclusion_rules(calendars), calendars)
        self._days = ExcludedTime((calendar.past_excluded_days for calendar in calendars), calendars)
        self._weekly_minutes = _weekly_minutes(calendar for calendar in calendars if calendar.zone is zone)
        self._zone = zone
        self._zones = {zone, *(calendar.zone for calendar in calendars)}

    def cover_always(self, pattern: Pattern) -> bool:
        """Whether the weekly windows in the schedule's own zone exclude every wall time of the pattern.

        Knowing that spares a search which could only end at its limit.
        """
        minutes = sum(1 << minute for minute in pattern.times.minutes)
        day = sum(minutes << hour * 60 for hour in pattern.times.hours)
        weekdays = range(7) if pattern.days.either_day else pattern.days.weekdays or range(7)
        return not any(day << weekday * DAY // MINUTE & ~self._weekly_minutes for weekday in weekdays)

    def defer(self, instant: int, budget: Budget | None = None) -> int | None:
        """Returns when a tick that is due at `instant` starts under Defer, or None if it never can.

        It moves to the same wall time on the next allowed day, and then to the end of any window or period
        that excludes that time.
        """
        wall, horizon = wall_time(self._zone, instant), horizon_from(instant)
        for _ in range(MAX_JUMPS):
            if budget:
                budget.spend(_STEPS_PER_DEFERRED_DAY, instant)
            open_day = self._days.next_allowed(instant, budget)
            if open_day is None or open_day >= horizon:
                break
            if open_day == instant:
                return self.closure.next_allowed(instant, budget)
            # Count from the last excluded second, because a daylight-saving gap may remove the allowed day's
            # midnight.
            wall += max(1, (wall_time(self._zone, open_day - 1) - wall) // DAY + 1) * DAY
            instant = when_clock_reaches(self._zone, wall, open_day)
        return None

    def ordered_until(self, instant: int, budget: Budget | None = None) -> int:
        """Returns the next midnight or clock change in any of the zones.

        Until then, deferring keeps ticks in their order.
        """
        if budget:
            budget.spend(len(self._zones), instant)
        stretches = [stretch_at(zone, instant) for zone in self._zones]
        return min(
            min(stretch.end, instant + DAY - (instant + stretch.offset) % DAY) for stretch in stretches
        )
