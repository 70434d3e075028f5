"""The base of the read API's responses, and those about runs.

The operator writes them, the client reads them, and the OpenAPI document describes them.
"""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from rota.model.phases import Phase
from rota.resources.docstrings import describe_fields

WorkKind = Literal["Job", "JobFlow"]
RunAction = Literal["StopIfQueued", "StopGraceful", "StopForce", "GiveUp", "Prioritize", "RunAgain"]
HistoryOrder = Literal["scheduledTime", "finishTime"]
Values = dict[str, str | int | float | bool]
Outputs = dict[str, Any]


class Record(BaseModel):
    # Unknown fields are ignored, so that a client can read a newer operator.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
    )

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core)
        describe_fields(cls, handler.resolve_ref_schema(schema))
        return schema


R = TypeVar("R", bound=Record)


BACKWARD = "before."
"""The prefix of a cursor that leads to the previous page."""


class Page(Record, Generic[R]):
    items: list[R]
    next: str | None = Field(
        default=None,
        description="Send this as `after` to get the next page. Only its absence marks the end, because a page"
        " may be short or empty.",
    )
    previous: str | None = Field(
        default=None,
        description="Send this as `after` to get the page before. Lists of Jobs, runs, cycles and skips have it.",
    )
    total: int | None = Field(default=None, description="The count over all pages, where it is cheap to get.")


class RunMark(Record):
    """A short summary of a run or a cycle, for a list of recent results."""

    name: str
    id: str | None = None
    """Tells the runs of one name apart. NAME@ID means this run, even after its name has been used again."""
    phase: Phase
    reason: str | None = None
    scheduled_time: datetime
    create_time: datetime | None = None
    start_time: datetime | None = None
    finish_time: datetime | None = None
    repair_wait_seconds: float = 0
    """For a cycle: how long it has waited for repairs between its start and its finish."""

    @property
    def reference(self) -> str:
        """The text that means this very run, wherever a run's name is asked for in order to read about it."""
        return f"{self.name}@{self.id}" if self.id else self.name

    @property
    def seconds(self) -> float | None:
        """How long the run took from start to finish, less any wait for a repair. None unless it has done both."""
        if self.start_time and self.finish_time:
            return (self.finish_time - self.start_time).total_seconds() - self.repair_wait_seconds
        return None


class StopRecord(Record):
    """Someone's request to stop a run or a cycle."""

    how: Literal["IfQueued", "Graceful", "Force"]
    requested_by: str | None = None
    time: datetime
    """When Rota took up the request."""
    from_action: bool = False
    """Whether it was one of a cycle's actions, and not the field `stop`."""


class CauseRecord(Record):
    """The run or cycle whose end was the event of an `after` trigger."""

    kind: WorkKind
    name: str
    id: str


class RunRecord(RunMark):
    """A run of a Job, or a cycle of a JobFlow."""

    namespace: str
    former_namespace_uid: str | None = None
    """Set if this belongs to a deleted namespace whose name has been used again."""
    kind: WorkKind = "Job"
    job: str
    """The name of the Job or JobFlow."""
    uid: str | None = None
    """The UID of the run's JobRun or JobFlowRun, once it has had one."""
    origin: str = "Request"
    """What started the run: Request, Schedule, Task or Check."""
    schedule: str | None = None
    group: str = "default"
    priority: int = 0
    ahead: int | None = None
    """How many of the Job's waiting runs would start before this run, if the queue did not change. It is given for
    one run, and for the first 2,000 runs of a queue.
    """
    message: str = ""
    parameters: Values = Field(default_factory=dict)
    requested_by: str | None = None
    trigger: str | None = None
    """The JobTrigger that started the run."""
    event_key: str | None = None
    """The key of that trigger's event, if it had one."""
    caused_by: CauseRecord | None = None
    stops: list[StopRecord] = Field(default_factory=list)
    """The stops that people have asked for, oldest first. Of a cycle's Stop actions, only the latest is here."""
    stopped_by: str | None = None
    """Who asked for the stop that has ended the run, or is ending it."""
    name_reused: bool = False
    """Whether the name alone now means another run. It is given in history, and for one run."""
    allowed: list[RunAction] = Field(default_factory=list)
    """What would have an effect on the run at present, for a caller whom RBAC allows it."""
    create_time: datetime
    wake_time: datetime | None = None
    """The time until which a queued run is delayed, for example before a retry."""
    expected_finish_time: datetime | None = None
    """When the run will probably end. It is absent while Rota cannot tell."""
    deadline: datetime | None = None
    """When the finishBy or finishWithin of an unfinished run passes, unless it has passed."""
    at_risk: bool = False
    """Whether the event AtRisk has been raised for it."""
    attempt: int = 0
    shards: int = 1
    pod_name: str | None = None
    worker_pod: str | None = None
    """The JobWorker's pod that got the attempt. `podName` then names only the attempt, and no pod."""
    database_only: bool = False
    """Whether the run never has a JobRun."""
    exit_code: int | None = None
    progress: int | None = None
    """The progress that the job reported, from 0 to 1000."""
    outputs: Outputs = Field(default_factory=dict)
    """An array is given as a string of JSON."""
    cycle: int | None = None
    """The cycle's number, if this is a cycle."""
    flow: str | None = None
    """The JobFlow's name. Like `flowRun` and `task`, it is set only on what a task has started."""
    flow_run: str | None = None
    flow_run_id: str | None = None
    task: str | None = None
    item: int | None = None
    """For a task that has forEach: the index of the run's item."""


