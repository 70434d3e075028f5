"""The read API's responses about a cycle, its tasks and its items."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from rota.model.records import (
    Outputs,
    Record,
    RunMark,
    RunRecord,
    Values,
)
from rota.resources.flow import Verb

ItemState = Literal["Waiting", "Running", "Succeeded", "Warning", "Failed", "Skipped"]


class FailedItemRecord(Record):
    index: int
    item: str
    reason: str | None = None
    message: str | None = None
    run: str


class ItemsRecord(Record):
    """The progress of a task that runs once for each item of a list."""

    total: int
    succeeded: int
    skipped: int
    failed: int
    running: int
    """How many items are queued or in progress."""
    indexes: dict[str, str]
    """The items that are succeeded, warning, skipped, failed and running, as ranges of indexes such as 0-41,43."""
    failures: list[FailedItemRecord] = Field(default_factory=list)
    """Details of up to ten failed items."""


class AllowedActionRecord(Record):
    """An action that Rota would carry out on a task or an item at present."""

    action: Verb
    needs: str | None = None
    """The option without which it would be refused: allItems, outputs or force."""
    reopens: bool = False
    """Whether it puts a finished cycle back in the queue."""
    undoes_stop: bool = False
    """Whether the tasks that a stop of the cycle has kept from running then start too."""


class ItemRecord(Record):
    """One item of a task that has forEach."""

    index: int
    item: str | None = None
    """A long item is shortened. It is absent if it is null, or if the list was lost with the database."""
    state: ItemState
    run: RunMark | None = None
    """The item's latest run, while that is in history."""
    message: str = ""
    outputs: Outputs = Field(default_factory=dict)
    """An array is given as a string of JSON."""
    allowed: list[AllowedActionRecord] = Field(default_factory=list)


class RevisionRecord(Record):
    """One version of a task within a cycle. A rerun, resume or skip makes a new one."""

    number: int
    phase: str
    """Waiting, or the phase of the revision's run."""
    reason: str | None = None
    message: str = ""
    action: str | None = None
    """The action that created this revision."""
    requested_by: str | None = None
    why: str = ""
    """The reason that was given for the action."""
    released: bool = False
    """Whether a manual task has been allowed to start."""
    run: str | None = None
    """The name of the task's run, or of the cycle of its sub-flow."""
    progress: int | None = None
    node: str | None = None
    outputs: Outputs = Field(default_factory=dict)
    """An array is given as a string of JSON."""
    omitted_outputs: list[str] = Field(default_factory=list)
    """The names of large outputs that did not fit in the response, or were lost with the database."""
    items: ItemsRecord | None = None
    finish_time: datetime | None = None


class TaskRecord(Record):
    name: str
    job: str
    """The Job under which the task's runs are listed. It is empty for a sub-flow, and for a task that only waits."""
    flow: str | None = None
    """The JobFlow that the task runs as a sub-flow."""
    inline: bool = False
    """Whether the task has an inline template. Its Job then has no object."""
    waits_for: str | None = None
    """What the task's waitFor names, as KIND/NAME."""
    waits_in_namespace: str | None = None
    waits_for_task: str | None = None
    for_each: str | None = None
    """If the task runs for each item of a list: the name under which a run gets its item."""
    parallelism: int | None = None
    when: str | None = None
    run_after: str = "AllSucceeded"
    needs_approval: bool = False
    approval_when: str | None = None
    is_finally: bool = False
    description: str = ""
    next: list[str] = Field(default_factory=list)
    manual: bool = False
    resumable: bool = False
    revisions: list[RevisionRecord]
    """The task's revisions, oldest first. There is always at least one, and the last is the current state."""


class ActionRecord(Record):
    index: int
    task: str
    """Empty for a Stop of the whole cycle."""
    item: int | None = None
    action: str
    requested_by: str | None = None
    why: str = ""
    time: datetime
    revision: int | None = None
    refusal: str | None = None
    note: str | None = None
    """What the requester should know about an action that was carried out."""


class PendingActionRecord(Record):
    """An action that Rota has neither carried out nor refused yet, as in a cycle that has not started."""

    index: int
    task: str
    item: int | None = None
    action: str
    requested_by: str | None = None
    why: str = ""


class CycleDetail(RunRecord):
    defaults: Values | None = None
    """The values that it took from the flow's defaults. It is absent until the cycle has started."""
    has_object: bool = True
    """Whether its JobFlowRun exists. If not, an action first brings that back."""
    workspace_is_gone: bool = False
    """Whether the volume that its tasks shared has been deleted. A repair then begins with an empty one."""
    is_outdated: bool = False
    """Whether the flow has been edited since the cycle took its definition."""
    start_at: list[str] = Field(default_factory=list)
    scheduled_date: date | None = None
    pending_actions: list[PendingActionRecord] = Field(default_factory=list)
    tasks: list[TaskRecord] = Field(default_factory=list)
    """The tasks that the flow had when the cycle started."""
    actions: list[ActionRecord] = Field(default_factory=list)
    stop: str | None = None
    """Graceful or Force, if the cycle was stopped or given up on, and has not been reopened since."""
