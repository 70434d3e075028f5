"""Finds the next time that a set of calendars and windows allows.

Rules can combine to exclude all time, so each search has a limit. Past that limit the answer is "never".
"""

from collections.abc import Callable, Iterable
from zoneinfo import ZoneInfo

from rota.timing.calendars import CompiledCalendar
from rota.timing.clock import DAY, END_OF_TIME
from rota.timing.zones import stretch_at, wall_time, when_clock_reaches

# A rule returns the given instant if it allows that instant. Otherwise it returns a later instant, and allows
# none in between.
ExclusionRule = Callable[[int], int]

MAX_JUMPS = 4000
_HORIZON = 50 * 366 * DAY


def horizon_from(instant: int) -> int:
    return min(instant + _HORIZON, END_OF_TIME)


class ExcludedTime:
    """The time that any of several rules excludes."""

    __slots__ = ("_last_range", "_rules")

    def __init__(self, rules: Iterable[ExclusionRule]) -> None:
        self._rules = tuple(rules)
        self._last_range = range(0)

    def covers(self, instant: int) -> bool:
        return any(rule(instant) > instant for rule in self._rules)

    def jump(self, instant: int) -> int:
        """Applies each rule once. The result is `instant` if that is allowed, and otherwise a later instant."""
        for rule in self._rules:
            instant = rule(instant)
        return instant

    def next_allowed(self, instant: int) -> int | None:
        """Returns the first allowed instant at or after this one, or None if the search reaches its limit."""
        # Callers ask about a long excluded range once for each day in it, so remember the last range found.
        if instant in (known := self._last_range):
            return known.stop
        position, horizon = instant, horizon_from(instant)
        for _ in range(MAX_JUMPS // max(1, len(self._rules) // 4)):
            later = self.jump(position)
            if later >= horizon:
                break
            if later == position:
                if position > instant:
                    self._last_range = range(instant, position)
                return position
            position = later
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


class ScheduleExclusions:
    """The time that a schedule's calendars exclude, seen from the schedule's zone."""

    __slots__ = ("_days", "_zone", "_zones", "closure")

    def __init__(self, calendars: tuple[CompiledCalendar, ...], zone: ZoneInfo) -> None:
        self.closure = ExcludedTime(exclusion_rules(calendars))
        self._days = ExcludedTime(calendar.past_excluded_days for calendar in calendars)
        self._zone = zone
        self._zones = {zone, *(calendar.zone for calendar in calendars)}

    def defer(self, instant: int) -> int | None:
        """Returns when a tick that is due at `instant` starts under Defer, or None if it never can.

        It moves to the same wall time on the next allowed day, and then to the end of any window or period
        that excludes that time.
        """
        wall, horizon = wall_time(self._zone, instant), horizon_from(instant)
        for _ in range(MAX_JUMPS):
            open_day = self._days.next_allowed(instant)
            if open_day is None or open_day >= horizon:
                break
            if open_day == instant:
                return self.closure.next_allowed(instant)
            # Count from the last excluded second, because a daylight-saving gap may remove the allowed day's
            # midnight.
            wall += max(1, (wall_time(self._zone, open_day - 1) - wall) // DAY + 1) * DAY
            instant = when_clock_reaches(self._zone, wall, open_day)
        return None

    def ordered_until(self, instant: int) -> int:
        """Returns the next midnight or clock change in any of the zones.

        Until then, deferring keeps ticks in their order.
        """
        stretches = [stretch_at(zone, instant) for zone in self._zones]
        return min(
            min(stretch.end, instant + DAY - (instant + stretch.offset) % DAY) for stretch in stretches
        )