class MessageRecord(Record):
    time: datetime
    text: str


class AttemptRecord(Record):
    """One try of one shard of a run. It has a pod of its own, or a slot of a worker's pod."""

    number: int
    shard: int
    pod_name: str
    worker_pod: str | None = None
    """The JobWorker's pod that got the attempt. `podName` then names only the attempt, and no pod."""
    pod_uid: str | None = None
    in_cluster: bool
    """Whether the pod still exists."""
    node: str | None = None
    image_digests: dict[str, str] | None = None
    """The image that the node has run for each container."""
    memory: dict[str, str] | None = None
    """The memory limits that retry.maxMemory has raised for this attempt, by container."""
    phase: Phase
    reason: str | None = None
    message: str = ""
    exit_code: int | None = None
    create_time: datetime
    start_time: datetime | None = None
    finish_time: datetime | None = None
    progress: int | None = None
    errors: dict[int, int] = Field(default_factory=dict)
    """How many errors the job reported, by level."""
    failed_container: str | None = None
    """The container whose end has made the attempt fail."""
    stop_stage: str | None = None
    """How far a stop has gone: Cancel, SafePoint, Signal, Delete or Force."""
    stop_stage_time: datetime | None = None
    """When it reached that stage."""
    next_signal_time: datetime | None = None
    """When SIGTERM follows the wait for a safe point, or SIGKILL follows SIGTERM."""
    log_stored: bool
    """Whether Rota has finished storing the log."""
    log_removed: bool = False
    """Whether the log and the dated messages were removed to free storage, or were not in a restored backup."""


class RunDetail(RunRecord):
    defaults: Values | None = None
    """The values that its latest attempt took from defaults. It is absent if they are not known."""
    overrides: list[str] = Field(default_factory=list)
    """Which of serviceAccountName, retry and notify the request has set."""
    attempts: list[AttemptRecord] = Field(default_factory=list)
    """The attempts, ordered by number and then by shard. Only the latest 2,000 are given."""
    pool: str | None = None
    """The pool that the run's Job waits for, as NAMESPACE/NAME."""
    ahead_in_pool: int | None = None
    """About how many runs of all Jobs would get that pool's slots before this run, if its line did not change."""


class LogRecord(Record):
    container: str
    text: str
    """The log. Bytes that are not valid UTF-8 are replaced."""
    truncated: bool = False
    """Whether part of the log may be missing. Unless `brokeOff` is set, that is only its beginning."""
    broke_off: bool = False
    """Whether Rota could not read the log to its end."""
    alone: bool = True
    """False if the same response may also contain lines from other containers."""
    position: str | None = None
    """For lines that come from the pod: the time of the last, after which the reading can go on."""


class LiveLogLine(Record):
    """One line of the stream of a live log. A line without any field only keeps the connection open."""

    log: LogRecord | None = None
    ended: bool | None = None
    """Set on the last line if the log is complete. Without such a line, ask again with `after`."""
    gone: str | None = None
    """Set on the last line if the pod or its log is no longer there. It says why."""
