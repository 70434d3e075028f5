"""A run, from its arrival in the queue to its place in history."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum

from pydantic import Field

from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.task import TaskContext
from rota.resources.base import Model
from rota.resources.values import Duration, NotifyRules, RetryOverride


class Origin(StrEnum):
    REQUEST = "Request"
    SCHEDULE = "Schedule"
    TASK = "Task"
    CHECK = "Check"


class Request(Model):
    """What was asked for. It never changes."""

    parameters: dict[str, str | int] = Field(default_factory=dict)
    retry: RetryOverride = RetryOverride()
    notify: NotifyRules = ()
    service_account_name: str | None = None
    requested_by: str | None = None
    ttl_after_finished: Duration | None = None
    scheduled_date: date | None = None
    """In the schedule's zone. Without it, the Job's zone decides."""

    # A cycle's. Its number is filled in as it joins the queue.
    cycle: int | None = None
    start_at: tuple[str, ...] = ()

    # A task's or a check's.
    task: TaskContext | None = None
    checkpoints: tuple[str, ...] = ()
    """To resume from, by shard."""


@dataclass(frozen=True, slots=True)
class Result:
    phase: Phase
    reason: Reason
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    key: str
    """A digest of namespace and seed. Whatever has the same key is the same run."""
    seed: str
    job_id: int
    namespace: str
    job_name: str
    name: str
    origin: Origin
    group_name: str = "default"
    request: Request = field(default_factory=Request)
    scheduled_time: datetime
    create_time: datetime

    schedule_uid: str | None = None
    schedule_name: str | None = None
    tick: int | None = None
    always_queues: bool = False
    """A deferred or made-up tick, to which the Job's concurrency policy does not apply."""

    is_cycle: bool = False
    """A run of a JobFlow. It has no pods, and its `attempt` counts how often it has left the queue."""
    cycle_key: str | None = None
    """On the run of a task or a check: its cycle's."""

    uid: str | None = None
    """Of its object, once it has had one."""
    listed: bool = False
    """Whether that object is in the cluster."""

    phase: Phase = Phase.QUEUED
    reason: Reason | None = None
    message: str = ""
    position: int = 0
    earliest_start: datetime
    """The first moment at which it could have started."""
    wake_at: datetime | None = None
    """When it joins the ring, or, if it holds a slot, when further shards may start."""
    start_by: datetime | None = None
    end_by: datetime | None = None
    late_at: datetime | None = None
    stop: StopLevel = StopLevel.NONE
    stop_cause: Reason | None = None

    shards: int = 1
    attempt: int = 0
    pod_name: str | None = None
    exit_code: int | None = None
    progress: int | None = None
    outputs: dict[str, str | int] = field(default_factory=dict)
    last_success_time: datetime | None = None
    start_time: datetime | None = None
    finish_time: datetime | None = None

    kept: bool = False
    """Among the latest finished runs, whose pods and objects stay in the cluster."""
    delete_at: datetime | None = None
    """When its object goes."""

    @property
    def is_own(self) -> bool:
        """Whether Rota, not a user, writes its object."""
        return self.origin is not Origin.REQUEST
