"""A run of a Job, and a cycle of a flow, from its arrival in the queue until it expires from history."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import ClassVar

from pydantic import Field

from rota.model.copying import PlainRow
from rota.model.outputs import Outputs
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.task import TaskContext, TaskSettings
from rota.model.work_item import Subject, WorkItem
from rota.resources.base import Model
from rota.resources.kinds import CYCLE, FLOW, JOB, RUN, Kind
from rota.resources.values import Duration, NotifyRules, RetryOverride, Scalar

NOTIFICATION_REQUESTER = "notification/"
TRIGGER_REQUESTER = "trigger/"

_NO_SETTINGS = TaskSettings()


class Origin(StrEnum):
    """What started a run: a user's JobRun or JobFlowRun, a schedule, a flow's task, or a task's start check."""

    REQUEST = "Request"
    SCHEDULE = "Schedule"
    TASK = "Task"
    CHECK = "Check"


class Request(Model):
    """The settings with which a run was requested. They never change."""

    parameters: dict[str, Scalar] = Field(default_factory=dict)
    retry: RetryOverride = RetryOverride()
    notify: NotifyRules = ()
    service_account_name: str | None = None
    requested_by: str | None = None
    idempotency_key: str | None = None
    always_queues: bool = Field(False, exclude=True)
    """Whether the run waits even if the queue is full or its Job is suspended. Only its admission needs this."""
    ttl_after_finished: Duration | None = None
    scheduled_date: date | None = None
    """The date that the run stands for, in its schedule's zone. If unset, the Job's zone decides."""
    awaits_end_of_pause: bool = False
    """Whether this is a tick that was due in a pause with catch-up. A later such tick takes its place."""

    # These are set only for a cycle. Its number is filled in when it joins the queue.
    cycle: int | None = None
    start_at: tuple[str, ...] = ()

    # These are set only for the run of a task or a check.
    task: TaskContext | None = None
    task_settings: TaskSettings | None = None
    checkpoints: tuple[str, ...] = ()
    """The checkpoint from which each shard resumes."""

    @property
    def settings(self) -> TaskSettings:
        return self.task_settings or _NO_SETTINGS

    @property
    def parameter_size(self) -> int:
        return sum(map(len, map(str, self.parameters.values())))


@dataclass(frozen=True, slots=True)
class Result:
    """How a run or an attempt ended."""

    phase: Phase
    reason: Reason
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class StopRequest:
    """Someone's request to stop a run or a cycle."""

    level: StopLevel
    time: datetime
    """When Rota took up the request."""
    by: str | None = None
    from_action: bool = False
    """Whether it was one of a cycle's `actions`, and not the field `stop`."""


@dataclass(frozen=True, slots=True)
class Cause:
    """The run or cycle whose end was the event of an `after` trigger."""

    kind: str
    """JobRun or JobFlowRun."""
    name: str
    key: str


