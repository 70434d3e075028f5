"""An attempt: one try of one shard of a run. Each has a pod of its own, or a slot of a worker's pod."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from rota.model.copying import PlainRow
from rota.model.custom_object import Name
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.report import Report
from rota.model.work_item import Subject, WorkItem

MAX_ATTEMPTS = 9999


class AttemptState(StrEnum):
    UNSENT = "Unsent"
    """The attempt is committed to the database, but its pod is not yet known to exist."""
    CREATED = "Created"
    ENDED = "Ended"


class StopStage(StrEnum):
    """How far Rota has gone in stopping an attempt's pod."""

    CANCEL = "Cancel"
    """The pod is deleted, because it has not started or is being deleted anyway."""
    SAFE_POINT = "SafePoint"
    """The job is asked to exit at its next safe point."""
    SIGNAL = "Signal"
    """The kubelet is made to send SIGTERM by a deadline on the pod, which leaves the pod and its log in
    place.
    """
    DELETE = "Delete"
    """SIGTERM is sent by deleting the pod, because a quota forbids the deadline or the deadline had no
    effect.
    """
    FORCE = "Force"
    """The pod is deleted without waiting for the job to shut down."""


class LogState(StrEnum):
    """How far Rota has got with storing an attempt's log."""

    LATER = "Later"
    """The log does not need to be read yet."""
    WANTED = "Wanted"
    """The collect loop should read the log now."""
    FOLLOWING = "Following"
    """The log is being streamed while the pod ends."""
    DONE = "Done"
    """All that will be stored of the log has been stored."""


@dataclass(frozen=True, kw_only=True)
class Attempt(PlainRow):
    name: str
    """It is unique in the installation. An attempt's pod has the same name."""
    namespace: str
    run_key: str
    shard: int
    number: int
    """Counts the attempts of this shard, from 1."""
    spec: str | None
    """The digest of the Job's spec when the attempt started. None for an adopted pod whose Job is gone."""
    owner_uid: str | None
    """The UID of the Job object that owns the pod."""
    create_time: datetime
    ready_time: datetime
    """The time from which only Rota's own speed delayed the attempt. Launch latency is measured from it."""

    pools: dict[str, int] = field(default_factory=dict)
    """The slots that the attempt took when it started, by the path of the pool."""
    timeout: timedelta | None = None
    """The time limit of its task, which overrides the Job's."""
    is_check: bool = False
    """Whether this is a task's start check, which fails as soon as its image cannot be pulled."""
    worker_pod: str | None = None
    """For an attempt on a JobWorker: the pod that it is for. `pod_uid` is then that pod's."""
    worker_process: str | None = None
    """The only process of that pod to which the attempt may be handed."""
    memory: dict[str, int] | None = None
    """The memory limits that `retry.maxMemory` has raised for this attempt, in bytes by container."""

    state: AttemptState = AttemptState.UNSENT
    send_at: datetime | None = None
    """When to send the request that creates the pod again."""
    create_in_doubt_until: datetime | None = None
    """A create request had an unknown outcome, and may still take effect until this time."""
    pod_uid: str | None = None
    node: str | None = None
    image_digests: dict[str, str] | None = None
    """The image that the node has run for each container."""
    start_time: datetime | None = None
    finish_time: datetime | None = None
    phase: Phase | None = None
    """The attempt's result. None until it has ended."""
    reason: Reason | None = None
    """Why the attempt has not started, or how it ended."""
    message: str = ""
    exit_code: int | None = None
    report: Report = field(default_factory=Report)
    """What the job has reported about its own work."""
    next_memory: dict[str, int] | None = None
    """Set if it ran out of memory, and the next attempt may have more: the `memory` of that attempt."""

    waiting_since: datetime | None = None
    """When `startTimeout` began to count, after a scheduling gate or a node's refusal. None: `create_time`.
    """
    refusal_is_temporary: bool | None = None
    """For an attempt that ended as PodRejected: whether a later attempt could be accepted."""

    evicted_before_start: bool = False
    """Whether the pod was evicted, and is proved never to have started a container."""

    read_events_at: datetime | None = None
    """When to look in the Events for the reason why the pod has not started."""
    check_at: datetime | None = None
    """When the stop loop next looks at the attempt, for a timeout or for the next stage of a stop."""
    stop_cause: Reason | None = None
    """Why the attempt is being stopped. None if it is not."""
    stop_stage: StopStage | None = None
    stop_stage_time: datetime | None = None
    """When the stop reached its current `stop_stage`."""
    lost_at: datetime | None = None
    """Set when the pod has vanished or its final status is incomplete. The attempt keeps its slot until this
    time, unless the pod's result arrives first.
    """

    log: LogState = LogState.LATER
    in_cluster: bool = False
    """Whether the attempt has a pod of its own that still exists."""
    delete_at: datetime | None = None
    """When the finished pod may be deleted."""

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)

    @property
    def item(self) -> WorkItem:
        return WorkItem(Subject.ATTEMPT, self.name, self.namespace)

    @property
    def ended(self) -> bool:
        return self.state is AttemptState.ENDED
