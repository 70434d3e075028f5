"""A Job or JobFlow as stored. The row follows the name, so it outlives the object and may precede it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from rota.model.custom_object import Name, Pause, Why
from rota.model.reasons import Reason
from rota.resources.status import LastRun

WAITING_FOR_SLOT = Why(Reason.WAITING_FOR_SLOT, "Waiting for its turn within the concurrency limit")


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    id: int
    kind: str
    namespace: str
    name: str

    uid: str | None = None
    """None while the cluster has no such object."""
    version: int = 0
    generation: int = 0
    suspended: bool = False
    pause: Pause | None = None
    problem: Why | None = None
    calendars: tuple[str, ...] = ()

    # Digests of specs: the latest that parsed, the one in force, and the latest that passed its dry run.
    declared_spec: str | None = None
    spec: str | None = None
    proven_spec: str | None = None
    check_at: datetime | None = None

    # Kept by the database.
    running: int = 0
    queued: int = 0
    ready: int = 0
    """The queued runs that stand in the ring, rather than sleep until a time."""
    waiting_ticks: int = 0
    retrying_ticks: int = 0
    """The ticks that wait for their next attempt. They hold no slot, but later ticks treat them as in progress."""

    turn: int = 0
    dispatch_at: datetime | None = None
    hold: Why = WAITING_FOR_SLOT
    """Why the runs in the ring do not start."""
    explain_after: int | None = None
    """Runs after this position may still show an earlier hold."""
    cancel_through: int | None = None
    """Runs up to this position waited for a Job that was deleted."""
    refusal: Why | None = None
    """Why the API server last refused a pod for the time being."""
    refusals: int = 0
    probes: int = 1
    """How many runs try at once after a refusal. It doubles while they succeed."""
    refused_until: datetime | None = None

    last_run: LastRun | None = None
    failing: bool = False
    last_success_time: datetime | None = None
    last_success_due: datetime | None = None
    average_duration: timedelta | None = None
    sweep_at: datetime | None = None

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)
