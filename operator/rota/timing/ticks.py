"""The three sources of due times: a single instant, a fixed interval, and a wall-clock pattern.

In each, `first` finds the first due time and `count` counts them, from `start` up to, but not including,
`end`. With a budget, `first` can raise OutOfStepsError.
"""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from rota.timing.budget import Budget, OutOfStepsError
from rota.timing.pattern import Pattern
from rota.timing.zones import MAX_SHIFT, Occurrence, Stretch, stretch_at, stretches_between

_STEPS_PER_STRETCH = 5


@dataclass(frozen=True, slots=True)
class Once:
    instant: int

    def first(self, start: int, end: int, budget: Budget | None = None) -> int | None:
        return self.instant if start <= self.instant < end else None

    def count(self, start: int, end: int) -> int:
        return int(start <= self.instant < end)


@dataclass(frozen=True, slots=True)
class Interval:
    """Due times at a fixed interval of elapsed time, which clock changes do not affect."""

    seconds: int
    anchor: int

    def first(self, start: int, end: int, budget: Budget | None = None) -> int | None:
        instant = start + (self.anchor - start) % self.seconds
        return instant if instant < end else None

    def count(self, start: int, end: int) -> int:
        return len(range(start + (self.anchor - start) % self.seconds, end, self.seconds))


@dataclass(frozen=True, slots=True)
class WallClock:
    """Due times at which a zone's wall clock matches a pattern."""

    pattern: Pattern
    zone: ZoneInfo
    # If true, a time that daylight saving skips is due at the end of the gap.
    shifts_gap: bool
    # When the clocks go back and a time occurs twice, this occurrence does not fire.
    ignored_occurrence: Occurrence | None

    def first(self, start: int, end: int, budget: Budget | None = None) -> int | None:
        while start < end:
            if budget:
                budget.spend(_STEPS_PER_STRETCH, start)
            stretch = stretch_at(self.zone, start)
            if start == stretch.start and self._makes_up_for_gap(stretch):
                return start
            if stretch.occurrence is self.ignored_occurrence:
                start = stretch.end
                continue
            try:
                wall = self.pattern.first(start + stretch.offset, end + MAX_SHIFT, budget)
            except OutOfStepsError as error:
                raise OutOfStepsError(max(start, error.reached - MAX_SHIFT)) from None
            if wall is not None and wall - stretch.offset < stretch.end:
                return wall - stretch.offset if wall - stretch.offset < end else None
            if stretch.occurrence is Occurrence.FIRST:
                # The clock is about to go back, so times that the search has passed will occur again.
                start = stretch.end
            elif wall is None:
                return None
            else:
                start = max(stretch.end, wall - MAX_SHIFT)
        return None

    def count(self, start: int, end: int) -> int:
        count = 0
        for stretch in stretches_between(self.zone, start, end):
            if start <= stretch.start and self._makes_up_for_gap(stretch):
                count += 1
            if stretch.occurrence is not self.ignored_occurrence:
                low, high = max(start, stretch.start), min(end, stretch.end)
                count += self.pattern.count(low + stretch.offset, high + stretch.offset)
        return count

    def _makes_up_for_gap(self, stretch: Stretch) -> bool:
        """Whether the gap just before the stretch adds a due time at its start.

        It does if the gap removed a due time and the start is not already due.
        """
        if not (stretch.gap and self.shifts_gap):
            return False
        wall = stretch.start + stretch.offset
        return self.pattern.count(wall - stretch.gap, wall) > 0 and self.pattern.count(wall, wall + 1) == 0


Ticks = Once | Interval | WallClock
