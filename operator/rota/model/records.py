"""The responses of the read API.

The operator writes them, the client reads them, and the OpenAPI document describes them.
"""

from datetime import date, datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from rota.model.phases import Phase
from rota.resources.docstrings import describe_fields
from rota.resources.flow import Verb

WorkKind = Literal["Job", "JobFlow"]
JobState = Literal["failing", "running", "queued", "paused", "invalid"]
JobOrder = Literal["name", "lastResult", "lastFailure", "duration", "nextRun"]
JobAction = Literal["Run", "Pause", "Resume"]
RunAction = Literal["StopIfQueued", "StopGraceful", "StopForce", "GiveUp", "Prioritize", "RunAgain"]
ItemState = Literal["Waiting", "Running", "Succeeded", "Warning", "Failed", "Skipped"]
ProblemKind = Literal["JobSchedule", "JobTrigger", "JobPool", "JobCalendar", "JobWorker"]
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


class SkipRecord(Record):
    """An unbroken series of due times that did not run, all for one reason."""

    namespace: str
    former_namespace_uid: str | None = None
    """Set if this belongs to a deleted namespace whose name has been used again."""
    kind: WorkKind
    job: str
    schedule: str
    reason: str
    message: str
    first_time: datetime
    last_time: datetime
    count: int


class PauseRecord(Record):
    until: datetime
    reason: str | None = None
    by: str | None = None
    is_maintenance: bool = False
    """Whether it is a maintenance window, as `rota pause --all` begins."""


class PrestartRecord(Record):
    """The pods that a schedule holds for its next tick. The fields are those of its `status.prestart`."""

    state: str
    due_time: datetime
    pods: int
    ready_pods: int
    reason: str | None = None
    message: str | None = None


class ScheduleMark(Record):
    """A short summary of one of a Job's schedules."""

    name: str
    next_run_time: datetime | None = None
    suspended: bool = False
    pause: PauseRecord | None = None
    problem: str | None = None
    prestart: PrestartRecord | None = None


class OperatorRecord(Record):
    problem: str | None = None
    """Why Rota is not firing schedules or launching pods at present. None if nothing is known to stop it."""
    gateway_url: str | None = None
    """Where people reach the shared console, if the installation has one."""


class ReceiverRecord(Record):
    name: str
    failing: int
    """How many of the namespace's notifications wait for another try, because this receiver did not take them."""


class ReceiversRecord(Record):
    """The receivers that serve one namespace."""

    items: list[ReceiverRecord]
    file_is_valid: bool
    """False if the latest edit of the receivers file was refused, so that the earlier receivers are in force."""


class DeliveryRecord(Record):
    """What became of a test notification at one receiver."""

    receiver: str
    """The receiver's name, or job/NAME for a Job."""
    delivered: bool | None = None
    """It is absent until the delivery has been tried."""
    detail: str = ""
    """The cause of a failure, or the name of the run that was started."""


class NameRecord(Record):
    name: str


class ProblemRecord(Record):
    """An object whose condition Ready is False."""

    kind: ProblemKind
    namespace: str
    name: str
    reason: str
    message: str = ""


class JobRecord(Record):
    """A Job or JobFlow."""

    namespace: str
    kind: WorkKind
    name: str
    display_name: str = ""
    exists: bool
    """False if the object has been deleted, or if something refers to it before it is created."""
    suspended: bool
    pause: PauseRecord | None = None
    problem: str | None = None
    """Why its condition Ready is False, if it is."""
    inline_flow: str | None = None
    """If this Job only stands for a task's inline template: the name of the JobFlow."""
    allowed: list[JobAction] = Field(default_factory=list)
    """What would have an effect on it at present, for a caller whom RBAC allows it."""
    set_aside: str | None = None
    """Why Rota has set aside some work of the Job or of one of its schedules, if it has."""
    running: int
    cannot_start: int = 0
    """How many of the running runs have a pod that something keeps from starting."""
    open_problems: list[str] = Field(default_factory=list)
    """Which of the events Skipped, Stuck, AtRisk and Late were raised, and have not been followed by a recovery."""
    queued: int
    waiting_reason: str | None = None
    waiting_message: str | None = None
    failing: bool
    last_failure: RunMark | None = None
    """While it is failing: the run that failed last."""
    last_success_time: datetime | None = None
    trimmed_until: datetime | None = None
    """The latest scheduled time among the runs that were removed early, to free storage."""
    average_seconds: float | None = None
    memory: dict[str, str] | None = None
    """The memory limits, by container, with which its runs start because retry.maxMemory has raised them."""
    next_run_time: datetime | None = None
    schedules: list[ScheduleMark] = Field(default_factory=list)
    recent: list[RunMark] = Field(default_factory=list)
    """The latest runs, newest first."""
    started_late: list[RunMark] = Field(default_factory=list)
    """On request: the last runs to start over a minute after their scheduled time, as backfills do."""
    waiting: list[RunMark] = Field(default_factory=list)
    """On request: the runs that have never left the queue, oldest first."""
    skips: list[SkipRecord] = Field(default_factory=list)
    """The latest series of skips, newest first."""


class GroupRecord(Record):
    """A non-empty group of a Job's queue. Groups are listed in the order of their turns, once for each priority."""

    name: str
    priority: int = 0
    size: int
    weight: int = 1
    limit: int | None = None
    running: int = 0
    """How many of the group's runs are in progress, of any priority."""
    head: str
    """The name of the group's next run."""
    head_since: datetime
    """When that run could first have started."""


