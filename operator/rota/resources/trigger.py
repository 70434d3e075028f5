"""The JobTrigger resource: which events start a Job or JobFlow."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from rota.resources import patterns
from rota.resources.base import CelRule, Model
from rota.resources.errors import SpecError
from rota.resources.status import ReadyStatus
from rota.resources.task import TASK_NEEDS_FLOW, TaskName
from rota.resources.values import MAX_PARAMETERS, Duration, Instant, Line, NamespaceName, ObjectName, Timeout

Expression = Annotated[str, StringConstraints(min_length=1, max_length=1024)]
FinalPhase = Literal["Succeeded", "Warning", "Failed", "Stopped", "Skipped"]

MAX_RECENT_EVENTS = 20

_ONE_TARGET = "give exactly one of jobName and flowName"
_ONE_SOURCE = "give exactly one of http and after"
_ONE_PROOF = "give exactly one of tokenSha256 and signature"


def _exactly_one(first: object, second: object, message: str) -> None:
    if (first is None) == (second is None):
        raise SpecError("", message)


class Signature(Model):
    format: Literal["GitHub", "StandardWebhooks"]
    """How the sender signs its requests."""
    key_name: Line
    """The name of a key that the installation has given to the gateway, and has allowed for this namespace."""


class EventRate(Model):
    events: int = Field(100, ge=1, le=100000)
    """How many authenticated requests each gateway replica accepts within `per`."""
    per: Timeout = timedelta(seconds=1)
    """The length of that period."""


class HttpSource(Model):
    token_sha256: Annotated[str, StringConstraints(max_length=64, pattern=patterns.SHA256)] | None = None
    """The SHA-256 digest of the bearer token, in hexadecimal. `rota trigger token` makes a token and its digest."""
    signature: Signature | None = None
    """Accepts signed requests instead of a bearer token."""
    rate: EventRate = EventRate()
    """Requests over this rate are answered with 429."""

    rules: ClassVar = (CelRule("has(self.tokenSha256) != has(self.signature)", _ONE_PROOF),)

    @model_validator(mode="after")
    def _one_proof(self) -> Self:
        _exactly_one(self.token_sha256, self.signature, _ONE_PROOF)
        return self


class AfterSource(Model):
    job_name: ObjectName | None = None
    """The Job whose runs are the events. Give either this or flowName."""
    flow_name: ObjectName | None = None
    """The JobFlow whose cycles are the events. Give either this or jobName."""
    namespace: NamespaceName | None = None
    """The namespace of that Job or JobFlow, which must list this one in visibleTo. If unset, it is this one."""
    task: TaskName | None = None
    """Only with flowName. The events are then the ends of this task, instead of those of the cycles."""
    phases: tuple[FinalPhase, ...] = Field(("Succeeded", "Warning"), min_length=1, max_length=5)
    """The phases in which such a run must end. A task counts with its own result, and as Skipped after a Skip."""

    rules: ClassVar = (
        CelRule("has(self.jobName) != has(self.flowName)", _ONE_TARGET),
        CelRule("!has(self.task) || has(self.flowName)", TASK_NEEDS_FLOW),
    )

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        _exactly_one(self.job_name, self.flow_name, _ONE_TARGET)
        if self.task and not self.flow_name:
            raise SpecError("task", TASK_NEEDS_FLOW)
        return self

    @property
    def source(self) -> tuple[Literal["Job", "JobFlow"], str]:
        return ("Job", self.job_name) if self.job_name else ("JobFlow", self.flow_name or "")


class JobTriggerSpec(Model):
    job_name: ObjectName | None = None
    """The Job to run. Give either this or flowName."""
    flow_name: ObjectName | None = None
    """The JobFlow to run. Give either this or jobName."""
    http: HttpSource | None = None
    """Takes events that are posted to the gateway at /hooks/NAMESPACE/NAME. Give either this or after."""
    after: AfterSource | None = None
    """Takes the end of each run of another Job or flow as an event. Give either this or http."""
    when: Expression | None = None
    """A CEL expression over `body` and `headers`. An event for which it is false starts nothing."""
    key: Expression | None = None
    """A CEL expression that identifies the event. The same key starts no second run while history has the first."""
    group: Expression | None = None
    """A CEL expression for the run's queue group."""
    parameters: dict[Line, Expression] = Field(default_factory=dict, max_length=MAX_PARAMETERS)
    """A CEL expression for each parameter. One whose result is null leaves the parameter at its default."""
    ttl_after_finished: Duration = timedelta(hours=1)
    """How long after a run has finished to delete its JobRun or JobFlowRun. Its history and its key stay."""

    rules: ClassVar = (
        CelRule("has(self.jobName) != has(self.flowName)", _ONE_TARGET),
        CelRule("has(self.http) != has(self.after)", _ONE_SOURCE),
    )

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        _exactly_one(self.job_name, self.flow_name, _ONE_TARGET)
        _exactly_one(self.http, self.after, _ONE_SOURCE)
        return self

    @property
    def target(self) -> tuple[Literal["Job", "JobFlow"], str]:
        return ("Job", self.job_name) if self.job_name else ("JobFlow", self.flow_name or "")


class LastEvent(Model):
    time: Instant
    """When the event came."""
    outcome: str
    """Started, Repeated, Ignored or Refused."""
    run: str | None = None
    """The run that the event started, or that an earlier event with its key started."""


class LastRefusal(Model):
    time: Instant
    """When the event came."""
    message: str
    """Why it was refused."""


class RecentEvent(LastEvent):
    key: str | None = None
    """The event's key, if it has one. A long one is shortened."""
    caused_by: str | None = None
    """For an after trigger: the run or cycle that had ended, as KIND/NAME/ID."""
    message: str | None = None
    """Why it was refused. A long message is shortened."""


class EventCounts(Model):
    started: int = 0
    """The events that started a run."""
    repeated: int = 0
    """The events whose key had been seen before."""
    ignored: int = 0
    """The events for which `when` was false, and GitHub's pings."""
    refused: int = 0
    """The events that were refused, including requests with a wrong token or signature."""


class JobTriggerStatus(ReadyStatus):
    last_event: LastEvent | None = None
    """The latest event, other than a request with a wrong token or signature."""
    recent_events: tuple[RecentEvent, ...] = Field((), max_length=MAX_RECENT_EVENTS)
    """The latest events, newest first. Requests with a wrong token or signature are not among them."""
    last_refusal: LastRefusal | None = None
    """The latest event that was refused."""
    counts: EventCounts | None = None
    """How many events have had each outcome. A process that is killed loses the counts of its last second."""
