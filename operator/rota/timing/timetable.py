"""A compiled schedule, which knows when it is due and when it starts runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from rota.timing.budget import LastSearch, Outlook, search
from rota.timing.clock import DAY, floor_instant, to_datetime
from rota.timing.exclusions import ScheduleExclusions
from rota.timing.starts import starts_when_deferring, starts_when_skipping
from rota.timing.summary import describe_bounds, describe_calendars, describe_ticks
from rota.timing.ticks import Ticks, WallClock

# Stepping over this many due times costs about as much as one more step of the binary search.
_MAX_LINEAR_STEPS = 4
# A search that found no run looks only so far ahead, so it is repeated after this long.
_SEARCH_AGAIN_AFTER = 30 * DAY


@dataclass(frozen=True, slots=True)
class Timetable:
    """A compiled schedule. Its methods take timezone-aware times and return whole seconds in UTC.

    A time that a calendar excludes is still a due time, because it has to be recorded as skipped or deferred.

    The methods named `search_...` do a bounded amount of work, and say so if that was not enough.
    """

    zone: ZoneInfo
    ticks: Ticks
    start: int
    # The end is exclusive.
    end: int
    calendar_names: tuple[str, ...]
    exclusions: ScheduleExclusions | None
    defers: bool
    _last_run_search: LastSearch = field(default_factory=LastSearch, init=False, compare=False, repr=False)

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

    def first(self, after: datetime, until: datetime) -> datetime | None:
        """Returns the first due time in (after, until]."""
        tick = self.ticks.first(self._start_after(after), self._end_at(until))
        return None if tick is None else to_datetime(tick)

    def count(self, after: datetime, until: datetime) -> int:
        """Counts the due times in (after, until]."""
        return self.ticks.count(self._start_after(after), self._end_at(until))

    def latest(self, after: datetime, until: datetime, limit: int) -> list[datetime]:
        """Returns the last `limit` due times in (after, until], oldest first."""
        if limit <= 0:
            return []
        end = self._end_at(until)
        start = self._start_of_latest(self._start_after(after), end, limit)
        return [to_datetime(tick) for tick in self._each_tick(start, end)]

    def first_of_latest(self, after: datetime, until: datetime, limit: int) -> datetime | None:
        """Returns the oldest of the last `limit` due times in (after, until], without listing the others."""
        end = self._end_at(until)
        tick = self.ticks.first(self._start_of_latest(self._start_after(after), end, limit), end)
        return None if tick is None else to_datetime(tick)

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

    def search_due_time(self, after: datetime) -> Outlook:
        """Searches for what `next_after` returns."""
        if self.exclusions is None:
            return Outlook(self.next_after(after))
        return search(lambda budget: self.ticks.first(self._start_after(after), self.end, budget))

    def search_start(self, due_time: datetime) -> Outlook:
        """Searches for when a tick starts: at its due time, later if it is deferred, or never if it is skipped."""
        if (exclusions := self.exclusions) is None:
            return Outlook(due_time)
        instant, steps = floor_instant(due_time), exclusions.closure.steps_per_jump
        if not exclusions.closure.covers(instant):
            return Outlook(due_time, steps=steps)
        deferred = search(lambda budget: exclusions.defer(instant, budget)) if self.defers else Outlook()
        return deferred._replace(steps=steps + deferred.steps)

    def search_run(self, after: datetime) -> Outlook:
        """Searches for what `next_run_after` returns. Every status needs this, so the result is remembered."""
        start = self._start_after(after)
        if known := self._last_run_search.recall(start):
            return known
        outlook = self._search_run(start)
        if outlook.none_before:
            stop = (start + floor_instant(outlook.none_before)) // 2
        elif outlook.time is None:
            stop = start + _SEARCH_AGAIN_AFTER
        else:
            # Under Defer, the run may belong to the very next tick, however late it starts.
            stop = start if self.defers and self.exclusions else floor_instant(outlook.time)
        return self._last_run_search.keep(range(start, stop + 1), outlook)

    def _search_run(self, start: int) -> Outlook:
        ticks, exclusions, end = self.ticks, self.exclusions, self.end
        if exclusions is None:
            tick = ticks.first(start, end)
            return Outlook(None if tick is None else to_datetime(tick))
        if self.defers:
            outlook = search(
                lambda budget: next(starts_when_deferring(ticks, exclusions, start, end, budget), None)
            )
            if not outlook.none_before:
                return outlook
            # That search looks at later ticks before it is sure of the first start, so the instant that it
            # reached proves nothing. But no run can start before the calendars allow any time at all.
            opening = search(lambda budget: exclusions.closure.next_allowed(start, budget))
            return Outlook(None, opening.time or opening.none_before, outlook.steps + opening.steps)
        # The end of a daylight-saving gap can be due although it does not match the pattern.
        if isinstance(ticks, WallClock) and not ticks.shifts_gap and exclusions.cover_always(ticks.pattern):
            return Outlook()
        return search(lambda budget: next(starts_when_skipping(ticks, exclusions, start, end, budget), None))

    def _start_of_latest(self, start: int, end: int, limit: int) -> int:
        """Returns the start of a range that ends at `end` and holds only the last `limit` due times."""
        surplus, too_late = self.ticks.count(start, end) - limit, end
        while surplus > _MAX_LINEAR_STEPS:
            middle = (start + too_late) // 2
            dropped = self.ticks.count(start, middle)
            if dropped <= surplus:
                start, surplus = middle, surplus - dropped
            else:
                too_late = middle
        return max(islice(self._each_tick(start, end), max(surplus, 0)), default=start - 1) + 1

    def _each_tick(self, start: int, end: int) -> Iterator[int]:
        while (tick := self.ticks.first(start, end)) is not None:
            yield tick
            start = tick + 1

    def _start_after(self, time: datetime) -> int:
        return max(self.start, floor_instant(time) + 1)

    def _end_at(self, time: datetime) -> int:
        return min(self.end, floor_instant(time) + 1)
