"""Selects working days by their position in the month, such as the first or the last."""

from dataclasses import dataclass, field, replace
from typing import Self

from rota.timing.budget import Budget
from rota.timing.calendars import CompiledCalendar, steps_per_year
from rota.timing.clock import DAY, SATURDAY, SUNDAY, Month, nth_bits

# No public holidays are known for later years, which would therefore seem to have too many working days.
_LAST_YEAR_OF_HOLIDAYS = 2100
# A calendar with periods may have to look at each day of a month.
_STEPS_PER_MONTH, _STEPS_PER_MONTH_WITH_PERIODS = 10, 60
_REMEMBERED_MONTHS = 64


@dataclass(frozen=True, slots=True)
class BusinessDays:
    # A negative position counts from the end of the month.
    positions: tuple[int, ...]
    weekend: frozenset[int]
    calendars: tuple[CompiledCalendar, ...]
    _by_month: dict[Month, int] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, positions: tuple[int, ...], calendars: tuple[CompiledCalendar, ...]) -> Self:
        """Combines the calendars. A day is a day off if any of them says so."""
        weekends = [calendar.weekend for calendar in calendars] or [(SATURDAY, SUNDAY)]
        return cls(positions, frozenset[int]().union(*weekends), calendars)

    def by_weekends_alone(self) -> Self:
        return replace(self, calendars=())

    def pay_for(self, month: Month, budget: Budget) -> None:
        """Takes the cost of selecting the month's days from the budget."""
        if budget.pays_for(month):
            steps = sum(
                _STEPS_PER_MONTH_WITH_PERIODS if calendar.period_edges else _STEPS_PER_MONTH
                for calendar in self.calendars
            )
            budget.spend(_STEPS_PER_MONTH + steps, month.first_day * DAY)
            budget.spend_on_year(steps_per_year(self.calendars), month.first_day * DAY)

    def in_month(self, month: Month) -> int:
        """Returns the selected days of the month as a bit mask."""
        if self.calendars and month.year > _LAST_YEAR_OF_HOLIDAYS:
            return 0
        if month not in self._by_month:
            if len(self._by_month) >= _REMEMBERED_MONTHS:
                self._by_month.clear()
            self._by_month[month] = self._select(month)
        return self._by_month[month]

    def _select(self, month: Month) -> int:
        days_off = month.on_weekdays(self.weekend)
        for calendar in self.calendars:
            days_off |= calendar.days_off(month)
        return nth_bits(month.all_days & ~days_off, self.positions)