class PoolRecord(Record):
    """A JobPool, as one namespace sees it."""

    namespace: str
    """The pool's own namespace."""
    name: str
    automatic: bool = False
    """Whether it applies to the namespace's Jobs without their asking."""
    limit: int
    """The limit that applies now."""
    in_use: int
    waiting: int
    rate_starts: int | None = None
    rate_per: str | None = None
    weight: int = 1
    own_limit: int | None = None
    """Like `weight`, `ownInUse` and `ownWaiting`, this is about the namespace that was asked about."""
    own_in_use: int = 0
    own_waiting: int = 0
    slots: int | None = None
    """How many slots each pod takes, if the pools of one Job were asked for."""


class Statistics(Record):
    """Statistics over a Job's latest finished runs."""

    runs: int
    since: datetime | None = None
    """The scheduled time of the oldest run that was counted."""
    phases: dict[str, int]
    """How many runs ended in each phase."""
    retried: int
    """How many runs needed more than one attempt."""
    median_seconds: float | None = None
    """The median duration. Like `p95Seconds` and `longestSeconds`, it covers only successful runs."""
    p95_seconds: float | None = Field(None, alias="p95Seconds")
    longest_seconds: float | None = None
    median_wait_seconds: float | None = None
    """The median time from when a run could first have started until it did."""


class FailedItemRecord(Record):
    index: int
    item: str
    reason: str | None = None
    message: str | None = None
    run: str


class ItemsRecord(Record):
    """The progress of a task that runs once for each item of a list."""

    total: int
    succeeded: int
    skipped: int
    failed: int
    running: int
    """How many items are queued or in progress."""
    indexes: dict[str, str]
    """The items that are succeeded, warning, skipped, failed and running, as ranges of indexes such as 0-41,43."""
    failures: list[FailedItemRecord] = Field(default_factory=list)
    """Details of up to ten failed items."""


class AllowedActionRecord(Record):
    """An action that Rota would carry out on a task or an item at present."""

    action: Verb
    needs: str | None = None
    """The option without which it would be refused: allItems, outputs or force."""
    reopens: bool = False
    """Whether it puts a finished cycle back in the queue."""
    undoes_stop: bool = False
    """Whether the tasks that a stop of the cycle has kept from running then start too."""


class ItemRecord(Record):
    """One item of a task that has forEach."""

    index: int
    item: str | None = None
    """A long item is shortened. It is absent if it is null, or if the list was lost with the database."""
    state: ItemState
    run: RunMark | None = None
    """The item's latest run, while that is in history."""
    message: str = ""
    outputs: Outputs = Field(default_factory=dict)
    """An array is given as a string of JSON."""
    allowed: list[AllowedActionRecord] = Field(default_factory=list)


class RevisionRecord(Record):
    """One version of a task within a cycle. A rerun, resume or skip makes a new one."""

    number: int
    phase: str
    """Waiting, or the phase of the revision's run."""
    reason: str | None = None
    message: str = ""
    action: str | None = None
    """The action that created this revision."""
    requested_by: str | None = None
    why: str = ""
    """The reason that was given for the action."""
    released: bool = False
    """Whether a manual task has been allowed to start."""
    run: str | None = None
    """The name of the task's run, or of the cycle of its sub-flow."""
    progress: int | None = None
    node: str | None = None
    outputs: Outputs = Field(default_factory=dict)
    """An array is given as a string of JSON."""
    omitted_outputs: list[str] = Field(default_factory=list)
    """The names of large outputs that did not fit in the response, or were lost with the database."""
    items: ItemsRecord | None = None
    finish_time: datetime | None = None


class TaskRecord(Record):
    name: str
    job: str
    """The Job under which the task's runs are listed. It is empty for a sub-flow, and for a task that only waits."""
    flow: str | None = None
    """The JobFlow that the task runs as a sub-flow."""
    inline: bool = False
    """Whether the task has an inline template. Its Job then has no object."""
    waits_for: str | None = None
    """What the task's waitFor names, as KIND/NAME."""
    waits_in_namespace: str | None = None
    waits_for_task: str | None = None
    for_each: str | None = None
    """If the task runs for each item of a list: the name under which a run gets its item."""
    parallelism: int | None = None
    when: str | None = None
    run_after: str = "AllSucceeded"
    needs_approval: bool = False
    approval_when: str | None = None
    is_finally: bool = False
    description: str = ""
    next: list[str] = Field(default_factory=list)
    manual: bool = False
    resumable: bool = False
    revisions: list[RevisionRecord]
    """The task's revisions, oldest first. There is always at least one, and the last is the current state."""


class ActionRecord(Record):
    index: int
    task: str
    """Empty for a Stop of the whole cycle."""
    item: int | None = None
    action: str
    requested_by: str | None = None
    why: str = ""
    time: datetime
    revision: int | None = None
    refusal: str | None = None
    note: str | None = None
    """What the requester should know about an action that was carried out."""


class PendingActionRecord(Record):
    """An action that Rota has neither carried out nor refused yet, as in a cycle that has not started."""

    index: int
    task: str
    item: int | None = None
    action: str
    requested_by: str | None = None
    why: str = ""


class CycleDetail(RunRecord):
    defaults: Values | None = None
    """The values that it took from the flow's defaults. It is absent until the cycle has started."""
    has_object: bool = True
    """Whether its JobFlowRun exists. If not, an action first brings that back."""
    workspace_is_gone: bool = False
    """Whether the volume that its tasks shared has been deleted. A repair then begins with an empty one."""
    is_outdated: bool = False
    """Whether the flow has been edited since the cycle took its definition."""
    start_at: list[str] = Field(default_factory=list)
    scheduled_date: date | None = None
    pending_actions: list[PendingActionRecord] = Field(default_factory=list)
    tasks: list[TaskRecord] = Field(default_factory=list)
    """The tasks that the flow had when the cycle started."""
    actions: list[ActionRecord] = Field(default_factory=list)
    stop: str | None = None
    """Graceful or Force, if the cycle was stopped or given up on, and has not been reopened since."""
