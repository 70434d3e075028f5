"""The record of something that a person or a program has done to a Job, a schedule or a run."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

AuditAction = Literal[
    "Start",
    "Stop",
    "Pause",
    "Resume",
    "Prioritize",
    "Repair",
    "Approve",
    "Reject",
    "Create",
    "Edit",
    "Delete",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditEntry:
    job_id: int
    """The Job or JobFlow that it concerns. Whoever may read the history of that may read the entry."""
    namespace: str
    time: datetime
    action: AuditAction
    kind: str
    name: str
    requested_by: str | None = None
    verified: bool = True
    """False if the name may be anything, even where the admission policy is in force."""
    reason: str = ""
    detail: str = ""
