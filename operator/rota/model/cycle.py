"""A cycle of a flow: its stored state, and the changes that one step of the advance loop makes to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum

from rota.model.custom_object import Why
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.resources.flow import Action, Verb
from rota.resources.runnable import Parameter

# A value that contains the node's name, which is unknown until the pod is placed. The tuple has the literal
# texts around each mention, so ("/scratch/", "/in") stands for /scratch/NODE/in. A value that a user gives is
# never a tuple.
NodeTemplate = tuple[str, ...]
TaskValue = str | int | NodeTemplate


class RevisionStage(StrEnum):
    PENDING = "Pending"
    """Neither the task's run nor its start check has begun, or the check has passed."""
    CHECKING = "Checking"
    """The task's start check is being repeated until it succeeds."""
    RUNNING = "Running"
    ENDED = "Ended"


@dataclass(frozen=True, kw_only=True, slots=True)
class Cycle:
    """One execution of a JobFlow, with the fields that decisions about its tasks need."""

    uid: str
    """The key of the cycle's run."""
    name: str
    flow: str
    """The name of the JobFlow."""
    number: int
    scheduled_time: datetime
    scheduled_date: date
    parameters: Mapping[str, str | int] = field(default_factory=dict)
    """These values are never expanded, so a default of the flow that needs expanding is left out."""
    start_at: tuple[str, ...] = ()
    """The tasks at which the cycle begins. If empty, the whole flow runs."""
    phase: Phase
    started: bool = True
    """Whether the cycle has ever left the queue."""
    stop: StopLevel = StopLevel.NONE
    """The stop that was requested since the cycle was last reopened."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Revision:
    """One version of a task within a cycle. It has at most one run.

    A task has no stored revision until something happens to it.
    """

    task: str
    number: int
    stage: RevisionStage = RevisionStage.PENDING

    # What created this revision. A resume after a disruption has no action, and counts in `resumes`.
    action: Verb | None = None
    requested_by: str | None = None
    why: str = ""
    """The reason given with the action, or the disruption that caused the resume."""
    resumes: int = 0

    released: bool = False
    """Whether a manual task has been allowed to start."""
    checked: bool = False
    """Whether the task's start check has succeeded."""
    checks: int = 0
    """How many runs of the start check have been started."""
    check_run: str | None = None
    """The name of the start check's latest run. None between two checks."""
    check_deadline: datetime | None = None

    run: str | None = None
    """The run's name. After Stop, Skip or Resume it is the previous revision's, until a new run starts."""
    stop: StopLevel = StopLevel.NONE
    checkpoint: str | None = None
    """The checkpoint of each shard, as a JSON list, from which a resumed run continues."""
    propagated: Mapping[str, str | NodeTemplate] | None = None
    """The values that the task passes on to later tasks. None until its turn has come."""

    # These are copied from the run when it ends, so that a cycle can be repaired after the run has expired.
    result: Phase | None = None
    """The phase in which the run ended."""
    phase: Phase | None = None
    """What that result counts as, after the task's `onFailed` and `onWarning` are applied."""
    reason: Reason | None = None
    message: str = ""
    outputs: Mapping[str, str | int] = field(default_factory=dict)
    progress: int | None = None
    node: str | None = None
    finish_time: datetime | None = None

    @property
    def live_run(self) -> str | None:
        """The name of the task run or check run that this revision is waiting for, if any."""
        if self.stage is RevisionStage.CHECKING:
            return self.check_run
        return self.run if self.stage is RevisionStage.RUNNING else None

    @property
    def bypassed(self) -> bool:
        """Whether the task was left out because the cycle's `startAt` does not lead to it."""
        return self.reason is Reason.BEFORE_START

    @property
    def satisfied(self) -> bool:
        """Whether the tasks after this one may go ahead."""
        return self.phase in (Phase.SUCCEEDED, Phase.WARNING) or self.bypassed


@dataclass(frozen=True, kw_only=True, slots=True)
class RunState:
    """What a cycle needs to know of a task's or a check's run."""

    phase: Phase
    reason: Reason | None = None
    message: str = ""
    outputs: Mapping[str, str | int] = field(default_factory=dict)
    checkpoint: str | None = None
    progress: int | None = None
    node: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class CycleState:
    """Everything that is needed to decide a cycle's next step."""

    cycle: Cycle
    revisions: Sequence[Revision] = ()
    """The latest revision of each task, and all that have not ended. Any others are ignored."""
    runs: Mapping[str, RunState] = field(default_factory=dict)
    """The state of each revision's `live_run`, by the run's name."""
    actions: Mapping[int, Action] = field(default_factory=dict)
    """The actions that have no outcome yet, by their index in `spec.actions`."""
    job_parameters: Mapping[str, Sequence[Parameter]] = field(default_factory=dict)
    """The parameters that each existing Job declares, by the Job's name."""
    config: Mapping[str, str] | None = None
    """The data of the flow's ConfigMap. None if there is no such ConfigMap."""
    blocked_reason: Why | None = None
    """Why no task may start for now, for example because the flow is paused."""


@dataclass(frozen=True, kw_only=True, slots=True)
class TaskStart:
    """A run to enqueue for a task or its start check."""

    name: str
    """A valid object name. It is the same every time that it is computed, so a repeat starts no second run.
    """
    job_name: str
    task: str
    revision: int
    is_check: bool
    parameters: Mapping[str, TaskValue]
    variables: Mapping[str, str | NodeTemplate]
    """The built-in environment variables, such as ROTA_TASK_NAME."""
    checkpoint: str | None = None
    wake_at: datetime | None = None
    """If set, the run joins the queue only at this time."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ActionOutcome:
    """What became of an action: it either created a revision or was refused."""

    index: int
    """The action's index in `spec.actions`."""
    task: str
    action: Verb
    requested_by: str | None
    why: str
    """The reason that the requester gave."""
    time: datetime
    revision: int | None = None
    refusal: str | None = None
    """Why the action was refused. None if it was carried out."""


@dataclass(frozen=True, slots=True)
class CycleResult:
    """The result with which a cycle ends."""

    phase: Phase
    reason: Reason
    message: str


@dataclass(frozen=True, kw_only=True, slots=True)
class CycleStep:
    """The changes that one step makes to a cycle. They are applied in one transaction."""

    revisions: tuple[Revision, ...] = ()
    """The revisions to insert or replace, identified by task and number."""
    starts: tuple[TaskStart, ...] = ()
    stops: Mapping[str, StopLevel] = field(default_factory=dict)
    """The runs to stop, by name."""
    outcomes: tuple[ActionOutcome, ...] = ()
    ending: CycleResult | None = None
    reopen: bool = False
    """Whether the finished cycle joins the queue again, with its stop request cleared."""
    wake_at: datetime | None = None
    """When to take another step even if nothing has changed."""
