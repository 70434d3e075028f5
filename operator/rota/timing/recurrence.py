"""Compiles the `recurrence` form of a schedule, which lists hours, weekdays and other units without cron syntax."""

from collections.abc import Sequence

from rota.resources.errors import SpecError
from rota.resources.schedule import Recurrence
from rota.timing.business import BusinessDays
from rota.timing.calendars import CompiledCalendar, read_positions
from rota.timing.names import read_months, read_weekdays
from rota.timing.pattern import ALL_HOURS, ALL_MINUTES, ALL_MONTHS, Days, Pattern, Times


def read_recurrence(spec: Recurrence, *, anchor_day: int, calendars: tuple[CompiledCalendar, ...]) -> Pattern:
    """Compiles a recurrence into a pattern.

    An omitted unit matches every value if it is larger than the smallest unit given, and only its first value
    if it is smaller.
    """
    names_time = bool(spec.hours or spec.minutes or spec.seconds)
    names_day = bool(spec.days_of_week or spec.days_of_month or spec.business_days or spec.every_days)
    if not (names_time or names_day or spec.months):
        raise SpecError("recurrence", "is empty; give at least one unit, such as hours: [9]")
    times = Times(
        hours=_sorted(spec.hours) or (ALL_HOURS if spec.minutes or spec.seconds else (0,)),
        minutes=_sorted(spec.minutes) or (ALL_MINUTES if spec.seconds else (0,)),
        seconds=_sorted(spec.seconds) or (0,),
    )
    days_of_month = read_positions(spec.days_of_month, "recurrence.daysOfMonth")
    business_days = read_positions(spec.business_days, "recurrence.businessDays")
    days = Days(
        months=read_months(spec.months, "recurrence.months") or ALL_MONTHS,
        days_of_month=days_of_month if names_time or names_day else (1,),
        weekdays=read_weekdays(spec.days_of_week, "recurrence.daysOfWeek"),
        business=BusinessDays.of(business_days, calendars) if business_days else None,
        every_days=spec.every_days or 1,
        anchor_day=anchor_day,
    )
    return Pattern(days, times)


def _sorted(values: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(set(values)))