@dataclass(frozen=True, kw_only=True)
class Run(PlainRow):
    """One execution of a Job, which is carried out by attempts."""

    object_kind: ClassVar[Kind] = RUN
    """The kind of the object that shows it in the cluster."""
    job_kind: ClassVar[Kind] = JOB
    """The kind of the object that `job_name` names."""

    key: str
    """A digest of the namespace and the seed. Two runs with the same key are the same run."""
    seed: str
    """What makes the run unique: a schedule and due time, a cycle and task run, or the UID of a user's
    object.
    """
    job_id: int
    namespace: str
    job_name: str
    name: str
    origin: Origin
    group_name: str = "default"
    request: Request = field(default_factory=Request)
    scheduled_time: datetime
    """The time that the run stands for. For a tick, it is the due time."""
    create_time: datetime

    schedule_uid: str | None = None
    """Set only for a tick."""
    schedule_name: str | None = None
    """The schedule of a tick or of a backfill."""
    tick: int | None = None
    """The tick's number within its schedule. See `StoredSchedule.ticks`."""
    ignores_concurrency_policy: bool = False
    """Whether the Job's concurrency policy is not applied, as for a deferred or catch-up tick."""

    is_cycle: bool = field(default=False, init=False)
    """It is stored so that the row is read back as the right type. Python code tests the type instead."""
    cycle_key: str | None = None
    """For the run of a task or a check, and for the cycle of a sub-flow: the key of the cycle that started it."""
    caused_by: Cause | None = None

    uid: str | None = None
    """The UID of the run's JobRun or JobFlowRun object, once it has had one."""
    has_object: bool = False
    """Whether that object currently exists in the cluster."""
    database_only: bool = False
    """Whether the run never gets an object, because it is for a worker and no JobRun has requested it."""

    phase: Phase = Phase.QUEUED
    reason: Reason | None = None
    message: str = ""
    position: int = 0
    """The run's place in its group's queue. The lowest starts first."""
    priority: int = 0
    """The priority that applies: the run's own, or else the inherited one, or else that of its Job."""
    own_priority: int | None = None
    """The priority in the spec of the run's object."""
    inherited_priority: int | None = None
    """The priority of its schedule or its cycle."""
    earliest_start: datetime
    """The first moment at which the run could have started."""
    wake_at: datetime | None = None
    """When a delayed run becomes ready. For a run that holds a slot: when further shards may start."""
    start_by: datetime | None = None
    """When the schedule's `startDeadline` passes."""
    end_by: datetime | None = None
    """When the Job's `runTimeout` passes."""
    late_at: datetime | None = None
    """When the Job's `finishWithin` or `finishBy` passes. It is cleared once the Late event has been raised."""
    expected_finish_time: datetime | None = None
    at_risk: bool = False
    """Whether the AtRisk event has been raised."""
    stuck_since: datetime | None = None
    """Since when the run has waited for something that will not clear by itself."""
    stuck_check_at: datetime | None = None
    """When to compare that wait with `stuckAfter`. It is cleared once the Stuck event has been raised."""
    stop: StopLevel = StopLevel.NONE
    """The strongest stop that has been requested."""
    stop_cause: Reason | None = None
    """Why the run is being stopped. None if it is not."""
    stop_requests: tuple[StopRequest, ...] = ()
    """The stops that people have asked for, oldest first. Of a cycle's Stop actions, only the latest is here."""

    shards: int = 1
    waiting_pods: int = 0
    """For a run that holds a slot: how many of its shards wait for pool slots."""
    attempt: int = 0
    """The highest attempt number among the shards. It is 0 before the first attempt."""
    attempt_name: str | None = None
    """The attempt whose state the run shows."""
    worker_pod: str | None = None
    """The JobWorker's pod that got that attempt, if any."""
    exit_code: int | None = None
    progress: int | None = None
    outputs: Outputs = field(default_factory=dict)
    defaults: dict[str, Scalar] | None = None
    """The values that its last attempt took from the Job's defaults. They are copied when the run ends, because the
    spec is not kept for as long as the run is. A cycle keeps its spec, and has None.
    """
    last_success_time: datetime | None = None
    """The value of ROTA_LAST_SUCCESS_TIME: the scheduled time of an earlier successful run."""
    start_time: datetime | None = None
    finish_time: datetime | None = None
    repair_wait: timedelta = timedelta()
    """For a cycle: how long it has lain finished before its repairs. That time is no part of its duration."""

    kept: bool = False
    """Whether the run is among the latest finished ones, whose pods and objects stay in the cluster."""
    delete_at: datetime | None = None
    """When the run's object is deleted."""

    @property
    def item(self) -> WorkItem:
        return WorkItem(Subject.RUN, self.key, self.namespace)

    @property
    def is_ready(self) -> bool:
        """Whether the run is queued, and not delayed until a later time."""
        return self.phase is Phase.QUEUED and self.wake_at is None

    @property
    def is_live(self) -> bool:
        """Whether the run is unfinished, or still has something in the cluster. Any other is only history."""
        return self.finish_time is None or self.has_object or self.kept or self.delete_at is not None

    @property
    def is_final(self) -> bool:
        """Whether it has finished, and can never start again."""
        return self.phase.finished

    @property
    def is_reopened(self) -> bool:
        """For one that is queued: whether it had finished before, which only a cycle can have."""
        return False

    @property
    def latest_attempt(self) -> int | None:
        """The number of the latest attempt, or None if it has made none."""
        return self.attempt or None

    @property
    def ending_key(self) -> str:
        """For one that has finished: a key that no other ending has."""
        return self.key

    @property
    def duration(self) -> timedelta | None:
        """How long the run took, if it has started and finished."""
        return (
            self.finish_time - self.start_time - self.repair_wait
            if self.start_time and self.finish_time
            else None
        )

    def chosen_priority(self, of_job: int | None) -> int | None:
        """Return the first priority that someone has set: the run's own, the inherited one, or that of its Job."""
        return next(
            (one for one in (self.own_priority, self.inherited_priority, of_job) if one is not None), None
        )

    @property
    def may_need_no_object(self) -> bool:
        """Whether the run gets an object only if it fails or takes long."""
        return self.uid is None and self.request.settings.is_late_item

    @property
    def object_is_gone(self) -> bool:
        """Whether the run has had an object, which has since been deleted."""
        return self.uid is not None and not self.has_object

    @property
    def is_for_notification(self) -> bool:
        """Whether a `notify` rule has started the run."""
        return (self.request.requested_by or "").startswith(NOTIFICATION_REQUESTER)

    @property
    def created_by_rota(self) -> bool:
        """Whether Rota, not a user, creates the run's object."""
        return self.origin is not Origin.REQUEST


@dataclass(frozen=True, kw_only=True)
class CycleRun(Run):
    """One execution of a JobFlow. It passes the same queue and limits as a run, but makes no attempts.

    Its tasks are runs of their own. A repair reopens it, and `attempt` counts how often it has left the queue.
    """

    object_kind: ClassVar[Kind] = CYCLE
    job_kind: ClassVar[Kind] = FLOW

    is_cycle: bool = field(default=True, init=False)

    @property
    def is_final(self) -> bool:
        return False

    @property
    def is_reopened(self) -> bool:
        return self.attempt > 0

    @property
    def latest_attempt(self) -> None:
        return None

    @property
    def ending_key(self) -> str:
        return f"{self.key}/{self.attempt}"


def run_type_of(kind: str) -> type[Run]:
    """Return the type that goes with the name of a kind: CycleRun for JobFlow and JobFlowRun."""
    return CycleRun if kind in (FLOW.name, CYCLE.name) else Run


def cycles_among(runs: Iterable[Run]) -> list[CycleRun]:
    return [run for run in runs if isinstance(run, CycleRun)]
