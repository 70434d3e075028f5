"""What a campaign asked for and what it saw. Times are epoch seconds; versions are etcd's revisions."""

from dataclasses import dataclass, field


@dataclass
class Pod:
    uid: str
    name: str
    job: str
    run: str
    attempt: int
    opened: int
    """The version at which it appeared."""
    closed: int | None = None
    """The version at which its work had ended, or it was gone."""
    schedule: str | None = None
    due: int = 0
    cycle: str | None = None
    task: str | None = None
    seen_at: float = 0
    exit_code: int | None = None
    disturbed: bool = False
    """Deleted before its work had ended."""
    evicted_by_kubelet: bool = False
    refused_by_node: bool = False
    delete_deadline: float | None = None
    """When the grace period of its deletion ended."""
    gone: bool = False

    @property
    def work(self) -> str:
        """What it is an attempt at, in terms that do not rest on Rota's names for runs."""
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
    """A database that was emptied or restored: what it held, and what the cluster showed then."""

    history: History
    version: int
    pods_present: set[str]
    shown_finished: set[str]
    shown: set[str]
    """The runs and cycles that had an object."""


@dataclass
class Ring:
    """One Job's runs and their groups, in the order of creation. All were queued before the first started."""

    groups: dict[str, str]
    began: int
    ended: int = 0


@dataclass
class Evidence:
    due_times: dict[str, range] = field(default_factory=dict)
    end_noticed: int = 0
    """By then Rota had read the edits that end the schedules. Until it has, the old spec is in force."""
    limits: dict[str, int] = field(default_factory=dict)
    most_attempts: dict[str, int] = field(default_factory=dict)
    lost_node_seconds: dict[str, int] = field(default_factory=dict)
    tasks_before: dict[str, list[str]] = field(default_factory=dict)
    requests: list[str] = field(default_factory=list)
    rings: list[Ring] = field(default_factory=list)
    deleted_jobs: set[str] = field(default_factory=set)
    deleted_pods: set[str] = field(default_factory=set)
    """A fault may delete a pod within the second in which it ends, or before Rota has seen that."""
    pods: list[Pod] = field(default_factory=list)
    history: History = field(default_factory=History)
    losses: list[Loss] = field(default_factory=list)
    stale_commits: list[str] = field(default_factory=list)
    unrest: list[str] = field(default_factory=list)
