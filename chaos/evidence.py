"""Holds what a campaign asked of one namespace, and what it observed there.

Times are epoch seconds, and versions are etcd revisions.
"""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import PlainValidator, TypeAdapter

DueTimes = Annotated[range, PlainValidator(lambda bounds: range(*bounds))]


@dataclass
class Pod:
    uid: str
    name: str
    job: str
    run: str
    attempt: int
    opened: int
    """The version at which the pod appeared."""
    closed: int | None = None
    """The version at which the pod's container had ended or the pod was gone."""
    schedule: str | None = None
    due: int = 0
    cycle: str | None = None
    task: str | None = None
    seen_at: float = 0
    exit_code: int | None = None
    placed: bool = False
    """Whether the pod ever had a node, or a container's status."""
    disturbed: bool = False
    """Whether the pod was deleted before its container had ended."""
    evicted_by_kubelet: bool = False
    refused_by_node: bool = False
    delete_deadline: float | None = None
    """When the grace period of its deletion ended."""
    gone: bool = False
    shard: int = 0
    job_uid: str = ""
    stopped_at: float | None = None
    """When the pod was signalled or deleted, if it was still working then."""
    ended_at: float = math.inf
    """When the pod had its final phase or was gone."""

    @property
    def work(self) -> str:
        """Identifies the tick, task or request that the pod belongs to, without relying on how Rota names runs."""
        if self.task:
            return f"{self.cycle}/{self.task}"
        return f"{self.schedule}@{self.due}" if self.schedule else self.run


@dataclass(frozen=True)
class Run:
    name: str
    job: str
    phase: str
    reason: str | None = None
    schedule: str | None = None
    due: int = 0
    is_cycle: bool = False
    pod_uids: tuple[str, ...] = ()
    created_at: float = 0
    finished_at: float = math.inf


@dataclass(frozen=True)
class Skip:
    schedule: str
    first: int
    last: int
    count: int
    reason: str


@dataclass
class History:
    runs: list[Run] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    worker_runs: list[Run] = field(default_factory=list)
    """The runs that have neither an object nor a pod of their own. They are not among `runs`."""


@dataclass(frozen=True)
class Execution:
    """One call of a worker's function, as the function itself recorded it."""

    run: str
    attempt: int
    began: float
    last_seen: float
    row: str = ""
    """The value that the client gave to this run alone. A tick has none."""
    pod_uid: str = ""
    pid: int = 0
    succeeded: bool | None = None
    """It is None if the function never reached its end."""

    @property
    def slot(self) -> str:
        return f"{self.pod_uid}/{self.pid}"


@dataclass
class WorkerEvidence:
    acknowledged: set[str] = field(default_factory=set)
    """The runs whose names a client was given."""
    answered_as_succeeded: set[str] = field(default_factory=set)
    client_errors: list[str] = field(default_factory=list)
    executions: list[Execution] = field(default_factory=list)
    deleted_pods: set[str] = field(default_factory=set)
    killed_slots: set[str] = field(default_factory=set)


@dataclass
class Loss:
    """Records what a database held, and what the cluster showed, when the database was emptied or restored."""

    history: History
    version: int
    pods_present: set[str]
    shown_finished: set[str]
    shown: set[str]
    """The runs and cycles that had an object."""
    time: float = 0
    """A time after the old database was closed, and before the new one was opened."""


@dataclass
class Term:
    """The time in which one leader committed to the database."""

    began: float
    last_commit: float


@dataclass
class RoundRobinTrial:
    """A trial of the round-robin order: runs of one Job that were all queued before the first one started."""

    groups: dict[str, str]
    """The group of each run, in the order in which the runs were created."""
    began: int
    ended: int = 0
    weights: dict[str, int] = field(default_factory=dict)
    """By group."""
    priorities: dict[str, int] = field(default_factory=dict)
    """By run."""


@dataclass(frozen=True)
class PoolLimits:
    total: int
    by_namespace: dict[str, int]


@dataclass(frozen=True)
class Shards:
    count: int = 1
    parallelism: int = 1


