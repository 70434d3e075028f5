"""What Rota remembers in order to tell of a problem once, and of its end."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


class Affected(NamedTuple):
    """What has a problem: one run if it is given, or else a schedule if it is given, or else a Job or flow."""

    job_id: int | None
    schedule_uid: str | None = None
    run_key: str | None = None

    def key_for(self, event: str) -> str:
        return f"{event}/{self.run_key or self.schedule_uid or self.job_id}"


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenProblem:
    """One of the events Skipped, Stuck, Invalid, AtRisk and Late, from when it is raised until it is over."""

    key: str
    event: str
    job_id: int | None
    schedule_uid: str | None
    run_key: str | None
    since: datetime
    told: tuple[str, ...] = ()
    """The receivers that were notified."""
    awaiting_recovery: tuple[str, ...] = ()
    """Those of them that have also subscribed to Recovered."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SkipDeadline:
    """The next time at which one of a schedule's skipped ticks may turn out to be late."""

    schedule_uid: str
    namespace: str
    judge_from: datetime
    """The skipped ticks that were due before this time have been judged."""
    late_at: datetime
