"""A JobSchedule as stored, the calendars that it may use, and its due times that did not run."""

from dataclasses import dataclass
from datetime import datetime

from rota.model.custom_object import Name, Pause, Why
from rota.model.reasons import Reason


@dataclass(frozen=True, slots=True, kw_only=True)
class Trigger:
    uid: str
    namespace: str
    name: str
    create_time: datetime
    version: int = 0
    generation: int = 0
    job_id: int | None = None
    spec: str | None = None
    """The last valid spec, as JSON."""
    calendars: tuple[str, ...] = ()
    suspended: bool = False
    pause: Pause | None = None
    problem: Why | None = None
    cursor: datetime
    """Every due time up to this one is accounted for."""
    next_due: datetime | None = None
    ticks: int = 0
    """How many due times it has had. Their numbers tell whether a series of skips is unbroken."""
    last_schedule_time: datetime | None = None
    published_time: datetime | None = None
    """The `last_schedule_time` that the object's status shows."""
    next_run: datetime | None = None
    """The `nextRunTime` that it shows."""
    delete_time: datetime | None = None

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)


@dataclass(frozen=True, slots=True, kw_only=True)
class Calendar:
    uid: str
    namespace: str
    name: str
    version: int
    generation: int
    spec: str | None
    """The last valid spec, as JSON."""
    problem: Why | None

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)


@dataclass(frozen=True, slots=True, kw_only=True)
class Skip:
    """An unbroken series of due times, all skipped for one reason."""

    job_id: int
    schedule_uid: str
    schedule_name: str
    reason: Reason
    message: str
    first_time: datetime
    last_time: datetime
    count: int
    last_tick: int | None