@dataclass(frozen=True)
class Calendar:
    periods: list[tuple[int, int]]
    defers: bool = False

    def reopens_at(self, time: int) -> int | None:
        """Return the end of the period that excludes this time, or None if none does."""
        return next((end for start, end in self.periods if start <= time < end), None)


@dataclass
class Pause:
    """A pause of a schedule, or of the schedule's Job."""

    schedule: str
    written_at: float
    until: int
    shown_at: float = math.inf
    """When a status showed the pause, which proves that Rota had read it."""


@dataclass(frozen=True)
class Absence:
    """A time in which a Job did not exist. It ended when the Job with this UID was created."""

    job: str
    began: float
    ended: float
    next_uid: str


@dataclass
class QuietStretch:
    """A time in which no fault was active, and Rota had recovered from the earlier ones."""

    began: float
    ended: float = math.inf


@dataclass
class Evidence:
    namespace: str = ""
    due_times: dict[str, DueTimes] = field(default_factory=dict)
    end_noticed: int = 0
    """The time by which Rota had read the edits that end the schedules. Until then, they may still fire."""
    targets: dict[str, str] = field(default_factory=dict)
    """The Job or flow of each schedule."""
    misfire_seconds: dict[str, int] = field(default_factory=dict)
    calendars: dict[str, Calendar] = field(default_factory=dict)
    pauses: list[Pause] = field(default_factory=list)
    policies: dict[str, str] = field(default_factory=dict)
    shards: dict[str, Shards] = field(default_factory=dict)
    absences: list[Absence] = field(default_factory=list)
    stops: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each run that was asked to stop, the times just before and just after the request."""
    cursors: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """For each schedule, pairs of a time and the due time up to which Rota had fired the schedule by then."""
    quiet_stretches: list[QuietStretch] = field(default_factory=list)
    late_seconds: float = 5
    """How late a pod may be in a quiet stretch."""
    limits: dict[str, int] = field(default_factory=dict)
    limits_per_group: dict[str, int] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    """The group of each requested run."""
    pools: dict[str, PoolLimits] = field(default_factory=dict)
    """The namespace's own pools, by NAMESPACE/NAME."""
    claims: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each Job, the slots that a pod takes in each pool."""
    most_attempts: dict[str, int] = field(default_factory=dict)
    lost_node_seconds: dict[str, int] = field(default_factory=dict)
    tasks_before: dict[str, list[str]] = field(default_factory=dict)
    callers: dict[str, int] = field(default_factory=dict)
    """For each requested cycle that only runs sub-flows, how many it runs."""
    requests: list[str] = field(default_factory=list)
    round_robin_trials: list[RoundRobinTrial] = field(default_factory=list)
    deleted_jobs: set[str] = field(default_factory=set)
    deleted_pods: set[str] = field(default_factory=set)
    """The pods that faults deleted.

    Such a pod may be retried even if it succeeded, because Rota may not have seen it end.
    """
    pods: list[Pod] = field(default_factory=list)
    held_uids: set[str] = field(default_factory=set)
    """The prestarted pods. An attempt can have one that is deleted before its release has been written to it."""
    workers: WorkerEvidence = field(default_factory=WorkerEvidence)
    history: History = field(default_factory=History)
    losses: list[Loss] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    watch_outages: list[tuple[float, float]] = field(default_factory=list)
    """The spans of time whose events a watch may never get, because the API server was restarting."""
    stale_commits: list[str] = field(default_factory=list)
    unfinished_work: list[str] = field(default_factory=list)


def save_evidence(path: Path, namespaces: list[Evidence]) -> None:
    path.write_text(json.dumps([asdict(evidence) for evidence in namespaces], default=_as_json))


def load_evidence(path: Path) -> list[Evidence]:
    return TypeAdapter(list[Evidence]).validate_python(json.loads(path.read_text()))


def _as_json(value: range | set[str]) -> list[object]:
    return [value.start, value.stop, value.step] if isinstance(value, range) else [*sorted(value)]
