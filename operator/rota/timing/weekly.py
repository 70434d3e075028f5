"""Windows that recur each week by the wall clock."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from zoneinfo import ZoneInfo

from rota.resources.values import Window
from rota.timing.clock import DAY, END_OF_TIME, HOUR, MINUTE, WEEK, merge_spans, weekday_of
from rota.timing.names import read_weekdays
from rota.timing.zones import stretch_at, wall_time


@dataclass(frozen=True, slots=True)
class WeeklyWindow:
    """A window that opens on each of `weekdays`, `start` seconds into the day, for `length` seconds."""

    weekdays: tuple[int, ...]
    start: int
    length: int

    @property
    def is_whole_day(self) -> bool:
        return self.start == 0 and self.length == DAY


def read_window(window: Window, field: str) -> WeeklyWindow:
    weekdays = read_weekdays(window.days, f"{field}.days") or tuple(range(7))
    start, end = _read_time(window.from_ or "00:00"), _read_time(window.to or "24:00")
    opening_days = tuple((weekday + start // DAY) % 7 for weekday in weekdays)
    return WeeklyWindow(opening_days, start % DAY, (end - start) % DAY or DAY)


def _read_time(text: str) -> int:
    hour, minute = text.split(":")
    return int(hour) * HOUR + int(minute) * MINUTE


@dataclass(frozen=True, slots=True)
class WeeklyWindows:
    """The union of several weekly windows in one zone."""

    zone: ZoneInfo
    # These are seconds from Monday 00:00, and alternate between opening and closing times.
    edges: tuple[int, ...]

    @classmethod
    def of(cls, zone: ZoneInfo, openings: Iterable[WeeklyWindow]) -> Self:
        spans = []
        for opening in openings:
            for weekday in opening.weekdays:
                start = weekday * DAY + opening.start
                end = start + opening.length
                spans += [(start, WEEK), (0, end - WEEK)] if end > WEEK else [(start, end)]
        return cls(zone, merge_spans(spans))

    def covers(self, instant: int) -> bool:
        return bisect_right(self.edges, _second_of_week(wall_time(self.zone, instant))) % 2 == 1

    def steady_until(self, instant: int) -> int:
        """Returns a later instant, before which the result of `covers` does not change."""
        if self.edges in ((), (0, WEEK)):
            return END_OF_TIME
        stretch = stretch_at(self.zone, instant)
        second = _second_of_week(instant + stretch.offset)
        index = bisect_right(self.edges, second)
        edge = self.edges[index] if index < len(self.edges) else WEEK + self.edges[0]
        return min(instant + edge - second, stretch.end)

    def past_open_time(self, instant: int) -> int:
        return self.steady_until(instant) if self.covers(instant) else instant

    def past_closed_time(self, instant: int) -> int:
        return instant if self.covers(instant) else self.steady_until(instant)


@dataclass(frozen=True, slots=True)
class WeeklyLimits:
    """The limit that applies at each wall time of the week, or None where no rule gives one."""

    zone: ZoneInfo
    # These are seconds from Monday 00:00. Each limit applies from its edge up to the next edge.
    edges: tuple[int, ...]
    limits: tuple[int | None, ...]

    @classmethod
    def of(cls, zone: ZoneInfo, rules: Iterable[tuple[WeeklyWindow, int]]) -> Self:
        """Merges the rules. Where their windows overlap, the first rule applies."""
        spans = [(WeeklyWindows.of(zone, [window]).edges, limit) for window, limit in rules]
        edges = sorted({0, WEEK, *(edge for rule_edges, _ in spans for edge in rule_edges)})
        limits: list[int | None] = [None] * (len(edges) - 1)
        for rule_edges, limit in reversed(spans):
            for start, end in zip(rule_edges[::2], rule_edges[1::2], strict=True):
                first, last = bisect_left(edges, start), bisect_left(edges, end)
                limits[first:last] = [limit] * (last - first)
        changes = [n for n, limit in enumerate(limits) if n == 0 or limit != limits[n - 1]]
        return cls(zone, (*(edges[n] for n in changes), WEEK), tuple(limits[n] for n in changes))

    def at(self, instant: int) -> int | None:
        return self.limits[bisect_right(self.edges, _second_of_week(wall_time(self.zone, instant))) - 1]

    def steady_until(self, instant: int) -> int:
        """Returns a later instant, before which the result of `at` does not change."""
        stretch = stretch_at(self.zone, instant)
        second = _second_of_week(instant + stretch.offset)
        return min(instant + self.edges[bisect_right(self.edges, second)] - second, stretch.end)


def _second_of_week(wall: int) -> int:
    return weekday_of(wall // DAY) * DAY + wall % DAY
