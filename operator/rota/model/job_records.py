"""The read API's responses about Jobs, their schedules and queues, and the installation."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rota.model.records import (
    Record,
    RunMark,
    WorkKind,
)

JobState = Literal["failing", "running", "queued", "paused", "invalid"]
JobOrder = Literal["name", "lastResult", "lastFailure", "duration", "nextRun"]
JobAction = Literal["Run", "Pause", "Resume"]
ProblemKind = Literal["JobSchedule", "JobTrigger", "JobPool", "JobCalendar", "JobWorker"]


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
