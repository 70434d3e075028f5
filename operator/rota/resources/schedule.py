"""The JobSchedule resource: when a Job or JobFlow runs."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rota.resources.base import CelRule, Model
from rota.resources.calendar import DayOfMonth
from rota.resources.errors import SpecError
from rota.resources.values import (
    CalendarNames,
    Duration,
    Instant,
    Line,
    NotifyRules,
    ObjectName,
    Priority,
    RetryOverride,
    Timeout,
    Values,
    Weekdays,
    Word,
)

_FORMS = ("cron", "quartz", "every", "at", "recurrence")
_ONE_FORM = "give exactly one of cron, quartz, every, at and recurrence"
_ONE_TARGET = "give exactly one of jobName and flowName"
_LONGEST_PRESTART = timedelta(hours=1)

Expression = Annotated[str, Field(max_length=512)]
_MinuteOrSecond = Annotated[int, Field(ge=0, le=59)]


class Recurrence(Model):
    hours: tuple[Annotated[int, Field(ge=0, le=23)], ...] = Field((), max_length=24)
    """The hours of the day at which to fire. Among hours, minutes and seconds, an omitted unit matches every
    value if it is larger than the smallest unit given, and is 0 if it is smaller.
    """
    minutes: tuple[_MinuteOrSecond, ...] = Field((), max_length=60)
    """The minutes of the hour at which to fire."""
    seconds: tuple[_MinuteOrSecond, ...] = Field((), max_length=60)
    """The seconds of the minute at which to fire."""
    days_of_week: Weekdays = ()
    """The days of the week on which to fire, as English names such as Mon or Monday."""
    days_of_month: tuple[DayOfMonth, ...] = Field((), max_length=62)
    """The days of the month on which to fire. A negative number counts from the end, so -1 is the last day.
    """
    business_days: tuple[DayOfMonth, ...] = Field((), max_length=62)
    """The business days of the month on which to fire, as the calendars define them. 1 is the first, and -1
    is the last.
    """
    months: tuple[Word, ...] = Field((), max_length=12)
    """The months in which to fire, as English names such as Jan or January."""
    every_days: int | None = Field(None, ge=1, le=3660)
    """Fires on every nth day, counted from notBefore, or from 1 January 1970 if that is unset."""


class DaylightSaving(Model):
    gap: Literal["Shift", "Skip"] = "Shift"
    """What happens to times that the clock jumps over. Shift fires one tick at the end of the gap, and Skip
    fires none.
    """
    repeat: Literal["First", "Second", "Both"] = "First"
    """Whether a time that the clock shows twice fires the first time, the second time, or both times."""


class Misfire(Model):
    after: Timeout = timedelta(minutes=5)
    """A tick is missed if Rota could not fire it within this long after its due time."""
    policy: Literal["Skip", "FireOnce", "FireAll"] = "FireOnce"
    """What happens to missed ticks. Skip runs none, and FireOnce runs the latest. FireAll runs every tick that an
    outage has delayed, oldest first, whatever the Job's concurrency policy is.
    """
    limit: int = Field(100, ge=1, le=10000)
    """With FireAll, at most this many of the latest delayed ticks are made up."""


class Timing(Model):
    """The fields that decide the due times."""

    cron: Expression | None = None
    """A cron expression of five fields, or a macro such as @daily, as in a CronJob. It also accepts 7 for
    Sunday, and H for a fixed value that Rota picks to spread schedules out.
    """
    quartz: Expression | None = None
    """A Quartz cron expression of six or seven fields. Weekday 1 is Sunday. It supports L, W, # and a year.
    """
    every: Duration | None = None
    """Fires at this interval of elapsed time, which must be at least 1s. It is counted from notBefore, or
    from the Unix epoch if that is unset.
    """
    at: Instant | None = None
    """Fires once, at this instant. It fires however late Rota gets to it, unless it was already missed when
    the schedule was created.
    """
    recurrence: Recurrence | None = None
    """A schedule written as fields instead of a cron expression. It fires when all given fields match."""
    time_zone: Word = "UTC"
    """The IANA time zone in which the schedule is read, such as Europe/Warsaw."""
    daylight_saving: DaylightSaving = DaylightSaving()
    """What happens when the clocks change. It applies only to schedules that do not fire in all 24 hours."""
    not_before: Instant | None = None
    """The schedule does not fire before this instant."""
    not_after: Instant | None = None
    """The schedule does not fire after this instant."""
    calendars: CalendarNames = ()
    """The names of JobCalendars. No run starts at a time that one of them excludes."""
    when_excluded: Literal["Skip", "Defer"] = "Skip"
    """What happens to a tick that a calendar excludes. Skip skips it. Defer moves it to the same time on the
    next open day, or to the end of the blackout.
    """

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = [form for form in _FORMS if getattr(self, form) is not None]
        if len(given) != 1:
            raise SpecError(given[1] if given else "", _ONE_FORM)
        if self.every is not None and self.every < timedelta(seconds=1):
            raise SpecError("every", "must be at least 1s")
        if self.not_before and self.not_after and self.not_after < self.not_before:
            raise SpecError("notAfter", "must not be before notBefore")
        return self


class JobScheduleSpec(Timing):
    job_name: ObjectName | None = None
    """The Job to run. Give either this or flowName."""
    flow_name: ObjectName | None = None
    """The JobFlow to run. Give either this or jobName."""
    suspend: bool = False
    """While this is true, the schedule does not fire. Those ticks are not run later either."""
    misfire: Misfire = Misfire()
    """What happens to ticks that came due while Rota or its database was down."""
    start_deadline: Timeout | None = None
    """A tick that has not started within this long is skipped as Missed. Time in the queue counts."""
    prestart: Timeout | None = None
    """Creates each tick's pod this long ahead, at most 1h, and holds it until the due time. The pod's requests
    are reserved while it waits. It cannot be used with flowName.
    """
    group: Line = "default"
    """The queue group of the schedule's runs. A Job's groups take turns to start their runs."""
    priority: Priority | None = None
    """The priority of the schedule's runs. If unset, they have that of the Job or flow."""
    parameters: Values = Field(default_factory=dict)
    """Values for the parameters that the Job declares."""
    retry: RetryOverride = RetryOverride()
    """Retry settings for the schedule's runs. Each field that is set overrides the same field of the Job."""
    notify: NotifyRules = ()
    """Which receivers to notify about this schedule and its runs, besides those of its Job or flow."""

    rules: ClassVar = (
        CelRule(f"[{', '.join(f'has(self.{form})' for form in _FORMS)}].exists_one(given, given)", _ONE_FORM),
        CelRule("has(self.jobName) != has(self.flowName)", _ONE_TARGET),
    )

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.job_name and self.flow_name:
            raise SpecError("flowName", _ONE_TARGET)
        return self

    @model_validator(mode="after")
    def _possible_prestart(self) -> Self:
        if self.prestart and self.flow_name:
            raise SpecError(
                "prestart", "works only with jobName, because a flow has no pod of its own; remove it"
            )
        if self.prestart and self.prestart > _LONGEST_PRESTART:
            raise SpecError("prestart", "must be at most 1h")
        return self
