"""Value types that several resources use."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from rota.resources import patterns
from rota.resources.base import CelRule, Model
from rota.resources.durations import (
    DURATION_HINT,
    DURATION_PATTERN,
    MAX_DURATION_LENGTH,
    format_duration,
    parse_duration,
)
from rota.resources.errors import SpecError
from rota.resources.quantities import QUANTITY_PATTERN, bytes_in, describe_wrong_quantity

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# This stands for "never". It is far enough from the year 9999 to add any duration or convert to any zone.
FAR_FUTURE = datetime(9000, 1, 1, tzinfo=UTC)
LAST_INSTANT = datetime.max.replace(tzinfo=UTC)

MAX_PARAMETERS = 64
MAX_PRIORITY = 1_000_000_000
MAX_VALUE_LENGTH = 32768

_SMALLEST_MEMORY = 2**20

Scalar = str | int | float | bool
"""The value of a parameter as it was written. It keeps its YAML type, so that a String can refuse an unquoted 1.10."""


def in_zone(instant: datetime, zone: tzinfo | None) -> datetime:
    """Convert the instant to the zone. One that would then be in the year 10000 keeps its own offset."""
    try:
        return instant.astimezone(zone)
    except OverflowError:
        return instant


def time_after(instant: datetime, duration: timedelta) -> datetime:
    """Add the duration, but go no further than the last instant that Python can represent."""
    return instant.astimezone(UTC) + duration if duration < LAST_INSTANT - instant else LAST_INSTANT


def _not_before_1970(instant: datetime) -> datetime:
    if instant < EPOCH:
        raise ValueError("must not be before 1970")
    return in_zone(instant, UTC)


def _before_year_10000(instant: datetime) -> datetime:
    if instant > LAST_INSTANT:
        raise ValueError("must be before the year 10000 in UTC")
    return instant


def format_instant(instant: datetime) -> str:
    return in_zone(instant, UTC).isoformat().replace("+00:00", "Z")


def read_timestamp(text: str | None) -> datetime | None:
    """Read a time from a status or from metadata. Return None if nothing can have happened at that time.

    That includes the epoch, which is the start time of a container that could not be executed.
    """
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return time if time.tzinfo and EPOCH < time <= FAR_FUTURE else None


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


def _scalar(value: object) -> Scalar:
    if isinstance(value, str):
        if len(value) > MAX_VALUE_LENGTH:
            raise ValueError(f"must be at most {MAX_VALUE_LENGTH} characters")
        return _without_nul(value)
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError("must be a string, a number, true or false; quote it")


def scalar_text(value: Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _positive(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be longer than 0s")
    return duration


def _duration_or_never(text: object) -> timedelta | Literal["Never"]:
    return "Never" if isinstance(text, str) and text.strip().lower() == "never" else parse_duration(text)


def _memory_size(text: str) -> str:
    if not re.fullmatch(QUANTITY_PATTERN, text):
        raise ValueError(describe_wrong_quantity(text))
    if (bytes_in(text) or 0) < _SMALLEST_MEMORY:
        raise ValueError("must be a size of at least 1Mi, such as 512Mi or 8Gi")
    return text


MemorySize = Annotated[str, StringConstraints(max_length=32), AfterValidator(_memory_size)]
DurationOrNever = Annotated[
    timedelta | Literal["Never"],
    PlainValidator(_duration_or_never),
    PlainSerializer(lambda value: value if value == "Never" else format_duration(value), when_used="json"),
    WithJsonSchema({"type": "string", "maxLength": MAX_DURATION_LENGTH}),
    CelRule(f"self.matches('{DURATION_PATTERN}|^ *(?i:never) *$')", f"{DURATION_HINT}, or Never"),
]
Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string", "maxLength": MAX_DURATION_LENGTH}),
    CelRule(f"self.matches('{DURATION_PATTERN}')", DURATION_HINT),
]
Timeout = Annotated[Duration, AfterValidator(_positive)]
Instant = Annotated[
    AwareDatetime,
    AfterValidator(_not_before_1970),
    PlainSerializer(format_instant, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time", "maxLength": 64}),
]
# An instant that is stored as a timestamp, which PostgreSQL returns in UTC.
StoredInstant = Annotated[Instant, AfterValidator(_before_year_10000)]
Day = Annotated[date, WithJsonSchema({"type": "string", "format": "date", "maxLength": 10})]
ObjectName = Annotated[str, StringConstraints(min_length=1, max_length=253, pattern=patterns.OBJECT_NAME)]
NamespaceName = Annotated[str, StringConstraints(min_length=1, max_length=63, pattern=patterns.NAMESPACE)]
Word = Annotated[str, StringConstraints(max_length=64), AfterValidator(_without_nul)]
Line = Annotated[str, StringConstraints(max_length=253), AfterValidator(_without_nul)]
IdempotencyKey = Annotated[str, StringConstraints(min_length=1, max_length=512), AfterValidator(_without_nul)]
Paragraph = Annotated[str, StringConstraints(max_length=4096), AfterValidator(_without_nul)]
VariableName = Annotated[str, StringConstraints(max_length=128, pattern=patterns.VARIABLE_NAME)]
Value = Annotated[
    Scalar,
    PlainValidator(_scalar),
    PlainSerializer(lambda value: value),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True, "maxLength": MAX_VALUE_LENGTH}),
]
Values = Annotated[dict[Line, Value], Field(max_length=MAX_PARAMETERS)]
# A CEL rule cannot see a map whose values have no type. It can compare an object whose fields are unknown.
ComparableValues = Annotated[
    Values,
    WithJsonSchema(
        {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "maxProperties": MAX_PARAMETERS}
    ),
]
Weekdays = Annotated[tuple[Word, ...], Field(max_length=7)]
CalendarNames = Annotated[tuple[ObjectName, ...], Field(max_length=16)]
ExitCodes = Annotated[tuple[Annotated[int, Field(ge=1, le=255)], ...], Field(max_length=255)]
TimeOfDay = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=8, pattern=patterns.TIME_OF_DAY),
]


Priority = Annotated[int, Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)]


def keyed_by_name() -> Any:
    """Make the API server refuse a list in which two entries have the same name."""
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})


def refuse_repeats(field: str, names: Iterable[str]) -> None:
    seen: set[str] = set()
    for index, name in enumerate(names):
        if name in seen:
            raise SpecError(f"{field}[{index}].name", f"{name} is listed twice")
        seen.add(name)


class Window(Model):
    days: Weekdays = ()
    """The days on which the window opens, such as Mon or Monday. If empty, it opens every day."""
    from_: TimeOfDay | None = Field(None, alias="from")
    """The local time at which the window opens, as "HH:MM". Without `from` and `to`, it lasts the whole day.
    """
    to: TimeOfDay | None = None
    """The local time at which the window closes, which is itself outside the window. If it is not later than
    `from`, it is on the next day.
    """

    rules: ClassVar = (CelRule("has(self.from) == has(self.to)", "give both from and to, or neither"),)

    @model_validator(mode="after")
    def _both_ends(self) -> Self:
        if (self.from_ is None) != (self.to is None):
            raise SpecError("to" if self.to is None else "from", "give both from and to, or neither")
        return self


class RetryOverride(Model):
    limit: int | None = Field(None, ge=0, le=1000)
    """How many more attempts to make after a failure."""
    disruption_limit: int | None = Field(None, ge=0, le=1000)
    """How many more attempts to make after Evicted, PodLost or NodeLost. These are used before `limit`."""
    backoff: Duration | None = None
    """How long to wait before the first retry. The wait doubles with each further retry."""
    max_backoff: Duration | None = None
    """The longest that the wait between two attempts can grow."""
    except_exit_codes: ExitCodes | None = None
    """An attempt that exits with one of these codes is not retried."""


NotifyEvent = Literal[
    "Succeeded",
    "Warning",
    "Failed",
    "Stopped",
    "Missed",
    "Skipped",
    "Stuck",
    "Invalid",
    "AtRisk",
    "Late",
    "Recovered",
    "AwaitingApproval",
]


NOTIFICATION_PARAMETER = "NOTIFICATION"
JOB_DESTINATION = "job/"
_ONE_DESTINATION = "give exactly one of receiver and jobName"


class NotifyRule(Model):
    receiver: Annotated[Line, Field(min_length=1)] | None = None
    """The name of a receiver that is defined in Rota's installation. Give either this or jobName."""
    job_name: ObjectName | None = None
    """A Job in the same namespace that is started for each notification. It must declare the parameter
    NOTIFICATION, which gets the notification as JSON.
    """
    events: tuple[NotifyEvent, ...] = Field(
        (
            "Failed",
            "Missed",
            "Skipped",
            "Stuck",
            "Invalid",
            "AtRisk",
            "Late",
            "Recovered",
            "AwaitingApproval",
        ),
        max_length=12,
    )
    """The events about which the receiver is notified. By default, it hears of every problem and of its end, and of
    each task that awaits an approval.
    """

    rules = (CelRule("has(self.receiver) != has(self.jobName)", _ONE_DESTINATION),)

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if (self.receiver is None) == (self.job_name is None):
            raise ValueError(_ONE_DESTINATION)
        return self

    @property
    def destination(self) -> str:
        """The receiver's name, or job/NAME. No receiver's name has a slash."""
        return self.receiver or f"{JOB_DESTINATION}{self.job_name}"


NotifyRules = Annotated[tuple[NotifyRule, ...], Field(max_length=16)]
