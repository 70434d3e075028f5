"""A Job or JobFlow as it is stored.

The row belongs to a name, not to an object, so it can exist before the object is created and after it is
deleted.

A queued run is either *ready*, which means that it starts as soon as the Job can start it, or *delayed* until
its `wake_at`."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rota.model.copying import PlainRow
from rota.model.custom_object import Name, Pause, Why
from rota.model.reasons import Reason
from rota.model.work_item import Subject, WorkItem
from rota.resources.status import LastRun

WAITING_FOR_SLOT = Why(Reason.WAITING_FOR_SLOT, "Waiting for its turn within the concurrency limit")
WAITING_FOR_GROUP = Why(Reason.WAITING_FOR_GROUP, "Waiting for its turn within the limit of its group")
WAITING_FOR_MAX_RUNNING = Why(
    Reason.MAX_RUNNING, "Waiting for its turn within the installation's ROTA_MAX_RUNNING"
)


@dataclass(frozen=True, slots=True)
class LearnedMemory:
    """The memory limits that `retry.maxMemory` has raised, and with which an attempt has then succeeded."""

    template_digest: str
    limits: dict[str, int]
    """In bytes, by container."""


@dataclass(frozen=True, kw_only=True)
class Job(PlainRow):
    id: int
    kind: str
    namespace: str
    name: str

    uid: str | None = None
    """None while the cluster has no such object."""
    version: int = 0
    """The `resourceVersion` of the object when it was last synced."""
    generation: int = 0
    inline_flow: str | None = None
    """If this Job stands for a task's inline template: the name of the JobFlow. It then has the flow's UID."""
    suspended: bool = False
    pause: Pause | None = None
    problem: Why | None = None
    """What is wrong with the latest spec, if anything."""
    calendars: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    """The paths of the pools that its specs name."""

    latest_spec: str | None = None
    """The digest of the latest spec that could be parsed."""
    spec: str | None = None
    """The digest of the spec that is in force."""
    accepted_spec: str | None = None
    """The digest of the latest spec whose template passed a dry run."""
    check_at: datetime | None = None
    """When the template is next tried in a dry run."""

    running_batch_jobs: tuple[str, ...] = ()
    """The names in the spec's `countBatchJobs` that are not known to have ended. Each takes a slot."""
    read_batch_jobs_at: datetime | None = None
    """When Rota next looks whether they have ended."""

    # Each write of a run keeps these counts up to date.
    running: int = 0
    queued: int = 0
    ready: int = 0
    """The queued runs that are not delayed until a later time."""
    waiting_ticks: int = 0
    """The ready runs that come from a schedule and have had no attempt yet."""
    retrying_ticks: int = 0
    """The ticks that wait for their next attempt. They hold no slot, but later ticks treat them as in progress."""
    waiting_pods: int = 0
    """The shards of runs in progress that wait for pool slots."""

    turn: int = 0
    """The Job's place in line when Jobs compete for slots. The lowest goes first."""
    turns_by_priority: dict[int, int] = field(default_factory=dict)
    """Its place for each priority at which it has runs waiting, where that is not `turn`."""
    front_priority: int = 0
    """The priority of its next run. It decides which Jobs are fetched for a plan, if not all of them fit."""
    pool_wait: Why | None = None
    """Why its next pod waits for a pool. It is set whenever the Job is in a pool's queue."""
    dispatch_at: datetime | None = None
    """When the dispatch loop next looks at the Job's queue."""
    waiting_reason: Why = WAITING_FOR_SLOT
    """Why the ready runs do not start."""
    outdated_reasons_after: int | None = None
    """Runs after this queue position may still show an earlier `waiting_reason`, and must be updated."""
    cancel_through: int | None = None
    """Runs up to this queue position waited for a Job that has been deleted, and must be cancelled."""
    orphaned: bool = False
    """Whether that deletion was with `--cascade=orphan`, so that the runs in progress may finish."""
    review_delayed_after: int | None = None
    """Runs after this queue position may have an outdated delay or priority, and must be looked at again."""
    refusal: Why | None = None
    """Why the API server last refused a pod, if the cause is temporary."""
    refusals: int = 0
    """How many such refusals came in a row. It decides the backoff."""
    trial_runs: int = 1
    """How many runs may try at once after a refusal. It doubles while their pods are accepted."""
    refused_until: datetime | None = None
    """The end of the backoff after a refusal."""

    last_run: LastRun | None = None
    failing: bool = False
    """Whether a run has failed and none has succeeded since."""
    last_success_time: datetime | None = None
    """When a successful run last finished."""
    last_success_scheduled_time: datetime | None = None
    """The latest scheduled time among the successful runs."""
    average_duration: timedelta | None = None
    recent_seconds: tuple[float, ...] = ()
    """How long the latest runs took that succeeded at their first attempt, oldest first."""
    estimate_at: datetime | None = None
    """The finish times of its runs are not estimated again before this time."""
    learned_memory: LearnedMemory | None = None
    sweep_at: datetime | None = None
    """When the Job's history is next checked for runs that have expired."""

    @property
    def item(self) -> WorkItem:
        return WorkItem(Subject.JOB, str(self.id), self.namespace)

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)
