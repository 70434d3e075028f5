"""What a Job and a JobFlow have in common: both are run on request or by a schedule, through one queue."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rota.resources.base import Model, Rule
from rota.resources.errors import SpecError
from rota.resources.values import (
    MAX_PARAMETERS,
    Duration,
    Line,
    NotifyRules,
    Paragraph,
    Timeout,
    Value,
    VariableName,
    Window,
    Word,
)

_NO_LIMIT = "Allow means no limit: remove limit and limitSchedule, or choose another policy"
_RESERVED = "names that begin with ROTA_ are Rota's own"

Limit = Annotated[int, Field(ge=0, le=100000)]


class Parameter(Model):
    name: Annotated[VariableName, Rule("!self.startsWith('ROTA_')", _RESERVED)]
    """Also the name of the environment variable."""
    type: Literal["String", "Integer", "Number", "Boolean", "Date"] = "String"
    """A Boolean reaches the pod as true or false, a Date as 2027-01-04."""
    required: bool = False
    """Whether a run without a value, and without a default, fails."""
    default: Value | None = None
    """The value when a run gives none."""
    choices: tuple[Value, ...] = Field((), max_length=256)
    """The only values allowed."""
    pattern: Annotated[str, Field(max_length=1024)] | None = None
    """An RE2 expression that the whole value must match."""
    description: Paragraph = ""
    """Shown to people who start a run."""


class LimitRule(Window):
    limit: Limit
    """The limit during these times."""


class Concurrency(Model):
    limit: Limit = 1
    """Runs in progress at once. 0 holds all in the queue, ticks too."""
    policy: Literal["Skip", "Queue", "QueueLatest", "Replace", "Allow"] = "Skip"
    """For a tick that finds no room. Runs that are asked for always wait. Allow means no limit."""
    max_queued: int = Field(10000, ge=1, le=1000000)
    """Past this many waiting runs, a new one is Skipped with QueueFull."""
    limit_schedule: tuple[LimitRule, ...] = Field((), max_length=64)
    """Other limits by the time of week. The first match wins; a lower limit stops nothing."""

    rules: ClassVar = (
        Rule(
            "!has(self.policy) || self.policy != 'Allow' || !(has(self.limit) || has(self.limitSchedule))",
            _NO_LIMIT,
        ),
    )

    @model_validator(mode="after")
    def _allow_has_no_limit(self) -> Self:
        if self.policy == "Allow" and self.model_fields_set & {"limit", "limit_schedule"}:
            raise SpecError("policy", _NO_LIMIT)
        return self


class History(Model):
    keep_succeeded: int = Field(3, ge=0, le=1000)
    """Succeeded and Warning runs whose pods, and the objects that Rota made for them, stay in the cluster."""
    keep_failed: int = Field(3, ge=0, le=1000)
    """Likewise for the other finished runs."""
    retention: Duration = timedelta(days=30)
    """How long runs, skips and logs stay in PostgreSQL."""
    max_log_bytes: int = Field(1048576, ge=0, le=16777216)
    """How much of the end of each attempt's log is stored. 0 stores none."""


class RunnableSpec(Model):
    display_name: Line = ""
    """A name for people."""
    description: Paragraph = ""
    """What it does."""
    suspend: bool = False
    """While true, nothing starts, and a new run is Skipped with JobSuspended."""
    parameters: tuple[Parameter, ...] = Field((), max_length=MAX_PARAMETERS)
    """The values that a run may be given."""
    time_zone: Word | None = None
    """An IANA name. Required with limitSchedule or windows."""
    concurrency: Concurrency = Concurrency()
    """How many run at once, and what becomes of the rest."""
    finish_within: Timeout | None = None
    """Counted from the due time. It raises the event Late, and stops nothing."""
    history: History = History()
    """What is kept of finished runs."""
    notify: NotifyRules = ()
    """Whom to tell about what."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "has(self.timeZone) || !has(self.concurrency) || !has(self.concurrency.limitSchedule)"
            " || size(self.concurrency.limitSchedule) == 0",
            "timeZone is required with limitSchedule",
        ),
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.concurrency.limit_schedule and not self.time_zone:
            raise SpecError("timeZone", "is required with limitSchedule")
        names = [parameter.name for parameter in self.parameters]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise SpecError(f"parameters[{index}].name", f"{name} is declared twice")
            if name.startswith("ROTA_"):
                raise SpecError(f"parameters[{index}].name", _RESERVED)
        return self
