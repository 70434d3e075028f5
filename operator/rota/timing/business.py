"""Selects working days by their position in the month, such as the first or the last."""

from dataclasses import dataclass, replace
from typing import Self

from rota.timing.calendars import CompiledCalendar
from rota.timing.clock import SATURDAY, SUNDAY, Month, nth_bits

# No public holidays are known for later years, which would therefore seem to have too many working days.
_LAST_YEAR_OF_HOLIDAYS = 2100


@dataclass(frozen=True, slots=True)
class BusinessDays:
    # A negative position counts from the end of the month.
    positions: tuple[int, ...]
    weekend: frozenset[int]
    calendars: tuple[CompiledCalendar, ...]

    @classmethod
    def of(cls, positions: tuple[int, ...], calendars: tuple[CompiledCalendar, ...]) -> Self:
        """Combines the calendars. A day is a day off if any of them says so."""
        weekends = [calendar.weekend for calendar in calendars] or [(SATURDAY, SUNDAY)]
        return cls(positions, frozenset[int]().union(*weekends), calendars)

    def by_weekends_alone(self) -> Self:
        return replace(self, calendars=())

    def in_month(self, month: Month) -> int:
        """Returns the selected days of the month as a bit mask."""
        if self.calendars and month.year > _LAST_YEAR_OF_HOLIDAYS:
            return 0
        days_off = month.on_weekdays(self.weekend)
        for calendar in self.calendars:
            days_off |= calendar.days_off(month)
        return nth_bits(month.all_days & ~days_off, self.positions)
