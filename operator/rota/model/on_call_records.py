"""The read API's answers to the questions of someone who is on call."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from rota.model.audit import AuditAction
from rota.model.records import Record, RunMark, WorkKind

Topic = Literal["AtRisk", "Approval", "Repair", "Failed", "Stuck", "Late", "Skipped", "NotReady", "Slower"]
"""The report lists its rows in this order. What can still be saved comes first."""
LeftOut = Literal["Task", "Notification", "Unavailable", "GivenUp", "Repeated", "Superseded", "FailedAgain"]


class JobName(Record):
    namespace: str
    kind: WorkKind
    name: str


class RunName(Record):
    job: JobName
    name: str
    id: str


class ReportRow(Record):
    """Something that may need a person."""

    topic: Topic
    summary: str
    count: int = 1
    """How many runs or due times the row stands for."""
    count_is_partial: bool = False
    """Whether there may be more, among the failures that the report has not read."""
    jobs: list[JobName] = Field(default_factory=list)
    """The first few of the Jobs and flows that it concerns."""
    job_count: int = 1
    run: RunName | None = None
    """The run or cycle, or the latest of several."""
    time: datetime | None = None
    """When it last happened, or since when it has been so."""
    cause: str | None = None
    """For failures: the value of `rota rerun --cause` that selects them."""
    may_rerun: bool = False
    """Whether some of those failures may be put right by running them again."""
    command: str
    """What to do next."""


class Report(Record):
    since: datetime
    items: list[ReportRow]
    omitted_rows: int = 0
    """How many more rows there are. Each topic has at most 50."""
    unread_failures: int = 0
    """How many failed runs are in no row. Only the latest of each Job are read if there are thousands."""


class RerunRecord(RunMark):
    """A finished run or cycle, with what it takes to run it again."""

    job: JobName
    cause: str | None = None
    """If it has failed: the identifier of its cause in the report."""
    flow_run: str | None = None
    """For a task, a check or a sub-flow: the name of the cycle that started it."""
    flow_run_id: str | None = None
    task: str | None = None
    left_out: LeftOut | None = None
    """Why `rota rerun --failed` leaves it out by default, if it does."""
    repeated_as: str | None = None
    """The name of the run that has repeated it."""
    spec: dict[str, Any] | None = None
    """The spec of a JobRun or JobFlowRun that repeats it. A cycle that has started has none, as it is repaired."""


class Change(Record):
    field: str
    old: Any = None
    """It is absent if the field was not set. So is `new` if the field has been removed."""
    new: Any = None


class Changes(Record):
    """The differences between a run or a cycle and the last one that succeeded before it."""

    last_success: RunMark | None = None
    items: list[Change] = Field(default_factory=list)
    omitted: int = 0
    """How many more differences there are."""
    not_compared: str | None = None
    """Why the specs could not be compared, if they could not."""


class TemplateRecord(Record):
    """What an attempt has run."""

    template: dict[str, Any] | None = None
    """The pod template, with the run's parameters, service account and memory filled in."""
    worker: dict[str, Any] | None = None
    unavailable: str | None = None
    """Why there is neither."""


class LogMatch(Record):
    """A line of a log."""

    run: RunName
    attempt: int
    shard: int
    container: str
    finish_time: datetime | None = None
    """When the attempt ended."""
    line: str
    """Of a very long line, only the part around the match."""


class AuditRecord(Record):
    """Something that a person or a program has done."""

    time: datetime
    action: AuditAction
    job: JobName
    kind: str
    """The kind of the object to which it was done."""
    name: str
    requested_by: str | None = None
    verified: bool = False
    """Whether the admission policy has checked that name. Otherwise it is only what the request claimed."""
    reason: str = ""
    detail: str = ""
