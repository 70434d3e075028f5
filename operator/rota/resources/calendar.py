"""JobCalendar: holidays and blackouts, shared by schedules and Jobs."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from rota.resources.base import CelRule, Model
from rota.resources.errors import SpecError
from rota.resources.values import Instant, Weekdays, Window, Word

DayOfMonth = Annotated[
    int, Field(ge=-31, le=31), CelRule("self != 0", "days count from 1, or from -1 backwards")
]


class Period(Model):
    from_: Instant = Field(alias="from")
    """The instant at which the excluded period begins."""
    to: Instant
    """The instant at which the period ends. This instant itself is not excluded."""

    rules: ClassVar = (CelRule("self.from < self.to", "to must be after from"),)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.to <= self.from_:
            raise SpecError("to", "must be after from")
        return self


class Exclusions(Model):
    country: Word | None = None
    """Excludes the public holidays of this country. Give an ISO code in quotes, such as "PL"."""
    subdivision: Word | None = None
    """Also excludes the holidays of this state or region of the country, such as "BY"."""
    dates: tuple[Word, ...] = Field((), max_length=2000)
    """Single days to exclude, such as "2027-05-04"."""
    annual: tuple[Word, ...] = Field((), max_length=366)
    """Days to exclude in every year, as month and day, such as "12-24"."""
    days_of_month: tuple[DayOfMonth, ...] = Field((), max_length=62)
    """Days to exclude in every month. A negative number counts from the end, so -1 is the last day."""
    windows: tuple[Window, ...] = Field((), max_length=64)
    """Times to exclude in every week."""
    periods: tuple[Period, ...] = Field((), max_length=500)
    """Periods to exclude, each between two instants."""


class JobCalendarSpec(Model):
    time_zone: Word | None = None
    """The calendar's IANA time zone. If unset, it uses the zone of the schedule or Job that refers to it."""
    weekend: Weekdays = ("Sat", "Sun")
    """The days that are not business days. They only affect `businessDays` in a schedule, and are not
    excluded.
    """
    exclude: Exclusions = Exclusions()
    """The days and times at which the schedules and Jobs that use this calendar do not run."""
