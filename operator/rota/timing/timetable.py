"""A compiled schedule, which knows when it is due and when it starts runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from rota.timing.clock import floor_instant, to_datetime
from rota.timing.exclusions import ScheduleExclusions
from rota.timing.starts import starts_when_deferring, starts_when_skipping
from rota.timing.summary import describe_bounds, describe_calendars, describe_ticks
from rota.timing.ticks import Ticks

# Stepping over this many due times costs about as much as one more step of the binary search.
_MAX_LINEAR_STEPS = 4


@dataclass(frozen=True, slots=True)
class Timetable:
    """A compiled schedule. Its methods take timezone-aware times and return whole seconds in UTC.

    A time that a calendar excludes is still a due time, because it has to be recorded as skipped or deferred.
    """

    zone: ZoneInfo
    ticks: Ticks
    start: int
    # The end is exclusive.
    end: int
    calendar_names: tuple[str, ...]
    exclusions: ScheduleExclusions | None
    defers: bool

    @property
    def summary(self) -> str:
        return (
            describe_ticks(self.ticks, self.zone)
            + describe_bounds(self.start, self.end, self.zone)
            + describe_calendars(self.calendar_names, defers=self.defers)
        )

    def next_after(self, time: datetime) -> datetime | None:
        """Returns the first due time strictly after `time`."""
        tick = self.ticks.first(self._start_after(time), self.end)
        return None if tick is None else to_datetime(tick)

    def count(self, after: datetime, until: datetime) -> int:
        """Counts the due times in (after, until]."""
        return self.ticks.count(self._start_after(after), self._end_at(until))

    def latest(self, after: datetime, until: datetime, limit: int) -> list[datetime]:
        """Returns the last `limit` due times in (after, until], oldest first."""
        if limit <= 0:
            return []
        start, end = self._start_after(after), self._end_at(until)
        surplus, too_late = self.ticks.count(start, end) - limit, end
        while surplus > _MAX_LINEAR_STEPS:
            middle = (start + too_late) // 2
            dropped = self.ticks.count(start, middle)
            if dropped <= surplus:
                start, surplus = middle, surplus - dropped
            else:
                too_late = middle
        return [to_datetime(tick) for tick in islice(self._each_tick(start, end), max(surplus, 0), None)]

    def is_excluded(self, time: datetime) -> bool:
        return self.exclusions is not None and self.exclusions.closure.covers(floor_instant(time))

    def deferred_to(self, time: datetime) -> datetime | None:
        """Returns when a tick that is due at `time` starts under Defer, or None if the calendars never allow it."""
        instant = floor_instant(time)
        deferred = self.exclusions.defer(instant) if self.exclusions else instant
        return None if deferred is None else to_datetime(deferred)

    def next_run_after(self, time: datetime) -> datetime | None:
        """Returns the first start of any tick that is due after `time`.

        Earlier ticks that were deferred do not count.
        """
        return next(self.runs_after(time), None)

    def runs_after(self, time: datetime) -> Iterator[datetime]:
        """Yields the start times of the ticks that are due after `time`, in order and each instant once."""
        start = self._start_after(time)
        if self.exclusions is None:
            return map(to_datetime, self._each_tick(start, self.end))
        starts = starts_when_deferring if self.defers else starts_when_skipping
        return map(to_datetime, starts(self.ticks, self.exclusions, start, self.end))

    def _each_tick(self, start: int, end: int) -> Iterator[int]:
        while (tick := self.ticks.first(start, end)) is not None:
            yield tick
            start = tick + 1

    def _start_after(self, time: datetime) -> int:
        return max(self.start, floor_instant(time) + 1)

    def _end_at(self, time: datetime) -> int:
        return min(self.end, floor_instant(time) + 1)
