"""Holds what a campaign asked for and what it observed. Times are epoch seconds, and versions are etcd revisions."""

from dataclasses import dataclass, field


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
    disturbed: bool = False
    """Whether the pod was deleted before its container had ended."""
    evicted_by_kubelet: bool = False
    refused_by_node: bool = False
    delete_deadline: float | None = None
    """When the grace period of its deletion ended."""
    gone: bool = False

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


@dataclass
class Loss:
    """Records what a database held, and what the cluster showed, when the database was emptied or restored."""

    history: History
    version: int
    pods_present: set[str]
    shown_finished: set[str]
    shown: set[str]
    """The runs and cycles that had an object."""


@dataclass
class RoundRobinTrial:
    """A trial of the round-robin order: runs of one Job that were all queued before the first one started."""

    groups: dict[str, str]
    """The group of each run, in the order in which the runs were created."""
    began: int
    ended: int = 0


@dataclass
class Evidence:
    due_times: dict[str, range] = field(default_factory=dict)
    end_noticed: int = 0
    """The time by which Rota had read the edits that end the schedules. Until then, they may still fire."""
    limits: dict[str, int] = field(default_factory=dict)
    most_attempts: dict[str, int] = field(default_factory=dict)
    lost_node_seconds: dict[str, int] = field(default_factory=dict)
    tasks_before: dict[str, list[str]] = field(default_factory=dict)
    requests: list[str] = field(default_factory=list)
    round_robin_trials: list[RoundRobinTrial] = field(default_factory=list)
    deleted_jobs: set[str] = field(default_factory=set)
    deleted_pods: set[str] = field(default_factory=set)
    """The pods that faults deleted.

    Such a pod may be retried even if it succeeded, because Rota may not have seen it end.
    """
    pods: list[Pod] = field(default_factory=list)
    history: History = field(default_factory=History)
    losses: list[Loss] = field(default_factory=list)
    stale_commits: list[str] = field(default_factory=list)
    unfinished_work: list[str] = field(default_factory=list)
