"""Lists, in order, the instants at which a schedule with calendars starts a run."""

from bisect import bisect_right
from collections.abc import Iterator
from heapq import heappop, heappush

from rota.timing.budget import Budget
from rota.timing.clock import END_OF_TIME
from rota.timing.exclusions import MAX_JUMPS, ScheduleExclusions, horizon_from
from rota.timing.ticks import Ticks


def starts_when_skipping(
    ticks: Ticks, exclusions: ScheduleExclusions, start: int, end: int, budget: Budget | None = None
) -> Iterator[int]:
    """Yields the due times that no calendar excludes."""
    jumps, horizon = 0, None
    while jumps < MAX_JUMPS and (tick := ticks.first(start, min(end, horizon or end), budget)) is not None:
        start = exclusions.closure.jump(tick, budget)
        if start == tick:
            yield tick
            start, jumps, horizon = tick + 1, 0, None
        else:
            jumps, horizon = jumps + 1, horizon or horizon_from(tick)


def starts_when_deferring(
    ticks: Ticks, exclusions: ScheduleExclusions, start: int, end: int, budget: Budget | None = None
) -> Iterator[int]:
    """Yields each tick's due time, or the time that it is deferred to. Each instant is yielded only once.

    Deferring reorders ticks: Sunday's 09:00 can start before Saturday's 15:00. The ticks of one day keep
    their order, so this merges the days with a heap. A day joins the heap only when it could hold the next
    start. The budget covers the search for the first start only.
    """
    # Each entry holds a day's next start, the due time that leads to it, and the end of that day.
    days: list[tuple[int, int, int]] = []
    next_day_tick = ticks.first(start, end, budget)
    last, steps_without_start = -1, 0
    while (days or next_day_tick is not None) and steps_without_start < MAX_JUMPS:
        steps_without_start += 1
        if next_day_tick is not None and (
            not days or _can_start_before(exclusions, next_day_tick, days[0][0], budget)
        ):
            day_end = min(end, exclusions.ordered_until(next_day_tick, budget))
            tick, next_day_tick = next_day_tick, ticks.first(day_end, end, budget)
        else:
            moment, previous, day_end = heappop(days)
            if moment > last:
                yield moment
                last, steps_without_start = moment, 0
            following = _first_starting_after(ticks, exclusions, range(previous + 1, day_end), last)
            if following is None:
                continue
            tick = following
        if (deferred := exclusions.defer(tick, budget)) is None:
            next_day_tick = None
        else:
            heappush(days, (deferred, tick, day_end))


def _can_start_before(exclusions: ScheduleExclusions, tick: int, moment: int, budget: Budget | None) -> bool:
    return tick < moment and (exclusions.closure.next_allowed(tick, budget) or END_OF_TIME) < moment


def _first_starting_after(
    ticks: Ticks, exclusions: ScheduleExclusions, day: range, moment: int
) -> int | None:
    def start_of(instant: int) -> int:
        return exclusions.defer(instant) or END_OF_TIME

    tick = ticks.first(day.start, day.stop)
    if tick is None or start_of(tick) > moment:
        return tick
    if start_of(day[-1]) <= moment:
        return None
    return ticks.first(day.start + bisect_right(day, moment, key=start_of), day.stop)
