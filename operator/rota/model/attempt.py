"""One attempt of one shard, which is one pod."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.report import Report

MAX_ATTEMPTS = 9999


class State(StrEnum):
    UNSENT = "Unsent"
    """Committed; its pod has not been seen."""
    CREATED = "Created"
    ENDED = "Ended"


class StopStage(StrEnum):
    """How far a stop has gone."""

    CANCEL = "Cancel"
    SAFE_POINT = "SafePoint"
    SIGNAL = "Signal"
    DELETE = "Delete"
    """The signal, sent by deleting the pod, where a quota forbids the gentler way or it has had no effect."""
    FORCE = "Force"


class LogState(StrEnum):
    LATER = "Later"
    WANTED = "Wanted"
    FOLLOWING = "Following"
    DONE = "Done"


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    pod_name: str
    namespace: str
    run_key: str
    shard: int
    number: int
    spec: str | None
    """The digest of the Job's spec as of its start. None for an adopted pod whose Job is gone."""
    owner_uid: str | None
    create_time: datetime
    ready_time: datetime
    """Since when nothing but Rota's own speed has kept it from starting."""

    state: State = State.UNSENT
    send_at: datetime | None = None
    """When to try the create again."""
    doubt_until: datetime | None = None
    """A create was sent with unknown outcome, and may take effect until then."""
    pod_uid: str | None = None
    node: str | None = None
    start_time: datetime | None = None
    finish_time: datetime | None = None
    phase: Phase | None = None
    """Its result."""
    reason: Reason | None = None
    """Why it has not started, or how it ended."""
    message: str = ""
    exit_code: int | None = None
    report: Report = field(default_factory=Report)

    waiting_since: datetime | None = None
    """From when `startTimeout` counts, after a scheduling gate or a node's refusal. Otherwise `create_time`."""
    refusal_may_pass: bool | None = None
    """For an attempt that ended as PodRejected: whether a later try could be accepted."""

    check_at: datetime | None = None
    stop_cause: Reason | None = None
    stage: StopStage | None = None
    stage_time: datetime | None = None
    lost_at: datetime | None = None
    """Its pod vanished, or its final status is incomplete. It keeps its slot until then, unless more is heard."""

    log: LogState = LogState.LATER
    in_cluster: bool = False
    delete_at: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.state is State.ENDED
